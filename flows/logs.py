"""Keeping the messages of Dask and Prefect off the terminal."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOGS = "logs"
_LOGGERS = ("root", "distributed", "tornado", "prefect", "prefect._internal")
"""The root, and those that the libraries give handlers of their own."""


@contextmanager
def logging_to(folder: Path) -> Iterator[None]:
    handler = _ForgivingHandler(folder / "driver.log", encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    before = [(log, log.handlers, log.propagate) for log in map(logging.getLogger, _LOGGERS)]
    for log, _, _ in before:
        log.handlers, log.propagate = [handler], False
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        for log, handlers, propagate in before:
            log.handlers, log.propagate = handlers, propagate
        with suppress(OSError):
            handler.close()


class _ForgivingHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """On a full disk the task that cannot write says so, once."""
