"""Run tasks here or in worker processes, reusing the results that are already stored."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from typing import Any, Protocol, Self, TypeVar

from policysim.scenarios.study.tasks import Arrays
from policysim.sim.errors import RunError

WORTH_A_POOL = 2.5  # seconds of work left; starting workers takes about one
LONG_TASK = 10.0  # seconds: longer than the compiling that a first task may include

Progress = Callable[[str, int, int], None]  # (step, tasks done, tasks in all)


class Task(Protocol):
    @property
    def key(self) -> str: ...
    def __call__(self) -> Arrays: ...


class Store(Protocol):
    def get(self, key: str) -> Arrays | None: ...
    def put(self, key: str, arrays: Arrays) -> None: ...


T = TypeVar("T", bound=Task)


class Workers:
    """With `count=None`, work starts in this process and moves to every core once it proves long enough."""

    def __init__(self, count: int | None = 1, store: Store | None = None, progress: Progress | None = None) -> None:
        self._count, self._store, self._progress = count, store, progress
        self._pool: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None

    def run(self, step: str, tasks: Sequence[T]) -> Iterator[tuple[T, Arrays]]:
        """Each task with its result, in the order that they finish."""
        if self._progress and tasks:
            self._progress(step, 0, len(tasks))
        for done, result in enumerate(self._results(tasks), 1):
            yield result
            if self._progress:
                self._progress(step, done, len(tasks))

    def in_order(self, step: str, tasks: Sequence[T]) -> Iterator[tuple[T, Arrays]]:
        waiting, early = deque(tasks), dict[int, Arrays]()
        for task, arrays in self.run(step, tasks):
            early[id(task)] = arrays
            while waiting and id(waiting[0]) in early:
                ready = waiting.popleft()
                yield ready, early.pop(id(ready))

    def _results(self, tasks: Sequence[T]) -> Iterator[tuple[T, Arrays]]:
        waiting: deque[T] = deque()
        for task in tasks:
            if self._store and (stored := self._store.get(task.key)) is not None:
                yield task, stored
            else:
                waiting.append(task)
        for task, arrays in self._computed(waiting):
            if self._store:
                self._store.put(task.key, arrays)
            yield task, arrays

    def _computed(self, waiting: deque[T]) -> Iterator[tuple[T, Arrays]]:
        seconds = deque([0.0, 0.0], maxlen=2)
        while waiting and not self._wants_pool(len(waiting), seconds):
            task, started = waiting.popleft(), time.perf_counter()
            arrays = task()
            seconds.append(time.perf_counter() - started)
            yield task, arrays
        if waiting:
            yield from self._pooled(waiting)

    def _wants_pool(self, left: int, seconds: deque[float]) -> bool:
        if self._count is None and (left * min(seconds) > WORTH_A_POOL or seconds[-1] > LONG_TASK):
            from loky import cpu_count

            self._count = cpu_count()
        return left > 1 and (self._count or 1) > 1

    def _pooled(self, waiting: deque[T]) -> Iterator[tuple[T, Arrays]]:
        from loky import ProcessPoolExecutor, cpu_count

        count = min(self._count or 1, 4 * cpu_count())
        if self._pool is None:
            one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
            self._pool = ProcessPoolExecutor(count, env=one_thread, initializer=_serve, initargs=(os.getpid(),))
        running: dict[Future[Arrays], T] = {}
        try:
            while waiting or running:
                while waiting and len(running) < 3 * count:  # a short queue keeps finished results from piling up
                    task = waiting.popleft()
                    running[self._pool.submit(task)] = task
                finished = wait(running, return_when=FIRST_COMPLETED).done
                for future in sorted(finished, key=lambda future: future.exception() is not None):
                    yield running.pop(future), future.result()
        except BrokenExecutor as error:
            raise RunError("a worker process died, perhaps for lack of memory. Try fewer workers.") from error


def _serve(parent: int) -> None:
    """A worker leaves Ctrl-C to its parent, and ends with it even if the parent is killed outright."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # on Windows, a launcher may stand between the two
        threading.Thread(target=watch, daemon=True).start()
