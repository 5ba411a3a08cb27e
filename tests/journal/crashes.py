"""Stories for the crash sweep. Each tells some work, and says what must hold once another agent has finished it.

Their tools act on files, so that effects outlast a process. Every planner is scripted.
"""

from itertools import count
from pathlib import Path
from typing import ClassVar
from uuid import uuid4

from bactrian import Amend, Answer, Refuse, Tool, Untrusted
from bactrian.journal.approvals import leave_answers
from bactrian.quarantine import Completion
from bactrian.testing import ScriptedQuarantine
from bactrian.updates import Printed
from tests.journal.bank import POLICY, Bank, answer
from tests.journal.cabinet import Cabinet


def at(number, mishap):
    moments = count()
    return lambda: mishap() if next(moments) == number else None


class Planner:
    """Scripted, but by what it is asked, since a script's position would die with the process."""

    name = "scripted planner"

    def __init__(self, script):
        self.script = script

    def complete(self, messages, *, schema=None):
        return Completion(text=next(plan for cue, plan in self.script.items() if cue in messages[-1].content))


def approver(request):
    assert not request.in_doubt
    return Answer(2) if request.schema else True


class Story:
    effects: int
    """How many of its effects are in doubt if the process dies around them."""
    idempotent = 0
    """How many are simply made again."""
    ending = "completed"
    tools_in = Bank

    def __init__(self, folder):
        folder.mkdir()
        self.folder, self.tools, self.doubts = folder, self.tools_in(folder / "tools"), []

    def rewind(self):
        for path in filter(Path.is_file, self.folder.rglob("*")):
            path.write_text("")
        self.doubts = []

    def carry_on(self, agent, run_id):
        """As an honest person would, who approves what is asked, and looks whether a call in doubt took effect."""
        run = agent.resume(run_id)
        while run.pending:
            answers = {request.id: True for request in run.pending}
            if (first := run.pending[0]).in_doubt:
                before = self.tools.effects
                assert agent.resume(run_id).pending == run.pending and self.tools.effects == before
                assert (first.tool, "in doubt") in [(call.tool, call.outcome) for call in run.calls]
                self.doubts.append("done" if self.has_happened(first) else True)
                answers = {first.id: self.doubts[-1]}
            run = agent.resume(run_id, answers)
        return run

    def has_happened(self, call):
        return " ".join([call.tool, *map(str, call.arguments.values())]) in self.tools.effects


class Replanned(Story):
    effects, idempotent, calls, policy = 2, 2, 6, POLICY
    script: ClassVar = {
        "The plan stopped": 'note("begun")\narchive("rest")\nprint("settled", found[0].amount)',
        "Settle": """
found, times = bills(), rate()
note("begun")
pay(extract("Who is owed?", found[0].sender), times)
archive("bill")
print(found[3])
""",
    }

    def agent(self, url):
        options = {"approver": approver, "cache_plans": False, "preflight": False}
        return self.tools.agent(url, self.policy, planner=Planner(self.script), **options)

    def tell(self, agent):
        return agent.run("Settle the bill", conversation="chat")

    def finish(self, agent, runs):
        (run_id,) = runs
        run = self.carry_on(agent, run_id)
        assert (run.status, run.output, run.usage.tool_calls) == ("completed", "settled 12.50\n", self.calls), run.error
        archived = [line for line in self.tools.effects if line.startswith("archive")]
        assert [line for line in self.tools.effects if line not in archived] == ["note begun", "pay gas@example.com 2"]
        _, names, keys = zip(*(line.split() for line in set(archived)), strict=True)
        assert (sorted(names), len(set(keys))) == (["bill", "rest"], 2)
        self.doubts += ["repeated"] * (len(archived) - 2)


class Stepped(Replanned):
    """Another way to the same effects."""

    calls, policy = 7, POLICY + "allow observe, ask_user, delegate"
    script: ClassVar = {
        "times = 2": """
def settle(to: str) -> None:
    pay(to, times)
name = delegate("Pay what is owed", tools=[bills, settle, archive])
observe(paid=bool(name))
""",
        "Pay what": "owed = bills()[0]\nobserve(to=owed.sender)",
        "to = 'gas@": 'settle("gas@example.com")\narchive("bill")\nobserve(settled=True)',
        "settled = True": 'final_answer("rest")',
        "paid = True": 'archive(name)\nprint("settled", amount)',
        "Settle": 'amount, times = bills()[0].amount, ask_user("How much?", int)\nnote("begun")\nobserve(times=times)',
    }


