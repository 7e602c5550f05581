import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["harness"]
collect_ignore = ["hooks"]
os.environ |= {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
SLOWEST = (
    "lasting_server",
    "test_state_methods",
    "test_faults",
    "test_auto",
    "test_ui",
    "test_slurm",
)
"""These start first, so that both workers end together."""


def pytest_xdist_setupnodes():
    """One thread a worker. BLAS threads that share a core spend most of their time spinning."""
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes a file at a time, but one takes all tests that share the lasting server."""

    def group(item):
        return "lasting_server" if "lasting_server" in item.fixturenames else item.path.stem

    places = {name: place for place, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: places.get(group(item), len(places)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return folder


@pytest.fixture
def small_blocks(monkeypatch):
    """Even a small file is then read in many blocks."""
    monkeypatch.setattr("ebm_tasks.io.readers.source.BLOCK_CELLS", 200)
    monkeypatch.setattr("ebm_tasks.io.readers.tables._BLOCK_CHARACTERS", 500)
    monkeypatch.setattr("ebm_tasks.paging.BLOCK_CELLS", 200)
