"""``--dry-run``: what a run or a sweep would do. Nothing is started or written."""

import math
import re
import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dask.utils import format_bytes

from ebm_tasks import pipeline
from ebm_tasks.errors import InputError
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.workspaces import RunFolder
from ebm_tasks.sampling.chains import GROUPS
from ebm_tasks.sweeps import Plan, SweepFolder
from flows.clusters import jobs, local
from flows.clusters.spec import BatchSpec, ClusterSpec, LocalSpec
from flows.logs import LOGS

_FIXED_BYTES = 1_000_000
"""The report, the logs and the stores' own files."""
_BYTES_A_PAIR = 9 * 150
"""Nine rows of observables.csv, and the same numbers in a store."""


def describe(work: Inputs | Plan, out: Path, where: ClusterSpec) -> str:
    out, tasks, sizes, lines = out.resolve(), Counter[str](), [], []
    for folder, inputs in _runs(work, out):
        if isinstance(inputs, str):
            lines.append(inputs)
            continue
        folder.check_claimable(inputs.spec, inputs.facts())
        waves = pipeline.remaining(folder, pipeline.stages(inputs.spec, inputs.shape))
        tasks.update(re.sub(r" \d+$", "", task.name) for wave in waves for task in wave)
        sizes += [stored_bytes(inputs)] if waves else []
    lines.append(f"{tasks.total():,} tasks to do in {len(sizes):,} run(s) under {out}")
    lines += [f"{count:>8,}  {name}" for name, count in tasks.items()]
    free = shutil.disk_usage(next(path for path in (out, *out.parents) if path.exists())).free
    lines.append(
        f"Disk: about {format_bytes(sum(sizes))}, and up to {format_bytes(max(sizes, default=0))} "
        f"more for each run in progress. {format_bytes(free)} is free."
    )
    return "\n".join([*lines, *_cluster(where, out, max(tasks.values(), default=1))])


def stored_bytes(inputs: Inputs) -> int:
    """Outcomes compress to their bits, and floating-point numbers hardly at all."""
    n, sampling = inputs.lattice.n_sites, inputs.spec.sampling
    draws = sampling.sweep_count(inputs.n_shots, n) * sampling.chains * sampling.walkers
    outcomes = (inputs.n_rows + draws) * n * math.ceil(math.log2(len(inputs.povm.duals))) // 8
    moments = 4 * GROUPS * sampling.chains * (3 * n + 1) ** 2
    return outcomes + moments + _BYTES_A_PAIR * n * (n - 1) // 2 + _FIXED_BYTES


def _runs(work: Inputs | Plan, out: Path) -> Iterator[tuple[RunFolder, Inputs | str]]:
    """Each run's folder, with its inputs or the reason why it cannot run."""
    if isinstance(work, Inputs):
        yield RunFolder(out), work
        return
    work.first_sound()
    for point in work.points:
        try:
            yield SweepFolder(out, work).run(point), work.inputs(point)
        except InputError as error:
            yield RunFolder(out), f"{point.name} would fail: {error}"


def _cluster(where: ClusterSpec, out: Path, widest: int) -> Iterator[str]:
    if isinstance(where, LocalSpec):
        yield "Workers on this machine: {cpu} CPU, {gpu} GPU.".format(
            **local.capacity(where, widest)
        )
    elif isinstance(where, BatchSpec):
        for name, pool in jobs.pools(where).items():
            yield f"\nUp to {pool.jobs} job(s) of {jobs.describe(where, name)}:\n"
            yield jobs.make_job(where, name, name, out / ".private", out / LOGS).job_script()
    else:
        yield f"Workers: those of the scheduler at {where.address}."
