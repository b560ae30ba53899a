"""Files that are written whole or not at all."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


@contextmanager
def replacing(path: str | os.PathLike[str], mode: str = "wb", **options: Any) -> Iterator[IO[Any]]:
    """Open a file that takes the place of `path` once the block has ended without an error.

    A kill or a full disk leaves the earlier file as it was. `mode` and `options` are those of `open`.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must be written to, not replaced
        with open(path, mode, **options) as file:
            yield file
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.part")
    try:
        with open(draft, mode, **options) as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def remove_drafts(path: str | os.PathLike[str]) -> None:
    """Remove what killed writers of `path` have left beside it. No other process may be writing it."""
    target = Path(path).resolve()
    for draft in target.parent.glob(f".{glob.escape(target.name[:100])}.{'[0-9a-f]' * 8}.part"):
        draft.unlink(missing_ok=True)
