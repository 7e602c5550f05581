"""Fixtures that run the real command, with real servers, and look at what it does."""

import csv
import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing, suppress
from pathlib import Path

import httpx
import psutil
import pytest

ROOT = Path(__file__).resolve().parents[1]
DEPLOY = ROOT / "deploy"
PATIENCE = 300
TINY = """
seed = 3
track = ["Z0 Z1"]
state = {kind = "tim", lattice = "chain:4", beta = 1.0}
measure = {shots = 2000}
model = {epochs = 2, width = 16}
sampling = {chains = 2, walkers = 64, sweeps = 16}
"""
TASKS = {
    *("prepare state", "measure shard 0", "collect shots", "shared fit", "collect model"),
    *(f"fit spin {site}" for site in range(4)),
    *("chain 0", "chain 1", "collect draws", "estimate observables", "write report"),
}


def require(condition, what):
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def until(condition, what="the condition"):
    started = time.monotonic()
    while not (found := condition()):
        waited = time.monotonic() - started
        assert waited < PATIENCE, f"timed out waiting for {what}"
        time.sleep(0.05 + waited / 50)  # Asking takes a core from what is waited for.
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def numbers(run):
    with (run / "observables.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    return {(r["observable"], k): float(r[k]) for r in rows for k in list(r)[1:] if r[k]}


def same_numbers(run, other):
    return numbers(run) == pytest.approx(numbers(other), abs=1e-9)


def history(out, query):
    """Rows from the newest history that was saved in a folder."""
    newest = max((out / "history").glob("*.prefect"), key=lambda file: file.stat().st_mtime)
    with closing(sqlite3.connect(newest)) as database:
        return database.execute(query).fetchall()


def states(out, table):
    return dict(history(out, f"SELECT name, state_name FROM {table} ORDER BY start_time"))


class Desk:
    """A user's working folder and environment. Whatever is started from it can be traced."""

    def __init__(self, path):
        self.path, self.out = path, path / "the results"
        self.gates, self.temporary = path / "gates", path / "tmp"
        for folder in (self.gates, self.temporary, path / "flows"):
            folder.mkdir()
        (path / "flows" / "__init__.py").write_text("raise SystemExit('the wrong flows package')")
        (path / "tiny.toml").write_text(TINY)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "OMP_"))}
        self.env = inherited | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PREFECT_HOME": str(path / "prefect"),
            "PYTHONPATH": f"{ROOT / 'tests' / 'hooks'}{os.pathsep}{ROOT}",
            "TMPDIR": str(self.temporary),
            "TEST_GATES": str(self.gates),
        }

    def start(self, *arguments, prefix=()):
        return Command(self, [*prefix, "ebm-tomo", *map(str, arguments)])

    def run(self, *options, **keywords):
        return self.start("run", "tiny.toml", "--out", self.out, *options, **keywords)

    def cluster(self, text):
        (self.path / "cluster.toml").write_text(text)
        return "--cluster", "cluster.toml"

    def shut(self, record, then=""):
        gate = self.gates / f"{Path(record).name}.shut"
        gate.write_text(then)
        return gate

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("TEST_GATES") == str(self.gates):
                    found.append(process)
        return found

    def server_process(self):
        [server] = [p for p in self.processes() if "flows.servers.process" in p.cmdline()]
        return server

    def leftovers(self):
        files = [*self.temporary.iterdir(), *self.path.rglob(".ebm-tomo-*")]
        return [*self.processes(), *files]

    def clear(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()


class Command:
    def __init__(self, desk, arguments):
        self.desk, self._log = desk, desk.path / f"{uuid.uuid4().hex}.txt"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                arguments,
                cwd=desk.path,
                env=desk.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                # A shell's background jobs, and so perhaps pytest, ignore Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def output(self):
        return self._log.read_text()

    def until(self, condition):
        def while_alive():
            ended = self.process.poll() is not None
            found = condition()
            assert found or not ended, self.output
            return found

        return until(while_alive)

    def reaches(self, gate):
        """The worker that has come to the gate."""
        [mark, *_] = self.until(lambda: list(gate.parent.glob(f"{gate.stem}.*.reached")))
        mark.unlink()
        return int(mark.suffixes[-2][1:])

    def succeeds(self):
        assert self.process.wait(PATIENCE) == 0, self.output
        assert "Traceback" not in self.output
        return self.output

    def fails(self):
        assert self.process.wait(PATIENCE) != 0, self.output
        assert "Traceback" not in self.output
        return self.output


class Api:
    def __init__(self, url, password):
        self.url, self.password = url, password
        self.env = {"PREFECT_API_URL": url, "PREFECT_API_AUTH_STRING": password}
        self._client = httpx.Client(
            base_url=url,
            auth=tuple(password.split(":")),
            timeout=60,
            trust_env=False,
            limits=httpx.Limits(max_keepalive_connections=0),
        )

    def post(self, route, **body):
        def unless_busy():
            answer = self._client.post(route, json=body)
            return answer.status_code != 503 and answer

        return until(unless_busy).raise_for_status().json()

    def flow_run(self, out):
        """The latest one that works in `out`."""
        runs = self.post("/flow_runs/filter", sort="EXPECTED_START_TIME_DESC")
        return next((run for run in runs if run["parameters"].get("out") == str(out)), None)

    def task_states(self, out):
        ours = {"id": {"any_": [self.flow_run(out)["id"]]}}
        tasks = self.post("/task_runs/filter", flow_runs=ours, sort="EXPECTED_START_TIME_ASC")
        return {task["name"]: task["state_name"] for task in tasks}


class Cable:
    """Forwards a port on loopback to a server, and can be pulled out and put back."""

    def __init__(self, target_port):
        self.port, self._target, self._sockets = free_port(), target_port, []
        self.plug()

    def plug(self):
        self._sockets.append(listener := socket.create_server(("127.0.0.1", self.port)))
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def pull(self):
        while self._sockets:
            with suppress(OSError), self._sockets.pop(0) as end:
                end.shutdown(socket.SHUT_RDWR)

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                ends = [listener.accept()[0], socket.create_connection(("127.0.0.1", self._target))]
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    @staticmethod
    def _copy(source, target):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def desk(tmp_path):
    yield (desk := Desk(tmp_path))
    desk.clear()


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The folder of the tiny run, made with nothing configured."""
    desk = Desk(tmp_path_factory.mktemp("undisturbed"))
    (desk.path / "output.json").write_text(json.dumps(desk.run().succeeds()))
    assert not desk.leftovers()
    return desk.out


@pytest.fixture(scope="session")
def lasting_server(tmp_path_factory):
    """The server of deploy/server.sh, with its deployments and their worker."""
    require(shutil.which("bash"), "bash")
    desk, port = Desk(tmp_path_factory.mktemp("server")), free_port()
    script = Command(desk, [DEPLOY / "server.sh", ".", str(port)])
    try:
        script.until(lambda: "started!" in script.output)
        yield Api(f"http://127.0.0.1:{port}/api", (desk.path / "password").read_text().strip())
        script.process.terminate()
        until(lambda: not desk.processes(), "server.sh to stop its processes")
    finally:
        desk.clear()


@pytest.fixture
def api(desk, lasting_server):
    """Makes the desk's commands use the lasting server."""
    desk.env |= lasting_server.env
    return lasting_server
