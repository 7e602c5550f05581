"""Put on the PYTHONPATH of a command under test, this gives the test a hold on its workers."""

import os
import sys
import time
from pathlib import Path


def hold_at_gates(gates):
    """A worker that has computed a result waits before publishing it, while its gate is shut."""
    rename = os.rename

    def gated(source, target, **options):
        gate = gates / f"{Path(target).name}.shut"
        if gate.exists():
            (gates / f"{Path(target).name}.{os.getpid()}.reached").touch()
            while gate.exists():
                if gate.read_text() == "die":
                    time.sleep(0.3)  # A task that dies at once has not yet said that it runs.
                    os._exit(9)
                time.sleep(0.05)
        return rename(source, target, **options)

    os.rename = gated


def pretend_cuda(notes):
    """Note what each task was given, and compute on the CPU all the same."""
    from ebm_tasks.tasks import Task

    run = Task.run

    def noted(task, workspace, device="cpu"):
        (notes / task.name).write_text(f"{device} {os.environ['CUDA_VISIBLE_DEVICES']}")
        run(task, workspace)

    Task.run = noted


if "TEST_GATES" in os.environ:
    is_worker = "flows.clusters.worker" in sys.orig_argv
    if is_worker:
        hold_at_gates(Path(os.environ["TEST_GATES"]))
    if "TEST_GPUS" in os.environ and is_worker:
        pretend_cuda(Path(os.environ["TEST_GATES"]))
    if "TEST_GPUS" in os.environ and "device_count" in sys.orig_argv[-1]:
        print(os.environ["TEST_GPUS"], flush=True)
        os._exit(0)
