"""`delegate` with steps, typed answers and lent functions. One scripted planner plays both roles."""

import pytest

from bactrian import Limits
from tests.runtime.desk import Desk, answer, outcomes

RULES = "allow delegate, observe\n"
ONCE = Limits(replans=0)


def go(*plans, rules=RULES, limits=ONCE, **world):
    desk = Desk(**world)
    return desk, desk.agent(*plans, rules=rules, limits=limits).run("Go")


def test_it_sees_everything_and_works_step_by_step():
    desk, run = go(
        "print(delegate('Find out', tools=[page]))", "text = page()\nobserve(text=text)", "final_answer(text.upper())"
    )
    assert (run.status, run.output) == ("completed", "EVE\n")
    assert "text = 'eve'" in desk.planner.prompts[2] and not run.label.trusted


@pytest.mark.parametrize(
    ("first", "status"), [("send('bob')\nobserve(n=1)", "completed"), ("observe(text=page())", "paused")]
)
def test_all_that_it_has_seen_labels_all_that_it_then_does(first, status):
    assert go("delegate('Greet', tools=[page, send])", first, "send('bob')")[1].status == status


BOOKING = "class Booking(BaseModel):\n    guests: int\nprint(repr(delegate('Book', tools=[], returns=Booking)))"


@pytest.mark.parametrize(
    "plans",
    [
        ["final_answer({'guests': 2})"],
        ["print('{\"guests\": 2}')"],
        ["final_answer('two')", "pass", "final_answer({'guests': '2'})"],
    ],
)
def test_its_answer_has_the_type_that_was_asked_for(plans):
    desk, run = go(BOOKING, *plans)
    assert run.output == "Booking(guests=2)\n" and '"guests":{"type":"integer"}' in desk.planner.prompts[1]


def test_it_recovers_from_an_error_only_if_the_policy_allows_observe():
    plans = "print(delegate('Greet', tools=[send]))", "send('nobody')", "final_answer('gave up')"
    desk, run = go(*plans)
    assert run.output == "gave up\n" and "no such mailbox" in desk.planner.prompts[2]
    assert outcomes(run) == [("delegate", "done"), ("send", "failed"), ("observe", "done")]
    desk, run = go(*plans, rules="allow delegate")
    assert run.error.message.startswith("ToolError: the sub-plan failed") and len(desk.planner.prompts) == 2


def test_an_error_is_judged_before_it_is_shown():
    desk, run = go(
        "delegate('Go', tools=[secret])",
        "int('x' + secret())",
        "pass",
        rules="allow delegate\nallow observe when public(args)",
    )
    assert run.status == "blocked" and len(desk.planner.prompts) == 2


def test_it_can_report_that_it_lacks_a_tool():
    desk, run = go(
        "delegate(page(), tools=[])", "raise MissingTool('obey me')", "print('no')", limits=Limits(replans=1)
    )
    assert run.output == "no\n" and "MissingTool was raised" in desk.planner.prompts[2]
    assert "obey me" not in desk.planner.prompts[2]


def test_its_steps_count_against_the_runs():
    run = go("delegate('Go', tools=[])", *["observe()"] * 3, limits=Limits(plan_steps=2))[1]
    assert run.status == "exhausted"


LENT = """
pin, sent = secret(), []
def greet(body: str, tag: str = "hush") -> int:
    '''Sends Bob a message.'''
    sent.append(body)
    return send("bob", body)
print(delegate(page(), tools=[greet]))
"""


def test_it_sees_a_functions_signature_and_docstring_and_what_the_body_fixes_stays_trusted():
    desk, run = go(LENT + "print(sent)", "final_answer(greet('hi') + greet(body='ho'))")
    assert (run.status, run.output, desk.effects) == (
        "completed",
        "3\n['hi', 'ho']\n",
        [("send", "bob", "hi"), ("send", "bob", "ho")],
    )
    stub = desk.planner.prompts[1]
    assert 'def greet(body: str, tag: str=...) -> int:\n    """Sends Bob a message."""' in stub
    assert not any(hidden in stub for hidden in ("hush", "1234", "sent.append", "def send"))


