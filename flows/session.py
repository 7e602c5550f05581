"""What the flows of one command share: the cluster, the Prefect API and the caller's display."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import ParamSpec, TypeVar

import httpx
import prefect
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import FlowRunContext
from prefect.logging.handlers import set_api_log_sink
from prefect.states import Cancelled, Completed, Failed, State

from ebm_tasks.errors import TomographyError
from flows.connection import connected
from flows.dispatch import Dispatcher
from flows.logs import logging_to
from flows.processes import python
from flows.records import Records
from flows.servers.private import PrivateServer
from flows.services import Services
from flows.watching import Watch

P = ParamSpec("P")
R = TypeVar("R")
_POLL_SECONDS = 3


class CancelledInUi(TomographyError):
    def __init__(self) -> None:
        super().__init__("Cancelled through Prefect. Run the command again to resume.")


@dataclass
class _Attempt:
    """One call of a flow."""

    release: Callable[[], object]
    outcome: tuple[uuid.UUID, State] | None = None


_SESSION: ContextVar["Session"] = ContextVar("session")
_ATTEMPT: ContextVar[_Attempt] = ContextVar("attempt")
current = _SESSION.get


def flow_run_id() -> uuid.UUID | None:
    context = FlowRunContext.get()
    return context.flow_run.id if context and context.flow_run else None


@dataclass
class Session:
    services: Services
    client: SyncPrefectClient
    records: Records
    dispatcher: Dispatcher
    watch: Watch
    _root: uuid.UUID | None = None
    _starting: threading.Lock = field(default_factory=threading.Lock)

    def call(self, flow: prefect.Flow[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Run a flow, or its bare function if the server is away: that must never cost results."""
        with ExitStack() as starting:
            # SQLite answers 503 when many flow runs are created at once.
            starting.enter_context(self._starting)
            _ATTEMPT.set(attempt := _Attempt(starting.close))
            try:
                if not self.records.server_is_away:
                    return flow(*args, **kwargs)
            except httpx.HTTPError:
                self.records.server_is_away = True
                self.records.later(self.client.hello)
            finally:
                ended = attempt.outcome
                if ended and (self.records.server_is_away or ended[1].is_cancelled()):
                    self.records.later(partial(self.client.set_flow_run_state, *ended, force=True))
        # Steps are idempotent, so a function that has already run to its end returns at once.
        _ATTEMPT.set(_Attempt(release=lambda: None))
        return flow.fn(*args, **kwargs)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Encloses the body of each flow."""
        attempt, run_id = _ATTEMPT.get(), flow_run_id()
        attempt.release()
        if run_id and not self._root:
            self._adopt(run_id)
        state: State = Completed()
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception):  # Ctrl-C must hold even if recording it fails.
                self.dispatcher.alarm = error
            stopped = isinstance(error, CancelledInUi)
            state = (Cancelled if stopped else Failed)(message=str(error))
            raise
        finally:
            attempt.outcome = (run_id, state) if run_id else None

    def _adopt(self, root: uuid.UUID) -> None:
        self._root = root
        if not isinstance(self.services.server, PrivateServer):
            self.services.keeper.at_end("flow run", python("flows.servers.orphans", root))
        threading.Thread(target=self._heed_cancellation, args=[root], daemon=True).start()

    def _heed_cancellation(self, root: uuid.UUID) -> None:
        """Prefect's Cancel button only changes a state; it cannot stop a flow that we launched."""

        def look() -> None:
            state = self.client.read_flow_run(root).state
            if state and (state.is_cancelling() or state.is_cancelled()):
                self.dispatcher.alarm = self.dispatcher.alarm or CancelledInUi()

        while self._root:
            if not self.records.server_is_away:
                self.records.later(look)
            time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        self._root = None
        self.dispatcher.close()
        server = self.services.server
        if not self.records.close(until_stored=isinstance(server, PrivateServer)):
            self.services.say(
                f"The Prefect server at {server.address} stopped answering, so its record of this "
                "command is incomplete. The results are not affected."
            )
        self.services.keeper.at_end("flow run", None)


@contextmanager
def opened(services: Services, watch: Watch) -> Iterator[Session]:
    with ExitStack() as stack:
        # Once more, because importing Prefect has replaced the handlers.
        stack.enter_context(logging_to(services.logs))
        client = stack.enter_context(connected(services))
        records = Records(client)
        set_api_log_sink(records.log)
        stack.callback(set_api_log_sink, None)
        session = Session(services, client, records, Dispatcher(services.cluster, records), watch)
        stack.callback(session.close)
        stack.callback(_SESSION.reset, _SESSION.set(session))
        yield session
