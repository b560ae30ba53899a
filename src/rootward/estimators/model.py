"""An entry in the table of models."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from rootward.training.network import Factory, Network


class Model(NamedTuple):
    """A named way to give nodes their states.

    Attributes
    ----------
    summary : str
        One line for `rootward models`.
    build : callable
        From a `Blueprint` to a cell or another module; `Network` says how it is called.
    defaults : mapping
        The fields of `Settings` that suit this model, where they differ from the general ones.
    network : type
        `Network`, or a subclass with another readout.
    learner : callable, optional
        What trains in place of `Descent`, with the same `run`, `history` and `best`. It is made from the network, the
        `Supervision` of the training and of the held-out data (the same, if there is none), the settings and the seed.
    adapt : callable
        From the training `Examples` to the defaults that depend on them.
    """

    summary: str
    build: Factory
    defaults: Mapping[str, Any] = {}
    network: type[Network] = Network
    learner: Callable[..., Any] | None = None
    adapt: Callable[[Any], Mapping[str, Any]] = lambda _: {}
