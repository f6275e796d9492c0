"""The files that one run writes, guarded so that no write loses an evaluation of another run."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from pmbq.inputs.data import Data
from pmbq.run import files, storage
from pmbq.run.progress import say
from pmbq.run.state import State

_LOCK_SECONDS = 5.0  # long enough for a queue of saves; a `run` that holds the lock may take days


def read_path(name: str, path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not Path(path).name.strip():
        kind = ValueError if isinstance(path, str | os.PathLike) else TypeError
        raise kind(f"{name} is {path!r}; give a file's path, such as 'run.nc'.")
    return Path(path).expanduser().resolve()  # so that a link is written through, and shares the lock


class _Version(NamedTuple):
    digest: str
    state: State


class RunFiles:
    """Remembers each file as this run last saw it, to tell what another run has added since."""

    def __init__(self) -> None:
        self.checkpoint: Path | None = None
        self._seen: dict[Path, _Version] = {}
        self._held: set[Path] = set()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": set()}

    @contextmanager
    def locked(self, path: Path) -> Iterator[None]:
        """Keep other runs from writing the file. The system lifts the lock if this process dies."""
        if path in self._held:
            yield
            return
        lock = filelock.FileLock(files.beside(path, "lock"), thread_local=False)
        with files.writing(path):
            os.stat(path.parent)  # filelock would create a mistyped folder
            with suppress(filelock.Timeout):
                lock.acquire(_LOCK_SECONDS)
        if not lock.is_locked:
            raise BlockingIOError(f"Another run is writing {path}. Wait until it ends, or give another path.")
        try:
            self._held.add(path)
            yield
        finally:
            self._held.discard(path)
            with suppress(OSError):  # Windows keeps a file that is open
                os.unlink(lock.lock_file)
            lock.release()

    def read(self, path: Path) -> State:
        self._seen[path] = version = _Version(_digest(path), storage.read(path))
        return version.state

    def resume(self, path: Path, state: State, check: Callable[[Data], None]) -> State:
        """Make the file the checkpoint, and return the run with what the file holds. Hold the lock."""
        if path.exists() and not self._is_as_seen(path):
            saved = _Version(_digest(path), storage.read(path))
            merged = self._merged(path, state, saved.state)
            state = merged or state.resumed(saved.state, str(path))
            check(state.data)
            self._seen[path] = saved
            say(f"pmbq resumes from {path.name}, which holds {len(saved.state.data)} evaluations.")
        state = self.write(path, state, check)  # before the first evaluation, to find an unwritable path
        self.checkpoint = path
        return state

    def write(self, path: Path, state: State, check: Callable[[Data], None]) -> State:
        """Write the run, with what others have added to it in the file, and return that."""
        with self.locked(path):
            if path.is_file() and path.stat().st_size and not self._is_as_seen(path):
                state = self._reconciled(path, state, check)
            storage.write(path, state)
            self._seen[path] = _Version(_digest(path), state)
        return state

    def _is_as_seen(self, path: Path) -> bool:
        return path in self._seen and self._seen[path].digest == _digest(path)

    def _merged(self, path: Path, state: State, saved: State) -> State | None:
        if path in self._seen and saved.continues(base := self._seen[path].state):
            try:
                state.data.like(saved.data)
            except ValueError:  # their first values had other outputs, so they are two runs
                return None
            return state.merged(saved, base)
        return None

    def _reconciled(self, path: Path, state: State, check: Callable[[Data], None]) -> State:
        try:
            saved = storage.read(path)
        except ValueError:  # it may be a newer pmbq's, or one that can be repaired
            _set_aside(path)
            return state
        if (merged := self._merged(path, state, saved)) is None:
            # Its values may be another function's, so they cannot join these.
            if saved.data.nodes.shape[1] != state.data.nodes.shape[1] or len(saved.data.without(state.data)):
                _set_aside(path)
            return state
        try:
            check(merged.data)
        except ValueError as error:
            raise FileExistsError(
                f"Another run has added values to {path} that contradict this one's, so the file is left "
                f"as it is. Save to another path. {error}"
            ) from None
        if added := len(merged.data) - len(state.data):
            say(f"pmbq takes in {added} evaluations that another run added to {path.name}.")
        return merged


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _set_aside(path: Path) -> None:
    copy = path.with_stem(f"{path.stem[:100]}.replaced-{_digest(path)[:8]}")
    with files.writing(copy):
        shutil.copy(path, copy)
    say(f"{path.name} held what this run lacks, so pmbq keeps it as {copy.name}.")
