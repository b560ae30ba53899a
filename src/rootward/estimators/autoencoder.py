"""`Autoencoder`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rootward.engine.search.gold import require_trees
from rootward.engine.search.level import take
from rootward.errors import DataError, StructureError
from rootward.estimators.base import as_structures
from rootward.estimators.structural import Lesson, Structural
from rootward.models.autoencoding import AutoencodingNetwork, Encoded
from rootward.models.latents import LATENTS, Latent
from rootward.structures import Columns, Structures
from rootward.training.batches import Batch, nodes_of
from rootward.training.encoder import Encoder
from rootward.training.reconstruction import UNKNOWN, Reconstruction, Values, form_of
from rootward.training.selection import as_names, select
from rootward.training.targets import Classes, Labels, find_labels

FORMS = ("unfolding", "raam", "greedy")
FORGIVEN = 0.5  # of the entropy of a kind, in an anomaly score, or parts that always vary would look strange
ON_EDGE = "edges."  # starts the name of an edge column once it has moved to the child
CLASS = "\0class"  # a global that carries each structure's class number, or -1, through the validation split


class Data(NamedTuple):
    """Structures as the network reads them, and as it should give them back."""

    batch: Batch
    values: Values

    def take(self, chosen: np.ndarray) -> Data:
        return Data(self.batch[chosen], self.values.take(nodes_of(self.batch.structures, chosen)))


@dataclass(eq=False, repr=False)
class Autoencoder(Structural):
    """Encodes each tree as a vector and grows it back, with the categories and numbers of its nodes and edges.

    It needs no target. docs/autoencoders.md compares the forms and the latent spaces.

    Parameters
    ----------
    form : "unfolding", "raam" or "greedy"
        What training decodes. "unfolding": the whole tree from its code (Socher, Huang, Pennington, Ng and Manning
        2011). "raam": one level from each node's code (Pollack 1990; Sperduti 1994). "greedy": the same, on a binary
        tree that it builds over a sequence or a connected graph, by merging the pair that it reconstructs best.
    latent : "plain", "variational" or "wasserstein"
        Whether, and how, codes are drawn towards a standard normal. `latent_weight` says how strongly.
    code_size : int, optional
        By default `hidden_size`.
    label_weight : float
        The weight of a structure's class, if `fit` gets some, against that of its mean node.
    use, ignore
        As for `Classifier`, whose other parameters also mean the same here.

    Examples
    --------
    >>> from rootward.formats import parse, write
    >>> terms = parse("f(a, g(b))") + parse("g(f(b, a))")
    >>> model = Autoencoder(hidden_size=32, epochs=40).fit(terms)
    >>> print(write(model.decode(model.encode(terms)), format="brackets"))
    (f (a) (g (b)))
    (g (f (b) (a)))
    <BLANKLINE>
    """

    form: str = "unfolding"
    latent: str = "plain"
    _: KW_ONLY
    code_size: int | None = None
    latent_weight: float | None = None
    label_weight: float = 1.0
    learning_rate: float = 0.001
    use: str | Sequence[str] | None = None
    ignore: str | Sequence[str] | None = None

    if TYPE_CHECKING:
        columns_: list[str] = field(init=False)  # the target's, if it was given by name
        names_: list[Any] = field(init=False)  # of the classes

    name: ClassVar[str] = "autoencoder"
    level_: ClassVar[str] = "globals"
    records: ClassVar[tuple[str, ...]] = (*Structural.records, "kind_", "forms_", "largest_", "columns_", "names_")

    def fit(self, X: Structures, y: Any = None, *, valid: Structures | None = None, groups: Any = None) -> Self:
        """Train. With `y`, a column or an array that has a class for some structures, also learn to `predict`."""
        self._check()
        structures, columns, names = as_structures(X), list[str](), list[Any]()
        if y is not None:
            labels = find_labels(structures, y, "globals")
            if len(labels.values) > 1 or not labels.known().any():
                raise DataError("an autoencoder's target must be one column, with a class for some of the structures.")
            target = Classes.fit(labels)
            structures, columns, names = structures[:], labels.columns, target.classes[0].tolist()
            structures.globals[CLASS] = target.encode(labels)[:, 0]
            if valid is not None and columns and columns[0] in (valid := as_structures(valid)[:]).globals:
                valid.globals[CLASS] = target.encode(find_labels(valid, columns[0], "globals"))[:, 0]
        return self._fit(structures, valid, groups, columns_=columns, names_=names)

    def encode(self, X: Structures) -> np.ndarray:
        """A float32 code for each structure."""
        return self._map(X, lambda encoded, _: self._codes(encoded)[0]).numpy()

    transform = encode

    def fit_transform(self, X: Structures, y: Any = None, **options: Any) -> np.ndarray:
        return self.fit(X, y, **options).encode(X)

    def embed(self, X: Structures, per: str = "structure") -> np.ndarray:
        """The code of each "structure"; or the state of each "node", which holds its subtree and its later siblings."""
        if _is_per_node(per):
            return self._map(X, lambda encoded, _: take(encoded.states, encoded.items)).numpy()
        return self.encode(X)

    def decode(
        self, codes: Any, max_nodes: int | None = None, temperature: float = 0.0, random_state: int | None = 0
    ) -> Structures:
        """A tree for each row of `codes`.

        Parameters
        ----------
        max_nodes : int, optional
            By default twice the largest training structure. The global `truncated` marks the trees that it cut short.
        temperature : float
            0 takes the likeliest kind of each node, and 1 draws it with the model's probabilities.
        """
        return self._decoded(codes, max_nodes, temperature, _generator(random_state))

    def sample(
        self, count: int, max_nodes: int | None = None, temperature: float = 0.0, random_state: int | None = None
    ) -> Structures:
        """New trees, from codes that are drawn from a normal distribution fitted to those of the training data."""
        self._require_fitted()
        _require_count("count", count, 0)
        generator = _generator(random_state)
        return self._decoded(self.network_.latent.draw(count, generator), max_nodes, temperature, generator)

    def interpolate(self, first: Structures, last: Structures, steps: int = 8) -> Structures:
        """The trees at `steps` even steps from the code of one structure to that of another, both included."""
        _require_count("steps", steps, 2)
        if len(first) != 1 or len(last) != 1:
            raise DataError(f"interpolate needs one structure at each end, not {len(first)} and {len(last)}.")
        return self.decode(np.linspace(self.encode(first)[0], self.encode(last)[0], steps))

    def anomaly_score(self, X: Structures, per: str = "structure") -> np.ndarray:
        """How much worse each "node" is decoded than expected, in nats; for a "structure", the root mean square."""
        per_node, structures = _is_per_node(per), as_structures(X)
        errors = self._errors(structures, FORGIVEN).relu()
        return (errors if per_node else structures.pool(errors.square(), "mean").sqrt()).numpy()

    def trees(self, X: Structures) -> Structures:
        """What `decode` should give back: `X` numbered parents first; in the greedy form, the trees found on it."""
        self._require_fitted()
        structures = as_structures(X)
        if self.form == "greedy":
            found = Structures.concatenate(self._each(structures, lambda encoded, _: encoded.trees))
            rows = np.where(found.arity == 0, (found.arity == 0).cumsum() - 1, -1)
            structures = Structures(found.counts, found.ends, _spread(structures.nodes, rows), None, structures.globals)
        return structures.subtrees(structures.roots)

    @property
    def classes_(self) -> np.ndarray:
        self._require_fitted()
        return Classes([self.names_]).classes[0]

    def predict_proba(self, X: Structures) -> np.ndarray:
        """A row of class probabilities for each structure."""
        if not len(self.classes_):
            raise DataError("this autoencoder was trained without a target, so it has no classes to predict.")
        logits = self._map(X, lambda encoded, data: self.network_.classify(encoded, data.batch.structures))
        return logits.double().softmax(1).numpy()

    def predict(self, X: Structures) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(1)]

    def predict_table(self, X: Structures, *, probabilities: bool = False, interval: None = None) -> dict[str, Any]:
        """The named columns that `rootward predict` writes."""
        if interval is not None:
            raise DataError("an interval needs a target of amounts, and an autoencoder learns only classes.")
        chances = self.predict_proba(X)
        each = zip(self.names_, chances.T, strict=True) if probabilities else ()
        return {"prediction": self.classes_[chances.argmax(1)]} | {f"probability_{name}": x for name, x in each}

    def evaluate(self, X: Structures, y: Any = None) -> dict[str, float]:
        """The mean `node_error`; the `decoding_accuracy`, which is the share of structures whose shape and categories
        all come back; and, where classes are known, the `accuracy`."""
        if not len(structures := as_structures(X)):
            raise DataError("there are no structures to score.")
        wanted, made = self.trees(structures), self.decode(self.encode(structures))
        alike = wanted.sizes == made.sizes
        wanted, made = wanted[alike], made[alike]
        first, second = (self.network_.columns.values(self._on_nodes(side).nodes).codes for side in (wanted, made))
        wrong = (wanted.arity != made.arity) | ((first != second) | (first == UNKNOWN)).any(1)
        figures = {
            "decoding_accuracy": (len(wanted) - len(np.unique(wanted.owner[wrong]))) / len(structures),
            "node_error": self._errors(structures, 0.0).mean().item(),
        }
        if y is not None or any(name in structures.globals for name in self.columns_):
            labels = find_labels(structures, self.columns_[0] if y is None else y, "globals")
            if (known := labels.known()[:, 0]).any():
                right = self.predict_proba(structures).argmax(1) == Classes([self.names_]).encode(labels)[:, 0]
                figures["accuracy"] = float(right[known].mean())
        return figures

    def _check(self) -> None:
        for name, allowed in ("form", FORMS), ("latent", LATENTS):
            if getattr(self, name) not in allowed:
                raise DataError(f"{name} must be one of {', '.join(allowed)}, not {getattr(self, name)!r}.")
        _require_count("code_size", 1 if self.code_size is None else self.code_size, 1)
        for name in "latent_weight", "label_weight":
            if not (isinstance(weight := getattr(self, name) or 0, Real) and 0 <= float(weight) < np.inf):
                raise DataError(f"{name} must be a number from 0, not {weight!r}.")

    def _lesson(self, train: Structures, held: Structures) -> Lesson:
        self._require_encodable(train)
        labels, ignore = None, [*as_names(self.ignore), *self.columns_]
        if self.names_:  # so that no copy of the target becomes an input
            labels = Labels("globals", [CLASS], [np.where((known := train.globals[CLASS]) < 0, np.nan, known)])
        chosen, left_out = selection = select(train, as_names(self.use), ignore, labels)
        unused = chosen["globals"] + chosen["edges"] * (self.form == "greedy")
        left_out |= dict.fromkeys(unused, "not on a node")
        chosen["nodes"] += [ON_EDGE + name for name in chosen["edges"] if name not in unused]
        chosen["edges"], chosen["globals"], moved = [], [], self._on_nodes(train)
        self.encoder_ = Encoder(min_count=self.min_count).learn(moved, selection)
        self.kind_ = Reconstruction.choose_kind(self.encoder_.tables["nodes"].recipes, moved.nodes)
        self.forms_ = {name: form_of(moved.nodes[name]) for name in chosen["nodes"]}
        self.largest_ = int(train.sizes.max()) * (2 if self.form == "greedy" else 1)
        self.network_ = self._network()
        training, checking, typical = self._data(train), self._data(held), train.sizes.mean()
        weight = LATENTS[self.latent] if self.latent_weight is None else self.latent_weight

        def loss(structures: Structures, data: Data, chosen: np.ndarray) -> Tensor:
            batch, values = data.take(chosen)
            codes, penalty = self._codes(encoded := self.network_.encode(batch))
            total = (self.network_.errors(encoded, codes, values).sum() / len(chosen) + weight * penalty) / typical
            if CLASS in structures.globals and (classes := structures.globals[CLASS][chosen]).max() >= 0:
                logits, truth = self.network_.classify(encoded, batch.structures), codes.new_tensor(classes).long()
                total = total + self.label_weight * functional.cross_entropy(logits, truth, ignore_index=-1)
            return total

        def validate() -> dict[str, float]:
            with self._in_parts(held.sizes) as parts:
                return {"error": sum(loss(held, checking, part).item() * len(part) for part in parts) / len(held)}

        return lambda chosen: loss(train, training, chosen), train.sizes, validate

    def _network(self) -> AutoencodingNetwork:
        table = self.encoder_.tables["nodes"]
        columns = Reconstruction(table.recipes, self.kind_, self.forms_)
        features = self.encoder_.features(self.hidden_size, sparse=table.table_size > 2000)
        latent = Latent(self.latent, self.hidden_size, self.code_size or self.hidden_size)
        first = table.categories[self.kind_].first if self.kind_ else None
        return AutoencodingNetwork(features, first, columns, latent, self.form, len(self.names_))

    def _finish(self, train: Structures, held: Structures | None) -> None:
        with torch.no_grad():
            states = self._map(train, lambda encoded, _: take(encoded.states, encoded.roots))
            self.network_.latent.fit_normal(states.to(self.device))
        self.validation_ = self.evaluate(held) if held else {}

    def _require_encodable(self, structures: Structures) -> None:
        if self.form != "greedy":
            return require_trees(structures)
        from rootward.structures.walks import breadth_first

        ends = structures.child, structures.parent
        first = structures.node_offsets[:-1][structures.sizes > 0]
        reached = breadth_first(structures.num_nodes, np.concatenate(ends), np.concatenate(ends[::-1]), first)[0] >= 0
        for number in np.union1d(structures.owner[~reached], np.flatnonzero(structures.sizes == 0)):
            raise StructureError(f"structure {number} is empty or not connected, so no merges can make one tree of it.")

    def _on_nodes(self, structures: Structures) -> Structures:
        """With each edge's columns at its child."""
        nodes = Columns("node", structures.num_nodes, structures.nodes)
        if structures.edges and self.form != "greedy":
            above = np.full(structures.num_nodes, -1)
            above[structures.child] = np.arange(structures.num_edges)
            nodes.update({ON_EDGE + name: column for name, column in _spread(structures.edges, above).items()})
        return structures._like(structures.counts, structures.ends, nodes, structures.edges, structures.globals)

    def _data(self, structures: Structures) -> Data:
        self._require_encodable(structures)
        moved = self._on_nodes(structures)
        return Data(self.encoder_.transform(moved), self.network_.columns.values(moved.nodes))

    def _codes(self, encoded: Encoded) -> tuple[Tensor, Tensor]:
        return self.network_.latent(take(encoded.states, encoded.roots))

    def _errors(self, X: Structures, forgiven: float) -> Tensor:
        def errors(encoded: Encoded, data: Data) -> Tensor:
            return self.network_.errors(encoded, self._codes(encoded)[0], data.values, forgiven)

        return self._map(X, errors)

    def _each(self, X: Structures, function: Callable[[Encoded, Data], Any]) -> list[Any]:
        """What a function gives for each part of the encoded structures."""
        self._require_fitted()
        whole = self._data(as_structures(X))
        with self._in_parts(whole.batch.structures.sizes) as parts:
            return [function(self.network_.encode(data.batch), data) for data in map(whole.take, parts)]

    def _map(self, X: Structures, function: Callable[[Encoded, Data], Tensor]) -> Tensor:
        return torch.cat(self._each(X, function)).cpu()

    def _decoded(self, codes: Any, max_nodes: int | None, temperature: float, generator: torch.Generator) -> Structures:
        self._require_fitted()
        codes, size = (
            torch.as_tensor(codes, dtype=torch.float32, device=self.device),
            self.code_size or self.hidden_size,
        )
        if codes.shape[1:] != (size,) or not codes.isfinite().all():
            raise DataError(f"codes must be finite numbers of shape (trees, {size}), but have {tuple(codes.shape)}.")
        _require_count("max_nodes", max_nodes := 2 * self.largest_ if max_nodes is None else max_nodes, 1)
        with self._in_parts(np.full(len(codes), min(max_nodes, self.largest_) // 2 + 1)) as parts:
            grown = [self.network_.grow(take(codes, part), max_nodes, temperature, generator) for part in parts]
        trees = Structures.concatenate(part for part, _ in grown)
        values = Values(*map(np.concatenate, zip(*(values for _, values in grown), strict=True)))
        for name, column in self.network_.columns.columns(values).items():
            if name.startswith(ON_EDGE):
                trees.edges[name.removeprefix(ON_EDGE)] = column[trees.child]
            else:
                trees.nodes[name] = column
        return trees


def _spread(columns: Columns, rows: np.ndarray) -> Columns:
    """Those rows, with missing values for -1."""
    padded = Columns.concatenate(columns.owner, columns.rows + 1, [columns, Columns(columns.owner, 1)])
    return padded.take(rows % padded.rows)


def _generator(seed: int | None) -> torch.Generator:
    _require_count("random_state", seed or 0, 0)
    return torch.Generator().manual_seed(int(np.random.randint(2**31) if seed is None else seed))


def _is_per_node(per: str) -> bool:
    if per not in ("structure", "node"):
        raise DataError(f'per must be "structure" or "node", not {per!r}.')
    return per == "node"


def _require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise DataError(f"{name} must be a whole number from {least}, not {value!r}.")
