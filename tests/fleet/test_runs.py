"""What a client sees, with workers that stay alive."""

import asyncio
import base64
import json
import re

import pytest

from bactrian import Agent, Policy, StoreError, Vouch
from bactrian.journal.stores import open_store
from tests.fleet.servers import eventually

pytestmark = pytest.mark.fleet

ASKS = "post('begun')\npayee = invoice(7)\npay(payee)\nprint('paid', payee)"


def answer(site, run, verdict):
    site.fleet.resume(run.id, {request.id: verdict for request in run.pending})
    return site.outcome(run.id)


def payloads(history):
    return [json.loads(base64.b64decode(data)) for data in re.findall(r'"data": "([^"]*)"', json.dumps(history))]


def test_a_run_is_approved_refused_or_cancelled(site):
    site.worker()
    approved, refused, cancelled = [site.outcome(site.fleet.submit(f"<<{ASKS}>>")) for _ in range(3)]
    assert (approved.status, approved.pending[0].arguments) == ("paused", {"to": "confidential-payee-7"})
    site.fleet.cancel(cancelled.id)

    assert answer(site, approved, True).output == "paid confidential-payee-7\n"
    assert answer(site, refused, False).status == "blocked"
    assert answer(site, cancelled, True).error.message == "the run was cancelled"
    assert answer(site, refused, True).status == "blocked"
    assert site.effects == ["post begun"] * 3 + ["pay confidential-payee-7"]
    eventually(lambda: all(site.temporal.status(run.id) == "COMPLETED" for run in (approved, refused, cancelled)))


def test_the_outcome_is_that_of_the_embedded_agent(site, monkeypatch):
    from tests.fleet import ledger

    monkeypatch.chdir(site.folder)
    agent = Agent(tools=ledger.TOOLS, policy=Policy.load("ledger.policy", facts=ledger.FACTS))
    site.worker()
    for plan in ["n: int\nprint(invoice(n))\npay('me')", "n: int\nprint(1)\n1 / (n - 2)", "n: int\nimport os"]:
        here = agent.execute(plan, inputs={"n": 2}, user="ann")
        there = site.outcome(site.fleet.submit(plan=plan, inputs={"n": 2}, user="ann"))
        seen = [
            (run.status, run.output, run.error, run.label.origins, [(c.tool, c.decision, c.result) for c in run.calls])
            for run in (here, there)
        ]
        assert seen[0] == seen[1]


def test_only_ids_and_statuses_enter_the_history(site):
    site.configure(limits="replans = 0")
    site.worker()
    plan = "post(extract('confidential-question', invoice(1)))\npay(invoice(2))\nraise ValueError(invoice(3))"
    request = {"user": "confidential-user", "conversation": "confidential-chat", "key": "confidential-key"}
    run = site.outcome(site.fleet.submit(f"confidential-request <<{plan}>>", **request))
    run = answer(site, run, Vouch("confidential-payee-2"))
    assert "confidential" in run.error.message
    eventually(lambda: site.temporal.status(run.id) == "COMPLETED")

    history = site.temporal.workflow("show", run.id)
    assert "confidential" not in json.dumps(history)
    found = payloads(history)
    standings = [each for each in found if isinstance(each, dict) and "status" in each]
    assert {each["status"] for each in standings} == {"paused", "failed"}
    assert {tuple(sorted(each)) for each in standings} == {("seconds", "status")}
    assert {each for each in found if each not in standings} == {run.id, "failed"}


def test_paused_runs_hold_no_worker_and_outlive_the_one_that_began_them(site):
    site.configure(concurrency=1)
    first = site.worker()
    paused = [site.outcome(site.fleet.submit(plan=ASKS)) for _ in range(5)]
    assert site.outcome(site.fleet.submit(plan="print(1)")).output == "1\n"
    eventually(lambda: not any(site.temporal.workflow("describe", run.id).get("pendingActivities") for run in paused))
    assert {run.owner for run in open_store(site.store).runs()} == {""}
    first.kill()
    site.worker()
    assert {answer(site, run, True).status for run in paused} == {"completed"}


def test_a_timer_ends_a_run_that_nobody_answers(site):
    site.configure(limits="approval_seconds = 1")
    site.worker()
    run_id = site.fleet.submit(plan=ASKS)
    eventually(lambda: site.temporal.status(run_id) == "COMPLETED")
    run = site.outcome(run_id)
    assert (run.status, run.error.message, site.effects) == ("blocked", "approval for `pay` expired", ["post begun"])


def test_a_run_is_cancelled_in_its_queue_or_under_way(site):
    queued = site.fleet.submit(plan="post('never')")
    site.fleet.cancel(queued)
    assert site.outcome(queued).error.message == "the run was cancelled"
    site.worker()
    under_way = site.fleet.submit(plan="hold('go')\npost('never')")
    eventually(lambda: site.effects)
    site.fleet.cancel(under_way)
    with pytest.raises(TimeoutError, match="still open"):
        site.fleet.wait(under_way, timeout=0.1)
    (site.folder / "go").touch()
    assert (site.outcome(under_way).status, site.effects) == ("failed", ["hold go", "released go"])


