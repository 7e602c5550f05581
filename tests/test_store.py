import json
import shutil

import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import ebm_tasks as et
from ebm_tasks import paging, pipeline
from ebm_tasks.inputs import Inputs
from ebm_tasks.io import zarr_store
from ebm_tasks.io.recent import Remembering
from ebm_tasks.io.workspaces import RunFolder
from ebm_tasks.io.zarr_store import read_record, write_record
from ebm_tasks.record import Record
from ebm_tasks.specs import RunSpec, validate
from ebm_tasks.tasks import in_threads

OUTCOMES = np.random.default_rng(0).integers(4, size=(300, 10), dtype=np.uint8)
OUTCOMES[100:200] = 0  # A whole shard of what Zarr fills gaps with by default.
STATE = {"lattice": "chain:3", "beta": 1.0}
MODEL, SAMPLING = {"epochs": 2, "width": 8}, {"chains": 2, "walkers": 64, "sweeps": 16}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(zarr_store, "SHARD_BYTES", 1000)
    record = Record({"burn_in": 4}).add("outcomes", "shot site", OUTCOMES)
    write_record(tmp_path / "shots.zarr", record)
    return tmp_path / "shots.zarr"


def shard(store, index):
    return store / "outcomes" / "c" / str(index) / "0"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    values = {"state": STATE, "measure": {"shots": 1000}, "model": MODEL, "sampling": SAMPLING}
    inputs = Inputs.read(validate(RunSpec, values))
    with pipeline.opened(tmp_path_factory.mktemp("run"), inputs) as folder:
        pipeline.execute(folder, pipeline.stages(folder.spec, folder.shape)[:-1], in_threads())
    return folder.path


@settings(max_examples=25)
@given(
    arrays.arrays(
        st.sampled_from(["uint8", "int64", "float32", "complex128"]),
        arrays.array_shapes(max_dims=3, min_side=0),
    )
)
def test_any_array_comes_back(tmp_path_factory, array):
    path, axes = tmp_path_factory.mktemp("any") / "a.zarr", "abc"[: array.ndim]
    write_record(path, Record({"facts": {"list": [1, 0.1]}}).add("x", " ".join(axes), array.T))
    record = read_record(path)
    assert_array_equal(record["x"], array.T, strict=True)
    assert (record.attrs, record.axes) == ({"facts": {"list": [1, 0.1]}}, {"x": tuple(axes)})


