import json
import shlex

import pytest
from typer.testing import CliRunner

from bactrian import Answer
from bactrian.cli import app
from tests.fleet.servers import eventually
from tests.fleet.test_runs import payloads

pytestmark = pytest.mark.fleet


@pytest.fixture
def bactrian(site, monkeypatch):
    """A client's command. Its project names tools, which it must not need."""
    client = site.folder / "client"
    client.mkdir()
    (client / "bactrian.toml").write_text((site.folder / "bactrian.toml").read_text())
    (client / "pay.plan").write_text("number: int\npay(invoice(number))\nprint('paid')")
    monkeypatch.chdir(client)
    monkeypatch.setenv("BACTRIAN_STORE", site.store)
    return lambda line: CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def test_a_run_is_submitted_awaited_and_answered(site, bactrian):
    approved, denied, cancelled = [bactrian(f"submit --plan pay.plan --input number={n}").stdout.strip() for n in range(3)]  # fmt: skip
    assert bactrian("runs list --open").stdout.count("queued") == 3
    assert "runs wait" in bactrian(f"runs show {approved}").stderr
    early = bactrian(f"runs wait {approved} --timeout 0")
    assert (early.exit_code, "still open" in early.stderr) == (7, True)

    site.worker()
    for run_id in (approved, denied, cancelled):
        waiting = bactrian(f"runs wait {run_id[:8]} --timeout 120")
        assert (waiting.exit_code, f"runs approve {run_id}-" in waiting.stderr) == (5, True)
        assert "runs resume" not in waiting.stderr
    for line in (f"approve {approved}", f"deny {denied}", f"cancel {cancelled}"):
        assert bactrian(f"runs {line}").exit_code == 0
    ends = [bactrian(f"runs wait {run_id} --timeout 120") for run_id in (approved, denied, cancelled)]
    assert [(end.exit_code, end.stdout) for end in ends] == [(0, "paid\n"), (4, ""), (1, "")]
    assert site.effects == ["pay confidential-payee-0"]
    eventually(lambda: site.temporal.status(cancelled) == "COMPLETED")
    assert bactrian("runs verify").exit_code == bactrian(f"runs report {approved}").exit_code == 0


def test_resume_wakes_a_run_whose_workflow_is_gone(site, bactrian, monkeypatch):
    run_id = json.loads(bactrian("submit '<<print(2)>>' --json --user ann --key k").stdout)["id"]
    site.temporal.terminate(run_id)
    monkeypatch.setattr("bactrian.cli.steering.wait", lambda store, run_id: site.outcome(run_id))  # It cannot hang.
    site.worker()
    assert json.loads(bactrian(f"runs resume {run_id} --json").stdout)["output"] == "2\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("submit", "give a request or a plan"),
        ("submit hello --untrusted a", "is not NAME=FILE"),
        ("submit --plan nowhere.plan", "nowhere.plan"),
        ("submit hello --store sqlite:///runs.db", "in PostgreSQL"),
        ("worker --store sqlite:///runs.db", "in PostgreSQL"),
        ("runs wait nope", "there is no run"),
    ],
)
def test_a_mistake_is_named(bactrian, line, message):
    result = bactrian(line)
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_a_worker_that_cannot_serve_says_why_and_exits(site):
    project = site.folder / "bactrian.toml"
    project.write_text(project.read_text().replace("[fleet]", '[fleet]\nnamespace = "nowhere"'))
    worker = site.worker()
    assert worker.process.wait(120) == 2
    assert "nowhere" in worker.log and "Traceback" not in worker.log and "serving" not in worker.log


def test_questions_are_answered_and_nothing_of_a_step_enters_the_history_or_the_log(site, bactrian):
    worker = site.worker()
    step = "post(ask_user('confidential-step')); print(ask_user(invoice(2), list[int]))"
    # The scripted planner takes its next plan from what it is shown.
    run_id = site.fleet.submit(f"""<<observe(next="<" + "<{step}>" + ">")>>""")
    waiting = bactrian(f"runs wait {run_id} --timeout 120")
    assert (waiting.exit_code, f"runs answer {run_id}-" in waiting.stderr) == (5, True)
    assert bactrian(f"runs answer {run_id} confidential-reply").exit_code == 0

    for value, reason in [(["confidential-misfit"], "untrusted"), ([7], "does not fit")]:
        (request,) = site.outcome(run_id).pending
        assert request.untrusted and reason in request.reason
        site.fleet.resume(run_id, {request.id: Answer(value)})
    assert (site.outcome(run_id).output, site.effects) == ("[7]\n", ["post confidential-reply"])

    eventually(lambda: site.temporal.status(run_id) == "COMPLETED")
    history = site.temporal.workflow("show", run_id)
    assert "confidential" not in json.dumps([history, payloads(history), worker.log])