def test_a_key_names_one_run(site):
    first = site.fleet.submit(plan="post('once')", key="order-1")
    assert site.fleet.submit(plan="post('once')", key="order-1") == first
    assert site.fleet.submit(plan="print()", key="order-1", user="ann") != first
    with pytest.raises(ValueError, match=f"used for other work, in the run `{first}`"):
        site.fleet.submit(plan="post('other')", key="order-1")
    site.worker()
    site.outcome(first)
    assert site.outcome(site.fleet.submit(plan="post('once')", key="order-1")).status == "completed"
    assert site.effects == ["post once"]


def test_turns_share_variables_and_a_run_gets_only_the_tools_asked_for(site):
    site.worker()
    site.outcome(site.fleet.submit("<<payee = invoice(4)>>", conversation="chat"))
    turn = site.outcome(site.fleet.submit("<<print(payee)>>", conversation="chat"))
    assert (turn.output, turn.label.trusted) == ("confidential-payee-4\n", False)
    assert site.outcome(site.fleet.submit(plan="post('x')", tools=["invoice"])).status == "rejected"
    for mistake, name in (({"tools": ["nope"]}, "nope"), ({"role": "king"}, "king")):
        run = site.outcome(site.fleet.submit(plan="post('x')", **mistake))
        assert run.status == "failed" and name in run.error.message
    assert site.effects == []


def test_a_worker_does_not_take_the_run_of_another_queue(site):
    from bactrian.integrations.fleet import Fleet
    from bactrian.integrations.fleet.temporal import Temporal

    other = Fleet(store=site.store, address=site.temporal.address, queue="other")
    run_id = other.submit(plan="post('x')")
    with pytest.raises(ValueError, match="was not submitted to the queue"):
        site.fleet.resume(run_id)
    site.temporal.terminate(run_id)
    asyncio.run(Temporal(site.temporal.address, None).wake(run_id, site.queue))
    site.worker().says("was not submitted to the queue")
    assert (open_store(site.store).info(run_id).status, site.effects) == ("queued", [])


def test_an_agent_is_served_from_python_with_its_coroutines_on_the_callers_loop(site):
    loops = []

    async def ping() -> str:
        loops.append(asyncio.get_running_loop())
        return "pong"

    async def main():
        serving = asyncio.create_task(site.fleet.serve(Agent(tools=[ping], policy=Policy.parse("read ping"))))
        run = await site.fleet.await_run(site.fleet.submit(plan="print(ping())"), timeout=120)
        serving.cancel()
        with pytest.raises(asyncio.CancelledError):
            await serving
        assert (run.output, loops) == ("pong\n", [asyncio.get_running_loop()])

    asyncio.run(main())


@pytest.mark.parametrize("turns", [0, 1, 200])
def test_a_worker_ends_with_its_loop_however_early(site, turns):
    async def main():
        serving = asyncio.create_task(site.fleet.serve(Agent(tools=[], policy=Policy.parse(""))))
        for _ in range(turns):
            await asyncio.sleep(0.001)
        return serving

    assert asyncio.run(main()).cancelled()


def test_a_coroutine_cut_short_by_the_end_of_the_loop_goes_on_elsewhere(site):
    began = []

    async def invoice(number: int) -> str:
        began.append(number)
        await asyncio.sleep(600 if len(began) == 1 else 0)
        return "read"

    async def work_until(condition):
        agent = Agent(tools=[invoice], policy=Policy.parse("read invoice"))
        serving = asyncio.create_task(site.fleet.serve(agent))
        return await asyncio.to_thread(condition), serving

    run_id = site.fleet.submit(plan="print(invoice(1))")
    asyncio.run(work_until(lambda: eventually(lambda: began)))
    assert asyncio.run(work_until(lambda: site.outcome(run_id)))[0].output == "read\n"


def test_mistakes_are_named_and_store_nothing(site):
    from bactrian.integrations.fleet import Fleet, FleetError

    for arguments, message in [
        ({}, "a request or a plan"),
        ({"request": "a", "plan": "b"}, "not both"),
        ({"request": " "}, "empty"),
        ({"plan": "a", "conversation": "c"}, "made of requests"),
        ({"plan": "a", "inputs": ["x"]}, "a dictionary of values"),
        ({"request": "a", "conversation": "\0"}, "printable text"),
        ({"request": "a", "conversation": "x" * 9000}, "up to 200"),
        ({"plan": b"a"}, "`plan` must be text"),
        ({"plan": "a", "tools": "post"}, "a list of names"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            site.fleet.submit(**arguments)
    with pytest.raises(StoreError, match="in PostgreSQL"):
        Fleet(store=f"sqlite:///{site.folder}/runs.db", address=site.temporal.address)
    with pytest.raises(FleetError, match="no `address`"):
        Fleet(store=site.store)
    with pytest.raises(FleetError, match="nowhere"):
        Fleet(store=site.store, address=site.temporal.address, namespace="nowhere").submit("a")
    with pytest.raises(StoreError, match="there is no run `nope`"):
        site.fleet.wait("nope")
    assert open_store(site.store).runs() == []
