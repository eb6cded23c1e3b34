"""Run the command line and Dask as real processes, and find any that they leave behind."""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd
import psutil

MARK = "POLICYSIM_TEST_RUN"


def start(*arguments, **options):
    """Every process that it starts inherits its `mark`."""
    mark, command = uuid.uuid4().hex, [sys.executable, "-m", "policysim", *map(str, arguments)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = subprocess.Popen(command, env=os.environ | {MARK: mark}, start_new_session=True, **streams, **options)
    process.mark = mark
    return process


def finish(process, status=0):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == status, output
    assert "Traceback" not in output
    until(lambda: not marked(process), "a process was left behind", 10)
    return output


def marked(process):
    found = []
    for each in psutil.process_iter():
        with suppress(psutil.Error):
            found += [each] * (each.environ().get(MARK) == process.mark)
    return found


def until(condition, failure="it never happened", seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, failure
        time.sleep(0.01)


def results_in(folder):
    """Everything but the reports and the times of training."""
    found = {}
    for path in sorted(Path(folder).rglob("*")):
        if path.is_file() and ".policysim" not in path.parts and path.suffix not in (".html", ".pdf"):
            is_table = path.suffix == ".parquet"
            content = (
                pd.read_parquet(path).drop(columns="seconds", errors="ignore").to_csv()
                if is_table
                else path.read_bytes()
            )
            found[path.relative_to(folder).as_posix()] = content
    assert found
    return found


@contextmanager
def dask_cluster(folder, workers=2):
    """On loopback, with the commands that the manual gives. The workers start in an empty folder."""
    Path(folder).mkdir()
    dask, quiet = (
        [sys.executable, "-m", "dask"],
        {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL},
    )
    here = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    processes = [subprocess.Popen([*dask, "scheduler", *here, "--port", "0", "--scheduler-file", "at.json"], **quiet)]
    try:
        note = Path(folder, "at.json")
        until(lambda: note.exists() and note.read_text().rstrip().endswith("}"))
        address = json.loads(note.read_text())["address"]
        worker = [*dask, "worker", address, *here, "--nthreads", "1", "--no-nanny"]
        processes += [subprocess.Popen(worker, **quiet) for _ in range(workers)]
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()
