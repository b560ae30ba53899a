"""`rootward predict MODEL -`: one line of JSON for each line of input, as it arrives."""

from __future__ import annotations

import gc
import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

from rootward import engine
from rootward.errors import FormatError, RootwardError
from rootward.formats import parser
from rootward.formats.reader import Reader
from rootward.structures import Structures


def serve(model: Any, reading: dict[str, Any], asked: dict[str, Any], source: IO[bytes], sink: IO[bytes]) -> None:
    """`asked` holds the options of `predict_table`."""
    options = {name: value for name, value in reading.items() if name not in ("labels", "on_error")}
    if "format" not in options:
        raise FormatError("this model was not trained on files, so name the format of the lines with --format.")
    parse, limit = parser(**options), options.get("max_record_size", Reader.max_record_size)
    with engine.frozen(model.network_):
        model.warm_up(**asked)
        gc.freeze()  # a full collection over PyTorch's objects would hold up one answer by 100 ms
        try:
            for number, line in enumerate(_lines(source, limit), 1):
                try:
                    if line is None:
                        raise FormatError(f"the line is over {limit:,} bytes. If that is meant, raise max_record_size.")
                    answer = _answer(model, _structure(line, parse), asked)
                except RootwardError as error:
                    answer = {"error": str(error)}
                except Exception as error:  # no line may end the service for the lines after it
                    answer = {"error": f"{type(error).__name__}: {error}"}
                sink.write(json.dumps({"line": number, **answer}).encode() + b"\n")
                sink.flush()
        finally:
            gc.unfreeze()


def _lines(source: IO[bytes], limit: int) -> Iterator[bytes | None]:
    """None stands for a line over the limit, which is never held whole."""
    while line := source.readline(limit + 1):
        too_long = len(line) > limit and not line.endswith(b"\n")
        while too_long and line and not line.endswith(b"\n"):
            line = source.readline(2**20)
        yield None if too_long else line


def _structure(line: bytes, parse: Callable[[Any], Structures]) -> Structures:
    record: Any = line.strip()
    if not record:
        raise FormatError("the line is empty.")
    if record.startswith(b'"'):  # a record of several lines, such as source code, comes as a JSON string
        with suppress(ValueError):
            record = json.loads(record)
    return parse(record)


def _answer(model: Any, structure: Structures, asked: dict[str, Any]) -> dict[str, Any]:
    answer = {"id": structure.globals["id"].tolist()[0]} if "id" in structure.globals else {}
    for name, column in model.predict_table(structure, **asked).items():
        values = [None if isinstance(x, float) and not math.isfinite(x) else x for x in column.tolist()]
        answer[name] = values if model.level_ == "nodes" else values[0]
    return answer
