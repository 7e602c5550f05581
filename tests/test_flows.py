"""A run as a flow: its numbers, its records, and what it leaves open to others."""

import json
import re
import socket
import ssl
import stat
from contextlib import suppress

import httpx
import psutil
import pytest
from harness import TASKS, free_port, history, numbers, same_numbers, states, until

import ebm_tasks as et
from ebm_tasks import steps
from ebm_tasks.inputs import Inputs
from ebm_tasks.io.spec_files import load_spec
from flows import launch, preview


def test_each_step_is_a_completed_task_run_with_its_workers_log(undisturbed):
    assert states(undisturbed, "task_run") == dict.fromkeys(TASKS, "Completed")
    assert states(undisturbed, "flow_run") == {"the results": "Completed"}
    [(tags, log)] = history(
        undisturbed,
        "SELECT tags, message FROM task_run JOIN log ON task_run.id = task_run_id "
        "WHERE task_run.name = 'fit spin 2'",
    )
    assert sorted(json.loads(tags)) == ["cpu", "learn"]
    assert log.startswith("Worker local/")


def test_tables_plots_and_progress_are_artifacts(undisturbed):
    artifacts = dict(history(undisturbed, "SELECT type, data FROM artifact"))
    assert json.loads(artifacts["image"]).startswith("data:image/png;base64,")
    assert float(artifacts["progress"]) == 100
    first = json.loads(json.loads(artifacts["table"]))[0]
    exact = numbers(undisturbed)[first["observable"], "value"]
    assert float(first["value"]) == pytest.approx(exact, rel=1e-4)


def test_nothing_of_prefect_or_dask_reaches_the_terminal(undisturbed):
    output = json.loads((undisturbed.parent / "output.json").read_text())
    assert not re.search(r"INFO|WARNING|ERROR|Warning|distributed", output)


def test_the_notebook_gives_the_numbers_of_the_flow(undisturbed):
    spec = load_spec(undisturbed.parent / "tiny.toml")
    shots = et.simulate(spec.state.model_dump(), povm="tetrahedral", shots=2000, seed=3)
    model = et.learn(shots, seed=3, epochs=2, width=16, sampling=spec.sampling.model_dump())
    for (observable, column), value in numbers(undisturbed).items():
        if column != "exact":
            assert model.row(observable)[column] == pytest.approx(value, abs=1e-6)


def test_one_worker_and_a_configured_server_give_the_same_numbers(desk, api, undisturbed):
    gate = desk.shut(steps.chain_name(1))
    command = desk.run(*desk.cluster("cpu.workers = 1"))
    command.reaches(gate)
    assert not [p for p in desk.processes() if "flows.servers.process" in p.cmdline()]
    until(lambda: api.task_states(desk.out).get("chain 1") == "Running")
    gate.unlink()
    command.succeeds()
    assert same_numbers(desk.out, undisturbed)
    assert api.flow_run(desk.out)["state_name"] == "Completed"
    until(lambda: api.task_states(desk.out) == dict.fromkeys(TASKS, "Completed"))


def test_the_private_server_rests_while_a_task_runs(desk):
    gate = desk.shut(steps.STATE)
    desk.run().reaches(gate)
    server = desk.server_process()
    until(lambda: server.cpu_percent(interval=1) < 10, "the server to rest")


def test_a_finished_run_starts_nothing(undisturbed, monkeypatch):
    monkeypatch.delattr(launch, "services")
    inputs = Inputs.read(load_spec(undisturbed.parent / "tiny.toml"))
    assert launch.run(inputs, undisturbed).has(steps.SUMMARY)


def test_a_dry_run_counts_tasks_and_disk_and_writes_nothing(desk, undisturbed):
    inputs = Inputs.read(load_spec(desk.path / "tiny.toml"))
    text = launch.dry_run(inputs, desk.out)
    assert f"{len(TASKS)} tasks to do" in text
    assert "4  fit spin" in text
    assert not desk.out.exists()
    assert "0 tasks to do" in launch.dry_run(inputs, undisturbed)
    used = sum(file.stat().st_size for file in undisturbed.rglob("*") if file.is_file())
    assert used < preview.stored_bytes(inputs) < 5 * used


def test_a_configured_server_that_fails_is_named(desk, api):
    desk.env["PREFECT_API_AUTH_STRING"] = "not:right"
    refused = desk.run()
    desk.env["PREFECT_API_URL"] = url = f"http://127.0.0.1:{free_port()}/api"
    absent = desk.start("run", "tiny.toml", "--out", "other")
    assert "Set PREFECT_API_AUTH_STRING" in refused.fails()
    assert f"{url} does not answer" in absent.fails()
    assert not desk.leftovers()


def test_a_running_command_gives_other_users_nothing(desk):
    # Were the proxy used, the command could not reach its own server.
    desk.env |= {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}
    gate = desk.shut(steps.chain_name(0))
    command = desk.run()
    worker = psutil.Process(command.reaches(gate))
    url, password_file = re.search(r"UI: (\S+) \(password in (.+)\)", command.output).groups()

    private = list(desk.temporary.iterdir())
    assert {stat.S_IMODE(folder.stat().st_mode) for folder in private} == {0o700}
    secrets = [file for name in ("password", "key.pem") for file in desk.temporary.rglob(name)]
    assert [stat.S_IMODE(file.stat().st_mode) for file in secrets] == [0o600, 0o600]
    password = secrets[0].read_text()
    assert str(secrets[0]) == password_file
    for process in desk.processes():
        assert password not in repr([process.cmdline(), process.environ(), command.output])
    assert desk.server_process().environ()["DO_NOT_TRACK"] == "1"
    assert worker.memory_info().rss < 1.5e9

    connections = [c for process in desk.processes() for c in process.net_connections()]
    assert {address.ip for c in connections for address in (c.laddr, c.raddr) if address} == {
        "127.0.0.1"
    }
    with httpx.Client(base_url=url, trust_env=False) as web:
        assert web.post("/api/flow_runs/filter").status_code == 401
        assert web.post("/api/flow_runs/filter", auth=tuple(password.split(":"))).json()
    dask_ports = {c.laddr.port for c in connections if c.status == "LISTEN"} - {httpx.URL(url).port}
    assert len(dask_ports) >= 2
    for port in dask_ports:
        assert _wants_a_certificate(port)

    assert "Another command is working" in desk.run().fails()
    gate.unlink()
    command.succeeds()
    assert not desk.leftovers()
    written = (file.read_bytes() for file in desk.out.rglob("*") if file.is_file())
    assert not any(password.encode() in data or b"PRIVATE KEY" in data for data in written)


def _wants_a_certificate(port):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    plain = socket.create_connection(("127.0.0.1", port), timeout=60)
    # Fails if the port speaks no TLS. Dask greets a peer that it accepts.
    with context.wrap_socket(plain) as secured, suppress(ssl.SSLError, ConnectionError):
        return secured.recv(1) == b""
    return True
