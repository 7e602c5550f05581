"""Progress, result tables and plots in the Prefect UI. They are sent in the background."""

import csv
import html
import json
import re
import time
import uuid
from itertools import islice
from pathlib import Path
from typing import Any

from flows import session
from flows.watching import Watch

_PROGRESS_SECONDS = 2
_PICTURE = re.compile(r'<img src="(data:image/[^"]+)"[^>]* alt="([^"]*)"')


def with_progress(watch: Watch) -> Watch:
    """Show what `watch` is told as a progress artifact too."""
    shared, run_id = session.current(), session.flow_run_id()
    created: list[str] = []
    sent_at = 0.0

    def send(percent: float, text: str) -> None:
        if created:
            body = {"data": percent, "description": text}
            shared.client.request("PATCH", "/artifacts/{id}", None, {"id": created[0]}, json=body)
        else:
            created.append(_create(shared, run_id, type="progress", data=percent, description=text))

    def watch_both(name: str, done: int, total: int) -> None:
        nonlocal sent_at
        watch(name, done, total)
        if run_id and (done == total or time.monotonic() - sent_at > _PROGRESS_SECONDS):
            sent_at = time.monotonic()
            text = f"{name}: {done} of {total}"
            shared.records.later(lambda: send(100 * done / max(total, 1), text))

    return watch_both


def publish_table(file: Path, rows: int) -> None:
    with file.open(encoding="utf-8-sig", newline="") as lines:
        table = [_shortened(row) for row in islice(csv.DictReader(lines), rows + 1)]
    note = f"The first {rows} rows of {file.name}" if len(table) > rows else file.name
    _publish("table", file.stem, note, json.dumps(table[:rows]))


def publish_plots(page: Path) -> None:
    """Those of a report, as they stand in it."""
    for uri, title in _PICTURE.findall(page.read_text(encoding="utf-8")):
        _publish("image", html.unescape(title), title, html.unescape(uri))


def _shortened(row: dict[str, str]) -> dict[str, str]:
    long_number = re.compile(r"-?\d*\.\d{6,}(e[-+]?\d+)?")
    return {k: f"{float(v):.5g}" if long_number.fullmatch(v) else v for k, v in row.items()}


def _publish(kind: str, name: str, description: str, data: Any) -> None:
    shared, run_id = session.current(), session.flow_run_id()
    key = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:100] or None
    fields = {"type": kind, "key": key, "description": description, "data": data}
    if run_id:
        shared.records.later(lambda: _create(shared, run_id, **fields))


def _create(shared: session.Session, run_id: uuid.UUID | None, **fields: Any) -> str:
    # The client's own method also sends an event, on a connection that can hold up the exit.
    answer = shared.client.request(
        "POST", "/artifacts/", json=fields | {"flow_run_id": str(run_id)}
    )
    return str(answer.json()["id"])
