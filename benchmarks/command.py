"""The bike shop from the command to both reports, against importing the numeric libraries."""

from timing import heading, timed  # isort: skip

import subprocess
import sys
import tempfile


def python(*arguments):
    with tempfile.TemporaryDirectory() as folder:  # a new one each time, so that nothing is resumed
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)


if __name__ == "__main__":
    heading("Whole commands, caches warm")
    imports, _ = timed(lambda: python("-c", "import pandas, scipy.stats, matplotlib.pyplot, numba"))
    print(f"importing pandas, scipy.stats, matplotlib.pyplot and numba: {imports:.2f} s")
    for command in ("run bike_shop", "run cafe", "check bike_shop", "--help"):
        seconds, _ = timed(lambda words=command: python("-m", "policysim", *words.split()))
        print(f"policysim {command}: {seconds:.2f} s, {seconds / imports:.2f} times")