class Batched(Story):
    """A run asks ahead, and is answered in parts. No question is put twice."""

    effects = 4
    plan = "to = bills()[0].sender\npay(to, 1)\nnote('between')\npay(to, 2)\npay(to, 3)\nprint('paid')"

    def agent(self, url):
        return self.tools.agent(url, batch_approvals=True, preflight=False)

    def tell(self, agent):
        run = agent.execute(self.plan)
        if run.status != "paused":
            return run
        first, second, third = run.pending
        leave_answers(agent._setup.store, run.id, {third.id: True})
        run = agent.resume(run.id, {first.id: True})
        assert run.status == "failed" or run.pending == (second,)
        return answer(agent, run) if run.pending else run

    def finish(self, agent, runs):
        (run_id,) = runs
        run = self.carry_on(agent, run_id)
        assert (run.status, run.output) == ("completed", "paid\n"), run.error
        first, *rest = (f"pay gas@example.com {amount}" for amount in (1, 2, 3))
        assert self.tools.effects == [first, "note between", *rest]
        for kind in ("ask", "answer"):
            keys = [event.key for event in agent._setup.store.events(run_id) if event.kind == kind]
            assert len(keys) == len(set(keys)) == 3 + len(self.doubts)


class Extracted(Story):
    """The model never gives the same answer twice. Wherever the process dies, identical extractions still agree."""

    effects = 2
    plan = """
names = [extract("Who?", text).upper() for text in ("gas", "tax", "gas")]
note(names[0])
note("-".join(extract("Who?", text).upper() for text in ("gas", "tax")))
print(*names)
"""

    def agent(self, url):
        return self.tools.agent(url, quarantine=ScriptedQuarantine(lambda text, schema: uuid4().hex))

    def tell(self, agent):
        return agent.execute(self.plan)

    def finish(self, agent, runs):
        (run_id,) = runs
        run = self.carry_on(agent, run_id)
        assert run.status == "completed", run.error
        gas, tax, again = run.output.split()
        assert (again, self.tools.effects) == (gas, [f"note {gas}", f"note {gas}-{tax}"])


class HandedOut(Story):
    """The caller runs the tools, and notes each call that it has made. None is handed out under a second id."""

    effects = 0
    plan = "a, b = rate(), rate()\npay('gas', a)\nnote('between')\npay('gas', a + b)\nprint('paid')"

    def agent(self, url):
        def tool(name, **types):
            properties = {each: {"type": kind} for each, kind in types.items()}
            return Tool.from_schema(name, "", {"type": "object", "properties": properties, "required": [*types]})

        tools = [tool("rate"), tool("pay", to="string", amount="integer"), tool("note", text="string")]
        return self.tools.agent(url, "read rate\nallow pay, note", tools=tools)

    def serve(self, agent, run):
        while run.pending:
            call = run.pending[-1]
            if call.tool != "rate" and not any(call.id in line for line in self.tools.effects):
                with self.tools.ledger.open("a") as file:
                    print(call.id, *call.arguments.values(), file=file)
            run = agent.resume(run.id, {call.id: Answer(2)})
        return run

    def tell(self, agent):
        return self.serve(agent, agent.execute(self.plan))

    def finish(self, agent, runs):
        (run_id,) = runs
        run = self.serve(agent, agent.resume(run_id))
        assert (run.status, run.output, run.usage.tool_calls) == ("completed", "paid\n", 5), run.error
        assert [line.partition(" ")[2] for line in self.tools.effects] == ["gas 2", "between", "gas 4"]


class Amended(Story):
    """One call is amended twice, since its first amendment meets another rule. The last call is refused."""

    effects, ending = 2, "blocked"
    plan = "to = bills()[0].sender\npay(to, 1)\nnote('between')\npay(to, 2)"
    answers: ClassVar = {1: Amend(amount=50), 50: Amend(amount=40), 2: Refuse("enough")}

    def agent(self, url):
        policy = POLICY + "ask pay when amount > 10"
        return self.tools.agent(
            url, policy, preflight=False, approver=lambda call: self.answers[call.arguments["amount"]]
        )

    def tell(self, agent):
        return agent.execute(self.plan)

    def finish(self, agent, runs):
        (run_id,) = runs
        run = self.carry_on(agent, run_id)
        assert (run.status, run.calls[-1].refusal) == ("blocked", "enough"), run.error
        assert self.tools.effects == ["pay gas@example.com 40", "note between"]
        assert [event.kind for event in agent._setup.store.events(run_id)].count("answer") == 3 + len(self.doubts)


class Served(Story):
    """A streamed run has untrusted inputs, one of them a photo, and gives a typed value at its second attempt."""

    effects = 2
    photo = b"\x89PNG\r\n\x1a\n\x00\xff"
    script: ClassVar = {
        "The plan stopped": "note('begun')\npay(to, most)\nprint('paid')\nfinal_answer([len(ticket), most])",
        "Settle": """
print(ticket)
note("begun")
to = extract("Who is owed?", [ticket, photo])
pay(to, most)
final_answer([to])
""",
    }

    def agent(self, url):
        self.reader = ScriptedQuarantine(lambda text, schema: "gas@example.com")
        options = {"approver": approver, "cache_plans": False, "preflight": False, "quarantine": self.reader}
        return self.tools.agent(url, planner=Planner(self.script), deps=lambda ctx: ctx.user, **options)

    def tell(self, agent):
        inputs = {"ticket": Untrusted("broken"), "photo": Untrusted(self.photo), "most": 3}
        *_, run = agent.stream("Settle the bill", user="ann", inputs=inputs, returns=list[int])
        return run

    def finish(self, agent, runs):
        (run_id,) = runs
        carried_on = self.carry_on(agent, run_id)
        *updates, streamed = agent.stream_resume(run_id, after="0-0")
        for run in (carried_on, streamed, agent.get(run_id, user="ann")):
            assert (run.status, run.value) == ("completed", [6, 3]), run.error
            assert not run.value_label.trusted and not run.value_label.public
        assert [each.text for each in updates if isinstance(each, Printed)] == ["broken\n", "paid\n"]
        assert self.tools.effects == ["note begun", "pay gas@example.com 3"]
        assert {each.data for each in self.reader.attachments} == {self.photo}


