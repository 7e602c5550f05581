"""Each fault ends in the undisturbed run's numbers or a clear error, and leaves nothing behind."""

import os
import signal
import subprocess

import httpx
import pytest
from harness import TASKS, Cable, history, require, same_numbers, states, until

from ebm_tasks import steps


def written_at(run, *records):
    return [(run / record / "zarr.json").stat().st_mtime_ns for record in records]


def test_killed_workers_and_a_killed_private_server_are_replaced(desk, undisturbed):
    gates = [desk.shut(steps.fit_name(2)), desk.shut(steps.chain_name(1))]
    command = desk.run()
    for gate in gates:
        worker = command.reaches(gate)
        if gate is gates[0]:
            desk.server_process().kill()
        os.kill(worker, signal.SIGKILL)
        assert command.reaches(gate) != worker
        gate.unlink()
    command.succeeds()
    assert same_numbers(desk.out, undisturbed)
    assert states(desk.out, "flow_run") == {"the results": "Completed"}
    tasks = states(desk.out, "task_run")
    assert set(tasks.values()) == {"Completed"}
    assert {"fit spin 2", "chain 1", "write report"} <= tasks.keys()
    assert not desk.leftovers()
    assert not list(desk.out.rglob("*.draft"))


def test_a_task_that_kills_every_worker_fails_the_run(desk, api):
    desk.shut(steps.STATE, then="die")
    assert "Workers keep dying during 'prepare state'" in desk.run().fails()
    assert api.flow_run(desk.out)["state_name"] == "Failed"
    until(lambda: api.task_states(desk.out) == {"prepare state": "Crashed"})
    assert not desk.leftovers()


def test_a_killed_driver_run_again_at_once_resumes(desk, undisturbed):
    gate = desk.shut(steps.chain_name(1))
    killed = desk.run()
    killed.reaches(gate)
    before = written_at(desk.out, steps.SHOTS, steps.MODEL)
    killed.process.kill()
    killed.process.wait()
    again = desk.run()
    gate.unlink()
    again.succeeds()
    assert same_numbers(desk.out, undisturbed)
    assert written_at(desk.out, steps.SHOTS, steps.MODEL) == before
    assert "shared fit" not in states(desk.out, "task_run")
    assert not desk.leftovers()
    max((desk.out / "history").iterdir()).unlink()
    assert states(desk.out, "flow_run") == {"the results": "Crashed"}


def test_ctrl_c_then_a_damaged_shard_then_resuming(desk, api, undisturbed):
    gate = desk.shut(steps.fit_name(3))
    command = desk.run()
    command.reaches(gate)
    until(lambda: api.task_states(desk.out).get("fit spin 3") == "Running")
    command.process.send_signal(signal.SIGINT)
    command.fails()
    assert not desk.leftovers()
    assert api.flow_run(desk.out)["state_name"] == "Crashed"
    until(lambda: api.task_states(desk.out)["fit spin 3"] == "Cancelled")
    gate.unlink()

    shard = next(
        file for file in (desk.out / steps.SHOTS).glob("outcomes/c/**/*") if file.is_file()
    )
    sound = shard.read_bytes()
    shard.write_bytes(sound[:40] + bytes([sound[40] ^ 1]) + sound[41:])
    assert f"{steps.SHOTS}/outcomes is damaged" in desk.run().fails()
    assert api.flow_run(desk.out)["state_name"] == "Failed"
    assert not (desk.out / steps.SUMMARY).exists()

    shard.write_bytes(sound)
    desk.run().succeeds()
    assert same_numbers(desk.out, undisturbed)
    until(lambda: "write report" in api.task_states(desk.out))
    assert "shared fit" not in api.task_states(desk.out)


def test_the_cancel_button_stops_a_sweep(desk, api):
    gate = desk.shut(steps.MODEL)
    command = desk.start("sweep", "tiny.toml", "--over", "state.g=1,2", "--out", desk.out)
    command.reaches(gate)
    run_id = api.flow_run(desk.out)["id"]
    api.post(f"/flow_runs/{run_id}/set_state", state={"type": "CANCELLING"})
    assert "Cancelled through Prefect" in command.fails()
    for out in (desk.out, desk.out / "g=1"):
        assert api.flow_run(out)["state_name"] == "Cancelled"
    assert not desk.leftovers()


