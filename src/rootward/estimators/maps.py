"""`SelfOrganisingMap`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rootward.cells.maps import MapUnits, MergeSom, RecursiveSom, SomSD, TemporalKohonen
from rootward.engine import fold
from rootward.errors import DataError
from rootward.estimators.base import Estimator
from rootward.models.map_inputs import MapInputs, Nodes
from rootward.models.maps import Sample, organise, u_matrix
from rootward.models.subtrees import Piece
from rootward.structures.columns import as_column
from rootward.training.metrics import scores
from rootward.training.targets import Amounts, Classes, Labels, Names, find_labels, restore_target

CONTEXTS = {"som-sd": SomSD, "recursive": RecursiveSom, "merge": MergeSom, "temporal": TemporalKohonen}
MOST_SIDE = 40  # of a lattice whose size is chosen from the data
MOST_WEIGHTS = 200_000_000
PIECE_NUMBERS = 1 << 22  # distances that are computed at once
RECORDS = ("level_", "columns_", "reading_")


@dataclass(eq=False, repr=False)
class SelfOrganisingMap(Estimator):
    """Lays out the subtrees of trees, DAGs or sequences, or the rows of an array, on a grid: alike ones lie close.

    It learns without labels, from each distinct subtree with the root of its count as its weight. A structure lies
    where its root does. Labels, if there are any, only name the units afterwards.

    Parameters
    ----------
    context : "som-sd", "recursive", "merge" or "temporal"
        What a node learns of its children: where their winners lie, the activity of all units, a blend of their
        winners' weights, or a leaky mean of their inputs. An array has no context.
    shape : (rows, columns), optional
        By default a square of about 5 √n units for n rows, or 20 √n for n distinct subtrees.
    gas : bool
        Neural gas: units follow their rank, not a lattice. Afterwards they are sorted onto the grid.
    radius : float
        How far the winner's pull reaches at the end, in units or ranks. Smaller is more exact, and larger smoother.
    context_weight : float
        Of each child against the node's own inputs, which are scaled to a total variance of 1.
    slots : int
        The children with weights of their own; later ones share the last.
    use, ignore : column names
        The only node columns to use as inputs; and columns to leave out.

    Attributes
    ----------
    units_ : MapUnits
        The cell, whose `weights` have a row for each unit.
    grid_ : (rows, columns) array
        The number of the unit at each place.
    hits_ : (units,) array
        The training nodes that each unit won.
    labels_ : (units,) array, if there were labels
        Each unit's training majority, or mean. A unit that won no label takes that of the unit most like it.

    Examples
    --------
    >>> from rootward import Structures
    >>> trees = Structures.from_parents([[-1, 0, 0]] * 2, nodes={"word": [None, "a", "b", None, "b", "a"]})
    >>> SelfOrganisingMap(shape=(4, 4)).fit(trees, ["sorted", "reversed"]).predict(trees).tolist()
    ['sorted', 'reversed']
    """

    context: str = "som-sd"
    _: KW_ONLY
    shape: tuple[int, int] | None = None
    gas: bool = False
    epochs: int = 30
    radius: float = 0.4
    context_weight: float = 2.0
    slots: int = 4
    use: str | Sequence[str] | None = None
    ignore: str | Sequence[str] | None = None
    random_state: int | None = 0
    verbose: bool = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """`X` is `Structures` or an array; `y` is a column's name, or has a row for each structure or node."""
        from tqdm import tqdm

        self._check_parameters()
        structures = MapInputs.structures(X)
        labels = None if y is None else find_labels(structures, y)
        if labels and (len(labels.values) > 1 or not labels.known().any()):
            raise DataError("a map is labelled by one column, with at least one value.")
        random = np.random.default_rng(self._seed())
        inputs, nodes = MapInputs.fit(X, self.use, self.ignore, labels, random)
        units = self._new_units(inputs, nodes)
        pieces = list(nodes.pieces(_piece_size(units), random.permutation(len(structures))))
        # By their counts, the leaves would take most of the map; once each, too little for parents to tell them apart.
        samples = [Sample(piece.dag, x, torch.from_numpy(piece.counts)[:, None].sqrt()) for piece, x in pieces]
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(random.integers(2**63))
            passes = organise(units, samples, self.epochs, self.radius, self.gas)
            for _ in tqdm(passes, total=self.epochs, unit="epoch", leave=False, disable=None if self.verbose else True):
                pass

        winners = _winners(units, pieces, structures.num_nodes)[0]
        self.units_, self.inputs_, self.grid_ = units, inputs, _grid(units, self.gas)
        self.hits_, self.reading_ = (
            np.bincount(winners, minlength=self.grid_.size),
            structures.reading.get("options", {}),
        )
        self.level_, self.columns_ = (labels.level, labels.columns) if labels else ("globals", [])
        self.labels_ = labels and self._name_units(winners if self.level_ == "nodes" else winners[nodes.tops()], labels)
        return self

    def _check_parameters(self) -> None:
        if self.context not in CONTEXTS:
            raise DataError(f"context must be one of {', '.join(CONTEXTS)}, not {self.context!r}.")
        sides = [1, 1] if self.shape is None else np.ravel(self.shape).tolist()
        counts = [*sides, self.epochs, self.slots]
        if len(sides) != 2 or not all(isinstance(count, Integral) and int(count) > 0 for count in counts):
            raise DataError("shape needs two whole numbers from 1, and epochs and slots one each.")
        if not all(isinstance(value, Real) and 0 < value < math.inf for value in (self.radius, self.context_weight)):
            raise DataError(f"radius and context_weight must be above 0, not {self.radius} and {self.context_weight}.")

    def _new_units(self, inputs: MapInputs, nodes: Nodes) -> MapUnits:
        kind = CONTEXTS[self.context] if inputs.encoder else MapUnits
        if kind is SomSD and self.gas:
            raise DataError('"som-sd" reads places on a lattice, and neural gas has none. Use the context "merge".')
        wanted = (20 if inputs.encoder else 5) * nodes.distinct**0.5
        side = min(math.ceil(wanted**0.5), 16 if kind is RecursiveSom else MOST_SIDE)  # its weights grow as side⁴
        rows, columns = map(int, (side, side) if self.shape is None else self.shape)
        code_size, slots = kind.code_size(inputs.width, rows * columns), 0
        if kind not in (MapUnits, TemporalKohonen):
            slots = min(self.slots, int(nodes.structures.arity.max(initial=1)))
        if (weights := rows * columns * (inputs.width + slots * code_size)) > MOST_WEIGHTS:
            raise DataError(f"this map would have {weights:,} weights, over {MOST_WEIGHTS:,}. Make its shape smaller.")
        return kind(inputs.width, (rows, columns), slots, self.context_weight)

    def _name_units(self, winners: np.ndarray, labels: Labels) -> np.ndarray:
        known = labels.known()[:, 0]
        labels, (named, winners) = labels.take(known), np.unique(winners[known], return_inverse=True)
        self.target_ = target = (Classes if labels.look_like_classes() else Amounts).fit(labels)
        truth = target.encode(labels)[:, 0]
        if isinstance(target, Classes):
            sums = np.bincount(winners * target.size + truth, minlength=len(named) * target.size).reshape(
                len(named), -1
            )
        else:
            sums = np.bincount(winners, truth)[:, None]
        weights = self.units_.weights
        alike = torch.cat([torch.cdist(block, weights[named]).argmin(1) for block in weights.split(1024)]).numpy()
        alike[named] = np.arange(len(named))
        return target.decode(torch.from_numpy(sums / np.bincount(winners)[:, None])[alike])[0]

    def winners(self, X: Any, per: str = "structure") -> np.ndarray:
        """The number of the unit that wins each "structure" or each "node"."""
        if per not in ("structure", "node"):
            raise DataError(f'per must be "structure" or "node", not {per!r}.')
        nodes, winners, _ = self.match(X)
        return winners if per == "node" else winners[nodes.tops()]

    def match(self, X: Any) -> tuple[Nodes, np.ndarray, np.ndarray]:
        """The nodes as the map reads them, with each one's winner and its distance to that."""
        self._require_fitted()
        nodes = self.inputs_.transform(X)
        pieces = nodes.pieces(_piece_size(self.units_), np.arange(len(nodes.structures)))
        return nodes, *_winners(self.units_, pieces, nodes.structures.num_nodes)

    def embed(self, X: Any, per: str = "structure") -> np.ndarray:
        """The row and column of `grid_` at which each structure or node lies."""
        winners = self.winners(X, per)
        return self.units_.places.numpy()[self.grid_.argsort(None)[winners]]

    def transform(self, X: Any) -> np.ndarray:
        return self.embed(X)

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        return self.fit(X, y).transform(X)

    def predict(self, X: Any) -> np.ndarray:
        """The label of each winner or, if the map has no labels, its number."""
        table = self.predict_table(X)
        return table.get("prediction", table["unit"])

    def predict_table(self, X: Any, probabilities: bool = False, interval: float | None = None) -> dict[str, Any]:
        """What `rootward predict` writes: each winner's number, label and distance."""
        if probabilities or interval:
            raise DataError("a map gives no probabilities or intervals.")
        nodes, winners, distances = self.match(X)
        rows = slice(None) if self.level_ == "nodes" else nodes.tops()
        named = {} if self.labels_ is None else {"prediction": self.labels_[winners[rows]]}
        return named | {"unit": winners[rows], "distance": distances[rows]}

    def evaluate(self, X: Any, y: Any = None) -> dict[str, float]:
        """The `quantisation_error`, a node's mean distance to its winner; with labels, a predictor's figures too."""
        nodes, winners, distances = self.match(X)
        figures = {"quantisation_error": float(distances.mean() * (1 if self.inputs_.encoder else self.inputs_.spread))}
        if self.labels_ is None or (y is None and not self.columns_):
            return figures
        labels = find_labels(nodes.structures, Names(self.columns_) if y is None else y, self.level_)
        predicted = self.labels_[winners if self.level_ == "nodes" else winners[nodes.tops()]]
        return scores(self.target_, [predicted], labels, nodes.structures.roots) | figures

    def score(self, X: Any, y: Any = None) -> float:
        """The accuracy; or minus the mean absolute error; or, without labels, minus the quantisation error."""
        figures = self.evaluate(X, y)
        return figures.get("accuracy", -figures.get("mae", figures["quantisation_error"]))

    @property
    def prototypes_(self) -> np.ndarray:
        """The (rows, columns, inputs) weights of the units for a node's own inputs, in an array's own scale."""
        self._require_fitted()
        return self.units_.weights.numpy()[self.grid_, : self.inputs_.width] * self.inputs_.spread + self.inputs_.centre

    def u_matrix(self) -> np.ndarray:
        """For each place of `grid_`, how far its unit is from those beside it. Ridges part the clusters."""
        self._require_fitted()
        return u_matrix(self.units_.weights.numpy()[self.grid_])

    def to(self, device: str) -> Self:
        if device != "cpu":
            raise DataError(f'a map runs on the device "cpu", not on {device!r}.')
        return self

    def _state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        inputs, arrays = self.inputs_.state()
        description = {"params": self.get_params(), "inputs": inputs, "slots": self.units_.slots}
        description["records"] = {name: getattr(self, name) for name in RECORDS}
        description["labels"] = None if self.labels_ is None else [self.labels_, self.target_.state()]
        return description, arrays | {"weights": self.units_.weights.numpy(), "grid": self.grid_, "hits": self.hits_}

    @classmethod
    def _restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray], model: Any) -> Self:
        params = description["params"]
        self = cls(**params | {"shape": params["shape"] and tuple(params["shape"])})
        self.__dict__.update({name: description["records"][name] for name in RECORDS})
        self.inputs_, self.grid_, self.hits_ = (
            MapInputs.restore(description["inputs"], arrays),
            arrays["grid"],
            arrays["hits"],
        )
        kind = CONTEXTS[self.context] if self.inputs_.encoder else MapUnits
        self.units_ = kind(self.inputs_.width, self.grid_.shape, description["slots"], self.context_weight)
        self.units_.load_state_dict({"weights": torch.from_numpy(arrays["weights"])})
        self.labels_ = None
        if labels := description["labels"]:
            self.labels_, self.target_ = as_column(labels[0]), restore_target(labels[1])
        return self


def _piece_size(units: MapUnits) -> int:
    return max(PIECE_NUMBERS // sum(units.weights.shape), 512)


def _winners(units: MapUnits, pieces: Iterable[tuple[Piece, Tensor]], count: int) -> tuple[np.ndarray, np.ndarray]:
    winners, distances = np.empty(count, np.int64), np.empty(count, np.float32)
    for piece, x in pieces:
        states = fold(units, piece.dag, x=x, only=["point", "winner"], share=False)
        winners[piece.nodes] = states.winner.numpy()[piece.places]
        distances[piece.nodes] = (states.point - units.weights[states.winner]).norm(dim=1).numpy()[piece.places]
    return winners, distances


def _grid(units: MapUnits, gas: bool) -> np.ndarray:
    """Gas is sorted into rows along its first principal component, and each row along the second."""
    if not gas:
        return np.arange(len(units.weights)).reshape(units.shape)
    along = torch.linalg.svd(units.weights - units.weights.mean(0), full_matrices=False).U[:, :2].numpy()
    rows = along[:, 0].argsort().reshape(units.shape)
    return np.take_along_axis(rows, along[rows, -1].argsort(1), 1)
