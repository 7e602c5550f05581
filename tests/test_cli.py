"""The command line, with the stages run in this process in place of a cluster."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ebm_tasks import pipeline
from ebm_tasks.io.exports import write_shots
from ebm_tasks.io.readers import read_shots
from ebm_tasks.povm import NAMES, POVM
from ebm_tasks.shots import Shots
from ebm_tasks.sweeps import SweepFolder, write_results
from ebm_tasks.tasks import in_threads
from flows import launch
from flows.cli import main

FAST = "--set model.epochs=1 --set sampling.chains=2 --set sampling.walkers=64"
FAST += " --set sampling.sweeps=8"
TINY = f"quick --set state.lattice=chain:3 --set measure.shots=500 {FAST}"


def run_here(inputs, out, cluster, watch, until="report", say=None):
    with pipeline.opened(out, inputs) as folder:
        pipeline.complete(folder, in_threads(), until)
    return folder


def sweep_here(plan, out, cluster, watch, say=None):
    with SweepFolder.claim(out, plan) as sweep:
        for point in sweep.pending():
            with sweep.opened(point) as run:
                pipeline.complete(run, in_threads())
        write_results(sweep)
    return sweep.failures()


@pytest.fixture
def tomo(tmp_path, monkeypatch, capsys):
    """Runs a command line. Returns what it printed, or its message if `fails`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(launch, "run", run_here)
    monkeypatch.setattr(launch, "sweep", sweep_here)
    monkeypatch.setattr("ebm_tasks.report.run_page.run_page", lambda *_: "")

    def tomo(line, fails=False):
        monkeypatch.setattr(sys, "argv", ["ebm-tomo", *shlex.split(line)])
        with pytest.raises(SystemExit) as end:
            main()
        assert bool(end.value.code) == fails, end.value.code
        printed = capsys.readouterr().out
        return end.value.code if isinstance(end.value.code, str) else printed

    return tomo


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "flows.cli", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.split("|")[-1].strip() for line in log.splitlines()}


def test_help_imports_no_science():
    assert not imported_by("--help") & {"numpy", "pydantic", "prefect"}


def test_run_then_estimate_sample_and_learn(tomo):
    assert "Z0 Z1" in tomo(f"run {TINY} --out [red]a")
    rows = json.loads(tomo("estimate [red]a 'Z0 Z1' '-Z0 Z1' energy --json"))
    table = pd.read_csv("[red]a/observables.csv")
    assert list(rows[0]) == list(table)
    stored = table.set_index("observable")["value"]["Z0 Z1"]
    assert [rows[0]["value"], -rows[1]["value"]] == pytest.approx([stored] * 2, abs=1e-5)
    assert "[red]a/report.html" in tomo("status [red]a")
    assert not imported_by("estimate", "[red]a", "X0") & {"prefect", "torch", "matplotlib"}

    advice = tomo("sample [red]a --shots 300 --out drawn.csv").splitlines()[-1]
    assert "Read 300 tetrahedral shots of 3" in tomo(f"{advice.split(maxsplit=1)[1]} {FAST}")
    assert "exists already" in tomo("sample [red]a --out drawn.csv", fails=True)
    assert "another run" in tomo(f"run {TINY} --set seed=1 --out [red]a", fails=True)


def test_the_default_folder_resumes_and_never_collides(tomo):
    for seed in (0, 1, 0):
        tomo(f"simulate {TINY} --set seed={seed}")
    first, _ = Path("runs").iterdir()
    assert "Not finished" in tomo(f"status {first}")
    tomo(f"simulate {TINY} --out shots.npy")
    stores = [read_shots(folder, "tetrahedral").outcomes for folder in Path("runs").iterdir()]
    assert sum(np.array_equal(store, np.load("shots.npy")) for store in stores) == 1


