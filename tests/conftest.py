import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Test processes share the cores, and idle BLAS threads would spin on them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, suppress_health_check=HealthCheck)
settings.load_profile("quick")


@pytest.fixture
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "scenarios").is_dir():
        pytest.skip("the third-party data is not beside this checkout")
    return folder


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
