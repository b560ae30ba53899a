"""Refuses, before any work is done, an output that cannot be written or that would replace an input."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import click

from rootward.cli.options import key_and_value
from rootward.errors import RootwardError

# The names of the commands' parameters.
OUTPUTS = ("output", "report", "save")
INPUTS = ("data", "valid", "among", "text", "model_file", "start_file", "saved", "index", "labels", "pairs", "vectors")


def protected(command: click.Command) -> click.Command:
    run: Any = command.callback

    def checked(**params: Any) -> Any:
        _check(dict(map(key_and_value, params.get("option", ()))) | {name: x for name, x in params.items() if x})
        return run(**params)

    command.callback = checked
    return command


def _check(params: Mapping[str, Any]) -> None:
    given = {name: params[name] for name in INPUTS if params.get(name)}
    for option in filter(params.get, OUTPUTS):
        path, hint = params[option], f"--{option}"
        for name, source in given.items():
            is_retrained = (option, name) == ("output", "start_file")
            if not is_retrained and _is_read(path, source, params.get("format")):
                raise click.BadParameter(f"{path} is one of the inputs. Choose another name.", param_hint=hint)
        folder = os.path.dirname(os.path.realpath(path))
        if not os.path.exists(path) and not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise click.BadParameter(f"{folder} is no folder that can be written to.", param_hint=hint)
        given[option] = path


def _is_read(path: str, source: str | tuple[str, ...], format: str | None) -> bool:
    names = list(map(os.path.expanduser, source if isinstance(source, tuple) else [str(source)]))
    if any(same_file(path, name) for name in names):
        return True
    groups = [name for name in names if os.path.isdir(name) or not os.path.exists(name)]  # folders and globs
    if groups and os.path.isfile(path):
        from rootward.formats import files, reader, registry

        with suppress(RootwardError):  # the command itself will say what is wrong
            chosen = registry.select(files.find(groups, reader.Reader()), format, {})[1]
            return any(same_file(path, file.name) for file in chosen)
    return False


def same_file(first: str, second: str) -> bool:
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)