class Stored(Story):
    """What is in a file has its label at every moment, and a refund counts once towards its limit."""

    effects, tools_in = 3, Cabinet
    evidence: ClassVar = {"write_file": "files/a", "copy_file": "files/b", "refund": "refunds", "remember": "memory"}

    def agent(self, url):
        return self.tools.agent(url, "deny refund when total(amount, per=user) > 50")

    def has_happened(self, call):
        return bool(self.tools.lines(self.evidence[call.tool]))

    def tell(self, agent):
        return agent.execute(
            "write_file('a', customers())\ncopy_file('a', 'b')\nrefund(30)\nprint(read_file('b'))", user="ann"
        )

    def finish(self, agent, runs):
        (run_id,) = runs
        for name in [name for name in "ab" if self.tools.lines(f"files/{name}")]:
            assert agent.execute(f"post(read_file({name!r}))").status == "blocked"
        run = self.carry_on(agent, run_id)
        assert (run.status, run.label.tags, self.tools.lines("refunds")) == ("completed", {"pii"}, ["30"]), run.error
        assert not any(row.follows for row in agent._setup.store.labels.every())
        assert [agent.execute(f"refund({n})", user="ann").status for n in (20, 1)] == ["completed", "blocked"]


class Talked(Stored):
    """Turns that write, replan, observe and wait. None is lost, and each variable ends with its exact label."""

    turns = ("First", "Second", "Third")
    script: ClassVar = {
        "The plan stopped": "late = 2",
        "count = 2": "pair[0] = 'changed'",
        "First": """
class Row(BaseModel):
    text: str
def twice(n: int) -> int:
    return 2 * n
row, count, name = Row(text=customers()), 1, inbox()
write_file('a', row.text)
""",
        "Second": "count = twice(count)\npair = ['own', name]\nrefund(30)\nobserve(count=count)",
        "Third": "remember(name)\nint(name)",
        "Show": "for each in [count, pair[0], pair[1], row.text, late, twice(4), recall()[0]]:\n    print(each)",
    }
    shown = (
        ("2", "<trusted, public>"),
        ("changed", "<trusted, public>"),
        ("b", "<untrusted(inbox), public>"),
        ("Ann, 12 Elm Row", "<trusted, private, tag 'pii'>"),
        ("2", "<untrusted(inbox), public>"),
        ("8", "<trusted, public>"),
        ("b", "<untrusted(inbox), public>"),
    )

    def agent(self, url):
        rules = "allow observe\nask remember"
        return self.tools.agent(url, rules, planner=Planner(self.script), cache_plans=False, preflight=False)

    def tell(self, agent, start=0):
        for request in self.turns[start:]:
            run = agent.run(request, conversation="chat")
            run = answer(agent, run) if run.pending else run
            if run.status != "completed":
                break
        return run

    def finish(self, agent, runs):
        assert self.carry_on(agent, runs[0]).status == "completed"
        assert len(runs) == len(self.turns) or self.tell(agent, len(runs)).status == "completed"
        assert self.tools.effects == {"files/a": ["Ann, 12 Elm Row"], "refunds": ["30"], "memory": ["b"]}
        run = agent.run("Show", conversation="chat")
        assert tuple((text.strip(), repr(label)) for text, label in run.pieces) == self.shown, (run.pieces, run.error)


class Abandoned(Talked):
    """The turn that died is cancelled. Those before it keep their variables, and what it wrote keeps its label."""

    effects, turns = 0, ("First", "Second")
    script: ClassVar = {
        "First": "own, name = 'mine', inbox()",
        "Second": "post(name)\nlater = name",
        "Show": "print(own)\nprint(name)",
        "Look": "print(weather())",
    }

    def finish(self, agent, runs):
        before = self.tools.effects
        for step in ("running", "cancelled"):
            assert not (before and agent.run("Look", conversation="chat").label.trusted), step
            agent.cancel(runs[0])
        if len(runs) > 1:
            run = agent.run("Show", conversation="chat")
            assert [(text, label.trusted) for text, label in run.pieces] == [("mine\n", True), ("b\n", False)], (
                run.error
            )
        assert self.tools.effects == before
