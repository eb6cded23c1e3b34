"""The bike shop from the command to both reports, against importing the numeric libraries."""

from timing import heading, race  # isort: skip

import subprocess
import sys
import tempfile
from functools import partial


def python(*arguments):
    with tempfile.TemporaryDirectory() as folder:  # a new one each time, so that nothing is resumed
        subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)


if __name__ == "__main__":
    heading("Whole commands, caches warm")
    importing = partial(python, "-c", "import pandas, scipy.stats, matplotlib.pyplot, numba")
    for command in ("run bike_shop", "run cafe", "check bike_shop", "--help"):
        (imports, seconds), _ = race(importing, partial(python, "-m", "policysim", *command.split()), repeats=5)
        print(f"policysim {command}: {seconds:.2f} s; the imports {imports:.2f} s; {seconds / imports:.2f} times")
