"""Tools and facts learn whose run it is, and are given the host's deps."""

import asyncio
import functools
import weakref
from typing import TYPE_CHECKING, Annotated, Optional

import pytest

from bactrian import Agent, Policy, RunContext, Tool, ToolDefinitionError
from bactrian.policies.tooling.cases import run_policy_tests
from bactrian.runs import parking
from bactrian.testing import ScriptedPlanner
from bactrian.tools.registry import policy_signature
from bactrian.tools.tool import interface_of, stub_of

if TYPE_CHECKING:
    from billing import Database

ALLOW, ASK = Policy.parse("allow *"), Policy.parse("ask *")
Context = RunContext[str]


def said(ctx, text):
    return f"{ctx.deps} {ctx.user} {text}"


def first(ctx: RunContext, text: str) -> str:
    return said(ctx, text)


def last(text: str, run: Context) -> str:
    return said(run, text)


def positional(ctx: RunContext[str], text: str, /) -> str:
    return said(ctx, text)


def keyword(text: str, *, ctx: Annotated[RunContext, "whose"]) -> str:
    return said(ctx, text)


def optional(text: str, ctx: Optional["RunContext"] = None) -> str:
    return said(ctx, text)


def quoted(ctx: "RunContext[Database] | None", text: "str") -> "str":
    return said(ctx, text)


async def awaited(ctx: RunContext, text: str) -> str:
    return said(ctx, text)


def prefixed(prefix: str, ctx: RunContext, text: str) -> str:
    return prefix + said(ctx, text)


class Desk:
    def __call__(self, ctx: "Context", text: str) -> str:
        return said(ctx, text)


FORMS = [first, last, positional, keyword, optional, quoted, awaited, Desk(), Desk().__call__]
FORMS.append(functools.partial(prefixed, ""))


@pytest.mark.parametrize("timeout", [None, 30])
@pytest.mark.parametrize("function", FORMS)
def test_a_tool_is_given_the_context_which_nothing_else_sees(function, timeout):
    tool = Tool(function, name="say", timeout=timeout)
    assert interface_of(tool) == "text: str\n: str"
    assert "Context" not in stub_of(tool)
    run = Agent(tools=[tool], policy=ALLOW).execute("print(say('hi'))", user="ann", deps="acme")
    assert (run.output, dict(run.calls[0].arguments)) == ("acme ann hi\n", {"text": "hi"})


@pytest.mark.parametrize("call", ["first(text='a', ctx='b')", "first('a', 'b')", "first(**{'text': 'a', 'ctx': 1})"])
def test_no_plan_can_give_a_context(call):
    run = Agent(tools=[first], policy=ALLOW).execute(call)
    assert run.status in ("rejected", "failed")
    assert not run.calls


def test_a_context_is_not_data():
    def nested(contexts: list[RunContext]) -> None: ...

    def careless(ctx: RunContext):
        return [ctx]

    with pytest.raises(ToolDefinitionError, match="no plan may give"):
        Tool(nested)
    run = Agent(tools=[careless], policy=ALLOW).execute("print(careless())", deps="hunter2")
    assert run.status == "failed"
    assert "hunter2" not in f"{run.output}{run.error}{RunContext(deps='hunter2')}"


@pytest.mark.parametrize("function", [first, last, positional, keyword, optional, quoted, Desk()])
def test_a_fact_is_given_the_context(function):
    def act(text: str) -> None: ...

    policy = Policy.parse('allow act when say(text) == "acme ann hi"', facts={"say": function})
    agent = Agent(tools=[act], policy=policy)
    assert agent.check("act('hi')", user="ann", deps="acme").forecast[0].outlook == "depends on data"
    statuses = [agent.execute("act('hi')", user="ann", deps=deps).status for deps in ("acme", "globex")]
    assert statuses == ["completed", "blocked"]


def test_a_run_is_not_resumed_without_its_deps(tmp_path):
    events = []
    agent = Agent(tools=[first], policy=ASK, store=f"sqlite:///{tmp_path}/runs.db", on_event=events.append)
    paused = agent.execute("print(first('hi'))", user="ann", deps="hunter2")
    written, approvals = len(events), {paused.pending[0].id: True}
    failed = agent.resume(paused.id, approvals)
    assert (failed.status, failed.user, len(events)) == ("failed", "ann", written)
    assert "pass `deps=`" in failed.error.message
    assert asyncio.run(agent.aresume(paused.id, approvals, deps="acme")).output == "acme ann hi\n"
    assert agent.resume(paused.id).status == "completed"
    assert not any(b"hunter2" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize("is_async", [False, True])
def test_an_agent_makes_deps_from_whose_run_it_is(is_async):
    tenants = {"ann": "acme"}

    def make(ctx):
        return tenants[ctx.user]

    async def make_later(ctx):
        return make(ctx)

    agent = Agent(tools=[first], policy=ASK, deps=make_later if is_async else make)
    paused = agent.execute("print(first('hi'))", user="ann")
    approvals = {paused.pending[0].id: True}
    tenants.clear()
    assert "raised KeyError" in agent.resume(paused.id, approvals).error.message
    tenants["ann"] = "initech"
    assert agent.resume(paused.id, approvals).output == "initech ann hi\n"


def test_a_parked_run_takes_the_deps_of_each_resumption():
    agent = Agent(tools=[first], policy=ASK)
    run = agent.execute("for _ in range(6):\n    print(first('hi'))", user="ann", deps="start")
    was_parked = False
    for turn in range(6):
        was_parked |= run.id in parking._lot.runs
        assert turn == 4 or agent.resume(run.id).status == "failed"
        run = agent.resume(run.id, {run.pending[0].id: True}, deps=turn)
    assert was_parked
    assert run.output == "".join(f"{turn} ann hi\n" for turn in range(6))


def test_a_parked_run_lets_go_of_its_deps():
    agent, deps = Agent(tools=[first], policy=ASK), Desk()
    run, held = agent.execute("for _ in range(9):\n    first('hi')", deps="start"), weakref.ref(deps)
    while run.id not in parking._lot.runs:
        run = agent.resume(run.id, {run.pending[0].id: True}, deps="earlier")
    agent.resume(run.id, {run.pending[0].id: True}, deps=deps)
    del deps
    assert held() is None


def test_overlapping_reads_and_sub_plans_have_their_own_runs_context():
    async def whose(ctx: RunContext, n: int) -> str:
        await asyncio.sleep(0)
        return f"{ctx.deps} {ctx.user} {ctx.conversation}"

    plans = ["print({whose(1), whose(2)})\nprint(delegate('Ask', [whose]))", "print(whose(3), end='')"]
    policy = Policy.parse("read whose\nsource whose: trusted\nallow delegate")

    async def both():
        agents = {user: Agent(tools=[whose], policy=policy, planner=ScriptedPlanner(*plans)) for user in ("ann", "bob")}
        return await asyncio.gather(
            *(agent.arun("Who?", user=user, conversation="c", deps=user.upper()) for user, agent in agents.items())
        )

    assert [run.output for run in asyncio.run(both())] == ["{'ANN ann c'}\nANN ann c\n", "{'BOB bob c'}\nBOB bob c\n"]


def test_a_policys_tests_give_facts_their_user():
    def act(text: str) -> None: ...

    text = 'allow act when say(text) == "None ann hi"\ntest "t" {\ngiven user() = "ann"\nact(text="hi") is allow\n}'
    assert run_policy_tests(Policy.parse(text, facts={"say": first}), [policy_signature(Tool(act))]).ok
