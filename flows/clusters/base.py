"""What every kind of cluster offers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client

TICKET = "ticket.json"
SCHEDULER_LOST = "Lost the Dask scheduler. Run the command again to resume."


@dataclass
class Cluster:
    client: "Client"
    capacity: Mapping[str, int]
    """The most workers of each pool, `cpu` and `gpu`, that there can be."""
    resources: Mapping[str, dict[str, int]]
    """The Dask resources that send a task to each pool; none where any worker will do."""

    def tend(self, demand: Mapping[str, int]) -> None:
        """Called twice a second with each pool's open tasks. Raises if they can never run."""


def pool_resources(capacity: Mapping[str, int]) -> dict[str, dict[str, int]]:
    """GPU workers are kept for what needs them, unless they are all there is."""
    both = capacity["cpu"] and capacity["gpu"]
    return {"cpu": {"CPU": 1} if both else {}, "gpu": {"GPU": 1}}
