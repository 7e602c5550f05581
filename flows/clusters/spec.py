"""Cluster files."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import psutil
from pydantic import Field, model_validator

from ebm_tasks.errors import InputError
from ebm_tasks.specs import Spec, validate

Word = Annotated[str, Field(pattern=r"^[\w.,:@/+-]+$")]
"""Goes into a job script's header, where nothing can be quoted."""


class LocalPool(Spec):
    workers: int = Field(ge=0, le=1024)


class LocalSpec(Spec):
    kind: Literal["local"] = "local"
    cpu: LocalPool | None = None
    """Left out: a worker for each usable core that no GPU worker needs."""
    gpu: LocalPool = LocalPool(workers=0)

    @model_validator(mode="after")
    def _some_worker(self) -> Self:
        if self.cpu and not self.cpu.workers + self.gpu.workers:
            raise ValueError("a cluster needs at least one worker")
        return self


class Pool(Spec):
    """Jobs of one shape."""

    partition: Word | None = None
    workers: int = Field(1, ge=1, le=1024)
    """In each job. Each takes one core, and in the GPU pool one GPU."""
    jobs: int = Field(1, ge=1, le=10_000)
    """The most at a time."""
    memory: str = Field("2GB", pattern=r"^(?i:\d+(\.\d+)? ?[MGT](i?B)?)$")
    """For each worker."""
    walltime: str = Field("01:00:00", pattern=r"^(\d+-)?\d+(:\d\d){0,2}$")
    directives: tuple[str, ...] = ()
    """Further lines of the job's header, such as ``--constraint=a100``."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Further keywords of dask-jobqueue, such as ``resource_spec``."""


class BatchSpec(Spec):
    kind: Literal["slurm", "pbs", "sge", "lsf", "moab", "oar"]
    cpu: Pool
    gpu: Pool | None = None
    account: Word | None = None
    interface: Word | None = None
    """The network on which the jobs reach this machine. Left out: that of its host name."""
    python: str | None = None
    """On the compute nodes. Left out: the one that runs this command."""
    prologue: tuple[str, ...] = ()
    """Shell lines that run before the workers start."""
    wait_minutes: float = Field(24 * 60, gt=0)
    """How long tasks may wait while their pool has no worker at all."""
    idle_seconds: float = Field(60, gt=0)
    """How long a job may have nothing to do before it is given back."""

    @model_validator(mode="after")
    def _interface_exists(self) -> Self:
        if self.interface and self.interface not in (names := sorted(psutil.net_if_addrs())):
            raise ValueError(f"interface: this machine has {', '.join(names)}, no {self.interface}")
        return self


class RunningSpec(Spec):
    """A scheduler that someone else has started."""

    kind: Literal["scheduler"] = "scheduler"
    address: str = Field(pattern=r"^(tls|tcp)://\S+:\d+$")
    tls_ca: str | None = None
    """The three files are relative to the cluster file. Left out: those of Dask's settings."""
    tls_cert: str | None = None
    tls_key: str | None = None
    wait_minutes: float = Field(10, gt=0)


ClusterSpec = LocalSpec | BatchSpec | RunningSpec


class _File(Spec):
    cluster: Annotated[ClusterSpec, Field(discriminator="kind")]


def read_cluster(text: str | None) -> ClusterSpec:
    """What `--cluster` names: nothing, a cluster file, or the address of a scheduler."""
    if text is None:
        return LocalSpec()
    try:
        values = {"address": text} if "://" in text else _read_file(Path(text).expanduser())
        kind = str(values.get("kind", "scheduler" if "address" in values else "local")).lower()
        return validate(_File, {"cluster": values | {"kind": kind}}).cluster
    except InputError as error:
        reason = str(error).removeprefix("Bad spec. ")
        reason = reason.replace("cluster.", "").removeprefix("cluster: ")
        raise InputError(f"Bad cluster {text}. {reason}") from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{error.strerror}. Give a TOML file or tls://HOST:PORT.") from None
    except ValueError as error:
        raise InputError(f"It is not TOML: {error}.") from None
    for key in values.keys() & {"tls_ca", "tls_cert", "tls_key"}:
        file = path.parent / Path(str(values[key])).expanduser()
        if not file.is_file():
            raise InputError(f"{key}: there is no file {file}.")
        values[key] = str(file.resolve())
    return values