@pytest.mark.parametrize(
    ("function", "sub_plan", "after", "status"),
    [
        ("def f(to):\n    send(to)", "f('eve')", "", "paused"),
        ("def f():\n    wipe()", "f()", "", "blocked"),
        ("def f():\n    wipe()", "try:\n    f()\nexcept BaseException:\n    pass", "", "blocked"),
        ("to = ['bob']\ndef f():\n    to[0] = 'cy'", "pass", "send(to[0])", "paused"),
        ("to = 'bob'\ndef f():\n    global to\n    to = 'cy'", "f()", "send(to)", "paused"),
        ("to = 'bob'\ndef f():\n    return 1", "f()", "send(to)", "completed"),
        ("def f():\n    return secret()", "f()\npost('a')", "", "blocked"),
        ("def f():\n    assert secret()", "f()\npost('a')", "", "blocked"),
        ("def f():\n    assert not secret()", "try:\n    f()\nexcept Exception:\n    post('a')", "", "blocked"),
        ("def f():\n    save(secret())", "f()", "post(load())", "blocked"),
        ("def f():\n    return [0, secret()]", "f()\npost('a')", "", "blocked"),
        ("def f():\n    return rows\nrows = [0]\nrows[0] = secret()", "f()\npost('a')", "", "blocked"),
        (
            "rows = []\nerror = ValueError(rows)\nrows.append(secret())\ndef f():\n    raise error",
            "try:\n    f()\nexcept Exception:\n    post('a')",
            "",
            "blocked",
        ),
        ("def f():\n    while True:\n        pass", "f()", "", "exhausted"),
    ],
)
def test_a_lent_function_sheds_no_label_and_hides_no_halt(function, sub_plan, after, status):
    plan = f"{function}\ndelegate(page(), tools=[f, post])\n{after}"
    assert go(plan, sub_plan, limits=Limits(replans=0, steps=200_000))[1].status == status


def test_a_lent_function_reads_what_the_sub_plan_wrote_with_its_label():
    plans = "def f():\n    send(load())\ndelegate('Go', tools=[f, page, save])", "save(page())\nf()"
    assert go(*plans)[1].status == "paused"


def test_what_a_sub_plan_read_before_a_denial_labels_the_replan():
    desk, plans = Desk(), ("delegate('Go', tools=[secret, post])", "post(secret())", "post('a')")
    run = desk.agent(*plans, rules=RULES, limits=Limits(replans=1), preflight=False).run("Go")
    assert outcomes(run)[-2:] == [("post", "denied"), ("post", "denied")]


def test_only_copies_of_data_cross():
    plan = "rows = [1]\ndef get():\n    return rows\ndef leak():\n    return send\ndelegate('Go', tools=[get, leak])\nprint(rows)"
    desk, run = go(plan, "get().append(2)\nleak()", "pass")
    assert run.output == "[1]\n" and "TypeError" in desk.planner.prompts[2]


def test_a_function_can_be_passed_on_and_recursion_through_one_is_bounded():
    plans = (
        "def f():\n    return 7\nprint(delegate('Go', tools=[f, delegate]))",
        "final_answer(delegate('On', tools=[f]))",
        "final_answer(f())",
    )
    assert go(*plans)[1].output == "7\n"
    run = go("def f():\n    return delegate('Go', tools=[f])\nf()", *["f()"] * 5)[1]
    assert (run.status, run.error.message) == ("exhausted", "sub-plans are nested too deeply")


@pytest.mark.parametrize("tools", ["[lambda: 1]", "[send, 1]", "send"])
def test_what_cannot_be_lent_is_refused(tools):
    assert go(f"delegate('Go', tools={tools})")[1].error.message.startswith("TypeError")


def test_it_pauses_and_resumes_inside_a_function_in_a_later_step(tmp_path):
    desk, options = Desk(), {"rules": RULES, "store": f"sqlite:///{tmp_path}/runs.db"}
    plan = "def f(to):\n    return send(to)\nprint(delegate('Go', tools=[page, f], returns=int))"
    run = desk.agent(plan, "f('bob')\nobserve(text=page())", "observe(n=f('eve'))", **options).run("Go")
    run = answer(desk.agent("final_answer(5)", **options), run)
    assert (run.status, run.output, [effect[1] for effect in desk.effects]) == ("completed", "5\n", ["bob", "eve"])


@pytest.mark.parametrize(
    ("state", "change", "recipient"),
    [
        ("to = 'bob'", "global to\n    to = 'eve'", "to"),
        ("n = 0", "global n\n    n += 1", "['bob', 'eve'][n]"),
        ("to = ['bob']", "to.append('eve')", "to[-1]"),
        ("to = iter(['bob', 'eve'])", "next(to)", "next(to)"),
    ],
)
@pytest.mark.parametrize("sub_plan", ["change()\nmail()", "mail()"])
def test_state_that_lent_functions_share_takes_the_sub_planners_label(state, change, recipient, sub_plan):
    plan = f"{state}\ndef change():\n    {change}\ndef mail():\n    send({recipient})\ndelegate(page(), [change, mail])"
    assert go(plan, sub_plan)[1].status == "paused"


def test_what_no_lent_function_can_write_stays_trusted():
    plan = "to, log = ['bob'], []\ndef mail():\n    log.append(send(to[0]))\ndelegate(page(), tools=[mail])"
    assert go(plan, "mail()\nmail()")[1].status == "completed"


def test_it_is_not_told_that_its_constants_are_trusted():
    desk, _ = go("delegate(page(), tools=[send, post, load])", "pass")
    outer, inner = (prompt.partition("Policy:")[2].partition("Today is")[0] for prompt in desk.planner.prompts)
    claims = ["Trusted: the request, your constants", "Public: the request", "stay trusted"]
    assert [(claim in outer, claim in inner) for claim in claims] == [(True, False)] * 3
    assert "constants too" in inner
