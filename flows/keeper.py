"""A tiny process that cleans up after a command, even after one that was killed outright.

It is told of chores on its standard input, and does those still open when the input ends.
"""

import json
import signal
import subprocess
import sys
from contextlib import suppress


def main() -> None:
    # A batch system signals all of a job's processes at once, and this one must outlive the rest.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    chores: dict[str, list[str] | None] = {}
    for line in sys.stdin:
        chores |= json.loads(line)
    for command in chores.values():
        if command:
            with suppress(OSError, subprocess.TimeoutExpired):
                subprocess.run(command, timeout=30, check=False)


if __name__ == "__main__":
    main()
