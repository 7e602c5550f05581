"""How a running command tells its caller what is going on."""

from collections.abc import Callable

Watch = Callable[[str, int, int], None]
"""Takes a stage's name or ``points``, how many are done, and how many there are."""

Say = Callable[[str], None]
"""Takes one line of plain text for the user, such as the UI's address."""


def ignore(*_: object) -> None:
    """Serves as a `Watch` or a `Say`."""
