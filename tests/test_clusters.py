"""Cluster files, job scripts, local GPU workers and schedulers that are already running."""

import json
import re
import shlex
import subprocess
import sys

import pytest
from distributed import Security
from harness import DEPLOY, Command, free_port, same_numbers, until
from hypothesis import given
from hypothesis import strategies as st

from ebm_tasks import pipeline
from ebm_tasks.errors import InputError, TomographyError
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.spec_files import load_spec, read_values
from ebm_tasks.specs import LearnSpec
from ebm_tasks.sweeps import Plan
from ebm_tasks.tasks import in_batches, usable_cores
from flows import launch
from flows.clusters import jobs
from flows.clusters.running import running_cluster
from flows.clusters.spec import BatchSpec, read_cluster


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('kind = "slrum"', "not 'slrum'"),
        ('kind = "slurm"', "cpu: missing"),
        ('kind = "slurm"\ncpu.queue = "a"', "cpu.queue: unknown key"),
        ('kind = "slurm"\ncpu.partition = "a\\nrm x"', "cpu.partition"),
        ('kind = "slurm"\ncpu.memory = "lots"', "cpu.memory"),
        ('kind = "slurm"\ninterface = "ib9"\n[cpu]', "no ib9"),
        ("cpu.workers = 0", "at least one worker"),
        ('address = "tls://127.0.0.1:1"\ntls_ca = "ca.pem"', "tls_ca: there is no file"),
        ("kind = slurm", "not TOML"),
    ],
)
def test_a_bad_cluster_file_is_refused_before_a_folder_is_made(desk, text, message):
    file = desk.path / desk.cluster(text)[1]
    with pytest.raises(InputError, match=re.escape(message)):
        launch.run(Inputs.read(load_spec(desk.path / "tiny.toml")), desk.out, str(file))
    assert not desk.out.exists()


def test_a_sweeps_dry_run_shows_both_pools_scripts(desk):
    plan = Plan.of(read_values(desk.path / "tiny.toml"), ["state.g=1,2", "state.beta=1,-1"])
    text = launch.dry_run(plan, desk.out, str(DEPLOY / "slurm-gpu.toml"))
    for expected in ("8  fit spin", "g=2 beta=-1 would fail", "-p cpu", "--gres=gpu:1", "--gpus 1"):
        assert expected in text
    assert not desk.out.exists()


@pytest.mark.parametrize("kind", ["slurm", "pbs", "sge", "lsf", "moab", "oar"])
def test_every_batch_system_takes_the_same_keys_and_paths_stay_text(tmp_path, kind):
    folder = tmp_path / "it's $(touch run) `touch run`; %j"
    folder.mkdir()
    (python := folder / "python").write_text('#!/bin/sh\necho "$4"; exit 7')
    python.chmod(0o755)
    special = {"lsf": {"use_stdin": False}, "oar": {"memory_per_core_property_name": "memcore"}}
    options = special.get(kind, {})
    pool = {"partition": "long", "workers": 3, "walltime": "02:00:00", "options": options}
    spec = BatchSpec(kind=kind, cpu=pool, account="physics", python=str(python))
    script = jobs.make_job(spec, "cpu", "one", folder, folder).job_script()
    header = "\n".join(re.findall("^#.*", script, re.MULTILINE))
    assert all(word in header for word in ("long", "physics", "02:00"))
    assert subprocess.run(["bash", "-c", script], cwd=tmp_path).returncode == 7
    assert jobs.log_file(folder, "one").read_text() == f"{folder}/ticket.json\n"
    assert jobs.exit_file(folder, "one").read_text() == "7\n"
    assert not (tmp_path / "run").exists()


@given(st.sets(st.integers(0, 59), min_size=2))
def test_gpu_batches_hold_each_missing_spin_once_and_name_their_range(sites):
    wave = pipeline.learning(LearnSpec(), (1000, 60)).waves[2]
    spins = [task for task in wave if task.batch_name]
    batches = in_batches([spins[site] for site in sorted(sites)])
    members = [batch.arguments for batch, _ in batches]
    assert [site for group in members for site in group] == sorted(sites)
    for (batch, size), group in zip(batches, members, strict=True):
        assert (batch.name, size) == (f"fit spins {group[0]}-{group[-1]}", len(group))


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
@pytest.mark.skipif(sys.platform != "linux", reason="cgroups")
def test_a_cpu_quota_limits_the_workers(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    assert usable_cores(tmp_path) == cores


def test_asking_for_a_gpu_that_is_not_there_is_an_error(desk, api):
    desk.env["CUDA_VISIBLE_DEVICES"] = ""
    output = desk.run(*desk.cluster("gpu.workers = 1")).fails()
    assert "asks for 1 GPU(s), and torch finds 0" in output
    assert not desk.leftovers()


def test_a_running_scheduler_with_its_tls_files(desk, api, undisturbed):
    for name in ("ours", "other"):
        security = Security.temporary()
        (desk.path / f"{name}.pem").write_text(security.tls_worker_key + security.tls_worker_cert)
    address = f"tls://127.0.0.1:{(port := free_port())}"
    common = "--host 127.0.0.1 --dashboard-address 127.0.0.1:0 --no-dashboard --protocol tls "
    common += "--tls-ca-file ours.pem --tls-cert ours.pem --tls-key ours.pem"
    Command(desk, shlex.split(f"dask scheduler --port {port} {common}"))
    worker = Command(desk, shlex.split(f"dask worker {address} --no-nanny --nthreads 2 {common}"))
    worker.until(lambda: "Registered to" in worker.output)

    def cluster(pem):
        keys = {"address": address, "tls_ca": "ours.pem", "tls_cert": pem, "tls_key": pem}
        return desk.cluster("\n".join(f"{k} = {json.dumps(v)}" for k, v in keys.items()))

    desk.run(*cluster("ours.pem")).succeeds()
    assert same_numbers(desk.out, undisturbed)
    until(lambda: api.task_states(desk.out).get("chain 1") == "Completed")

    for given_as, out, message in [
        (lambda: desk.path / cluster("ours.pem")[1], desk.path / "absent", "cannot write to"),
        (lambda: desk.path / cluster("other.pem")[1], desk.out, "Check the address and the TLS"),
        (lambda: address, desk.out, "needs TLS files"),
    ]:
        spec = read_cluster(str(given_as()))
        with pytest.raises(TomographyError, match=message), running_cluster(spec, out, print):
            pass
