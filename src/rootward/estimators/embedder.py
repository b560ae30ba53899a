"""`Embedder`."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rootward.estimators.base import as_structures
from rootward.estimators.division import in_memory
from rootward.estimators.neural import Neural
from rootward.structures import Structures
from rootward.training.encoder import Encoder
from rootward.training.targets import Amounts, Classes, Labels, Target

MOST_GUESSES = 100  # classes in the task without labels


@dataclass(eq=False, repr=False, kw_only=True)
class Embedder(Neural):
    """Gives each structure or node a vector, for clustering, search or another estimator in a `Pipeline`.

    With a target, the vectors are what a network learns in order to predict it. Without one, each node learns to
    guess the kind of a random node of its own structure, so structures that hold alike things lie close.

    Parameters
    ----------
    per : "structure" or "node"
        What `transform` gives a row for. The other parameters are those of `Neural`.
    """

    per: str = "structure"
    shortcut: bool | None = False  # what a shortcut learns would be missing from the vectors

    def fit(self, X: Structures, y: Any = None, sample_weight: Any = None, **options: Any) -> Self:
        structures = as_structures(X)
        if y is None and len(structures):
            structures = in_memory(structures)
            y = self._neighbours(structures)
            if isinstance(options.get("valid"), Structures):
                options["valid"] = options["valid"], self._neighbours(options["valid"], structures)
        return super().fit(structures, y, sample_weight, **options)

    def transform(self, X: Structures) -> np.ndarray:
        return self.embed(X, self.per)

    def fit_transform(self, X: Structures, y: Any = None, **options: Any) -> np.ndarray:
        return self.fit(X, y, **options).transform(X)

    def _kind_of_target(self, labels: Labels) -> type[Target]:
        return Classes if labels.look_like_classes() else Amounts

    def _neighbours(self, structures: Structures, train: Structures | None = None) -> np.ndarray:
        """For each node, the kind (or, without kinds, the arity) of a random node of the same structure."""
        encoder = Encoder(self.use, self.ignore).fit(train or structures)
        kinds = encoder.transform(structures).kind if encoder.kinds > 1 else structures.arity
        common = {kind for kind, _ in Counter(kinds.tolist()).most_common(MOST_GUESSES)}
        owner = structures.owner
        others = structures.node_offsets[owner] + np.random.default_rng(self._seed()).integers(structures.sizes[owner])
        return np.array([str(kind) if kind in common else "rare" for kind in kinds[others].tolist()], object)