@pytest.mark.parametrize("suffix", [".csv", ".npy", ".npz", ".zarr"])
@pytest.mark.parametrize("name", NAMES)
def test_saved_shots_read_back(tmp_path, name, suffix):
    povm, path = POVM.named(name, seed=1), tmp_path / f"shots{suffix}"
    shots = Shots(np.random.default_rng(0).integers(len(povm), size=(300, 4)), povm)
    shots.groups = np.arange(300) % 64
    if name == "rotated-tetrahedral" and suffix in (".csv", ".npy"):
        with pytest.raises(ValueError, match="keep the effects"):
            write_shots(path, shots)
        return
    write_shots(path, shots)
    again = read_shots(path, name, labels=povm.labels if suffix == ".npy" else None)
    np.testing.assert_array_equal(again.outcomes, shots.outcomes)
    assert np.array_equal(again.groups, shots.groups) == (suffix in (".npz", ".zarr"))
    np.testing.assert_allclose(again.povm.effects, povm.effects)


def test_an_exact_distribution_keeps_its_probabilities(tomo):
    exact = "simulate quick --set state.lattice=chain:1 --set measure.shots=inf"
    assert "Only a .zarr" in tomo(f"{exact} --out exact.csv", fails=True)
    tomo(f"{exact} --out exact.zarr")
    assert read_shots("exact.zarr", "tetrahedral").expect("X0").value == pytest.approx(-np.tanh(1))


def test_a_sweep_with_a_bad_point(tomo):
    printed = tomo(f"sweep {TINY} --over state.beta=1,-1,inf --out s", fails=True)
    assert "2 completed, 1 failed" in printed
    assert "beta=-1 failed" in tomo("status s")
    rows = json.loads(tomo("estimate s 'Z0 Z1' --json", fails=True))
    assert [row["beta"] for row in rows] == [1, "inf"]
    tracked = pd.read_csv("s/sweep.csv")["Z0 Z1"].dropna()
    assert [row["value"] for row in rows] == pytest.approx(list(tracked))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run quik", "Did you mean quick"),
        ("run quick --set state.lattice=cube", "Unknown lattice"),
        ("run quick --set track=enrgy", "enrgy"),
        ("run few.csv", "is not TOML"),
        ("learn few.csv", "--povm"),
        ("learn few.csv --povm computational", "at least 100 shots"),
        ("learn none.csv --povm pauli", "No such file"),
        ("simulate quick --out few.csv", "exists already"),
        ("sweep quick", "--over"),
        ("estimate . Z0", "neither a run folder"),
        ("status .", "not a run folder"),
    ],
)
def test_bad_input_gives_one_message_and_starts_nothing(tomo, monkeypatch, line, message):
    monkeypatch.delattr(launch, "run")
    monkeypatch.delattr(launch, "sweep")
    Path("few.csv").write_text("1,0\n0,0\n1,1\n")
    error = tomo(line, fails=True)
    assert message in error
    assert "\n" not in error
    assert [path.name for path in Path().iterdir()] == ["few.csv"]


def test_purity_of_a_run_with_readout_errors(tomo):
    tomo(f"run {TINY} --set measure.shots=4000 --set measure.readout=0.05 --out noisy")
    purity, entropy = json.loads(tomo("estimate noisy --purity 0,1 --json"))
    assert (purity["observable"], entropy["observable"]) == ("purity 0 1", "renyi2 0 1")
    assert abs(purity["direct"] - purity["exact"]) < 3 * purity["direct_error"] < 0.15
    assert entropy["direct"] == pytest.approx(-np.log2(purity["direct"]))
    assert "sites are 0 to 2" in tomo("estimate noisy --purity 0,3", fails=True)
    assert "without spaces" in tomo("estimate noisy --purity 0 1", fails=True)


def test_options_say_what_files_do_not(tomo):
    Path("a.csv").write_text("seen,bits\n70,01\n50,11\n3,?1\n")
    Path("b.csv").write_text("seen,bits\n80,00\n")
    Path("bases.txt").write_text("XZ\nZY\n")
    options = (
        "--povm pauli --counts seen --drop-lost --settings fixed --readout 0.01,0.02 --dry-run"
    )
    learn = f"learn a.csv b.csv --bases bases.txt {options}"
    assert "--bit-order" in tomo(learn, fails=True)
    printed = " ".join(tomo(f"{learn} --bit-order right").split())
    for words in ("200 pauli shots", "3 shots with a lost site", "fixed design", "1% to 2%"):
        assert words in printed
    Path("one.txt").write_text("XZ\n")
    Path("files.csv").write_text("file,t,data.bases\na.csv,1,one.txt\n")
    assert "in 1 run" in tomo(f"sweep --files files.csv --bit-order right {options}")
