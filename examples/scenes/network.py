"""Scene parsing after Socher, Lin, Ng and Manning (2011): merge superpixels into a tree, and classify its nodes."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import rootward as rw
from examples.scenes.segments import Scene

MERGING_WEIGHT = 0.1


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU())


class SmallNetwork(nn.Module):
    """From images to a map of features at a quarter of their size: fine ones, beside coarse ones that see further."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            convolution(3, 16, stride=2), convolution(16, 32), nn.MaxPool2d(2), convolution(32, 32)
        )
        self.coarse = nn.Sequential(nn.MaxPool2d(2), convolution(32, 48), convolution(48, 48))

    def forward(self, images: Tensor) -> Tensor:
        fine = self.fine(images)
        return torch.cat([fine, functional.interpolate(self.coarse(fine), fine.shape[2:], mode="bilinear")], 1)


class Region(rw.Cell):
    """Merges two regions, in either order. A region's state is the mean of its parts' by area, plus a correction."""

    arity = 2

    def __init__(self, size: int) -> None:
        super().__init__(h=size, area=1)
        self.compare = nn.Linear(2 * size + 2, size)
        self.to_change, self.to_score = nn.Linear(size, size), nn.Linear(size, 1)
        nn.init.zeros_(self.to_change.weight)

    def leaf(self, node):
        return {"h": node.x, "area": node.extent, "score": node.x.new_zeros(())}

    def forward(self, node, children):
        area, sizes = children.area.sum(0), children.area.log() / 4
        mean = (children.h * children.area).sum(0) / area
        difference = (children.h[0] - children.h[1]).abs()
        z = torch.relu(self.compare(torch.cat([mean, difference, sizes.amax(0), sizes.amin(0)])))
        return {"h": torch.lerp(mean, torch.tanh(self.to_change(z)), 0.1), "area": area, "score": self.to_score(z)[0]}


class Surroundings(rw.Cell):
    """Hands down what the regions above a node hold. The less sure their merge was, the more a node puts its own in."""

    arity = 1

    def __init__(self, size: int) -> None:
        super().__init__(context=size)
        self.gate = nn.Linear(2 * size + 1, size)

    def leaf(self, node):
        return node.h

    def forward(self, node, children):
        above, lost = children.context[0], 1 - node.area / children.area[0]
        doubt = self.gate(torch.cat([above, node.h, node.area.log() / 4])) - children.score[0]
        return torch.lerp(above, node.h, lost * torch.sigmoid(doubt))


class Total(rw.Cell):
    """The pixels of each class under a node."""

    def __init__(self, classes: int) -> None:
        super().__init__(total=classes)

    def forward(self, node, children):
        return node.counts + children.total.sum(0)


class Leaves(nn.Module):
    """Turns a feature map into a vector for each superpixel."""

    def __init__(self, features: nn.Module, size: int) -> None:
        super().__init__()
        self.features = features.to(memory_format=torch.channels_last)
        with torch.no_grad():
            channels = features.eval()(torch.zeros(1, 3, 64, 64)).shape[1]
        self.to_leaf = nn.Sequential(nn.Linear(channels + 5, size), nn.BatchNorm1d(size), nn.Tanh())

    def forward(self, scenes: list[Scene]) -> dict[str, Tensor]:
        """Each superpixel's area, `extent`, and a vector `x` from the means of its features, colour and position."""
        images, segments = prepared(scenes, augment=self.training)
        maps, pixels = self.features(images), segments.flatten().bincount()[:, None]

        # Each pixel takes the features of the map's cell that it lies in.
        cells = torch.arange(maps[:, 0].numel(), dtype=torch.float32).view_as(maps[:, :1])
        cells = functional.interpolate(cells, images.shape[2:], mode="nearest-exact").long().flatten()
        pairs, shared = map(
            torch.tensor, np.unique(segments.flatten() * maps[:, 0].numel() + cells, return_counts=True)
        )
        owner, cell = pairs // maps[:, 0].numel(), pairs % maps[:, 0].numel()
        features = maps.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, cell) * shared[:, None]
        features = features.new_zeros(len(pixels), maps.shape[1]).index_add(0, owner, features)

        places = torch.meshgrid([torch.linspace(-2, 2, size) for size in images.shape[2:]], indexing="ij")
        planes = [*images.unbind(1), *(place.expand_as(segments) for place in places)]
        plain = torch.stack([segments.flatten().bincount(plane.flatten()) for plane in planes], 1)
        return {"x": self.to_leaf(torch.cat([features, plain], 1) / pixels), "extent": pixels / 100}


