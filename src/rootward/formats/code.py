"""Source code in any language whose tree-sitter grammar is installed, such as `tree-sitter-java`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from rootward.errors import DataError
from rootward.formats.files import File
from rootward.formats.reader import Malformed, optional
from rootward.formats.source import Row, Source

LANGUAGES = {
    "java": ".java",
    "c": ".c .h",
    "cpp": ".cc .cpp .hpp",
    "c_sharp": ".cs",
    "go": ".go",
    "javascript": ".js",
    "python": ".py",
    "ruby": ".rb",
    "rust": ".rs",
}
_FUNCTIONS = {
    *("function_definition", "function_declaration", "function_item"),
    *("method_declaration", "method_definition", "method", "constructor_declaration"),
}
_PUNCTUATION = set("()[]{},;.\"'")


@cache
def _grammar(language: str) -> Any:
    # Only listed names are imported, because a saved model's options can name the language.
    if language not in LANGUAGES:
        raise DataError(f"the language of this code is not known. Pass language=, one of: {', '.join(LANGUAGES)}.")
    try:
        return optional("tree_sitter", "code").Language(import_module(f"tree_sitter_{language}").language())
    except ImportError:
        raise DataError(f"this needs a grammar. Run: pip install tree-sitter-{language.replace('_', '-')}") from None


@dataclass(kw_only=True)
class Code(Source):
    """Named syntax nodes, without comments. Operators and keywords are the text of the node that holds them."""

    language: str | None = None
    tolerant: bool = False  # keep syntax errors as nodes of the kind ERROR, as C's macros often need

    def syntax_tree(self, source: str | File) -> Any:
        suffix = None if isinstance(source, str) else source.suffix
        language = self.language or next((name for name, ends in LANGUAGES.items() if suffix in ends.split()), "")
        text = source if isinstance(source, str) else source.text()
        return optional("tree_sitter", "code").Parser(_grammar(language)).parse(text.encode(errors="replace")).root_node

    def functions(self, tree: Any) -> Iterator[tuple[Any, str, int]]:
        stack = [tree]
        while stack:
            node = stack.pop()
            if node.type in _FUNCTIONS or (node.is_error and not self.tolerant):  # an error may hide a function
                yield node, _name(node) or "", node.start_point[0] + 1
            else:
                stack += node.named_children[::-1]

    def walk(self, root: Any, rows: list[Row]) -> None:
        own_name = _name(root) if root.type in _FUNCTIONS else None
        first_row = root.start_point[0] if self.by == "function" else 0
        stack: list[tuple[Any, int, str | None]] = [(root, -1, None)]
        while stack:
            node, parent, field = stack.pop()
            children, tokens, cursor = [], [], node.walk()
            more, faulty = cursor.goto_first_child(), node if node.is_error else None
            while more:
                child = cursor.node
                if child.is_missing:
                    faulty = child
                if not child.is_named:
                    tokens += [child.type] * (child.type not in _PUNCTUATION)
                elif "comment" not in child.type:
                    children.append((child, len(rows), cursor.field_name))
                more = cursor.goto_next_sibling()
            if faulty and not self.tolerant:
                raise Malformed(
                    "there is a syntax error here. Pass tolerant=True to read the code with it.",
                    lines=faulty.start_point[0] - first_row,
                )
            text = " ".join(tokens) if node.child_count else node.text.decode(errors="replace")
            rows.append((parent, node.type, None if text in ("", own_name) else text, node.start_point[0] + 1, field))
            stack += children[::-1]


def _name(function: Any) -> str | None:
    """In C, the name is at the bottom of a chain of declarators."""
    node = function
    while inner := node.child_by_field_name("name") or node.child_by_field_name("declarator"):
        node = inner
    return None if node is function else node.text.decode(errors="replace")
