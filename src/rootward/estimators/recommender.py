"""`Recommender`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from rootward.errors import DataError
from rootward.estimators.base import Estimator
from rootward.models.recommendation import Links, Propagation, ranking_loss
from rootward.training.loop import Descent
from rootward.training.settings import Settings

if TYPE_CHECKING:
    import pandas as pd

STEPS, LARGEST_BATCH = 8, 8192  # steps in an epoch, since each reads the whole graph; and users in one
MOST_CHECKED = 5000  # users whose held-out events are ranked at each validation
SCORES_AT_ONCE = 2**22
SETTINGS = ("hidden_size", "dropout", "learning_rate", "weight_decay", "epochs", "patience")


@dataclass(eq=False, repr=False)
class Recommender(Estimator):
    """Learns from a table of user-item events which other items each user would choose.

    Parameters
    ----------
    model : "lightgcn", "ngcf" or "pinsage"
    user, item : str
        The names of the two columns. A table with only two columns needs none.
    hidden_size, layers : int
        The width of the vectors, and over how many edges they spread.
    dropout : float
        The chance that a step of training does not see an edge.
    epochs, patience : int
        Training stops after so many epochs, or so many without a gain.
    validation_fraction : float
        The share of events held out to find the number of epochs. The model then trains again, on all events.
    random_state, device, verbose
        As for `Classifier`.

    Attributes
    ----------
    users_, items_ : array
        The ids, as integers if all are, and otherwise as text.
    user_vectors_, item_vectors_ : array
        A row of length one for each. A score is their product.
    history_ : list of dict
        The loss and the held-out recall@20 after each epoch.

    Examples
    --------
    >>> events = [("ann", "tea"), ("ann", "jam"), ("bo", "tea"), ("cy", "oil"), ("cy", "gas"), ("di", "gas")]
    >>> Recommender(epochs=5).fit(events).recommend(["bo", "di"], k=1)["item"].tolist()
    ['jam', 'oil']
    """

    model: str = "lightgcn"
    _: KW_ONLY
    user: str = "user"
    item: str = "item"
    hidden_size: int = 128
    layers: int = 3
    dropout: float = 0.5
    learning_rate: float = 0.005
    weight_decay: float = 0.01
    epochs: int = 100
    patience: int = 5
    validation_fraction: float = 0.1
    random_state: int | None = 0
    device: str = "cpu"
    verbose: bool = False

    def fit(self, events: Any, relations: Mapping[tuple[str, str, str], Any] | None = None, **reading: Any) -> Self:
        """Train.

        Parameters
        ----------
        events : path, DataFrame or pairs
            A row for each time that a user chose an item. Repeats count once.
        relations : mapping, optional
            Further tables of pairs, each under a key such as `("user", "friend", "user")`, `("item", "has", "tag")`
            or, for a second domain, `("user", "watched", "film")`. Ids of one kind name the same nodes everywhere.
        **reading
            Options for files, such as `encoding` and `sheet`.
        """
        if not (isinstance(self.layers, Integral) and self.layers >= 0 and 0 <= self.validation_fraction < 1):
            raise DataError("layers must be a whole number from 0, and validation_fraction from 0 up to, but not, 1.")
        ids, pairs = _numbered(self._tables(events, relations or {}, reading))
        users, items, seed = len(ids["user"]), len(ids["item"]), self._seed()
        size, drawn = sum(map(len, ids.values())), np.random.default_rng(seed).random(len(pairs))
        batch_size = min(-(-users // STEPS), LARGEST_BATCH)
        settings = Settings(batch_size=batch_size, **{name: getattr(self, name) for name in SETTINGS})

        def matrix(chosen: np.ndarray) -> Any:
            return _matrix(chosen[chosen[:, 2] == 0, :2] - [items, 0], users, items)

        def train(known: np.ndarray, held: Any, settings: Settings) -> tuple[Descent, np.ndarray]:
            torch.manual_seed(seed)
            network = Propagation(
                self.model, size, 1 + len(relations or ()), self.hidden_size, self.layers, self.dropout
            )
            links, seen = Links(known, size, self.model == "pinsage"), matrix(known)
            active = np.flatnonzero(np.diff(seen.indptr))

            def loss(chosen: np.ndarray) -> Tensor:
                return ranking_loss(network(links), items + active[chosen], seen[active[chosen]], items)

            @torch.no_grad()
            def vectors() -> np.ndarray:
                return network(links)[: items + users].cpu().numpy()

            def validate() -> dict[str, float]:
                if held is None:
                    return {"error": 1 / (1 + len(descent.history))}  # the latest is the best
                checked, now = np.flatnonzero(np.diff(held.indptr)), vectors()
                checked = checked[:: -(-len(checked) // MOST_CHECKED)]
                best = _best(now[items + checked], now[:items], seen[checked], 20)[0]
                figures = _figures(best, held[checked], np.diff(held.indptr)[checked])
                return {"error": 1 - (figures["recall"] + figures["ndcg"]) / 2, **figures}

            descent = Descent(network.to(self.device), loss, np.ones(len(active), int), validate, settings, seed)
            descent.run(self.verbose)
            return descent, vectors()

        hidden, history = (pairs[:, 2] == 0) & (drawn < self.validation_fraction), None
        with torch.random.fork_rng(devices=[]):
            if hidden.sum() >= 20:
                trial, _ = train(pairs[~hidden], matrix(pairs[hidden]), settings)
                history, settings = trial.history, replace(settings, epochs=(trial.best or {})["epoch"])
            final, vectors = train(pairs, None, replace(settings, patience=settings.epochs))
        self.history_: list[dict[str, Any]] = history or final.history
        self.seen_: Any = matrix(pairs)
        self.users_: np.ndarray = _plain(ids["user"])
        self.items_: np.ndarray = _plain(ids["item"])
        self.user_vectors_: np.ndarray = vectors[items:]
        self.item_vectors_: np.ndarray = vectors[:items]
        return self

    def _tables(self, events: Any, relations: Mapping[Any, Any], reading: Any) -> list[tuple[tuple[str, str], Any]]:
        """The two kinds of node that each table links, and its two columns."""
        from rootward.formats.plain_tables import read_pairs  # pandas is slow to import

        tables = [(("user", "item"), read_pairs(events, (self.user, self.item), **reading))]
        if not len(tables[0][1][0]):
            raise DataError("there are no events to learn from.")
        headers = {"user": self.user, "item": self.item}
        kinds: dict[str, Any] = {header: kind for kind, header in headers.items()}
        for key, table in relations.items():
            if not (isinstance(key, tuple) and len(key) == 3):
                raise DataError(f'a relation\'s key is like ("user", "friend", "user"), not {key!r}.')
            ends: Any = kinds.get(key[0], key[0]), kinds.get(key[2], key[2])
            tables.append((ends, read_pairs(table, [headers.get(kind, kind) for kind in ends], **reading)))
        return tables

    def recommend(self, users: Any = None, k: int = 10) -> pd.DataFrame:
        """The best `k` items for each of `users`, or for all, without those that they had in training.

        The columns are `user`, `rank` (from 1), `item` and `score`.
        """
        import pandas as pd

        self._require_fitted()
        asked = self.users_ if users is None else [users] if np.isscalar(users) else list(users)
        numbers = _places(asked, self.users_)
        for place in np.flatnonzero(numbers < 0)[:1]:
            raise DataError(f"the user {asked[place]!r} was not in training. Fit again with their events.")
        best, scores = self._best(numbers, k)
        row, rank = np.nonzero(best >= 0)
        user, item = self.users_[numbers[row]], self.items_[best[row, rank]]
        return pd.DataFrame({"user": user, "rank": rank + 1, "item": item, "score": scores[row, rank]})

    def evaluate(self, events: Any, k: int = 20, **reading: Any) -> dict[str, float]:
        """`recall` and `ndcg` in the best `k`, as means over the users of these new events.

        Events that training had are skipped. Those of an unknown user or item count as misses.
        """
        self._require_fitted()
        who, what = self._tables(events, {}, reading)[0][1]
        person, thing = np.unique(np.column_stack([who.codes, what.codes]).astype(np.int64), axis=0).T
        user, item = _places(who.categories, self.users_)[person], _places(what.categories, self.items_)[thing]
        known = (user >= 0) & (item >= 0)
        new = ~(known & self.seen_[user.clip(0), item.clip(0)])
        if not (known & new).any():
            raise DataError("none of these events is a new one between a user and an item that training had.")
        _, first, row, counts = np.unique(person[new], return_index=True, return_inverse=True, return_counts=True)
        truth = _matrix(np.column_stack([row, item[new]])[known[new]], len(counts), len(self.items_))
        return _figures(self._best(user[new][first].clip(0), k)[0], truth, counts)

    def _best(self, users: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        if not (isinstance(k, Integral) and k > 0):
            raise DataError(f"k must be a whole number from 1, not {k!r}.")
        return _best(self.user_vectors_[users], self.item_vectors_, self.seen_[users], k)

    def _state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        records = {name: getattr(self, name) for name in ("users_", "items_", "history_")}
        arrays = {
            "users": self.user_vectors_,
            "items": self.item_vectors_,
            "seen": np.column_stack(self.seen_.nonzero()),
        }
        return {"params": self.get_params(), **records}, arrays

    @classmethod
    def _restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray], model: Any) -> Self:
        self = cls(**description["params"])
        self.users_, self.items_ = (_plain(list(map(str, description[name]))) for name in ("users_", "items_"))
        self.history_, self.user_vectors_, self.item_vectors_ = (
            description["history_"],
            arrays["users"],
            arrays["items"],
        )
        self.seen_ = _matrix(arrays["seen"], len(self.users_), len(self.items_))
        return self


def _numbered(tables: list[tuple[tuple[str, str], Any]]) -> tuple[dict[str, list[str]], np.ndarray]:
    """The ids of each kind of node, items first and users next; and the distinct pairs, with their tables' numbers."""
    found: dict[str, set[str]] = {"item": set(), "user": set()}
    for kinds, columns in tables:
        for kind, column in zip(kinds, columns, strict=True):
            found.setdefault(kind, set()).update(column.categories)
    ids = {kind: sorted(names, key=lambda name: (len(name), name)) for kind, names in found.items()}
    *starts, size = np.cumsum([0, *map(len, ids.values())])
    first, pairs = dict(zip(ids, starts, strict=True)), []
    for number, (kinds, columns) in enumerate(tables):
        ends = [
            first[kind] + _places(column.categories, ids[kind])[column.codes]
            for kind, column in zip(kinds, columns, strict=True)
        ]
        distinct = np.unique(np.maximum(*ends) * size + np.minimum(*ends))
        pairs.append(np.column_stack([*divmod(distinct, size), np.full(len(distinct), number)]))
    return ids, np.concatenate(pairs)


