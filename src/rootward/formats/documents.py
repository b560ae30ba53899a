"""Cutting a file into JSON documents, and decoding them at any depth."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from rootward.errors import FormatError
from rootward.formats.files import BLOCK, File
from rootward.formats.reader import Malformed, Reader, Record

_DECODER = json.JSONDecoder()
_BLANK = re.compile(r"[ \t\n\r]*")
_ONE_A_LINE = re.compile(r"\s*[\[{][^\n]{2,}\n\s*?(?<=\n)[\[{]|\s*[\[{][^\n]*[\]}] *\n\s*\S")


def _after_blanks(text: str, place: int) -> int:
    return _BLANK.match(text, place).end()  # type: ignore[union-attr]


def _value_at(text: str, place: int, reader: Reader) -> tuple[Any, int]:
    try:
        return _DECODER.raw_decode(text, place)
    except RecursionError:
        return _deep_value_at(text, place, reader)


def _deep_value_at(text: str, place: int, reader: Reader) -> tuple[Any, int]:
    """`raw_decode` with a stack in place of recursion."""
    top: list[Any] = []
    stack: list[Any] = [top]
    while True:
        container, key = stack[-1], None
        if type(container) is dict:
            if not text.startswith('"', place):
                raise json.JSONDecodeError("Expecting property name enclosed in double quotes", text, place)
            key, place = _DECODER.raw_decode(text, place)
            if not text.startswith(":", place := _after_blanks(text, place)):
                raise json.JSONDecodeError("Expecting ':' delimiter", text, place)
            place = _after_blanks(text, place + 1)
        opens = text.startswith(("[", "{"), place)
        value, place = ([] if text[place] == "[" else {}, place + 1) if opens else _DECODER.raw_decode(text, place)
        if key is None:
            container.append(value)
        else:
            container[key] = value
        if opens:
            stack.append(value)
            reader.require("max_depth", len(stack) - 2, "the nesting")
        while len(stack) > 1 and text.startswith(
            "}" if type(stack[-1]) is dict else "]", place := _after_blanks(text, place)
        ):
            stack.pop()
            place, opens = place + 1, False
        if len(stack) == 1:
            return top[0], place
        if not opens:
            if not text.startswith(",", place):
                raise json.JSONDecodeError("Expecting ',' delimiter", text, place)
            place = _after_blanks(text, place + 1)


def _fault(error: ValueError) -> Malformed:
    if isinstance(error, json.JSONDecodeError):
        return Malformed(f"this is not valid JSON. {error.msg.removesuffix(' at')}.", offset=error.pos)
    return Malformed("this JSON holds an integer that is too long to read. Put it in quotes.")


def decode(content: Any, reader: Reader) -> Any:
    """The value of one document's text. A value that is already decoded is returned as it is."""
    if type(content) is not str:
        return content
    try:
        value, end = _value_at(content, _after_blanks(content, 0), reader)
        if (end := _after_blanks(content, end)) < len(content):
            raise json.JSONDecodeError("More follows the end of the document", content, end)
    except ValueError as error:
        raise _fault(error) from None
    return value


def documents(file: File, unpack: bool = True, lists: bool = False) -> Iterator[Record]:
    """One record a line, or a document after another; with `unpack`, the objects of an outermost array.

    With `lists`, the items of that array may be arrays too.
    """
    if _is_one_a_line(file):
        yield from (Record(number, line) for number, line in file.lines() if line and not line.isspace())
        return
    with file.open_text() as stream:
        cursor = _Cursor(stream, file)
        while cursor.peek():
            if unpack and cursor.skip(r"\[(?=\s*[{\[\]])" if lists else r"\[(?=\s*[{\]])"):
                while not cursor.skip(r"\]"):
                    yield cursor.value()
                    if not cursor.skip(",") and cursor.peek() != "]":
                        raise FormatError(f"{file.name}, line {cursor.line}: the array lacks a comma or its end here.")
            else:
                yield cursor.value()


def _is_one_a_line(file: File) -> bool:
    with file.open_text() as stream:
        start = stream.read(BLOCK)
    first = start.lstrip().partition("\n")[0].rstrip()
    if file.suffix in (".jsonl", ".ndjson"):
        return first not in ("[", "{")
    return bool(_ONE_A_LINE.match(start)) and not first.endswith(("[", "{", ","))


class _Cursor:
    """A window on a file that is too long to hold, in which values are decoded one by one."""

    def __init__(self, stream: IO[str], file: File) -> None:
        self.stream, self.file = stream, file
        self.text, self.place, self.line = "", 0, 1

    def _extend(self) -> bool:
        rest = self.text[self.place :]
        self.file.require_size(len(rest), self.line)
        if more := self.stream.read(max(min(BLOCK, self.file.settings.max_record_size), len(rest))):
            self.text, self.place = rest + more, 0
        return bool(more)

    def _move(self, place: int) -> None:
        self.line += self.text.count("\n", self.place, place)
        self.place = place

    def peek(self) -> str:
        """The next character that is not blank, or "" at the end."""
        while True:
            self._move(_after_blanks(self.text, self.place))
            if len(self.text) - self.place > 256 or not self._extend():
                return self.text[self.place : self.place + 1]

    def skip(self, pattern: str) -> bool:
        self.peek()
        if found := re.compile(pattern).match(self.text, self.place):
            self._move(found.end())
        return bool(found)

    def value(self) -> Record:
        self.peek()
        while True:
            try:
                value, end = _value_at(self.text, self.place, self.file.settings)
            except Malformed as fault:
                raise FormatError(f"{self.file.name}, line {self.line}: {fault}") from None
            except ValueError as error:
                place = getattr(error, "pos", self.place)
                if (place > len(self.text) - 16 or "Unterminated" in str(error)) and self._extend():
                    continue
                # There is no telling where the next document starts, so this is a fault of the whole file.
                self._move(place)
                raise FormatError(f"{self.file.name}, line {self.line}: {_fault(error)}") from None
            record = Record(self.line, json.dumps(value) if type(value) is str else value)
            self._move(end)
            return record
