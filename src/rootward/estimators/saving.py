"""A trained `Neural` as JSON data and arrays, and back."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from rootward.errors import ModelFileError
from rootward.training.encoder import Encoder
from rootward.training.ensemble import joined, members_of
from rootward.training.familiarity import Familiarity
from rootward.training.network import Blueprint
from rootward.training.randomness import seeded
from rootward.training.settings import Settings
from rootward.training.targets import restore_target
from rootward.training.word_vectors import WordVectors

if TYPE_CHECKING:
    from rootward.estimators.neural import Neural

# What `fit` learns that is plain data, saved as it is.
RECORDS = ("model_", "level_", "columns_", "reading_", "history_", "validation_", "baselines_", "counts_")


def state(model: Neural) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    params: dict[str, Any] = model.get_params() | {"device": "cpu", "verbose": False}
    params["model"] = model.model if isinstance(model.architecture_, str) else None
    if isinstance(params.get("class_weight"), dict):  # JSON would turn its keys into text
        params["class_weight"] = list(params["class_weight"].items())
    vectors: Any = model.encoder_.vectors
    description = {
        "params": params | {"vectors": model.vectors and str(model.vectors)},
        "vectors": vectors and asdict(vectors),
        "records": {name: getattr(model, name) for name in RECORDS},
        "encoder": model.encoder_.state(),
        "target": model.target_.state(),
        "settings": asdict(model.settings_),
        "blueprint": model.blueprint_._asdict(),
        "members": len(members_of(model.network_)),
    }
    weights = {name: tensor.cpu().numpy() for name, tensor in model.network_.weights().items()}
    familiar = {f"familiar/{name}": array for name, array in model.familiarity_.arrays.items()}
    return description, weights | familiar | {"seen/fingerprints": model.seen_}


def restore(kind: Any, description: dict[str, Any], arrays: dict[str, np.ndarray], custom: Any) -> Any:
    params, records = description["params"], description["records"]
    if params["model"] is None and custom is None:
        name = records["model_"]
        raise ModelFileError(
            f"it was trained with a custom cell, {name}, and a file cannot bring code with it. "
            f"In Python, pass what you passed to train it: rw.load(path, model={name})."
        )
    if isinstance(params.get("class_weight"), list):
        params["class_weight"] = dict(params["class_weight"])
    model = kind(**params | {"model": params["model"] or custom})
    model.__dict__.update({name: records[name] for name in RECORDS})
    model.architecture_ = custom if params["model"] is None else str(records["model_"])
    vectors = description["vectors"] and WordVectors(**description["vectors"])
    model.encoder_ = Encoder(vectors=vectors).restore(description["encoder"])
    model.target_ = restore_target(description["target"])
    model.settings_, model.blueprint_ = Settings(**description["settings"]), Blueprint(**description["blueprint"])
    familiar = {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith("familiar/")}
    model.familiarity_, model.seen_, model.held_out_ = Familiarity(familiar), arrays["seen/fingerprints"], None
    weights = {name: array for name, array in arrays.items() if "/" not in name}
    with seeded(0), Allowance(sum(array.size for array in weights.values())):
        members = [model._build() for _ in range(min(description["members"], len(weights)))]
    model.network_ = joined(members).restore(weights)
    return model


class Allowance(TorchFunctionMode):
    """Stops the building of a network far larger than a file's weights, before it takes the memory or the time."""

    MAKERS = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn, torch.randint, torch.full, torch.eye)
    SLACK, PER_TENSOR = 2**22, 1000  # in numbers

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self.left = 8 * numbers + self.SLACK

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in self.MAKERS:
            shape = next((given for given in args if isinstance(given, tuple | list)), args)
            shape = shape * 2 if func is torch.eye and len(shape) == 1 else shape
            self.left -= self.PER_TENSOR + abs(math.prod(shape))
            if self.left < 0:
                raise ModelFileError("it describes a network far larger than the weights that it holds.")
        return func(*args, **(kwargs or {}))
