"""From a path, folder, glob or zip archive to files that open decompressed, within the limits."""

from __future__ import annotations

import bz2
import glob
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any

from rootward.errors import FormatError
from rootward.formats.reader import Reader

BLOCK = 2**20
ALWAYS_ALLOWED = 2**26  # decompressed bytes: small files can shrink by any factor
COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


class _Bounded(io.RawIOBase):
    def __init__(self, stream: IO[bytes], check: Callable[[int], None]) -> None:
        self.stream, self.check, self.size = stream, check, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self.stream.readinto(buffer)  # type: ignore[attr-defined]
        self.size += count
        self.check(self.size)
        return count


@dataclass(frozen=True)
class File:
    name: str
    stored_size: int
    open_stored: Callable[[], IO[bytes]]
    settings: Reader
    named: bool = True  # by the user, rather than found in a folder

    @property
    def path(self) -> PurePath:
        """The name, without the suffix of its compression."""
        path = PurePath(self.name)
        return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def using(self, settings: Reader) -> File:
        return replace(self, settings=settings)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        try:
            with self.open_stored() as stored:
                decompress = COMPRESSIONS.get(PurePath(self.name).suffix.lower(), lambda plain: plain)
                yield io.BufferedReader(_Bounded(decompress(stored), self.require_expansion), 2**16)
        except DAMAGE as error:
            raise FormatError(f"{self.name} cannot be read: {error}. Check that it is whole.") from None

    @contextmanager
    def open_text(self, errors: str = "strict") -> Iterator[IO[str]]:
        encoding = self.settings.encoding
        with self.open() as stream:
            try:
                yield io.TextIOWrapper(stream, encoding, errors)
            except UnicodeError:
                raise FormatError(
                    f"{self.name} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8, or name its "
                    'encoding, as in encoding="cp1252" or encoding="utf-16".'
                ) from None

    def head(self) -> str:
        """Enough of the start to tell the format."""
        with self.open_text("replace") as stream:
            return stream.read(2**14)

    def bytes(self) -> bytes:
        with self.open() as stream:
            return self._whole(iter(partial(stream.read, BLOCK), b""), b"")

    def text(self) -> str:
        with self.open_text() as stream:
            return self._whole(iter(partial(stream.read, BLOCK), ""), "")

    def _whole(self, blocks: Iterator[Any], empty: Any) -> Any:
        held = []
        for block in blocks:
            held.append(block)
            self.require_size((len(held) - 1) * BLOCK + len(block), 1)
        return empty.join(held)

    def require_expansion(self, size: int) -> None:
        if size > max((factor := self.settings.max_expansion) * self.stored_size, ALWAYS_ALLOWED):
            raise FormatError(
                f"{self.name} expands to over {factor:,} times its size. If that is meant, raise max_expansion."
            )

    def require_size(self, size: int, line: int) -> None:
        if size > (limit := self.settings.max_record_size):
            raise FormatError(
                f"{self.name}, line {line}: this record is over the limit of {limit:,} characters. "
                "If that is meant, raise max_record_size."
            )

    def blocks(self, boundary: str) -> Iterator[tuple[int, str]]:
        """Long runs of whole records, with their first line. A record may end where the pattern `boundary` does."""
        last_boundary = re.compile(f"(?s:.*){boundary}")
        line, size, held = 1, 0, list[str]()
        with self.open_text() as stream:
            while block := stream.read(min(BLOCK, self.settings.max_record_size)):
                if found := last_boundary.match(block):
                    text = "".join([*held, block[: found.end()]])
                    yield line, text
                    line, size, held, block = line + text.count("\n"), 0, [], block[found.end() :]
                held.append(block)
                size += len(block)
                self.require_size(size, line)
        if size:
            yield line, "".join(held)

    def lines(self) -> Iterator[tuple[int, str]]:
        """Each line, with its number and without its end."""
        for first, block in self.blocks("\n"):
            yield from enumerate(block.removesuffix("\n").split("\n"), first)


def natural(name: str) -> list[Any]:
    """A sort key that puts `query_2` before `query_10`."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]


def find(source: Any, settings: Reader) -> list[File]:
    """The files of one or several paths, folders, globs or zip archives."""
    if isinstance(source, list | tuple):
        return [file for part in source for file in find(part, settings)]
    if not isinstance(source, str | os.PathLike):
        raise FormatError(f"read needs a path, not a {type(source).__name__}. For a record in memory, use parse.")
    name = os.path.expanduser(source)
    if os.path.exists(name):
        return _at(Path(name), settings)
    if matches := sorted(glob.glob(name, recursive=True), key=natural):
        return list({file.name: file for match in matches for file in _at(Path(match), settings)}.values())
    raise FormatError(f"there is no file or folder {name[:200]!r}. Check the path.")


def _at(path: Path, settings: Reader) -> list[File]:
    def on_disk(path: Path, named: bool) -> File:
        return File(str(path), path.stat().st_size, lambda: path.open("rb"), settings, named)

    if path.is_dir():
        inside = [found for found in path.rglob("*") if _is_visible(found.relative_to(path)) and found.is_file()]
        files = [on_disk(found, False) for found in inside]
    elif path.suffix.lower() == ".zip":
        try:
            archive = zipfile.ZipFile(path)
        except DAMAGE as error:
            raise FormatError(f"{path} cannot be read: {error}. Check that it is whole.") from None
        if any(info.flag_bits & 1 for info in archive.infolist()):
            raise FormatError(f"{path} is encrypted. Unpack it first.")
        members = [info for info in archive.infolist() if not info.is_dir() and _is_visible(PurePath(info.filename))]
        files = [
            File(f"{path}/{info.filename}", info.compress_size, partial(archive.open, info), settings, False)
            for info in members
        ]
    elif path.is_file():
        return [on_disk(path, True)]
    else:  # a pipe can be read only once
        piped = File(str(path), settings.max_record_size, lambda: path.open("rb"), settings).bytes()
        return [File(str(path), len(piped), partial(io.BytesIO, piped), settings)]
    return sorted(files, key=lambda file: natural(file.name))


def _is_visible(path: PurePath) -> bool:
    return not any(part.startswith((".", "~$")) or part in ("__MACOSX", "__pycache__") for part in path.parts)
