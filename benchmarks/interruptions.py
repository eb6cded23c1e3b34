"""Stop a batch in every way, at random moments, and check that running it again gives an undisturbed run's results.

Give a small file system's folder as the argument to fill that up too, such as a tmpfs of 20 MB.
"""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from commands import finish, marked, results_in, start, until

FILES = {
    "shops.toml": 'extends = "cafe"\nrun.replications = 1500\nsweep."shop.order_cost" = [2, 20]',
    "plant.toml": 'extends = "recycler"\ndrop = ["policies.learned", "policies.yard_only"]\nrun.precision = 0.01',
    "robots.toml": 'extends = "robots"\ndrop = ["sweep"]\nrun.replications = 4',
}


def running(out):
    return start("run", "batch", "--workers", 2, "--out", out)


def kill(process):
    process.kill()


def press_ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def kill_a_worker(process):
    for worker in [each for each in marked(process) if each.pid != process.pid][:1]:
        worker.kill()


def resumes(out, expected):
    finish(running(out))
    reports = [path for ending in ("html", "pdf") for path in Path(out).rglob(f"*.{ending}")]
    assert (results_in(out), len(reports)) == (expected, 2 * len(FILES) + 2)
    shutil.rmtree(out)


def fill_the_disk(disk, expected):
    for room in (20_000, 200_000, 600_000, 1_200_000, 1_800_000):
        ballast = disk / "ballast"
        ballast.write_bytes(bytes(shutil.disk_usage(disk).free - room))
        assert "No space left" in finish(running(disk / "out"), 1)
        ballast.unlink()
        resumes(disk / "out", expected)
    print("The disk full at 5 points: identical results, and no process left")


if __name__ == "__main__":
    disks, chance = [Path(name).resolve() for name in sys.argv[1:]], random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("batch").mkdir()
        for name, text in FILES.items():
            Path("batch", name).write_text(text)
        finish(running("warm"))
        started = time.perf_counter()
        finish(running("whole"))
        seconds, expected = time.perf_counter() - started, results_in("whole")
        for stop, times in ((kill, 20), (press_ctrl_c, 5), (kill_a_worker, 5)):
            for _ in range(times):
                process = running("out")
                time.sleep(chance.uniform(0.05, 1) * seconds)
                if process.poll() is None:
                    stop(process)
                assert "Traceback" not in process.communicate(timeout=60)[0]
                until(lambda process=process: not marked(process), "a process was left behind", 10)
                resumes("out", expected)
            print(
                f"{stop.__name__}, {times} times in a batch of {seconds:.0f} s: identical results, and no process left"
            )
        for disk in disks:
            fill_the_disk(disk, expected)
