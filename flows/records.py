"""The driver's post office: it hands the workers' states and logs to the Prefect API in batches.

Nothing waits for it, and it keeps what it could not deliver, so computing goes on while the
server is away.
"""

import json
import logging
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound

Json = dict[str, Any]
_BATCH = 500
_BACKLOG = 200_000
"""Records kept while the server is away, about 1 kB each. Beyond it the oldest are dropped."""
_log = logging.getLogger(__name__)


@dataclass
class _Expected:
    flow_run_id: str
    tags: Sequence[str]
    running: str | None = None
    """The event that said so."""


class Records:
    def __init__(self, client: SyncPrefectClient) -> None:
        self._client = client
        self._expected: dict[str, _Expected] = {}
        self._events: deque[str] = deque(maxlen=_BACKLOG)
        self._logs: deque[str] = deque(maxlen=_BACKLOG)
        self._calls: deque[Callable[[], object]] = deque()
        self._last_sent: Json | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self.server_is_away = False
        self._thread = threading.Thread(target=copy_context().run, args=[self._run], daemon=True)
        self._thread.start()

    def expect(self, run_id: uuid.UUID, flow_run_id: uuid.UUID, tags: Sequence[str]) -> None:
        """Say which flow run a task run belongs to. Its worker does not know."""
        self._expected[str(run_id)] = _Expected(str(flow_run_id), tags)

    def receive(self, kind: str, text: str) -> None:
        """Take an event or a log entry from a worker."""
        record = json.loads(text)
        run_id = record.get("task_run_id") or _task_run_id(record)
        with self._lock:
            if not (expected := self._expected.get(run_id)):
                return
            if kind == "log":
                self.log(record | {"flow_run_id": expected.flow_run_id})
            # Pending comes an instant before Running, and would cost the server half as much again.
            elif (state := record["resource"]["prefect.state-type"]) != "PENDING":
                self._events.append(text := json.dumps(_placed(record, expected)))
                expected.running = text if state == "RUNNING" else None

    def settle(self, run_ids: Iterable[uuid.UUID], name: str, message: str) -> None:
        """Hear no more of these task runs, and end those still running in the named state."""
        with self._lock:
            for run_id in run_ids:
                if (expected := self._expected.pop(str(run_id), None)) and expected.running:
                    ended = _ended(json.loads(expected.running), name, message)
                    self._events.append(json.dumps(ended))

    def log(self, entry: Json) -> None:
        self._logs.append(json.dumps({k: v for k, v in entry.items() if not k.startswith("__")}))

    def later(self, call: Callable[[], object]) -> None:
        """Make a call to the API in the background, as soon as the server answers."""
        self._calls.append(call)

    def close(self, until_stored: bool) -> bool:
        """Send what is left, and say whether all went out."""
        self._closing.set()
        self._thread.join(timeout=60)
        if self._events or self._logs or self._calls:
            return False
        return not (until_stored and self._last_sent) or self._await_storage(self._last_sent)

    def _run(self) -> None:
        while not self._closing.wait(1):
            self._deliver()
        self._deliver()

    def _deliver(self) -> None:
        while self._events or self._logs or self._calls:
            try:
                self._post("/events", self._events)
                self._post("/logs/", self._logs)
                for _ in range(len(self._calls)):
                    _unless_refused(self._calls[0])
                    self._calls.popleft()
            except httpx.HTTPError as error:
                _log.warning("The Prefect server does not answer: %r", error)
                self.server_is_away = True
                return
            self.server_is_away = False

    def _post(self, route: Any, queue: deque[str]) -> None:
        batch = [queue.popleft() for _ in range(min(len(queue), _BATCH))]
        if not batch:
            return
        body: Json = {
            "content": f"[{','.join(batch)}]",
            "headers": {"Content-Type": "application/json"},
        }
        try:
            _unless_refused(lambda: self._client.request("POST", route, **body))
        except httpx.HTTPError:
            queue.extendleft(reversed(batch))
            raise
        if queue is self._events:
            self._last_sent = json.loads(batch[-1])

    def _await_storage(self, event: Json) -> bool:
        """The server takes events at once, and stores them a little later, in order."""
        run_id = uuid.UUID(_task_run_id(event))
        deadline = time.monotonic() + 30
        with suppress(httpx.HTTPError):
            while time.monotonic() < deadline:
                with suppress(ObjectNotFound):
                    state = self._client.read_task_run(run_id).state
                    if state and state.is_final():
                        return True
                time.sleep(0.02)
        return False


def _unless_refused(call: Callable[[], object]) -> None:
    """What the server refuses once it would refuse for ever, holding up everything behind it."""
    try:
        call()
    except Exception as error:
        refused = isinstance(error, httpx.HTTPStatusError) and error.response.is_client_error
        if isinstance(error, httpx.HTTPError) and not refused:
            raise
        _log.warning("The Prefect server refused a record: %r", error)


def _task_run_id(event: Json) -> str:
    return event["resource"]["prefect.resource.id"].removeprefix("prefect.task-run.")


def _placed(event: Json, expected: _Expected) -> Json:
    event["payload"]["task_run"]["tags"] = expected.tags
    flow_run = f"prefect.flow-run.{expected.flow_run_id}"
    related = [{"prefect.resource.id": flow_run, "prefect.resource.role": "flow-run"}]
    return event | {"related": related, "follows": None}


def _ended(running: Json, name: str, message: str) -> Json:
    """The event that a task run's worker can no longer send."""
    # The server keeps the latest state, and the worker's clock may be ahead of this one.
    after = datetime.fromisoformat(running["occurred"]) + timedelta(milliseconds=1)
    now, kind = max(datetime.now(UTC), after).isoformat(), name.upper()
    payload = running["payload"]
    payload["initial_state"] = dict(payload["validated_state"])
    payload["validated_state"] |= {"type": kind, "name": name, "message": message}
    payload["intended"] = {"from": "RUNNING", "to": kind}
    payload["task_run"]["end_time"] = now
    state = {"type": kind, "name": name, "message": message, "timestamp": now}
    running["resource"] |= {f"prefect.state-{key}": value for key, value in state.items()}
    return running | {"id": str(uuid.uuid4()), "occurred": now, "event": f"prefect.task-run.{name}"}
