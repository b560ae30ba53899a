"""Checkpoints, and the signals that ask a run to stop."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rootward import storage
from rootward.errors import DataError, ModelFileError
from rootward.training.processes import Processes

State = tuple[dict[str, Any], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Checkpoint:
    """A file that holds a run's state, and is removed when the run has ended.

    Parameters
    ----------
    seconds : float
        Between saves. They are spaced further where they would take over a tenth of the time.
    resume : bool
        Go on from the file, if it exists.
    keep : bool
        Leave the file at the end, for a caller who will `remove` it once the model is saved.
    """

    path: str | os.PathLike[str]
    seconds: float = 60.0
    resume: bool = True
    keep: bool = False

    def remove(self) -> None:
        Path(self.path).unlink(missing_ok=True)


class Journal:
    """Reads and writes the checkpoint of one run, which trains one or more members of an ensemble in turn.

    `identity` holds all that decides the run's course, as JSON data by name. Only rank 0 touches the file.
    """

    def __init__(self, checkpoint: Checkpoint, identity: Mapping[str, Any], processes: Processes) -> None:
        self.checkpoint, self.identity, self.writes = checkpoint, identity, processes.rank == 0
        self.states: list[State] = []
        self.member, self.next_save = 0, time.monotonic() + checkpoint.seconds
        if self.writes and os.path.exists(checkpoint.path):
            description, arrays = storage.load(checkpoint.path)  # what is no checkpoint must not be overwritten
            if not isinstance(description, dict) or not isinstance(description.get("checkpoint"), dict):
                raise ModelFileError(f"{checkpoint.path} is not a checkpoint. Name another file.")
            if checkpoint.resume:
                self._read(description, arrays)
        if self.writes:
            storage.remove_drafts(checkpoint.path)
        self.states = processes.first(self.states)

    def _read(self, description: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
        if changed := differences(description["checkpoint"], self.identity):
            raise DataError(
                f"the checkpoint {self.checkpoint.path} is from a run that differs in: {changed}. "
                "Restore that, or remove the file to start afresh."
            )
        for member, progress in enumerate(description.get("members", ())):
            own = {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{member}/")}
            self.states.append((progress, own))

    def saved(self) -> State | None:
        """The state of the current member, if it has one."""
        return self.states[self.member] if self.member < len(self.states) else None

    def is_due(self) -> bool:
        return self.writes and time.monotonic() >= self.next_save

    def note(self, state: State) -> None:
        """Keep the current member's state for later saves."""
        self.states[self.member : self.member + 1] = [state]

    def save(self, state: State) -> None:
        if not self.writes:
            return
        start = time.monotonic()
        self.note(state)
        arrays = {f"{member}/{name}": a for member, (_, own) in enumerate(self.states) for name, a in own.items()}
        members = [progress for progress, _ in self.states]
        storage.save(self.checkpoint.path, {"checkpoint": self.identity, "members": members}, arrays)
        now = time.monotonic()
        self.next_save = now + max(self.checkpoint.seconds, 9 * (now - start))


def differences(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> str:
    """The names under which two identities differ, for a message."""
    return ", ".join(name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name))


class StopRequests:
    """Holds back Ctrl-C and SIGTERM in a block, so that a step is never left half applied. A second one acts at once.

    Handlers that the program has set itself are left alone.
    """

    def __init__(self) -> None:
        self.received = False
        self.replaced: dict[int, Any] = {}

    def __enter__(self) -> StopRequests:
        if threading.current_thread() is threading.main_thread():
            for number, usual in (signal.SIGINT, signal.default_int_handler), (signal.SIGTERM, signal.SIG_DFL):
                if signal.getsignal(number) is usual:
                    self.replaced[number] = signal.signal(number, self._receive)
        return self

    def _receive(self, *_: Any) -> None:
        if self.received:
            raise KeyboardInterrupt
        self.received = True

    def __exit__(self, kind: Any, *_: Any) -> None:
        for number, handler in self.replaced.items():
            signal.signal(number, handler)
        if self.received and kind is None:
            raise KeyboardInterrupt
