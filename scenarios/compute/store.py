"""The results of finished tasks, by a hash of their inputs and of the code that computed them."""

import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Protocol

import numpy as np

from policysim.scenarios.compute.keys import digest, engine
from policysim.scenarios.study.export import write_atomically
from policysim.sim.arrays import Array

Arrays = dict[str, Array]


class Task(Protocol):
    """Pure, and complete in itself. One with `replications`, a range, shares its key with the other ranges."""

    @property
    def key(self) -> str: ...

    def __call__(self) -> Arrays: ...


class Store:
    """Without a folder, only what several cases may share is kept: a task that is not a range of replications."""

    def __init__(self) -> None:
        self._kept: dict[str, Arrays] = {}

    def get(self, task: Task) -> Arrays | None:
        return None if block_of(task) else self._kept.get(task.key)

    def put(self, task: Task, arrays: Arrays) -> None:
        if not block_of(task):
            self._kept[task.key] = arrays

    def blocks(self, task: Task, size: int) -> list[range]:
        """Split a task's replications so that stored blocks serve again, and the others are at most this long."""
        whole, stored, found = block_of(task) or range(0), self._stored_blocks(task), []
        start = whole.start
        while start < whole.stop:
            ends = [block.stop for block in stored if block.start == start and block.stop <= whole.stop]
            starts = [block.start for block in stored if start < block.start and block.stop <= whole.stop]
            found.append(range(start, max(ends, default=min([start + size, whole.stop, *starts]))))
            start = found[-1].stop
        return found

    def _stored_blocks(self, task: Task) -> list[range]:
        return []


class FolderStore(Store):
    """A file for each task, which appears whole or not at all. One that is damaged is computed again."""

    def __init__(self, folder: Path, reuse: bool) -> None:
        self._folder, self.reused = folder, 0
        self._earlier = {path.stem for path in folder.glob("[!.]*.npz")} if reuse else set()
        self._used: set[str] = set()
        self._blocks: dict[str, list[range]] = defaultdict(list)
        for name in self._earlier:
            key, *ends = name.split("-")
            if len(ends) == 2 and all(map(str.isdigit, ends)):
                self._blocks[key].append(range(*map(int, ends)))

    def get(self, task: Task) -> Arrays | None:
        name = _name(task)
        if name not in self._earlier and name not in self._used:
            return None
        try:
            with (self._folder / f"{name}.npz").open("rb") as file, np.load(file) as stored:
                arrays = dict(stored)
        except (OSError, ValueError, EOFError, KeyError, NotImplementedError, zipfile.BadZipFile):
            return None
        self.reused += name not in self._used
        self._used.add(name)
        return arrays

    def put(self, task: Task, arrays: Arrays) -> None:
        name = _name(task)
        write_atomically(self._folder / f"{name}.npz", lambda path: np.savez(path, **arrays))  # type: ignore[arg-type]
        self._used.add(name)

    def drop_unused(self) -> None:
        for path in self._folder.glob("*.npz"):
            if path.stem not in self._used:
                path.unlink(missing_ok=True)

    def _stored_blocks(self, task: Task) -> list[range]:
        return self._blocks.get(digest(engine(), task.key), []) if self._blocks else []


def block_of(task: Task) -> range | None:
    block = getattr(task, "replications", None)
    return block if isinstance(block, range) else None


def _name(task: Task) -> str:
    block = block_of(task)
    return digest(engine(), task.key) + (f"-{block.start}-{block.stop}" if block else "")
