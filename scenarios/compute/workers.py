"""Run tasks here, in worker processes or on a cluster, reusing the results that are already stored.

Once there is a pool, each case is driven by a thread that only hands out tasks and waits. The workers then never wait
for one case's last task, or for its statistics.
"""

import copy
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Self, TypeVar

from threadpoolctl import threadpool_limits

from policysim.scenarios.compute.cluster import Cluster
from policysim.scenarios.compute.processes import Processes
from policysim.scenarios.compute.store import Store, Task, block_of
from policysim.sim.arrays import Arrays
from policysim.sim.errors import RunStopped

WORTH_A_POOL = 2.5  # seconds of work left; starting workers takes about one
LONG_TASK = 10.0  # seconds: longer than the compiling that a first task may include
MOST_THREADS = 256

Progress = Callable[[str, int, int], None]  # (step, done, in all)
T = TypeVar("T", bound=Task)
Item = TypeVar("Item")
Result = TypeVar("Result")


class Crew:
    """The pool, which starts when it is first worth it, and the threads that wait for its answers."""

    def __init__(self, count: int | None, scheduler: str | None) -> None:
        self._count, self._scheduler = count, scheduler
        self.pool: Processes | Cluster | None = None
        self._under_way: dict[tuple[int, str], Future[Arrays]] = {}
        self._lock = threading.Lock()

    def is_wanted(self, left: int, seconds: deque[float]) -> bool:
        """For so many more pieces of work, given how long the last two took. If so, it is started."""
        if self.pool is None and self._scheduler:
            self.pool = Cluster(self._scheduler)
        elif self.pool is None:
            if self._count is None and (left * min(seconds) > WORTH_A_POOL or seconds[-1] > LONG_TASK):
                self._count = _cores()
            if left < 2 or (self._count or 1) < 2:
                return False
            self.pool = Processes(min(self._count or 1, 4 * _cores()))
        else:
            return True
        self.width = min(2 * self.pool.size, MOST_THREADS)  # so that each worker's next task is ready
        self._threads = ThreadPoolExecutor(self.width)
        return True

    def call(self, work: Callable[[], Result]) -> Result:
        assert self.pool
        result, error = pickle.loads(self.pool.perform(pickle.dumps(work, pickle.HIGHEST_PROTOCOL)))
        if error:
            raise error
        return result

    def submit(self, task: Task, store: Store) -> Future[Arrays]:
        """Cases that need the same policy wait for one task."""

        def compute() -> Arrays:
            if (arrays := None if block_of(task) else store.get(task)) is None:
                store.put(task, arrays := self.call(task))
            return arrays

        try:
            if block_of(task):
                return self._threads.submit(compute)
            with self._lock:
                future = self._under_way.get(key := (id(store), task.key)) or self._threads.submit(compute)
                self._under_way[key] = future
        except RuntimeError:  # the threads have been shut down
            raise RunStopped("the run was stopped.") from None
        future.add_done_callback(lambda _: self._under_way.pop(key, None))
        return future

    def close(self) -> None:
        """Nothing is computed or stored after this."""
        if self.pool:
            self.pool.close()
            self._threads.shutdown()


class Workers:
    """With `count=None`, work starts in this process and moves to every core once it proves long enough."""

    def __init__(self, count: int | None = 1, progress: Progress | None = None, scheduler: str | None = None) -> None:
        self._place, self._progress = (count, scheduler), progress
        self._crew, self.store = Crew(count, scheduler), Store()

    def __enter__(self) -> Self:
        self._limits = threadpool_limits(1, "blas")  # as on a worker, since threads can change a sum's rounding
        return self

    def __exit__(self, *_: object) -> None:
        self._crew.close()
        self._limits.restore_original_limits()

    def keeping(self, store: Store) -> "Workers":
        """The same pool, with another store."""
        workers = copy.copy(self)
        workers.store = store
        return workers

    def afresh(self) -> "Workers":
        """For work that is asked for after these have ended."""
        return Workers(self._place[0], None, self._place[1]).keeping(self.store)

    @property
    def is_pooled_here(self) -> bool:
        return bool(self._crew.pool and self._crew.pool.shares_our_disk)

    def call(self, work: Callable[[], Result]) -> Result:
        """On a worker, if there are any. The result is not stored."""
        return self._crew.call(work) if self._crew.pool else work()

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

    def each(self, work: Callable[[Item], Result], items: Sequence[Item], weight: int = 1) -> Iterator[Result]:
        """In order, for work that itself runs tasks here. An item of some weight keeps so many workers busy."""
        waiting, seconds = deque(items), deque([0.0, 0.0], maxlen=2)
        while waiting and (len(items) == 1 or not self._crew.is_wanted(len(waiting), seconds)):
            yield _timed(lambda: work(waiting.popleft()), seconds)
        if not waiting:
            return
        width = max(self._crew.width // weight, 2)
        threads, started = ThreadPoolExecutor(width), deque[Future[Result]]()
        try:
            while waiting or started:
                while waiting and len(started) < 4 * width:  # finished results must not pile up behind a slow one
                    started.append(threads.submit(work, waiting.popleft()))
                yield started.popleft().result()
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _results(self, tasks: Sequence[T]) -> Iterator[tuple[T, Arrays]]:
        waiting, seconds = deque[T](), deque([0.0, 0.0], maxlen=2)
        for task in tasks:
            if (stored := self.store.get(task)) is None:
                waiting.append(task)
            else:
                yield task, stored
        while waiting and not self._crew.is_wanted(len(waiting), seconds):
            task = waiting.popleft()
            self.store.put(task, arrays := _timed(task, seconds))
            yield task, arrays
        running: list[tuple[T, Future[Arrays]]] = []
        while waiting or running:
            while waiting and len(running) < self._crew.width:
                running.append((waiting[0], self._crew.submit(waiting.popleft(), self.store)))
            finished = wait([future for _, future in running], return_when=FIRST_COMPLETED).done
            for task, future in [each for each in running if each[1] in finished]:
                if future.exception():
                    raise _first_error([future for _, future in running])
                yield task, future.result()
            running = [each for each in running if each[1] not in finished]


def _first_error(futures: list[Future[Arrays]]) -> BaseException:
    """That of the earliest task, as in one process. Waiting for the others also keeps their results."""
    return next(error for error in [future.exception() for future in futures] if error)


def _timed(work: Callable[[], Any], seconds: deque[float]) -> Any:
    started = time.perf_counter()
    result = work()
    seconds.append(time.perf_counter() - started)
    return result


def _cores() -> int:
    from loky import cpu_count  # it allows for a container's quota

    return cpu_count()
