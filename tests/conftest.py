import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["harness"]
collect_ignore = ["hooks"]
os.environ |= {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_xdist_setupnodes():
    """One thread a worker. BLAS threads that share a core spend most of their time spinning."""
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The files that run real commands go first, and to one worker, so they share their servers."""
    real = {item.path for item in items if {"lasting_server", "undisturbed"} & {*item.fixturenames}}
    items.sort(key=lambda item: item.path not in real)
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("commands" if item.path in real else item.path.stem)
        )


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
