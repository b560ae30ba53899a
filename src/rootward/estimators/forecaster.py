"""`Forecaster`."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from rootward.cells.graph import correlation_graph
from rootward.engine import frozen
from rootward.errors import DataError
from rootward.estimators.base import Estimator
from rootward.models.forecasting import ForecastNetwork
from rootward.structures import Structures
from rootward.training.loop import Descent
from rootward.training.modes import decompose
from rootward.training.settings import Settings
from rootward.training.supervision import INFERENCE_NODES

MODES, NEIGHBOURS = 2, 5
BATCH_NODES = 2048
SETTINGS = ("hidden_size", "learning_rate", "weight_decay", "epochs", "patience")


@dataclass(eq=False, repr=False)
class Forecaster(Estimator):
    """Predicts the next values of a series at each node of a graph.

    A series is a file, a DataFrame or an array, with a row for each of some evenly spaced times and a column for each
    node. A missing value counts as the latest known one in an input, and is skipped as a target.

    Parameters
    ----------
    model : "gcn-gru" or "gated"
        `GraphGRU` or `GatedGraphRNN`.
    window, horizon : int
        How many times a forecast reads, and how many it gives.
    decompose : bool
        Split each window into two oscillations and a trend first. With "gcn-gru", this is EEMD-GRU-GCN.
    validation_fraction : float
        The share of the times, at the end, that is held out for early stopping.
    hidden_size, learning_rate, weight_decay, epochs, patience, random_state, device, verbose
        As for `Regressor`.

    Attributes
    ----------
    nodes_ : list of str, or None
        The names of the columns, by which those of a new series are matched.
    history_ : list of dict
        The loss and the held-out RMSE after each epoch.
    """

    model: str = "gcn-gru"
    _: KW_ONLY
    window: int = 12
    horizon: int = 3
    decompose: bool = False
    hidden_size: int = 32
    learning_rate: float = 0.005
    weight_decay: float = 0.01
    epochs: int = 100
    patience: int | None = None
    validation_fraction: float = 0.1
    random_state: int | None = 0
    device: str = "cpu"
    verbose: bool = False

    def fit(self, series: Any, graph: Any = None, **reading: Any) -> Self:
        """Train.

        Parameters
        ----------
        graph : Structures or matrix, optional
            One graph, whose edges carry messages from source to target and may have a column `weight`; or a dense or
            sparse matrix, whose row i has the weights into node i. A node column `id`, or a DataFrame's column names,
            are matched to the series' names. Without a graph, each node hears the five that correlate best with it.
        **reading
            Options for a file, such as `encoding` and `decimal`.
        """
        from rootward.formats.plain_tables import read_series  # pandas is slow to import

        if not all(isinstance(size, Integral) and size > 0 for size in (self.window, self.horizon)):
            raise DataError(f"window and horizon must be whole numbers from 1, not {self.window} and {self.horizon}.")
        if not 0 <= self.validation_fraction < 1:
            raise DataError(f"validation_fraction must be from 0 up to, but not, 1, not {self.validation_fraction}.")
        settings = Settings(batch_nodes=BATCH_NODES, **{name: getattr(self, name) for name in SETTINGS})
        (values, names), seed = read_series(series, **reading), self._seed()
        _require_times(values, self.window + self.horizon)
        count = len(values) - self.window - self.horizon + 1
        held = np.arange(count - int(self.validation_fraction * count), count)
        trained = held[0] - self.horizon + 1 if len(held) else 0  # no target is on both sides
        if trained < 1:
            trained, held = count, np.arange(count)
        past = values[: trained + self.window + self.horizon - 1]
        for node in np.flatnonzero(np.isnan(past).all(0))[:1]:
            raise DataError(f"the node {names[node] if names else node} has no value to train on. Remove its column.")
        scale = np.stack([np.nanmean(past, 0), np.nanstd(past, 0)])
        scale[1, scale[1] == 0] = scale[1].mean() or 1
        graph = _graph(graph, names, _filled(past, scale))

        inputs = self._inputs(_filled(values[: -self.horizon], scale))
        targets = sliding_window_view(((values - scale[0]) / scale[1])[self.window :], self.horizon, 0)
        unit = float(np.sqrt(np.mean(scale[1] ** 2)))
        stakes = torch.tensor(scale[1, :, None] / unit, dtype=torch.float32)  # errors count in the series' own units

        def squared_error(outputs: Tensor, chosen: np.ndarray) -> Tensor:
            truth = outputs.new_tensor(targets[chosen])
            errors = (outputs - truth.nan_to_num()) * stakes.to(outputs) * (known := truth == truth)
            return errors.square().sum() / known.sum().clamp(min=1)

        def loss(chosen: np.ndarray) -> Tensor:
            return squared_error(network(torch.as_tensor(inputs[chosen], device=self.device)), chosen)

        def validate() -> dict[str, float]:
            error = float(squared_error(_outputs(network, inputs[held[0] :]), held))
            return {"error": error, "rmse": unit * error**0.5}

        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            network = self._network(graph)
            descent = Descent(network, loss, np.full(trained, graph.num_nodes), validate, settings, seed)
            try:
                descent.run(self.verbose)
            finally:
                if descent.best:
                    self.network_, self.nodes_, self.scale_, self.history_ = network, names, scale, descent.history
        return self

    def predict(self, series: Any, **reading: Any) -> np.ndarray:
        """The `(horizon, nodes)` values that follow the series, with the columns in its order."""
        values, order = self._read(series, self.window, reading)
        return self._forecasts(_filled(values, self.scale_)[-self.window :])[0][:, order]

    def backtest(self, series: Any, **reading: Any) -> np.ndarray:
        """The forecast after each window of the series: `result[i]` follows, and knows only, `series[: i + window]`."""
        values, order = self._read(series, self.window, reading)
        return self._forecasts(_filled(values, self.scale_))[:, :, order]

    def evaluate(self, series: Any, **reading: Any) -> dict[str, float]:
        """`rmse` and `mae` over every window, step ahead and node; and the RMSE of repeating the last value."""
        values, _ = self._read(series, self.window + self.horizon, reading)
        truth = sliding_window_view(values[self.window :], self.horizon, 0).swapaxes(1, 2)
        if np.isnan(truth).all():
            raise DataError(f"the series has no value after its first {self.window} rows, so nothing can be scored.")
        filled = _filled(values[: -self.horizon], self.scale_)
        errors = self._forecasts(filled) - truth
        naive = filled[self.window - 1 :, None] * self.scale_[1] + self.scale_[0] - truth
        rmse, last = (float(np.sqrt(np.nanmean(each**2))) for each in (errors, naive))
        return {"rmse": rmse, "mae": float(np.nanmean(abs(errors))), "last_value_rmse": last}

    def _read(self, series: Any, least: int, reading: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """The values with their columns as in training, and where each of the given columns went."""
        from rootward.formats.plain_tables import read_series

        self._require_fitted()
        values, names = read_series(series, **reading)
        _require_times(values, least)
        if values.shape[1] != self.scale_.shape[1]:
            raise DataError(f"the series has {values.shape[1]} columns, but had {self.scale_.shape[1]} in training.")
        order = _matched(names, self.nodes_, values.shape[1], "training")
        return values[:, order.argsort()], order

    def _inputs(self, filled: np.ndarray) -> np.ndarray:
        """(windows, nodes, window, channels). Each window is decomposed alone, or later values would leak into it."""
        windows = sliding_window_view(filled, self.window, 0)
        return decompose(windows, MODES) if self.decompose else windows[..., None]

    def _forecasts(self, filled: np.ndarray) -> np.ndarray:
        return _outputs(self.network_, self._inputs(filled)).numpy().swapaxes(1, 2) * self.scale_[1] + self.scale_[0]

    def _network(self, graph: Structures) -> ForecastNetwork:
        channels = MODES + 1 if self.decompose else 1
        return ForecastNetwork(self.model, graph, self.window, self.horizon, channels, self.hidden_size).to(self.device)

    def _state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        graph = self.network_.graph
        arrays = {name: weight.cpu().numpy() for name, weight in self.network_.state_dict().items()}
        description = {"params": self.get_params() | {"device": "cpu"}, "nodes": self.nodes_, "history": self.history_}
        return description, arrays | {"scale": self.scale_, "ends": graph.ends, "weight": graph.edges["weight"]}

    @classmethod
    def _restore(cls, description: dict[str, Any], arrays: dict[str, np.ndarray], model: Any) -> Self:
        self = cls(**description["params"])
        self.nodes_, self.history_, self.scale_ = description["nodes"], description["history"], arrays.pop("scale")
        graph = Structures.from_edges(
            [arrays.pop("ends")], [self.scale_.shape[1]], edges={"weight": arrays.pop("weight")}
        )
        with torch.random.fork_rng(devices=[]):
            self.network_ = self._network(graph).eval()
        self.network_.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return self


def _require_times(values: np.ndarray, least: int) -> None:
    if len(values) < least or not values.size:
        raise DataError(f"the series has the shape {values.shape}, but needs a row for each of {least} times or more.")


def _filled(values: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Scaled values, where a gap holds the latest known one, or the mean before the first."""
    latest = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))[:, None]))
    return np.nan_to_num((np.take_along_axis(values, latest, 0) - scale[0]) / scale[1]).astype(np.float32)


