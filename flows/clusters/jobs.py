"""Job scripts, and the few things that are asked of a batch system."""

import asyncio
import importlib
import inspect
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from dask.utils import parse_bytes
from dask_jobqueue.core import Job

from ebm_tasks.errors import InputError, TomographyError
from flows.clusters.base import TICKET
from flows.clusters.spec import BatchSpec, Pool


def pools(spec: BatchSpec) -> dict[str, Pool]:
    return {"cpu": spec.cpu} | ({"gpu": spec.gpu} if spec.gpu else {})


def log_file(logs: Path, name: str) -> Path:
    return logs / f"job-{name}.log"


def exit_file(private: Path, name: str) -> Path:
    return private / f"{name}.exit"


def make_job(spec: BatchSpec, pool_name: str, name: str, private: Path, logs: Path) -> Job:
    """`private` is a folder that the compute nodes see, and holds the scheduler's ticket."""
    pool = pools(spec)[pool_name]
    module = importlib.import_module(f"dask_jobqueue.{spec.kind}")
    kind = getattr(module, "MoabJob" if spec.kind == "moab" else f"{spec.kind.upper()}Job")
    account = "account" if "account" in inspect.signature(kind).parameters else "project"
    on_exit = f"echo $? >{_quoted(exit_file(private, name))}"
    keywords = {
        "scheduler": _quoted(private / TICKET),
        "name": name,
        "job_name": f"ebm-tomo-{pool_name}",
        "queue": pool.partition,
        account: spec.account,
        "walltime": pool.walltime,
        "cores": pool.workers,
        "processes": pool.workers,
        "memory": parse_bytes(pool.memory) * pool.workers,
        "job_extra_directives": [*_directives(spec, pool_name), *pool.directives],
        "job_script_prologue": [
            f"exec >>{_quoted(log_file(logs, name))} 2>&1 || exit",
            f"trap {shlex.quote(on_exit)} EXIT",
            f"cd {_quoted(Path.cwd())}",
            *spec.prologue,
        ],
        "python": f"{_quoted(spec.python or sys.executable)} -P",
        "worker_command": "flows.clusters.worker",
        "worker_extra_args": [f"--{pool_name}s", str(pool.workers)],
    }
    try:
        return kind(**keywords | pool.options)
    except (TypeError, ValueError, OSError) as error:
        raise InputError(f"Bad cluster file. {pool_name}: {error}.") from error


def _directives(spec: BatchSpec, pool_name: str) -> list[str]:
    if spec.kind != "slurm":
        return []
    pool = pools(spec)[pool_name]
    has_gpus = any(re.search(r"--gres|--gpus|^-G", line) for line in pool.directives)
    gpus = [f"--gres=gpu:{pool.workers}"] if pool_name == "gpu" and not has_gpus else []
    return ["--output=/dev/null", *gpus]  # The script opens its own log, whose path it can quote.


def _quoted(path: Path | str) -> str:
    return shlex.quote(str(path))


def rehearse(spec: BatchSpec, pool_name: str, job: Job) -> None:
    """Have Slurm judge a job without queueing it."""
    if spec.kind == "slurm":
        answer = _ask(["sbatch", "--test-only"], job.job_script())
        if answer.returncode:
            raise _refusal(spec, pool_name, answer.stderr)


def submit(spec: BatchSpec, pool_name: str, job: Job) -> None:
    try:
        asyncio.run(job.start())
    except (RuntimeError, ValueError, OSError) as error:
        raise _refusal(spec, pool_name, str(error).split("stderr:")[-1]) from error


def cancel_command(job: Job) -> list[str]:
    return [*shlex.split(job.cancel_command), job.job_id]


def cancel(job: Job) -> None:
    _ask(cancel_command(job))


def slurm_queue(job_ids: Iterable[str]) -> dict[str, str] | None:
    """Why each job that Slurm still holds is waiting. None if Slurm does not answer."""
    answer = _ask(["squeue", "--noheader", "--format=%i %r", f"--jobs={','.join(job_ids)}"])
    if answer.returncode and "Invalid job id" not in answer.stderr:
        return None
    return dict(line.partition(" ")[::2] for line in answer.stdout.splitlines())


def describe(spec: BatchSpec, pool_name: str) -> str:
    pool = pools(spec)[pool_name]
    asked = [
        f"partition {pool.partition}" if pool.partition else "the default partition",
        *([f"account {spec.account}"] if spec.account else []),
        f"{pool.workers} worker(s) of {pool.memory}",
        f"walltime {pool.walltime}",
        *_directives(spec, pool_name)[1:],
        *pool.directives,
    ]
    return f"[{pool_name}] ({', '.join(asked)})"


def _refusal(spec: BatchSpec, pool_name: str, reason: str) -> TomographyError:
    reason = "; ".join(filter(None, reason.replace("sbatch: error: ", "").splitlines()))
    return TomographyError(f"{spec.kind} refuses the jobs of {describe(spec, pool_name)}: {reason}")


def _ask(command: list[str], text: str = "") -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=120)
    except FileNotFoundError:
        raise TomographyError(f"There is no {command[0]} command on this machine.") from None
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"{command[0]} does not answer")
