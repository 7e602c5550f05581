"""The command's connection to the Prefect API."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from typing import Any

import httpx
from prefect import settings
from prefect.client.orchestration import SyncPrefectClient
from prefect.context import SyncClientContext

from ebm_tasks.errors import TomographyError
from flows.processes import quick_imports
from flows.servers.private import PrivateServer
from flows.services import Services


@contextmanager
def connected(services: Services) -> Iterator[SyncPrefectClient]:
    """Point Prefect at the command's server, wait until that answers, and say where it is."""
    with quick_imports():  # A flow's first call would do it, when the workers are waiting.
        for module in ("fastapi.encoders", "prefect.flow_engine"):
            import_module(module)
    with _settings(services), SyncClientContext() as context:
        _greet(context.client, services)
        yield context.client


def _settings(services: Services) -> AbstractContextManager[object]:
    server = services.server
    values: dict[Any, Any] = {
        settings.PREFECT_API_URL: server.api_url,
        settings.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
        # Heartbeats would open a connection of their own, which can hold up the exit.
        settings.PREFECT_FLOWS_HEARTBEAT_FREQUENCY: None,
        # Prefect pickles a failed flow's exception, by default into the home folder for good.
        settings.PREFECT_LOCAL_STORAGE_PATH: services.keeper.private_folder(),
    }
    if isinstance(server, PrivateServer):
        values[settings.PREFECT_API_AUTH_STRING] = server.password_file.read_text()
        values[settings.PREFECT_CLIENT_CSRF_SUPPORT_ENABLED] = False
        # Clusters often set a web proxy, which must not be sent the password.
        bypass = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        os.environ["no_proxy"] = ",".join(filter(None, [bypass, "127.0.0.1"]))
    return settings.temporary_settings(values, {settings.PREFECT_CLIENT_MAX_RETRIES: 3})


def _greet(client: SyncPrefectClient, services: Services) -> None:
    server = services.server
    if isinstance(server, PrivateServer):
        server.wait_until_ready()
        return services.say(f"Prefect UI: {server.address} (password in {server.password_file})")
    try:
        client.hello()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
        if status in (401, 403):
            cause = "wants a password. Set PREFECT_API_AUTH_STRING"
        elif status:
            cause = f"answers with status {status}. The address usually ends in /api"
        else:
            cause = f"does not answer ({error}). Start it, or unset PREFECT_API_URL"
        raise TomographyError(f"The Prefect server at {server.api_url} {cause}.") from error
    services.say(f"Prefect UI: {server.address}")