def _matched(names: list[str] | None, known: list[str] | None, count: int, where: str) -> np.ndarray:
    """The place of each name among the known ones. Without names, the order counts."""
    if names is None or known is None:
        return np.arange(count)
    if set(names) != set(known) and len({str(name).casefold() for name in known}) == count:
        names, known = ([str(name).casefold() for name in side] for side in (names, known))
    places = {name: place for place, name in enumerate(known)}
    for name in sorted(places.keys() ^ set(names), key=str)[:1]:
        raise DataError(f"the series and {where} name other nodes: only one has {name!r}. Give both the same names.")
    return np.array([places[name] for name in names])


def _graph(given: Any, names: list[str] | None, past: np.ndarray) -> Structures:
    """A graph over the series' columns, with weights and without loops."""
    from scipy.sparse import coo_array

    from rootward.formats.plain_tables import as_ids

    count = past.shape[1]
    if given is None:
        given = correlation_graph(past, min(NEIGHBOURS, count - 1)) if count > 1 else [[0]]
    if isinstance(given, Structures):
        source, target, weight = given.child, given.parent, given.edges.get("weight", np.ones(given.num_edges))
        shape, ids = (given.num_nodes,) * 2, given.nodes.get("id")
    else:
        try:
            matrix = coo_array(given, dtype=np.float64)
        except (TypeError, ValueError):
            raise DataError("the graph must be Structures, as from rw.read, or a square matrix of numbers.") from None
        source, target, weight, shape, ids = (
            matrix.col,
            matrix.row,
            matrix.data,
            matrix.shape,
            getattr(given, "columns", None),
        )
        ids = None if ids is None or list(ids) == list(range(count)) else ids
    if shape != (count, count):
        raise DataError(f"the series has {count} columns, but the graph's adjacency has the shape {shape}.")
    order = _matched(None if ids is None else as_ids(ids).tolist(), names, count, "the graph")
    ends, kept = np.column_stack([order[source], order[target]]), source != target
    return Structures.from_edges([ends[kept]], [count], edges={"weight": np.asarray(weight, np.float32)[kept]})


def _outputs(network: ForecastNetwork, inputs: np.ndarray) -> Tensor:
    step = max(INFERENCE_NODES // inputs.shape[1], 1)
    with torch.no_grad(), frozen(network):
        parts = (network.traits.new_tensor(inputs[start : start + step]) for start in range(0, len(inputs), step))
        return torch.cat([network(part).cpu() for part in parts])
