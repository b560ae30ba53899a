"""One safetensors file that holds arrays and a JSON description.

The metadata has three entries: `rootward` (the format version), `description` and `sha256`. The checksum covers the
description and every array's name, type, shape and bytes. Nothing in a file is ever unpickled, imported or run.
"""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from rootward.errors import ModelFileError
from rootward.storage.atomic import replacing

VERSION = 1


def save(path: str | os.PathLike[str], description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """Write a file atomically."""
    text = json.dumps(description, separators=(",", ":"), default=_plain)
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    metadata = {"rootward": str(VERSION), "description": text, "sha256": _checksum(text, packed)}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(packed, metadata))


def load(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The description and the arrays of a file, which must be whole, unaltered and no newer than this release."""
    open(path, "rb").close()  # for Python's own errors, which name the file
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            _check_version(path, metadata.get("rootward", ""))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is not a dict)
    except (safetensors.SafetensorError, TypeError) as error:
        raise ModelFileError(
            f"{path} is not a model file, or was cut short ({error}). Copy it again, or train a new one."
        ) from None
    text = metadata.get("description", "")
    if metadata.get("sha256") != _checksum(text, arrays):
        raise ModelFileError(f"{path} was changed after it was saved: its checksum does not match. Copy it again.")
    return json.loads(text), arrays


def _check_version(path: str | os.PathLike[str], version: str) -> None:
    if not version.isdecimal():
        raise ModelFileError(f"{path} holds tensors, but Rootward did not save it. Give a file from `rootward train`.")
    if version not in map(str, range(1, VERSION + 1)):
        raise ModelFileError(
            f"{path} has format version {version}, and this release reads up to {VERSION}. Upgrade Rootward."
        )


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.data)
    return digest.hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return os.fspath(value)
