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

# name: (module, class, suffixes)
FORMATS = {
    "brackets": ("brackets", "Brackets", ".ptb .mrg .brackets .penn .psd"),
    "sexp": ("terms", "SExpressions", ".sexp .sexpr .lisp .scm .el .smt2"),
    "terms": ("terms", "Terms", ".terms .term .pl"),
    "inex": ("terms", "Inex", ""),
    "conllu": ("conllu", "Conllu", ".conllu .conll"),
    "plans": ("plans", "Plans", ""),
    "json": ("json", "Json", ".json .jsonl .ndjson"),
    "xml": ("markup", "Xml", ".xml .xhtml .svg"),
    "html": ("markup", "Html", ".html .htm"),
    "python": ("python", "Python", ".py"),
    "code": ("code", "Code", ".java .c .h .cc .cpp .hpp .cs .go .js .rs .rb .ts"),
    "newick": ("newick", "Newick", ".newick .nwk .nw .nhx .tre .treefile"),
    "smiles": ("molecules", "Smiles", ".smi .smiles"),
    "sdf": ("molecules", "Sdf", ".sdf .sd .mol"),
    "aiger": ("aiger", "Aiger", ".aig .aag"),
    "bench": ("bench", "Bench", ".bench"),
    "obo": ("obo", "Obo", ".obo"),
    "tu": ("tu", "Tu", ""),
    "table": ("table", "Table", ".csv .tsv .tab .parquet .xlsx .xlsm .xls .ods"),
}
_BY_SUFFIX = {suffix: name for name, (*_, suffixes) in FORMATS.items() for suffix in suffixes.split()}
_ALIASES = {suffix[1:]: name for suffix, name in _BY_SUFFIX.items() if name != "code"} | {"excel": "table"}
_PLAN = r'(?s)\A(?=.*?"+Plan"+\s*:\s*\{).*?"Node Type"'
_STARTS = {
    "plans": r"(?m)\A(?:QUERY PLAN|(?s:.*?)duration: [0-9.]+ ms +plan:)|"
    + _PLAN.removeprefix("(?s)").replace(".", r"[\s\S]"),
    "newick": r"(?s)(?:\[&[^\]]*\]\s*\(|\((?=[^;]*,)[^\s()]*(?:[(),]\s*[^\s(),]*+)*+(?:\Z(?<=.{16000})|(?<=;))|\(.*\)[^()]*;\s*\Z)",
    "json": r"[\[{]",
    "html": r"(?i)<(?:!doctype html|html)",
    "xml": r"<",
    "aiger": r"a[ai]g [0-9]+ ",
    "obo": r"format-version:|\[Term\]",
    "conllu": r"(?:#.*\n)*1(?:-[0-9]+)?(?:\t[^\t\n]*){9}$",
    "bench": r"(?i)(?:#.*\n|\s)*+INPUT\(",
    "inex": r"[^\s:(),]+:[^\s(),]+\(",
    "brackets": r"(?:[#;*].*\n|\s)*+\(",
    "terms": r"(?:%.*\n|\s)*+\w+\(",
    "sdf": r"(?:.*\n){1,3}.*V[23]000",
    "table": r"(?:.*\n){0,20}?.*[,;\t|]",
}
_DOCUMENTATION = re.compile(r"(?i)(?:readme|licen[cs]e|copying|changelog|notice)\b")


def reader_for(format: str, options: dict[str, Any]) -> Reader:
    module, name, _ = FORMATS[canonical(format)]
    kind = getattr(import_module(f"rootward.formats.{module}"), name)
    if unknown := options.keys() - (known := [field.name for field in fields(kind) if field.init]):
        raise DataError(f"the {format} format has no option {min(unknown)!r}. It has: {', '.join(known)}.")
    return kind(**options)


def canonical(format: str) -> str:
    name = format.lower() if format.lower() in FORMATS else _ALIASES.get(format.lower())
    if name is None:
        raise DataError(f"there is no format {format!r}. Choose from: {', '.join(FORMATS)}.")
    return name


def format_of_text(text: str) -> str | None:
    start = text[: 2**14].lstrip()
    return next((name for name, pattern in _STARTS.items() if re.match(pattern, start, re.MULTILINE)), None)


def format_of(file: File) -> str | None:
    if file.path.name.endswith("_A.txt"):
        return "tu"
    by_suffix = _BY_SUFFIX.get(file.suffix)
    if by_suffix not in (None, "json"):
        return by_suffix
    by_start = format_of_text(file.head())
    return by_start if by_start == "plans" else by_suffix or by_start


def select(files: list[File], format: str | None) -> tuple[str, list[File]]:
    """The format, and the files to read: all that the user named, and those of a folder that are in that format."""
    files = [file for file in files if file.named or not _DOCUMENTATION.match(file.path.name)]
    if not files:
        raise FormatError("the folder holds no files to read. Check the path.")
    if format is None:
        format = _commonest(files)
    format = canonical(format)
    if format == "tu":
        return format, [file for file in files if file.path.name.endswith("_A.txt")] or files[:1]
    # Files with the suffix of a file in this format are kept too, so that a damaged one is an error.
    kin = {"plans": "json", "json": "plans"}.get(format, format)
    suffixes = set(FORMATS[format][2].split())
    for file in files:
        if not file.named and file.suffix not in suffixes and format_of(file) in (format, kin):
            suffixes.add(file.suffix)
    return format, [file for file in files if file.named or file.suffix in suffixes] or files


def _commonest(files: list[File]) -> str:
    if any(file.path.name.endswith("_A.txt") for file in files):
        return "tu"
    sample = files[:: len(files) // 200 + 1]
    votes = Counter(filter(None, map(format_of, sample)))
    if len(votes) > 1:
        del votes["table"]  # beside other files, a table holds their labels
    if not votes:
        files[0].text()  # a wrong encoding is the likelier cause, and has its own message
        found = "is in no format that can be told from its name or start" if files[0].head().strip() else "is empty"
        raise FormatError(f"{files[0].name} {found}. Pass format=, one of: {', '.join(FORMATS)}.")
    return votes.most_common(1)[0][0]
