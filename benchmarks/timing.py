"""Time two things in one run, on one core. Import this before NumPy."""

import os
import platform
import statistics
import time

os.environ.update(dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"))


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def race(peer, ours, repeats=9):
    """Median seconds and the result of each. They take turns, so a slow spell of the machine hits both."""
    results = peer(), ours()  # warms the caches
    rounds = [(timed(peer), timed(ours)) for _ in range(repeats)]
    return tuple(map(statistics.median, zip(*rounds, strict=True))), results


def heading(title):
    print(f"\n{title} (Python {platform.python_version()}, {platform.machine()})")