@pytest.fixture
def cable(desk, api):
    cable = Cable(httpx.URL(api.url).port)
    desk.env["PREFECT_API_URL"] = f"http://127.0.0.1:{cable.port}/api"
    yield cable
    cable.pull()


def test_a_server_that_is_down_for_a_while_gets_every_record(desk, api, cable, undisturbed):
    first, second = desk.shut(steps.shared_name("")), desk.shut(steps.ESTIMATES)
    command = desk.run()
    command.reaches(first)
    cable.pull()
    first.unlink()
    command.reaches(second)
    cable.plug()
    second.unlink()
    assert "incomplete" not in command.succeeds()
    assert same_numbers(desk.out, undisturbed)
    assert api.flow_run(desk.out)["state_name"] == "Completed"
    until(lambda: api.task_states(desk.out) == dict.fromkeys(TASKS, "Completed"))


def test_a_server_that_is_down_for_good_costs_no_point_of_a_sweep(desk, cable, undisturbed):
    desk.env["PREFECT_CLIENT_MAX_RETRIES"] = "0"
    gate = desk.shut(steps.shared_name(""))
    over = ("--over", "state.g=0.5,2,1", *desk.cluster("cpu.workers = 1"))
    command = desk.start("sweep", "tiny.toml", *over, "--out", desk.out)
    command.reaches(gate)
    cable.pull()
    gate.unlink()
    output = command.succeeds()
    assert "3 completed" in output
    assert "record of this command is incomplete" in output
    assert same_numbers(desk.out / "g=1", undisturbed)
    assert not desk.leftovers()


def test_a_full_disk_is_named_and_the_run_resumes_once_there_is_room(desk, api, undisturbed):
    desk.out.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", desk.out]
    require(subprocess.run(mount, capture_output=True).returncode == 0, "the right to mount")
    try:
        gate = desk.shut(steps.shared_name(""))
        command = desk.run()
        command.reaches(gate)
        with pytest.raises(OSError, match="No space left"):
            (desk.out / "filler").write_bytes(bytes(2**23))
        gate.unlink()
        assert "No space left on device" in command.fails()
        assert api.flow_run(desk.out)["state_name"] == "Failed"
        assert not desk.leftovers()
        (desk.out / "filler").unlink()
        before = written_at(desk.out, steps.SHOTS)
        desk.run().succeeds()
        assert same_numbers(desk.out, undisturbed)
        assert written_at(desk.out, steps.SHOTS) == before
    finally:
        subprocess.run(["umount", "--lazy", desk.out], check=True)


def test_a_failed_point_spares_the_rest_and_widening_runs_only_what_is_new(desk, undisturbed):
    def sweep(seeds):
        return desk.start("sweep", "tiny.toml", "--over", f"seed={seeds}", "--out", desk.out)

    gate = desk.shut(steps.SHOTS)
    command = sweep("3,4")
    command.reaches(gate)
    # Its shots are there, as far as the next stage can tell, but cannot be read.
    (desk.out / "seed=4" / steps.SHOTS / "zarr.json").parent.mkdir()
    (desk.out / "seed=4" / steps.SHOTS / "zarr.json").write_text("{")
    gate.unlink()
    assert "seed=4 failed" in command.fails()
    flows = {"the results": "Failed", "seed=3": "Completed", "seed=4": "Failed"}
    assert states(desk.out, "flow_run") == flows
    assert history(desk.out, "SELECT count(*) FROM task_run WHERE name = 'prepare state'") == [(1,)]
    assert same_numbers(desk.out / "seed=3", undisturbed)

    sweep("3,5").succeeds()
    assert states(desk.out, "flow_run") == {"the results": "Completed", "seed=5": "Completed"}
    assert "prepare state" not in states(desk.out, "task_run")
