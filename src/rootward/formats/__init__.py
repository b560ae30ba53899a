"""Readers and writers, one file format a file."""

from rootward.formats.reading import parse, parser, read, stream
from rootward.formats.registry import FORMATS
from rootward.formats.writing import write

__all__ = ["FORMATS", "parse", "parser", "read", "stream", "write"]
