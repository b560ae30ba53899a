"""An entry in the table of models."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from rootward.training.network import Factory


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
    """

    summary: str
    build: Factory
    defaults: Mapping[str, Any] = {}