class SceneParser(nn.Module):
    """`features` is any module from images to a feature map. While `tree` is off, superpixels stay apart."""

    def __init__(self, features: nn.Module, classes: int, size: int = 48) -> None:
        super().__init__()
        self.leaves, self.tree = Leaves(features, size), False
        self.region, self.surroundings, self.total = Region(size), Surroundings(size), Total(classes)
        self.alone, self.in_context = (
            nn.Sequential(nn.Linear(width, 2 * size), nn.ReLU(), nn.Linear(2 * size, classes))
            for width in (size, 2 * size)
        )
        nn.init.zeros_(self.in_context[2].weight)

    def forward(self, scenes: list[Scene], leaves: dict[str, Tensor]) -> tuple[rw.Structures, Tensor, Tensor]:
        """The trees, and the logits of each node from itself alone and with its surroundings."""
        graphs = rw.Structures.concatenate(scene.graph for scene in scenes)
        if self.tree:
            trees, states = rw.merge(self.region, graphs, **leaves)
            h, context = states.h, rw.fold(self.surroundings, trees, "down", **states).context
        else:
            trees, h, context = rw.Structures.from_parents([[-1] * size for size in graphs.sizes]), *[leaves["x"]] * 2
        return trees, self.alone(h), self.alone((h + context) / 2) + self.in_context(torch.cat([h, context], 1))

    def loss(self, scenes: list[Scene]) -> Tensor:
        """The cross-entropy of the superpixels' pixels and of the merged regions' mixtures, and the margin loss."""
        leaves = self.leaves(scenes)
        trees, alone, in_context = self(scenes, leaves)
        is_leaf, counts = torch.tensor(trees.arity == 0), torch.zeros_like(alone)
        counts[is_leaf] = torch.tensor(np.concatenate([scene.counts for scene in scenes]))
        total = functional.cross_entropy(in_context, counts, reduction="sum") / counts.sum()
        if not self.tree:
            return total
        mixtures = functional.normalize(rw.fold(self.total, trees, counts=counts).total, 1)
        graphs, gold = map(rw.Structures.concatenate, ([s.graph for s in scenes], [s.gold for s in scenes]))
        merging = rw.margin_loss(self.region, graphs, gold, logistic=1, **leaves)[0].sum() / graphs.num_nodes
        return total + functional.cross_entropy(alone, mixtures) / 4 + MERGING_WEIGHT * merging

    @torch.no_grad()
    def parse(self, scenes: list[Scene]) -> Iterator[tuple[rw.Structures, np.ndarray]]:
        """Each scene's tree, whose first nodes are its superpixels, and the class of each node."""
        for start in range(0, len(scenes), 16):
            trees, _, logits = self(some := scenes[start : start + 16], self.leaves(some))
            yield from zip(trees, np.split(logits.argmax(1).numpy(), trees.node_offsets[1:-1]), strict=True)


def prepared(scenes: list[Scene], augment: bool = False) -> tuple[Tensor, Tensor]:
    """Images scaled much as pretrained networks expect, and their superpixels numbered over all of them."""
    images = torch.tensor(np.stack([scene.image for scene in scenes])).permute(0, 3, 1, 2) / 255
    starts = np.cumsum([0] + [scene.graph.num_nodes for scene in scenes[:-1]])
    segments = torch.tensor(np.stack([scene.segments for scene in scenes]) + starts[:, None, None])
    if augment:  # mirrored half of the time, and in other light
        mirrored, light = torch.rand(len(images), 1, 1) < 0.5, torch.randn(len(images), 5, 1, 1)
        images = torch.where(mirrored[:, None], images.flip(3), images) ** (0.3 * light[:, :1]).exp()
        images = images * (0.25 * light[:, 1:2] + 0.04 * light[:, 2:]).exp()
        segments = torch.where(mirrored, segments.flip(2), segments)
    return ((images - 0.45) / 0.225).contiguous(memory_format=torch.channels_last), segments
