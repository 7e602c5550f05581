"""The Prefect UI, in headless Chromium."""

import os
import re
import shutil
import signal
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest
from harness import PATIENCE, Api, free_port, require, same_numbers, until
from playwright.sync_api import TimeoutError as PageTimeout
from playwright.sync_api import expect, sync_playwright

from ebm_tasks import steps

expect.set_options(timeout=1000 * PATIENCE / 5)


@pytest.fixture(scope="module")
def browser():
    require(chromium := shutil.which("chromium"), "Chromium")
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=[offline, "--disable-quic"])


def logged_in(browser, api):
    address = api.url.removesuffix("/api")
    page = browser.new_page(base_url=address, viewport={"width": 1200, "height": 800})
    page.set_default_timeout(1000 * PATIENCE / 5)
    page.goto("/")
    page.locator("input[type=password]").fill(api.password)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Logout").wait_for()
    return page


def viewer(desk, *folder):
    command = desk.start("ui", *folder, "--port", port := free_port())
    [file] = command.until(lambda: re.findall("password is in (.+)", command.output))
    assert f"ssh -N -L {port}:127.0.0.1:{port} " in command.output
    return command, Api(f"http://127.0.0.1:{port}/api", Path(file).read_text())


def test_a_sweep_is_seen_while_it_runs_and_after_its_server_has_gone(desk, browser, undisturbed):
    shutil.copytree(undisturbed, desk.path / "earlier")
    ui, api = viewer(desk)
    gate = desk.shut(steps.chain_name(1))
    over = ("--over", "state.g=1,1.5", "--over", "state.beta=2")
    sweep = desk.start("sweep", "tiny.toml", *over, "--out", out := desk.path / "tim")
    sweep.reaches(gate)
    until(lambda: (run := api.flow_run(out)) and run["state_name"] == "Running")
    gate.unlink()
    sweep.succeeds()
    until(lambda: api.flow_run(out)["state_name"] == "Completed")
    assert sorted(flow["name"] for flow in api.post("/flows/filter")) == ["sweep", "tomography"]

    page = logged_in(browser, api)
    page.goto("/runs")
    expect(page.get_by_role("link", name="the results", exact=True)).to_be_visible()
    page.get_by_role("link", name="tim", exact=True).first.click()
    page.get_by_role("tab", name="Artifacts").click()
    artifacts = page.get_by_role("tabpanel", name="Artifacts")
    artifacts.get_by_role("link").filter(has_text="z0-z1").first.click()
    plot = page.locator("img[src^='data:image/png']")
    expect(plot).to_be_visible()
    assert plot.evaluate("image => image.naturalWidth") > 100
    page.go_back()
    artifacts.get_by_role("link").filter(has_text="sweep").first.click()
    expect(page.get_by_role("cell", name="g=1.5_beta=2")).to_be_visible()
    page.go_back()
    page.get_by_role("tab", name="Subflow Runs").click()
    page.get_by_role("link", name="g=1.5 beta=2").click()
    expect(page.get_by_role("navigation").get_by_text("g=1.5 beta=2").first).to_be_visible()
    page.get_by_role("tab", name="Task Runs").click()
    for name in [*(f"fit spin {site}" for site in range(4)), "chain 0", "chain 1"]:
        expect(page.get_by_role("link", name=name, exact=True)).to_be_visible()
    page.get_by_role("tab", name="Logs").click()
    expect(page.get_by_text("Worker local/").first).to_be_visible()

    ui.process.send_signal(signal.SIGINT)
    ui.succeeds()
    assert not desk.leftovers()


def test_the_run_of_a_node_that_vanished_is_shown_as_crashed(desk, undisturbed):
    shutil.copytree(undisturbed, desk.out)
    [file] = (desk.out / "history").iterdir()
    with closing(sqlite3.connect(file)) as saved, saved:
        saved.execute("UPDATE flow_run SET state_type = 'RUNNING', state_name = 'Running'")
    os.utime(file, (0, 0))
    (file.parent / "damaged.prefect").write_text("not a database")
    _, api = viewer(desk, desk.out)
    run = until(lambda: api.flow_run(undisturbed))
    assert (run["state_name"], run["state"]["name"]) == ("Crashed", "Crashed")


def test_a_deployment_is_launched_from_the_ui(desk, api, browser, undisturbed):
    assert api.url.removesuffix("/api") in desk.start("ui").succeeds()
    deployments = {found["name"]: found for found in api.post("/deployments/filter")}
    assert deployments["sweep"]["parameter_openapi_schema"]["required"] == ["out", "over"]
    page = logged_in(browser, api)
    page.goto(f"/deployments/deployment/{deployments['run']['id']}/run")

    def submitted():
        """On a busy machine the form can drop an entry, and is then not sent or refused."""
        page.get_by_role("textbox", name="spec").fill(str(desk.path / "tiny.toml"))
        page.get_by_role("textbox", name="out").fill(str(desk.out))
        with suppress(PageTimeout):
            with page.expect_response("**/create_flow_run", timeout=15_000) as sent:
                page.get_by_role("button", name="Submit").click()
            print(sent.value.status, sent.value.text())  # shown if the test fails
            return sent.value.ok
        return False

    until(submitted, "the form to be accepted")
    swept = {"out": str(desk.path / "sweep"), "over": ["seed=3"], "spec": f"{desk.path}/tiny.toml"}
    api.post(f"/deployments/{deployments['sweep']['id']}/create_flow_run", parameters=swept)

    def ended():
        runs = api.post("/flow_runs/filter", deployments={"name": {"any_": ["run", "sweep"]}})
        states = [run["state_name"] for run in runs if run["end_time"]]
        return len(states) == 2 and states

    assert until(ended) == ["Completed", "Completed"]
    assert same_numbers(desk.out, undisturbed)
    assert same_numbers(desk.path / "sweep" / "seed=3", undisturbed)