def _places(wanted: Any, ids: Any) -> np.ndarray:
    """Where each wanted id is among `ids`, or -1."""
    from rootward.formats.plain_tables import as_ids

    places = {str(name): place for place, name in enumerate(ids)}
    return np.array([places.get(name, -1) for name in as_ids(wanted)], np.int64)


def _plain(ids: list[str]) -> np.ndarray:
    whole = all(name.isdecimal() and len(name) < 19 and str(int(name)) == name for name in ids)
    return np.array(ids, np.int64 if whole else object)


def _matrix(pairs: np.ndarray, rows: int, columns: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), (rows, columns))


def _best(users: np.ndarray, items: np.ndarray, seen: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each user's best unseen items, with -1 where there are no more, and their scores."""
    k, step = min(k, len(items)), max(SCORES_AT_ONCE // len(items), 1)
    best, top = np.empty((len(users), k), np.int64), np.empty((len(users), k), np.float32)
    for start in range(0, len(users), step):
        part = slice(start, start + step)
        scores = torch.from_numpy(users[part]) @ torch.from_numpy(items).T
        scores.numpy()[seen[part].nonzero()] = -np.inf
        top[part], best[part] = (found.numpy() for found in scores.topk(k))
    return np.where(top > -np.inf, best, -1), top


def _figures(best: np.ndarray, truth: Any, counts: np.ndarray) -> dict[str, float]:
    """`counts` are each user's events, of which `truth` holds those that could be found."""
    hits = truth[np.arange(len(best))[:, None], best.clip(0)].toarray() & (best >= 0)
    gains = 1 / np.log2(np.arange(best.shape[1]) + 2)
    ideal = gains.cumsum()[np.minimum(counts, len(gains)) - 1]
    return {"recall": float((hits.sum(1) / counts).mean()), "ndcg": float((hits @ gains / ideal).mean())}
