"""``python -m flows.servers.orphans ID``: tell a lasting server that a flow run's driver died."""

import sys
import uuid

from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.states import Crashed

_UNFINISHED = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
_MESSAGE = "The command was killed."


def crash(client: SyncPrefectClient, root: uuid.UUID) -> None:
    run_ids = []
    for which in ("id", "parent_flow_run_id"):
        runs = FlowRunFilter.model_validate({which: {"any_": [root]}, "state": _UNFINISHED})
        run_ids += [run.id for run in client.read_flow_runs(flow_run_filter=runs)]
    for run_id in run_ids:
        client.set_flow_run_state(run_id, Crashed(message=_MESSAGE), force=True)
    tasks = TaskRunFilter.model_validate({"flow_run_id": {"any_": run_ids}, "state": _UNFINISHED})
    for task in client.read_task_runs(task_run_filter=tasks) if run_ids else []:
        client.set_task_run_state(task.id, Crashed(message=_MESSAGE), force=True)


if __name__ == "__main__":
    crash(get_client(sync_client=True), uuid.UUID(sys.argv[1]))
