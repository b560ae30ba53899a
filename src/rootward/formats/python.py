"""Python source, through the interpreter's own parser."""

from __future__ import annotations

import ast
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rootward.formats.files import File
from rootward.formats.reader import Malformed
from rootward.formats.source import Row, Source

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_BLOCKS = ("body", "handlers", "cases", "orelse", "finalbody")


@dataclass(kw_only=True)
class Python(Source):
    parsed = (ast.AST,)

    def syntax_tree(self, source: str | File) -> ast.AST:
        try:
            with warnings.catch_warnings(action="ignore"):  # about the code's style, such as its escapes
                return ast.parse(textwrap.dedent(source) if isinstance(source, str) else source.bytes())
        except SyntaxError as error:
            raise Malformed(f"this is not valid Python: {error.msg}.", lines=max(error.lineno or 1, 1) - 1) from None
        except ValueError as error:
            raise Malformed(f"this is not valid Python: {error}.") from None
        except (RecursionError, MemoryError):
            raise Malformed(
                'this code is nested too deeply for Python\'s parser. Read it with format="code", language="python".'
            ) from None

    def functions(self, tree: Any) -> Iterator[tuple[Any, str, int]]:
        """Functions and methods. One inside another function stays a part of it."""
        stack = [tree]
        while stack:
            node = stack.pop()
            if isinstance(node, _FUNCTIONS):
                yield node, node.name, node.lineno
            else:
                stack += [child for block in _BLOCKS for child in getattr(node, block, ())][::-1]

    def walk(self, root: Any, rows: list[Row]) -> None:
        own_name = root.name if isinstance(root, _FUNCTIONS) else None
        stack: list[tuple[Any, int, str | None, int]] = [(root, -1, None, 1)]
        while stack:
            node, parent, field, line = stack.pop()
            line, number, text, children = getattr(node, "lineno", line), len(rows), None, []
            if type(node) is ast.Constant:
                kind, text = type(node.value).__name__, _spelling(node.value)
            else:
                kind = type(node).__name__
                for name in node._fields:
                    value = getattr(node, name, None)
                    for item in value if type(value) is list else (value,):
                        if type(item) is str:
                            text = item if text is None else f"{text} {item}"
                        elif isinstance(item, ast.AST) and name != "ctx":
                            children.append((item, number, name, line))
            rows.append((parent, kind, None if text == own_name else text, line, field))
            stack += children[::-1]


def _spelling(constant: Any) -> str:
    if type(constant) is int and constant.bit_length() > 4096:  # too long for Python to print in decimal
        return hex(constant)
    return constant.encode("utf-8", "replace").decode() if type(constant) is str else repr(constant)
