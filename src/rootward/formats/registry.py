"""The formats, and how a file's name and first bytes pick one."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import fields
from importlib import import_module
from typing import Any

from rootward.errors import DataError, FormatError
from rootward.formats.files import File
from rootward.formats.reader import Reader
from rootward.formats.tables import Table, simplified

# name: (module, class, suffixes)
FORMATS = {
    "plans": ("plans", "Plans", ".log"),
    "json": ("json", "Json", ".json .jsonl .ndjson"),
    "xml": ("markup", "Xml", ".xml .xhtml .svg"),
    "html": ("markup", "Html", ".html .htm"),
    "brackets": ("brackets", "Brackets", ".ptb .mrg .brackets .penn .psd"),
    "sexp": ("brackets", "SExpressions", ".sexp .sexpr .lisp .scm .el .smt2"),
    "terms": ("terms", "Terms", ".terms .term .pl"),
    "inex": ("terms", "Inex", ""),
    "conllu": ("conllu", "Conllu", ".conllu .conll"),
    "python": ("python", "Python", ".py"),
    "code": ("code", "Code", ".java .c .h .cc .cpp .hpp .cs .go .js .rs .rb"),
    "newick": ("newick", "Newick", ".newick .nwk .nw .nhx .tre .treefile"),
    "smiles": ("molecules", "Smiles", ".smi .smiles"),
    "sdf": ("molecules", "Sdf", ".sdf .sd .mol"),
    "aiger": ("aiger", "Aiger", ".aig .aag"),
    "bench": ("bench", "Bench", ".bench"),
    "obo": ("obo", "Obo", ".obo"),
    "tu": ("tu", "Tu", ""),
    "parents": ("linked_rows", "Parents", ""),
    "edges": ("linked_rows", "Edges", ""),
    "table": ("", "", ".csv .tsv .tab .parquet .xlsx .xlsm .xls .ods"),  # its columns decide which of the above it is
}
LINKED = ("parents", "edges")
PARENT_NAMES = ("parent", "parentid", "idparent")
END_NAMES = (("source", "target"), ("src", "dst"), ("from", "to"), ("child", "parent"), ("node1", "node2"), ("u", "v"))

_BY_SUFFIX = {suffix: name for name, (*_, suffixes) in FORMATS.items() for suffix in suffixes.split()}
_ALIASES = {suffix[1:]: name for suffix, name in _BY_SUFFIX.items() if name != "code"} | {"excel": "table"}
_LOG = r"(?s:.*?)duration: [0-9.]+ ms +plan:"
_STARTS = {
    "plans": rf'QUERY PLAN\s*\n-|{_LOG}|[\[\s+]*+\{{(?=(?s:.*?)"Node Type")(?:\s*"Node Type"|(?s:.*?)"Plan"\s*:\s*\{{)',
    # Commas or lengths between names, and no two words in a row as there are in `(, ,)` and `(CD 1,000)`.
    "newick": r"\[&[^\]]*\]\s*\(|(?=\((?:'[^']*'|\[[^\]]*\]|[^\s;]|(?<=[(,:])\s++|\s++(?=[,)]))*+(?:;|\Z))[^,;]*[,;]",
    "json": r"[\[{]",
    "html": r"(?i:<!doctype html|<html)",
    "xml": r"<",
    "aiger": r"a[ai]g [0-9]+ ",
    "obo": r"format-version:|\[Term\]",
    "conllu": r"(?:#.*\n)*+1(?:-[0-9]+)?(?:\t[^\t\n]*){9}$",
    "bench": r"(?:#.*\n|\s)*+(?i:INPUT)\(",
    "inex": r"[^\s:(),]++:[^\s(),]++\(",
    "brackets": r"(?:[#;*].*\n|\s)*+\(",
    "sdf": r"(?:.*\n){0,3}.*V[23]000",
    "terms": r"(?:%.*\n|\s)*+[^\s(),;\"]++\(",
    "table": r"(?:.*\n){0,20}?.*[,;\t|]",
}
_IN_CELLS = ("plans", "json", "xml", "html", "newick", "brackets", "inex", "terms")
_SMILES = re.compile(
    r"(?:\[[0-9]*[A-Za-z*][^\]\s]*\]|Cl|Br|[BCNOPSFI]|[bcnops])(?:\[[^\]\s]+\]|Cl|Br|[-BCNOPSFIbcnops0-9()=#$:/\\.%*])*+"
)
_DOCUMENTATION = re.compile(r"(?i)(?:readme|licen[cs]e|copying|changelog)(?:\.txt|\.md|\.rst)?")


def canonical(format: str) -> str:
    name = format.lower() if format.lower() in FORMATS else _ALIASES.get(format.lower())
    if name is None:
        raise DataError(f"there is no format {format!r}. Choose from: {', '.join(FORMATS)}.")
    return name


def reader_for(format: str, options: dict[str, Any]) -> Reader:
    module, name, _ = FORMATS[format]
    if not module:
        raise DataError("a table is not one record. Name the format of its cells.")
    kind = getattr(import_module(f"rootward.formats.{module}"), name)
    if unknown := options.keys() - (known := [field.name for field in fields(kind)]):
        raise DataError(f"the {format} format has no option {min(unknown)!r}. It has: {', '.join(known)}.")
    return kind(**options)


def format_of_text(text: str) -> str | None:
    start = text[: 2**14].lstrip()
    return next((name for name, pattern in _STARTS.items() if re.match(pattern, start, re.MULTILINE)), None)


def format_of(file: File) -> str | None:
    if file.path.name.endswith("_A.txt"):
        return "tu"
    by_suffix = _BY_SUFFIX.get(file.suffix)
    if file.suffix == ".csv" and re.match(_LOG, file.head()):
        return "plans"
    if by_suffix not in (None, "json"):
        return by_suffix
    by_start = format_of_text(file.head())
    return by_start if by_start == "plans" else by_suffix or by_start


def is_documentation(file: File) -> bool:
    return not file.named and bool(_DOCUMENTATION.fullmatch(file.path.name))


def is_table(file: File) -> bool:
    """Whether the structures are in a column of this file."""
    could_be = file.settings.structure is not None or _BY_SUFFIX.get(file.suffix) == "table"
    return could_be and format_of(file) == "table"


def select(files: list[File], format: str | None, options: dict[str, Any]) -> tuple[str, list[File], dict[str, Any]]:
    """The format, the files that are in it (with all that the user named), and the options with those found."""
    files = [file for file in files if not is_documentation(file) and (file.named or file.suffix != ".arrow")]
    if not files:
        raise FormatError("the folder holds no files to read. Check the path.")
    format = _commonest(files) if format is None else canonical(format)
    if format == "tu":
        return format, files, options
    chosen = _in_format(files, "table" if format in LINKED else format) or _in_format(files, "table") or files
    if format == "table" or (format not in LINKED and "structure" not in options and is_table(chosen[0])):
        first = next((file for file in chosen if "edges" in file.path.stem.lower()), chosen[0])
        format, options = _layout(Table(first), format, options)
    elif format == "json" and all(f'"{key}"' in chosen[0].head() for key in ("children", "extra_info")):
        options = {"children": "children"} | options  # DuckDB's plans, whose measurements would otherwise be inputs
    return format, files if format == "edges" else chosen, options


def _in_format(files: list[File], format: str) -> list[File]:
    """Files that share a suffix with one in this format are kept too, so that a damaged one is an error."""
    kin = {"plans": "json", "json": "plans"}.get(format, format)
    suffixes = set(FORMATS[format][2].split())
    for file in files:
        if not file.named and file.suffix not in suffixes and format_of(file) in (format, kin):
            suffixes.add(file.suffix)
    return [file for file in files if file.named or file.suffix in suffixes]


def _commonest(files: list[File]) -> str:
    if any(file.path.name.endswith("_A.txt") for file in files):
        return "tu"
    known = [file for file in files if file.suffix in _BY_SUFFIX and _BY_SUFFIX[file.suffix] != "table"]
    sample = known if len(known) * 10 >= len(files) else files
    votes = Counter(filter(None, map(format_of, sample[:: len(sample) // 200 + 1])))
    if len(votes) > 1:
        del votes["table"]  # beside other files, a table holds their labels
    if not votes:
        next(files[0].lines(), None)  # a wrong encoding is the likelier cause, and has its own message
        found = "is in no format that can be told from its name or start" if files[0].head().strip() else "is empty"
        raise FormatError(f"{files[0].name} {found}. Pass format=, one of: {', '.join(FORMATS)}.")
    return votes.most_common(1)[0][0]


def _layout(table: Table, format: str, options: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """What a table's rows are: nodes, edges, or structures in some format."""
    named = table.find(options.get("structure"))
    names = set(map(simplified, table.names))
    if format == "table" and named is None:
        if "ends" in options or any(
            names >= set(pair) for pair in END_NAMES if pair[1] != "parent" or "id" not in names
        ):
            return "edges", options
        if "parent" in options or not names.isdisjoint(PARENT_NAMES):
            return "parents", options
    found = {
        place: _format_of_column(table, place) for place in (range(len(table.names)) if named is None else [named])
    }
    fitting = [place for place, kind in found.items() if kind and format in ("table", kind)]
    fitting = [place for place in fitting if "smiles" in table.names[place].lower()] or fitting
    if not fitting and format != "table":
        fitting = [place for place, kind in found.items() if kind]
    if len(fitting) != 1:
        several = f"several columns hold structures ({', '.join(table.names[place] for place in fitting)})"
        raise FormatError(
            f"{table.file.name}: {several if fitting else 'no column was found that holds structures'}. Its header, on "
            f"line {table.header_line}, has {table.listing}. Pass structure= (a column) and format= (that of its "
            "cells); or for a row per node, id= and parent=; or for a row per edge, ends= (two columns)."
        )
    (place,) = fitting
    if _format_of_cell(table.names[place]) == found[place] != "terms":
        raise FormatError(
            f"{table.file.name}, line {table.header_line}: this is data. Put a row of column names above it."
        )
    return (found[place] or format) if format == "table" else format, options | {"structure": table.names[place]}


def _format_of_cell(cell: str) -> str | None:
    return "smiles" if _SMILES.fullmatch(cell) else format_of_text(cell)


def _format_of_column(table: Table, place: int) -> str | None:
    if "smiles" in table.names[place].lower():
        return "smiles"
    cells = [str(row[place]) for row in table.sample if place < len(row) and row[place] is not None]
    votes = Counter(map(_format_of_cell, cells))
    for kind, count in votes.most_common():
        plausible = kind in _IN_CELLS or (kind == "smiles" and max(map(len, cells)) > 2)
        if plausible and (count + votes[None] * (kind == "terms")) * 2 > len(cells) and count * 4 > len(cells):
            return kind
    return None
