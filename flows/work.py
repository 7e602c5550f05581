"""What happens on a Dask worker: Prefect's engine runs one task.

The worker never talks to the Prefect API. Its states and logs travel over Dask's connection to
the driver (`flows.records`), so a compute node needs no route to the server and no password.
"""

import ctypes
import json
import logging
import os
import time
import uuid
from contextlib import ExitStack, suppress
from contextvars import Context, copy_context
from functools import cache
from pathlib import Path
from typing import Any

import prefect
from distributed import get_worker
from prefect.cache_policies import NO_CACHE
from prefect.context import SettingsContext, SyncClientContext, get_settings_context
from prefect.events.worker import EventsWorker, ProcessPoolForwardingEventsClient
from prefect.logging import get_run_logger
from prefect.logging.handlers import APILogHandler, set_api_log_sink
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED,
    PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW,
)
from prefect.task_engine import run_task_sync
from prefect.utilities.annotations import quote

from ebm_tasks.errors import TomographyError
from ebm_tasks.io.recent import Remembering
from ebm_tasks.io.workspaces import RunFolder
from ebm_tasks.tasks import Task, single_threaded_blas

TOPIC = "ebm-tomography"


@prefect.task(
    task_run_name="{name}",
    cache_policy=NO_CACHE,
    persist_result=False,
    result_storage=Path(os.devnull),  # Left out, the engine would ask the API for a default.
)
def step(name: str, task: Task, folder: RunFolder, device: str) -> None:
    started = time.process_time()
    task.run(Remembering(folder.path), device)
    _return_memory()
    seconds = time.process_time() - started
    get_run_logger().info("Worker %s, %s, %.3f CPU seconds", _OUTBOX.worker.name, device, seconds)


def perform(run_id: uuid.UUID, task: Task, folder: RunFolder, device: str) -> None:
    """The function that Dask calls."""
    _OUTBOX.worker = get_worker()
    # Quoted, or Prefect would search them for futures.
    values = {"name": task.name, "task": quote(task), "folder": quote(folder), "device": device}
    context = prepare().copy()
    try:
        context.run(run_task_sync, step, task_run_id=run_id, parameters=values)
        return
    # Only the message travels: Prefect attaches things to an exception that cannot be pickled.
    except TomographyError as error:
        failure = type(error)(str(error))
    except Exception as error:
        failure = TomographyError(f"'{task.name}' failed: {type(error).__name__}: {error}")
    finally:
        context.run(EventsWorker.instance).wait_until_empty()
    raise failure


def _return_memory() -> None:
    """glibc keeps what a task has freed, so every worker would stay at its largest."""
    with suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


class _Outbox:
    worker: Any

    def put(self, item: tuple[str, Any]) -> None:
        self.worker.log_event(TOPIC, ("event", item[1].model_dump_json()))

    def log(self, entry: dict[str, Any]) -> None:
        self.worker.log_event(TOPIC, ("log", json.dumps(dict(entry))))


_OUTBOX, _UNTIL_EXIT = _Outbox(), ExitStack()


@cache
def prepare() -> Context:
    """Set this process up for tasks, once. Returns the Prefect context that they run in."""
    _UNTIL_EXIT.enter_context(single_threaded_blas())
    # The same two hooks serve Prefect's own pool of processes.
    EventsWorker.set_client_override(ProcessPoolForwardingEventsClient, event_queue=_OUTBOX)
    set_api_log_sink(_OUTBOX.log)
    logging.getLogger("ebm_tasks").addHandler(APILogHandler())
    # Any address keeps Prefect from starting a server of its own. Nothing can listen on port 0.
    current = get_settings_context()
    settings = current.settings.copy_with_update(
        {
            PREFECT_API_URL: "http://127.0.0.1:0/api",
            PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
            PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW: "ignore",
        }
    )
    context = copy_context()
    context.run(SettingsContext(profile=current.profile, settings=settings).__enter__)
    # Building a client takes longer than running a task, so all tasks share one.
    context.run(context.run(SyncClientContext).__enter__)
    return context
