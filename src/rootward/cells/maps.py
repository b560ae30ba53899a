"""The units of self-organising maps, for vectors and for structures."""

import torch
from torch import Tensor

from rootward.engine import Cell, Fields, mean

MERGE = 0.5  # the share of the winner's context in a merged code


class MapUnits(Cell):
    """Units that compete for a node. On its own, Kohonen's map of the inputs; subclasses add the children.

    Hammer, Micheli, Sperduti and Strickert (2004), "A general framework for unsupervised processing of structured
    data". Unit n has weights w_n for the input, and c_nk for the code r_k of the child in each slot k::

        d_n    = |x - w_n|² + context_weight * sum_k |r_k - c_nk|²
        winner = argmin_n d_n

    The models differ only in the code that a node hands to its parent. A missing child's code is zero, and the last
    slot takes the mean of all children from there on.

    Attributes
    ----------
    weights : (units, input_size + slots * code_size) tensor
        Each w_n, then each c_nk times the root of `context_weight`: d_n is the squared distance to `point`.

    Shapes
    ------
    x : (input_size,)
    returns code : (code_size,), point : like a row of `weights`, distances : (units,), winner : ()
    """

    weights: Tensor
    places: Tensor
    slot_flags: Tensor

    def __init__(self, input_size: int, shape: tuple[int, int], slots: int = 0, context_weight: float = 1.0) -> None:
        units = shape[0] * shape[1]
        code_size = self.code_size(input_size, units)
        super().__init__(code=code_size)
        self.input_size, self.shape, self.slots, self.gain = input_size, shape, slots, context_weight**0.5
        self.register_buffer("weights", torch.zeros(units, input_size + slots * code_size))
        self.register_buffer("places", torch.cartesian_prod(*map(torch.arange, shape)).float(), persistent=False)
        self.register_buffer("slot_flags", torch.eye(slots), persistent=False)

    @staticmethod
    def code_size(input_size: int, units: int) -> int:
        return 1

    def forward(self, node: Fields, children: Fields) -> dict[str, Tensor]:
        point = self.point(node.x, children)
        closeness = self.weights @ point - self.weights.square().sum(1) / 2
        distances, winner = point.square().sum() - 2 * closeness, closeness.argmax()
        return {"code": self.code(point, distances, winner), "point": point, "distances": distances, "winner": winner}

    def point(self, x: Tensor, children: Fields) -> Tensor:
        if not self.slots:
            return x
        flags = self.slot_flags[children.position.clamp(max=self.slots - 1)]
        context = (flags[:, :, None] * children.code[:, None, :]).sum(0) / flags.sum(0).clamp(min=1)[:, None]
        return torch.cat([x, self.gain * context.flatten()])

    def code(self, point: Tensor, distances: Tensor, winner: Tensor) -> Tensor:
        return winner[None] * 1.0

    def row_of(self, table: Tensor, winner: Tensor) -> Tensor:
        return (torch.arange(len(table), device=table.device) == winner).to(table.dtype) @ table


class SomSD(MapUnits):
    """The code is the winner's place on the lattice, from its centre, as a share of its longer side.

    Hagenbuchner, Sperduti and Tsoi (2003), "A self-organizing map for adaptive processing of structured data".
    """

    @staticmethod
    def code_size(input_size: int, units: int) -> int:
        return 2

    def code(self, point: Tensor, distances: Tensor, winner: Tensor) -> Tensor:
        return self.row_of((self.places - self.places.mean(0)) / max(self.shape), winner)


class RecursiveSom(MapUnits):
    """The code is the activity of the whole map, `exp(-d)`, scaled to unit length so that it cannot fade out.

    Voegtlin (2002), "Recursive self-organizing maps".
    """

    @staticmethod
    def code_size(input_size: int, units: int) -> int:
        return units

    def code(self, point: Tensor, distances: Tensor, winner: Tensor) -> Tensor:
        activity = torch.exp(distances.amin() - distances)
        return activity / activity.norm()


class MergeSom(MapUnits):
    """The code blends the winner's own weights: half of w, and half of the mean of its c_k.

    Strickert and Hammer (2005), "Merge SOM for temporal data".
    """

    @staticmethod
    def code_size(input_size: int, units: int) -> int:
        return input_size

    def code(self, point: Tensor, distances: Tensor, winner: Tensor) -> Tensor:
        blocks = self.weights.unflatten(1, (-1, self.input_size))
        return self.row_of((1 - MERGE) * blocks[:, 0] + MERGE / self.gain * blocks[:, 1:].mean(1), winner)


class TemporalKohonen(MapUnits):
    """A unit leaks its distance: `d_n = (1 - a) |x - w_n|² + a mean_k d_nk`, with the odds `context_weight` for a.

    Chappell and Taylor (1993), "The temporal Kohonen map". Up to a term that all units share, that is the distance from
    w_n to the leaky mean of the inputs. So the code is that mean, and it is what the weights are trained towards, as in
    Varsta, Heikkonen, Lampinen and Millán (2001). There are no slots, so the children's order does not show.
    """

    def __init__(self, input_size: int, shape: tuple[int, int], slots: int = 0, context_weight: float = 1.0) -> None:
        super().__init__(input_size, shape)
        self.memory = context_weight / (1 + context_weight)

    @staticmethod
    def code_size(input_size: int, units: int) -> int:
        return input_size

    def point(self, x: Tensor, children: Fields) -> Tensor:
        return x + self.memory * children.count.clamp(max=1) * (mean(children.code) - x)

    def code(self, point: Tensor, distances: Tensor, winner: Tensor) -> Tensor:
        return point
