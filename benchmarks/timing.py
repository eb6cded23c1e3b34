"""Time two things in one run, on one core. Import this before NumPy."""

import os
import platform
import statistics
import time

os.environ.update(dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"))


def timed(work, repeats=5, warm=True):
    """The median time and the last result, after a run that warms the caches."""
    if warm:
        work()
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds), result


def heading(title):
    print(f"\n{title} (Python {platform.python_version()}, {platform.machine()})")
