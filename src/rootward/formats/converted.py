"""Opening what `rootward convert` wrote, in place of the files that it read."""

from __future__ import annotations

import os
from dataclasses import fields
from typing import Any

from rootward.errors import DataError, FormatError
from rootward.formats import registry
from rootward.formats.files import File
from rootward.formats.reader import Reader
from rootward.structures.mapped import Mapped


def open_converted(files: list[File], format: str | None, labels: Any, options: dict[str, Any]) -> Mapped | None:
    """The Arrow files among these, if they are the data. In a folder, they give way to what they were made from."""
    chosen = [file for file in files if file.suffix == ".arrow" or (format == "arrow" and file.named)]
    others = (file for file in files if file.suffix != ".arrow" and not registry.is_documentation(file))
    if not chosen or (format != "arrow" and next(others, None) and not any(file.named for file in chosen)):
        return None
    if format != "arrow" and (other := next((f for f in files if f.named and f.suffix != ".arrow"), None)):
        raise FormatError(f"{chosen[0].name} cannot be read together with {other.name}. Convert that too.")
    for file in chosen:
        if not os.path.isfile(file.name) or file.path.name != os.path.basename(file.name):
            raise FormatError(f"{file.name} must be a plain file to be mapped into memory. Unpack it first.")
    if labels is not None:
        raise DataError(f"{chosen[0].name} cannot be given labels now. Pass them to `rootward convert`.")
    from rootward.formats.arrow import Files  # PyArrow is an extra

    store = Files([file.name for file in chosen], chosen[0].settings.max_count)
    _require_agreement(chosen[0], store.reading["options"], format, options)
    return Mapped(store, store.reading | {"skipped": []})


def _require_agreement(file: File, made: dict[str, Any], format: str | None, options: dict[str, Any]) -> None:
    """Options that shape the structures had their effect when the file was made. The others can change nothing."""
    common = {field.name for field in fields(Reader)}
    asked = {name: value for name, value in options.items() if name not in common and not name.startswith("max_")}
    if format not in (None, "arrow") and "format" in made:
        asked["format"] = registry.canonical(format)
    differing = [(name, value) for name, value in asked.items() if made.get(name) != value]
    if made.get("format") in ("json", "xml", "html") and "children" not in made:  # or a target would stay in the tree
        taken = Reader(target=made.get("target")).targets
        differing += [("target", name) for name in file.settings.targets if name not in taken]
    for name, value in differing:
        raise DataError(f"{file.name} was converted without {name}={value!r}. Convert the data again with it.")
