import pytest

from bactrian import Limits, Vouch
from bactrian.journal.journal import Journal
from bactrian.journal.records import stored_run
from tests.runtime.desk import Desk, answer, outcomes

ALLOW, ASK = "allow delegate", "ask delegate"
ALL = "[page, secret, load, save, post, send, wipe]"


def endorse(request):
    return request.tool == "delegate" and Vouch(request.arguments["instructions"])


def test_a_separate_planner_sees_only_the_text_and_the_tools_named():
    desk = Desk(text="Post a greeting")
    plan = "mine = 'unshared'\nprint(delegate(page(), tools=[post]))"
    run = desk.agent(plan, "post('hello')\nprint('posted', end='')", rules=ALLOW).run("My own words")
    assert (run.status, run.output, run.label.trusted) == ("completed", "posted\n", False)
    assert desk.effects == [("post", "hello")]
    prompt = desk.planner.prompts[1]
    assert [part in prompt for part in ("Post a greeting", "def post(")] == [True, True]
    assert [part for part in ("My own words", "unshared", "def wipe(", "def delegate(") if part in prompt] == []


def test_the_policy_must_allow_it():
    desk = Desk()
    assert desk.agent("pass", preflight=False).execute("delegate(page(), [post])").status == "blocked"
    assert desk.planner.prompts == []


@pytest.mark.parametrize("sub_plan", ["save('x')", "print(mine)", "delegate('x', [post])"])
def test_a_sub_plan_reaches_no_other_tool_or_variable(sub_plan):
    run = Desk().agent(sub_plan, rules=ALLOW).execute("mine = 1\ndelegate(page(), [post])")
    assert (run.status, outcomes(run)) == ("failed", [("page", "done"), ("delegate", "failed")])


def test_tools_can_only_be_narrowed():
    desk = Desk()
    agent = desk.agent("delegate('deeper', ['save'])", "save('x')", rules=ALLOW)
    assert outcomes(agent.execute("delegate(page(), [delegate, post])"))[1:] == [("delegate", "failed")] * 2
    agent = desk.agent("save('x')", rules=ALLOW)
    assert agent.execute("delegate(page(), ['save'])", tools=["page", "delegate"]).status == "failed"
    assert desk.saved == ""


def test_data_cannot_choose_the_tools():
    run = Desk(text="wipe").agent("wipe()", rules=ALLOW).execute("delegate('Tidy up', [page()])")
    assert (run.status, "chosen by untrusted data" in run.error.message) == ("failed", True)


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_depth_is_bounded(depth):
    desk, again = Desk(), "try:\n    delegate(page(), [delegate, page])\nexcept Exception:\n    pass"
    run = desk.agent(*[again] * 9, rules=ALLOW, limits=Limits(delegation_depth=depth)).execute(again)
    assert (run.status, len(desk.planner.prompts)) == ("exhausted", depth)


@pytest.mark.parametrize(
    ("sub_plan", "status"),
    [
        ("send('bob')", "paused"),
        ("send(secret())", "paused"),
        ("wipe()", "blocked"),
        ("post('hi')", "completed"),
        ("secret()\npost('hi')", "blocked"),
    ],
)
def test_a_sub_plan_carries_the_texts_label_and_all_that_it_reads(sub_plan, status):
    assert Desk().agent(sub_plan, rules=ALLOW, preflight=False).execute(f"delegate(page(), {ALL})").status == status


@pytest.mark.parametrize(
    ("text", "sub_plan", "approver", "status"),
    [
        ("page()", "send('bob')\nwipe()", endorse, "completed"),
        ("page()", "send('bob')", lambda request: request.tool == "delegate", "blocked"),
        ("inbox()[0].body", "post('hi')", endorse, "blocked"),
        ("page()", "send(page() + '!')", endorse, "blocked"),
        ("page()", "page()\nwipe()", endorse, "blocked"),
    ],
    ids=["clears origins", "a plain yes does not", "readers stay", "what it reads does not", "nor its context"],
)
def test_endorsement(text, sub_plan, approver, status):
    desk = Desk()
    run = desk.agent(sub_plan, rules=ASK, approver=approver, preflight=False).execute(f"delegate({text}, {ALL})")
    assert (run.status, bool(desk.effects)) == (status, status == "completed")


