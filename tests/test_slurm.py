"""Real Slurm: one node on loopback, started for these tests."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
from harness import DEPLOY, TASKS, Command, free_port, require, same_numbers, states, until

from ebm_tasks import steps

SETTINGS = """
ClusterName=tests
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthInfo=socket={home}/munge
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/controller.pid
SlurmdPidFile={home}/node.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
KillWait=5
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=64000 Gres=gpu:1
PartitionName=cpu Nodes=localhost Default=YES MaxTime=2-0
PartitionName=gpu Nodes=localhost MaxTime=2-0
"""
SMALL = 'kind = "slurm"\n{}\n[cpu]\nworkers = 1\njobs = 2\n{}\n'


@pytest.fixture(scope="module")
def slurm_settings():
    require(shutil.which("slurmctld") and os.geteuid() == 0, "Slurm and root")
    on_loopback = socket.gethostbyname(socket.gethostname()).startswith("127.")
    require(on_loopback, "a host name that resolves to loopback, since Slurm listens there")
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        home.chmod(0o755)
        settings = home / "slurm.conf"
        settings.write_text(SETTINGS.format(home=home, ports=[free_port(), free_port()]))
        (home / "gres.conf").write_text("Name=gpu File=/dev/full\n")
        subprocess.run(["mungekey", "--create", f"--keyfile={home}/key"], check=True)
        files = [f"--{name}-file={home}/{name}" for name in ("key", "pid", "seed")]
        munge = ["munged", "--foreground", f"--socket={home}/munge", *files]
        env, daemons = os.environ | {"SLURM_CONF": str(settings)}, []
        try:
            for daemon in (munge, ["slurmctld", "-D"], ["slurmd", "-D", "-N", "localhost"]):
                daemons.append(subprocess.Popen(daemon, env=env))
                until((home / "munge").exists)
            until(lambda: "idle" in ask(env, "sinfo", "--noheader"), "an idle node")
            yield settings
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


def ask(env, *command):
    return subprocess.run(command, env=env, capture_output=True, text=True).stdout


@pytest.fixture
def queue(desk, slurm_settings):
    """Lists the jobs that are waiting or running."""
    desk.env["SLURM_CONF"] = str(slurm_settings)
    yield lambda: ask(desk.env, "squeue", "--noheader", "--states=PD,R", "--format=%i").split()
    ask(desk.env, "scancel", "--me")


def job_of(worker):
    return re.search(rb"SLURM_JOB_ID=(\d+)", Path(f"/proc/{worker}/environ").read_bytes())[
        1
    ].decode()


def test_an_unattended_sweep_gives_the_numbers_of_a_local_one(desk, queue):
    sweep = ("tiny.toml", "--over", "state.g=0.5,1", "--over", "state.beta=1,inf")
    local = desk.start("sweep", *sweep, "--out", "local")
    cluster = ("--cluster", DEPLOY / "slurm-cpu.toml")
    script = ["sbatch", "--parsable", DEPLOY / "sweep.sbatch", *sweep, "--out", desk.out, *cluster]
    job = Command(desk, script).succeeds().strip()
    local.succeeds()
    until(lambda: job not in queue())
    assert "4 completed" in (desk.path / f"ebm-tomo-{job}.log").read_text()
    points = [point.name for point in desk.out.glob("g=*")]
    assert len(points) == 4
    for point in points:
        assert same_numbers(desk.out / point, desk.path / "local" / point)
    names = [f"g={g} beta={beta}" for g in (0.5, 1) for beta in (1, "inf")]
    assert states(desk.out, "flow_run") == dict.fromkeys(["the results", *names], "Completed")
    assert not queue()
    until(lambda: not desk.leftovers())


def test_jobs_that_are_cancelled_or_out_of_walltime_are_replaced(desk, api, queue, undisturbed):
    fit, chain = desk.shut(steps.fit_name(1)), desk.shut(steps.chain_name(0))
    command = desk.run(*desk.cluster('kind = "slurm"\ncpu.jobs = 1'))
    ask(desk.env, "scancel", cancelled := job_of(command.reaches(fit)))
    assert job_of(command.reaches(fit)) != cancelled
    fit.unlink()
    expired = job_of(command.reaches(chain))
    ask(desk.env, "scontrol", "update", f"JobId={expired}", "EndTime=now+1")
    assert job_of(command.reaches(chain)) != expired
    assert "JobState=TIMEOUT" in ask(desk.env, "scontrol", "show", "job", expired)
    chain.unlink()
    command.succeeds()
    assert same_numbers(desk.out, undisturbed)
    assert not queue()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_driver_leaves_no_job_and_no_running_flow(desk, api, queue, number):
    command = desk.run(*desk.cluster(SMALL.format("", 'directives = ["--hold"]')))
    command.until(queue)
    command.process.send_signal(number)
    command.fails()
    until(lambda: not desk.leftovers())
    assert not queue()
    assert api.flow_run(desk.out)["state_name"] == "Crashed"


def test_fits_and_chains_go_to_the_gpu_pool(desk, api, queue, undisturbed):
    desk.env["TEST_GPUS"] = "1"
    desk.run("--cluster", DEPLOY / "slurm-gpu.toml").succeeds()
    given = {note.name: note.read_text().split() for note in desk.gates.iterdir()}
    on_gpu = {"shared fit", "fit spins 0-3", "chain 0", "chain 1"}
    assert {name for name in given if given[name] == ["cuda", "0"]} == on_gpu
    assert all(given[name] == ["cpu"] for name in given.keys() - on_gpu)
    assert same_numbers(desk.out, undisturbed)
    until(lambda: on_gpu <= api.task_states(desk.out).keys())


@pytest.fixture
def two_hosts():
    """The network namespaces of a login node and a compute node, joined by a link named `link`."""
    require(shutil.which("ip"), "iproute2")
    login, node = (f"ebm-{role}-{uuid.uuid4().hex[:6]}" for role in ("login", "node"))
    commands = [f"netns add {login}", f"netns add {node}"]
    commands += [f"link add link0 netns {login} type veth peer name link0 netns {node}"]
    for index, host in enumerate((login, node), 1):
        commands += [f"-n {host} address add 10.77.0.{index}/30 dev link0"]
        commands += [f"-n {host} link set {name} up" for name in ("lo", "link0")]
    try:
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        yield f"--net=/run/netns/{login}", f"--net=/run/netns/{node}"
    finally:
        for host in (login, node):
            subprocess.run(["ip", "netns", "delete", host])


def test_workers_that_cannot_reach_the_drivers_loopback(desk, queue, two_hosts, undisturbed):
    def wrapper(name, namespace, program):
        (file := desk.path / "bin" / name).parent.mkdir(exist_ok=True)
        file.write_text(f'#!/bin/sh\nexec nsenter {namespace} {program} "$@"\n')
        file.chmod(0o755)
        return file

    login, node = two_hosts
    for name in ("sbatch", "squeue", "scancel"):  # Slurm itself stays where it is.
        wrapper(name, f"--net=/proc/{os.getpid()}/ns/net", shutil.which(name))
    desk.env["PATH"] = f"{desk.path / 'bin'}:{desk.env['PATH']}"
    python = wrapper("node-python", node, sys.executable)
    cluster = desk.cluster(SMALL.format(f'interface = "link0"\npython = "{python}"', ""))
    desk.run(*cluster, prefix=["nsenter", login]).succeeds()
    assert "Register worker addr: tls://10.77.0.2" in (desk.out / "logs/driver.log").read_text()
    assert same_numbers(desk.out, undisturbed)
    assert states(desk.out, "task_run") == dict.fromkeys(TASKS, "Completed")


@pytest.mark.parametrize(
    ("top", "pool", "message"),
    [
        ("", 'partition = "nowhere"', r"partition nowhere.*[Ii]nvalid partition"),
        ("", 'memory = "9TB"', r"9TB.*not available"),
        ("", 'walltime = "9-00:00:00"', r"walltime 9-00:00:00.*(time limit|TimeLimit)"),
        ("", "[gpu]\nworkers = 5", r"--gres=gpu:5"),
        ('python = "/no/python"', "", r"/no/python: No such file"),
        ("wait_minutes = 0.02", 'directives = ["--hold"]', r"No job .* wait_minutes = 0.02"),
    ],
)
def test_a_wrong_request_is_named(desk, api, queue, top, pool, message):
    assert re.search(message, desk.run(*desk.cluster(SMALL.format(top, pool))).fails())
    assert not queue()
    assert not desk.leftovers()


def test_a_folder_that_the_nodes_do_not_see_is_named(desk, api, queue):
    desk.out.mkdir()
    # Only the command's own mount namespace has this file system.
    mounted = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs x "$0" && exec "$@"', desk.out]
    output = desk.run(*desk.cluster(SMALL.format("", "")), prefix=mounted).fails()
    assert f"could not write {desk.out}/logs" in output
    assert not queue()
