import os
from pathlib import Path

import pytest
from hypothesis import settings

pytest_plugins = ["harness"]
collect_ignore = ["hooks"]
os.environ |= {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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