DAMAGE = {
    "missing": lambda store: shard(store, 0).unlink(),
    "missing zeros": lambda store: shard(store, 1).unlink(),
    "empty": lambda store: shard(store, 2).write_bytes(b""),
    "cut": lambda store: shard(store, 2).write_bytes(shard(store, 2).read_bytes()[:-9]),
    "swapped": lambda store: shutil.copy(shard(store, 0), shard(store, 2)),
    "no array": lambda store: shutil.rmtree(store / "outcomes"),
    "no description": lambda store: (store / "outcomes" / "zarr.json").unlink(),
    "empty description": lambda store: (store / "zarr.json").write_text(""),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_an_error(store, damage):
    assert_array_equal(read_record(store)["outcomes"], OUTCOMES)
    DAMAGE[damage](store)
    with pytest.raises(et.StoreError, match=r"shots\.zarr.* is damaged"):
        read_record(store)


@pytest.mark.parametrize("name", ["outcomes/c/0/0", "outcomes/zarr.json", "zarr.json"])
def test_no_flipped_bit_gives_other_data(store, name):
    good, original, refusals = read_record(store), (store / name).read_bytes(), 0
    positions = [k for k, byte in enumerate(original) if byte not in b" \n"]
    positions = positions[:: len(positions) // 100 + 1]
    for position in positions:
        flipped = bytearray(original)
        flipped[position] ^= 1 << position % 3
        (store / name).write_bytes(flipped)
        try:
            record = read_record(store)
        except et.StoreError:
            refusals += 1
        else:
            assert (record.attrs, record.axes) == (good.attrs, good.axes)
            assert_array_equal(record["outcomes"], OUTCOMES, strict=True)
    assert refusals > len(positions) / 2


def test_a_changed_fact_is_an_error(store):
    text = (store / "zarr.json").read_text()
    (store / "zarr.json").write_text(text.replace('"burn_in": 4', '"burn_in": 5'))
    with pytest.raises(et.StoreError, match="damaged"):
        read_record(store)


def test_other_versions_and_other_stores_are_named(store, tmp_path):
    zarr.open_group(store).attrs["format_version"] = 99
    with pytest.raises(et.StoreError, match=r"format 99.*Upgrade"):
        read_record(store)
    zarr.create_group(tmp_path / "other.zarr")
    with pytest.raises(et.StoreError, match="not written by"):
        read_record(tmp_path / "other.zarr")


def test_the_first_writer_wins_and_leaves_no_draft(store):
    write_record(store, Record({"second": True}))
    assert_array_equal(read_record(store)["outcomes"], OUTCOMES)
    write_record(store, Record({"third": True}), replace=True)
    assert read_record(store).attrs == {"third": True}
    assert list(store.parent.iterdir()) == [store]


def test_xarray_opens_a_run(run):
    for name in ("shots.zarr", "model.zarr", "draws.zarr"):
        opened, record = xr.open_zarr(run / name, consolidated=False), read_record(run / name)
        for key, array in record.arrays.items():
            assert opened[key].dims == record.axes[key]
            assert_array_equal(opened[key].values, array, strict=True)
    assert opened.outcomes.sizes == {"chain": 2, "sweep": 16, "site": 3, "walker": 64}


def test_a_run_holds_only_numbers_and_json(run):
    for path in run.glob("*.zarr/**/*"):
        if path.name == "zarr.json":
            kind = json.loads(path.read_text()).get("data_type", "bool")
            assert np.dtype(kind).kind in "biufc"
        else:
            assert path.is_dir() or "c" in path.relative_to(run).parts


def test_a_run_a_saved_model_and_the_notebook_give_the_same_numbers(run, tmp_path):
    model = et.learn(et.simulate(STATE, shots=1000), sampling=SAMPLING, **MODEL)
    model.save(tmp_path / "new" / "model.zarr")
    for other in map(et.load, (tmp_path / "new" / "model.zarr", run)):
        assert other.observables().iloc[:, :-1].equals(model.observables().iloc[:, :-1])
        assert other.expect("X0 Y1 Z2") == model.expect("X0 Y1 Z2")
        assert_array_equal(other.sample(200, seed=1).outcomes, model.sample(200, seed=1).outcomes)
    assert (model.sample(200, seed=1).outcomes != model.sample(200, seed=2).outcomes).any()


def test_saving_replaces_nothing_but_a_model_and_only_when_asked(run, store):
    model, target = et.load(run), store.with_name("model.zarr")
    model.save(target)
    with pytest.raises(et.InputError, match="overwrite=True"):
        model.save(target)
    model.save(target, overwrite=True)
    assert et.load(target).expect("Z0") == model.expect("Z0")
    for other in (store, store.parent):
        with pytest.raises(et.TomographyError):
            model.save(other, overwrite=True)
    assert_array_equal(read_record(store)["outcomes"], OUTCOMES)


def test_workers_share_one_checked_copy_of_many_shots(tmp_path, monkeypatch):
    monkeypatch.setattr(paging, "MAPPED_FROM_BYTES", 1)
    RunFolder(tmp_path).write("shots.zarr", Record().add("outcomes", "shot site", OUTCOMES))
    assert_array_equal(RunFolder(tmp_path).mapped("shots.zarr")["outcomes"], OUTCOMES)
    (copy,) = tmp_path.glob(".*.draft")
    copy.write_bytes(bytes(OUTCOMES.size))
    assert_array_equal(RunFolder(tmp_path).mapped("shots.zarr")["outcomes"], OUTCOMES)
    (tmp_path / "shots.zarr/outcomes/c/0/0").unlink()
    with pytest.raises(et.StoreError, match="a shard is missing"):
        RunFolder(tmp_path).mapped("shots.zarr")


def test_a_worker_does_not_take_a_new_run_for_the_one_that_it_remembers(tmp_path):
    for outcomes in (OUTCOMES, OUTCOMES[::-1]):
        record = Record().add("outcomes", "shot site", outcomes)
        write_record(tmp_path / "shots.zarr", record, replace=True)
        first, second = (Remembering(tmp_path).read("shots.zarr")["outcomes"] for _ in range(2))
        assert first is second
        assert_array_equal(first, outcomes)