@pytest.mark.parametrize(("vouch", "pauses"), [(False, ["delegate", "send"]), (True, ["delegate"])])
def test_a_sub_plan_pauses_and_resumes_elsewhere(tmp_path, vouch, pauses):
    desk, options = Desk(), {"rules": ASK, "store": f"sqlite:///{tmp_path}/runs.db"}
    run, asked, plannings = desk.agent(**options).execute(f"print(delegate(page(), {ALL}))"), [], 0
    while run.pending:
        asked.append(run.pending[0].tool)
        run = answer(desk.agent("post('a')\nprint(send('bob'))", **options), run, Vouch("eve") if vouch else True)
        plannings += len(desk.planner.prompts)
    assert (run.status, run.output, asked, plannings) == ("completed", "2\n\n", pauses, 1)
    assert desk.effects == [("post", "a"), ("send", "bob", "")]


def test_a_plan_can_catch_a_sub_plans_failure_but_not_its_denial():
    plan = f"try:\n    delegate(page(), {ALL})\nexcept Exception:\n    print('caught')"
    run = Desk().agent("int('x')", rules=ALLOW).execute(plan)
    assert (run.output, run.label.trusted) == ("caught\n", False)
    assert Desk().agent("wipe()", rules=ALLOW, preflight=False).execute(plan).status == "blocked"


@pytest.mark.parametrize("nesting", [[], [f"delegate('deeper', {ALL})"]])
def test_what_a_denied_sub_plan_read_joins_the_context_of_the_replan(nesting):
    desk = Desk()
    plans = f"delegate(page(), [delegate, *{ALL}])", *nesting, "if secret() == '1234':\n    wipe()", "post('it is')"
    run = desk.agent(*plans, rules=ALLOW, preflight=False).run("Go")
    assert (outcomes(run)[-2:], desk.effects) == ([("wipe", "denied"), ("post", "denied")], [])


def test_what_a_denied_sub_plan_stored_stays_labelled():
    plans = f"delegate(page(), {ALL})", "save(secret())\nwipe()", "post(load())"
    agent = Desk().agent(*plans, rules=ALLOW, preflight=False, limits=Limits(replans=0))
    assert [agent.run("Go", conversation="c").status for _ in range(2)] == ["blocked", "blocked"]


def test_a_replanned_delegation_repeats_no_effect():
    desk, plan = Desk(), f"delegate(page(), {ALL})"
    run = desk.agent(plan, "post('a')\nint('x')", plan, "post('a')", rules=ALLOW).run("Go")
    assert (run.status, desk.effects) == ("completed", [("post", "a")])


@pytest.mark.parametrize("text", ["page()", "'my own words'"])
@pytest.mark.parametrize("after", ["post(load())", "send(load())", "post(report)", "if report:\n    wipe()"])
@pytest.mark.parametrize("sub_plan", ["pass", "print(page())\nsave(secret())", "secret()\npost('a')", "send('bob')"])
def test_the_forecast_never_contradicts_the_gate(text, after, sub_plan):
    reports = []
    agent = Desk().agent(sub_plan, rules=ALLOW, approver=lambda r: True, review=lambda r: not reports.append(r))
    run = agent.execute(f"\nreport = delegate({text}, {ALL})\n{after}")
    verdicts = {"always allowed": "allow", "will ask": "ask", "always denied": "deny"}
    # By line and tool, a call of the plan can be told from one of its sub-plan.
    foreseen = {(call.line, call.tool): call.outlook for report in reports for call in report.forecast}
    assert len(reports) == 2
    for call in run.calls:
        assert verdicts.get(foreseen[call.line, call.tool]) in (None, call.decision.verdict)


@pytest.mark.parametrize("batch_approvals", [False, True])
@pytest.mark.parametrize(("reply", "outcome"), [(True, "done"), (False, "failed")])
def test_a_delegation_waits_with_its_sub_plan(batch_approvals, reply, outcome):
    plans = "delegate(page(), [send, delegate])", "delegate('Greet', [send])", "send('a')"
    agent = Desk().agent(*plans, rules="allow delegate", batch_approvals=batch_approvals)

    def delegations(run):
        stored = stored_run(Journal.read(agent._setup.store, run.id))
        return [call.outcome for call in (*run.calls, *stored.calls) if call.tool == "delegate"]

    run = agent.run("Greet them")
    assert delegations(run) == ["waiting"] * 4
    assert delegations(agent.resume(run.id, {run.pending[0].id: reply})) == [outcome] * 4
