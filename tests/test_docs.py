"""Every page's commands and Python examples, run in the order in which they stand."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from test_cli import TINY, tomo  # noqa: F401

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LARGE = re.compile(r"sweep|run (?!quick)|learn [^d].*(--bases|--bit-order|chain$)")
"""Commands that are planned with --dry-run. That reads and checks all their input."""


def users_files():
    rng = np.random.default_rng(0)
    np.savetxt("shots.csv", rng.integers(4, size=(300, 6)), "%d", ",")
    np.savetxt("bits.txt", rng.integers(2, size=(300, 3)), "%d")
    np.savetxt("bases.txt", rng.choice(list("XYZ"), (300, 3)), "%s")
    for day in ("monday", "tuesday"):
        Path(f"{day}.json").write_text(json.dumps({b: {"01": 60, "10": 40} for b in ("XZ", "ZY")}))
    Path("runs.csv").write_text("path,g\nshots.csv,1\n")
    cells = np.empty((4, 10), object)
    cells.fill(np.eye(2))
    ions = {"qstates1": rng.integers(1024, size=(4, 5)), "unitaries": cells}
    savemat("unitaries_10_T_1_flr_1.mat", ions)
    shutil.copytree(ROOT / "deploy", "deploy")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_as_written(page, tomo):  # noqa: F811
    users_files()
    if page.name == "formats.md":
        tomo(f"run {TINY} --out first")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.S)
    for language, block in blocks:
        if language == "python":
            exec(block, {})
        for line in re.findall(r"^ebm-tomo (.*)", block.replace("\\\n", ""), re.M):
            line = shlex.join(shlex.split(line, comments=True))
            option = "--help" if line.startswith("ui") else "--dry-run" * bool(LARGE.match(line))
            assert tomo(f"{line} {option}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
