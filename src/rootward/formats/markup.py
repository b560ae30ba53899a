"""XML and HTML. Elements, attributes and runs of text are nodes, in the columns that JSON has."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar
from xml.parsers import expat

from rootward.errors import FormatError
from rootward.formats import fields
from rootward.formats.files import BLOCK, File
from rootward.formats.reader import Malformed, Reader, Record, optional
from rootward.structures import Structures

_REFERENCE = re.compile(r"&([^\s&;#]+);")


@dataclass(slots=True)
class Element:
    tag: str
    attributes: dict[str, str]
    parts: list[Any]  # elements, and lists of the pieces of one run of text


class _Collector:
    """Receives a parser's events, and gathers the root or each outermost element with the tag `records`."""

    def __init__(self, reader: Xml) -> None:
        self.reader, self.line = reader, lambda: 1
        self.open: list[Element] = []
        self.finished: list[Record] = []
        self.first_line = self.size = 0

    def start(self, tag: str, attributes: Any) -> None:
        element = Element(tag, dict(attributes), [])
        if self.open:
            self.reader.require("max_depth", len(self.open), "the nesting")
            self.open[-1].parts.append(element)
        elif self.reader.records in (None, tag):
            self.first_line, self.size = self.line(), 0
        else:
            return
        self.open.append(element)
        self._grow(len(tag) + 3 + sum(map(len, attributes.values())))

    def end(self, tag: str) -> None:
        if self.open and (element := self.open.pop()) and not self.open:
            self.finished.append(Record(self.first_line, element))

    def data(self, text: str) -> None:
        if self.open:
            parts = self.open[-1].parts
            if not parts or type(parts[-1]) is Element:
                parts.append([])
            parts[-1].append(text)
            self._grow(len(text))

    def _grow(self, size: int) -> None:
        self.size += size
        self.reader.require("max_record_size", self.size, "the size of this record")

    def close(self) -> None:
        pass


@dataclass(kw_only=True)
class Xml(Reader):
    """Paths start below the root, and name attributes as they do elements: `customer.country`."""

    records: str | None = None
    max_entity_size: int = 100_000

    hints: ClassVar[dict[str, Any]] = fields.HINTS

    def split(self, file: File) -> Iterator[Record]:
        # An XML file names its own encoding.
        with file.open() if self.encoding == Reader.encoding else file.open_text() as stream:
            try:
                yield from self.elements(iter(partial(stream.read, BLOCK), stream.read(0)))
            except Malformed as fault:
                raise FormatError(f"{file.name}, line {1 + fault.lines}: {fault}") from None

    def elements(self, blocks: Iterable[Any]) -> Iterator[Record]:
        parser, collector, entities = expat.ParserCreate(), _Collector(self), dict[str, int]()

        def declare(name: str, is_parameter: bool, value: str | None, *_: Any) -> None:
            if value is None:
                raise Malformed(f"the entity {name} is in another file, which is never opened. Put its text here.")
            # An entity that is not declared yet could be of any size.
            inner = (
                entities.get(each, 0 if each in ("lt", "gt", "amp", "quot", "apos") else self.max_entity_size)
                for each in _REFERENCE.findall(value)
            )
            self.require("max_entity_size", entities.setdefault(name, len(value) + sum(inner)), f"the entity {name}")

        parser.buffer_text, collector.line = True, lambda: parser.CurrentLineNumber
        parser.StartElementHandler, parser.EndElementHandler = collector.start, collector.end
        parser.CharacterDataHandler, parser.EntityDeclHandler = collector.data, declare
        parser.SkippedEntityHandler = lambda name, _: collector.data(html.unescape(f"&{name};"))
        try:
            for block in blocks:
                parser.Parse(block, False)
                yield from collector.finished
                collector.finished.clear()
            parser.Parse(b"", True)
        except expat.ExpatError as error:
            problem = f'this is not well-formed XML: {expat.ErrorString(error.code)}. For HTML, pass format="html".'
            raise Malformed(problem, lines=error.lineno - 1) from None
        except (LookupError, ValueError) as error:
            raise Malformed(f"the encoding that this file declares cannot be used ({error}). Pass encoding=.") from None
        except Malformed as fault:
            raise Malformed(str(fault), lines=parser.CurrentLineNumber - 1) from None
        yield from collector.finished

    def build(self, contents: list[Any]) -> Structures:
        found = fields.Fields(self)
        for content in contents:
            roots = [content] if type(content) is Element else [record.content for record in self.elements([content])]
            if len(roots) != 1:
                raise Malformed(f"there are {len(roots)} records here. Give one at a time.")
            first = len(found.rows)
            _walk(roots[0], found, self)
            if found.above_wanted:
                found.drop_emptied(first)
        return found.structures()


@dataclass(kw_only=True)
class Html(Xml):
    """Through lxml, which closes the tags that authors leave open."""

    def split(self, file: File) -> Iterator[Record]:
        try:
            yield from self.elements([file.text()])
        except Malformed as fault:
            raise FormatError(f"{file.name}: {fault}") from None

    def elements(self, blocks: Iterable[Any]) -> Iterator[Record]:
        collector, etree = _Collector(self), optional("lxml.etree", "markup")
        parser = etree.HTMLParser(target=collector, huge_tree=True, no_network=True)
        for block in blocks:
            parser.feed(block)
        parser.close()
        if collector.open or any(error.level_name == "FATAL" for error in parser.feed_error_log):
            raise Malformed("the HTML parser gave up part of the way through. Check the nesting of the tags.")
        if len(collector.finished) > 1 and not self.records:  # what follows </html> belongs to the page too
            root, *rest = (record.content for record in collector.finished)
            root.parts += (part for element in rest for part in element.parts)
            del collector.finished[1:]
        yield from collector.finished


def _walk(root: Element, found: fields.Fields, reader: Xml) -> None:
    found.taken.append({})
    stack: list[tuple[Any, int, str, str | None, str]] = [(root, -1, "element", root.tag, "")]
    while stack:
        value, parent, kind, key, path = stack.pop()
        below: list[tuple[str, Any, Any]] = []
        if type(value) is Element:
            parts = (part if type(part) is Element else " ".join("".join(part).split()) for part in value.parts)
            below = [
                ("attribute", name, text)
                for name, text in sorted(value.attributes.items())
                if not name.startswith("xmlns")
            ]
            content = [
                ("element", part.tag, part) if type(part) is Element else ("text", None, part) for part in parts if part
            ]
            value = content.pop()[2] if len(content) == 1 and content[0][0] == "text" else None
            below += content
        name = next((name for name in (path, f"{root.tag}.{path}") if name in found.wanted), None)
        if name and kind != "text":
            if any(child[0] == "element" for child in below):
                raise Malformed(f"{name!r} is a nested element, not a value. Name a field inside it.")
            found.take(name, value)
            continue
        # A page's text is prose, in which a date that is ambiguous can stay text.
        _, number = (value and fields.number_in(value, reader, strict=not isinstance(reader, Html))) or (None, None)
        own = len(found.rows)
        found.rows.append((parent, kind, key, path, number, value if number is None else None))
        stack += [(item, own, kind, key, fields.extend(path, key) if key else path) for kind, key, item in below[::-1]]
