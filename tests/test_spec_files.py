import math

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from ebm_tasks.errors import InputError
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.spec_files import load_spec, parse_value
from ebm_tasks.specs import RunSpec, validate
from flows import presets

QUICK = presets.find("quick")


@pytest.mark.parametrize("name", presets.descriptions())
def test_every_preset_is_described_and_can_run(name):
    assert len(presets.descriptions()[name].split()) > 3
    Inputs.read(load_spec(presets.find(name))).check_learnable()


def test_settings_need_no_quotes_and_no_exact_case():
    settings = ["state.beta=inf", "State.j=[1,2,-3,.5]", "state.g=1,2,3,4,5", "measure.shots=1e3"]
    spec = load_spec(QUICK, [*settings, "model.family=Neural", "track=[Z0 Z1, energy]"])
    assert (spec.state.beta, spec.state.J, spec.state.g) == (
        math.inf,
        (1, 2, -3, 0.5),
        (1, 2, 3, 4, 5),
    )
    assert (spec.measure.shots, spec.model.family) == (1000, "neural")
    assert spec.track == ("Z0 Z1", "energy")
    assert load_spec(QUICK, ["state.beta=none"]).state.beta == math.inf


@given(st.floats(allow_nan=False) | st.integers() | st.lists(st.integers(), min_size=1))
def test_a_printed_value_reads_back(value):
    assert parse_value("state.g", str(value)) == value


@pytest.mark.parametrize("text", ["purity 0,1,Z0", "[purity 0, 1, Z0]", '["purity 0,1", "Z0"]'])
def test_commas_do_not_split_a_tracked_subsystem(text):
    assert load_spec(QUICK, [f"track={text}"]).track == ("purity 0,1", "Z0")


def test_a_key_of_another_kind_is_refused_with_the_kind():
    with pytest.raises(InputError, match=r"state\.h: unknown key for 'tim'"):
        validate(RunSpec, {"state": {"lattice": "chain:4", "h": 1}})


def test_another_kind_drops_the_keys_of_the_former():
    state = load_spec(QUICK, ["state.kind=ghz", "state.n=5"]).state
    assert (state.kind, state.n) == ("ghz", 5)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("beta=2", "Did you mean state.beta"),
        ("state.betta=2", "Did you mean state.beta"),
        ("state.shots=2", "Did you mean measure.shots"),
        ("state.T=2", "has the keys .*temperature"),
        ("track=fidelity bell", "Unknown state 'bell'"),
        ("sampling.zzz=1", "has the keys chains, walkers"),
        ("model.encoding=label", "only where model.family is neural"),
        ("model=neural", "model is a table"),
        ("state.g", "KEY=VALUE"),
        ("state.beta=-1", "state.beta: "),
        ("state.g=nan", "state.g: "),
        ("measure.shots=100,000", "measure.shots: .*100,000"),
        ("track=Z0 Z5", "site 5"),
        ("track=energy,fidelity none.npy", "Cannot track .*none.npy"),
        ("measure.shots=50", "at least 100 shots"),
    ],
)
def test_a_bad_setting_is_named(setting, message):
    with pytest.raises(InputError, match=message):
        Inputs.read(load_spec(QUICK, [setting])).check_learnable()


def test_paths_count_from_the_spec_and_settings_from_here(tmp_path, monkeypatch):
    (lab := tmp_path / "lab").mkdir()
    monkeypatch.chdir(tmp_path)
    data = {"path": "Shots.csv", "povm": "Effects.npy", "lattice": "edges:../Bonds.txt"}
    text = tomli_w.dumps({"track": ["fidelity psi.npy", "fidelity ghz"], "data": data})
    (lab / "spec.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    spec = load_spec("lab/spec.toml")
    assert (spec.data.path, spec.data.povm) == (f"{lab}/Shots.csv", f"{lab}/Effects.npy")
    assert spec.data.lattice == f"edges:{tmp_path}/Bonds.txt"
    assert spec.track == (f"fidelity {lab}/psi.npy", "fidelity ghz")
    assert load_spec("lab/spec.toml", ["data.path=2024"]).data.path == f"{tmp_path}/2024"


@pytest.mark.parametrize(
    ("text", "message"),
    [("[state]\nlattice = chain:5", "line 2"), ("[stat]\ng = 1", "mean state"), ("", "either")],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    (path := tmp_path / "spec.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_spec(path)
