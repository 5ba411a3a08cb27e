"""The one way from a plan to a tool: bind, decide, ask, act, label.

Each step is looked up in the journal before it is taken, so the same code runs a plan and replays it. A call
that has not begun is judged afresh, by the policy and the facts of the moment.

An effect ends as done, as failed, or in doubt. One in doubt waits for a person, unless its tool is idempotent: then
the plan gets the error, and the same call made again has the same idempotency key. Once the gate has halted a plan,
it answers every further call with the same halt.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from time import thread_time
from typing import Any

from bactrian.gate.approval import Blocked, obtain
from bactrian.gate.binding import bind_action
from bactrian.gate.execution import Result, perform, read, recorded_result
from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.host import Argument, Reply, Request
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, join, join_all
from bactrian.interpreter.values.defaults import holds_varying_default
from bactrian.interpreter.values.to_host import adopt
from bactrian.journal.fingerprints import fingerprint
from bactrian.journal.journal import Interrupted
from bactrian.journal.records import decision_fields, recorded_decision
from bactrian.journal.storage import StoreError
from bactrian.policies import Decision
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState

Delegate = Callable[[str, Action, Request, bool], Reply]
_ACTED_BEFORE = "an earlier plan of this run has already used this tool, so this call may repeat its effect"
_UNSETTLED = "an earlier call of this tool may or may not have taken effect, so this call may repeat its effect"


class Gate:
    """Serves one plan. `floor` is given for a sub-plan, whose author is hostile: the label of its instructions."""

    def __init__(self, run: RunState, key: str, delegate: Delegate, floor: Label | None = None) -> None:
        self.key = key
        self._run = run
        self._rulebook = run.setup.toolbox.rulebook
        self._delegate = delegate
        self._floor = floor
        self._calls = 0
        self._remembered = 0
        self._halt: BaseException | None = None
        self._seen = floor or CLEAN
        self._unjoined: list[LabelTree] = []

    def seen(self) -> Label:
        """The join of every label that the plan has been handed."""
        while self._unjoined:
            tree = self._unjoined.pop()
            self._seen = join(self._seen, tree.label)
            self._unjoined += (tree.parts or {}).values()
        return self._seen

    def now(self) -> datetime:
        """The clock stands still between calls, so that a loop cannot flood the journal."""
        journal, key = self._run.journal, f"{self.key}.{self._calls}"
        event = journal.find("clock", key) or journal.write("clock", key, {}, {"now": self._run.setup.now()})
        return journal.values(event, {})["now"]  # type: ignore[no-any-return]

    def remember(self, compute: Callable[[], Any]) -> Any:
        self._remembered += 1
        with self._latching():
            return self._as_first_made(f"{self.key}-{self._remembered}", compute())

    def _as_first_made(self, key: str, value: Any) -> Any:
        run, journal = self._run, self._run.journal
        if event := journal.find("default", key):
            return journal.values(event, run.setup.toolbox.classes)["value"]
        if not journal.ended:
            journal.write("default", key, {}, {"value": value})
            run.budget.check()
        return value

    def call(self, request: Request) -> Reply | Callable[[], Reply]:
        if self._halt:  # INVARIANT closed: code between the plan and the gate may have swallowed it.
            raise self._halt
        with self._latching():
            reply = self._call(request)
        return reply if isinstance(reply, Reply) else self._latching()(reply)

    @contextmanager
    def _latching(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if not isinstance(error, Exception):
                self._halt = self._halt or error
            raise

    def _bind(self, request: Request, key: str) -> Action:
        run, decided = self._run, self._run.journal.find("decision", key)
        try:
            with _charged(request):
                action = bind_action(run, request, key)
                held = (action.call.tool, action.shown)
        except Exception:
            if not decided and not run.journal.ended:  # The plan may catch this and try again, for ever.
                run.budget.poll()
            raise
        if decided and (decided.details["tool"], decided.values["arguments"]) != held:
            raise run.journal.mismatch(f"the call of `{held[0]}` on line {request.line} is not the one that it holds")
        return action

    def _call(self, request: Request) -> Reply | Callable[[], Reply]:
        run, key = self._run, f"{self.key}.{self._calls + 1}"
        if self._floor is not None:
            request = _raised(request, self._floor, self.seen())
        action = self._bind(request, key)
        self._calls += 1
        tool = action.call.tool
        run.journal.reach(key)
        # What began as an effect stays one, whatever the policy now calls it.
        has_effects = tool != "delegate" and (self._rulebook.has_effects(tool) or bool(run.journal.find("start", key)))
        if has_effects or tool == "delegate" or self._rulebook.uses_history(tool):
            request.settle()

        with _charged(request):
            earlier = run.claim_earlier_effect(action, key) if has_effects else None
        if earlier:
            return self._reuse(earlier, key, action, request)
        vouched = self._authorize(key, action, request, self._risk_of_repeating(key, action) if has_effects else None)
        with _charged(request):
            self._rulebook.record(action.call, run.history)
        if tool == "delegate":
            run.journal.find("start", key) or run.journal.write("start", key, {"tool": tool})
            endorsed = fingerprint(action.values["instructions"]) in map(fingerprint, vouched)
            reply = self._delegate(key, action, request, endorsed)
            run.conclude(key, "failed" if reply.error else "done", key)
            return self._hand_over(key, reply)
        if has_effects:
            try:
                return self._reply(key, action, request, self._act(key, action))
            except Exception as error:  # Not the tool's: a plan that caught it would take the effect for failed.
                raise Interrupted(StoreError(f"`{tool}` was cut short by {type(error).__name__}")) from error
        return self._read(key, action, request)

    def _risk_of_repeating(self, key: str, action: Action) -> str | None:
        open_keys = self._run.open_keys(action.call.tool)
        if open_keys and action.identity not in open_keys:  # It may be a retry in other words, under a new key.
            return _UNSETTLED
        return _ACTED_BEFORE if self._run.has_acted(action.call.tool, key) else None

    def _authorize(self, key: str, action: Action, request: Request, risk: str | None) -> list[Any]:
        """Returns only if the call may go ahead, with the value that a person vouched for, if any."""
        run, call, journal = self._run, action.call, self._run.journal
        decided = journal.find("decision", key)
        begun = bool(journal.find("start", key) or journal.find("result", key))
        if decided and (begun or decided.details["verdict"] == "deny" or journal.ended):
            decision = recorded_decision(decided)
        else:
            run.budget.check(tool=call.tool != "extract")
            with _charged(request):
                decision = _warned(self._rulebook.decide(call, run.history), risk)
            if decision.verdict != "allow":
                request.settle()  # An earlier failure comes first, and then nobody need be asked.
            if not decided or recorded_decision(decided) != decision:
                self._write_decision(key, action, decision)
        if decision.verdict != "allow":
            request.settle()
        run.note(key, action, decision)
        if decision.verdict == "deny":
            run.conclude(key, "denied")
            raise Blocked(f"the policy denied `{call.tool}`", decision, by_policy=True)
        # A refusal stands, even if the policy has since come to allow the call.
        asked = decision.verdict == "ask" or journal.find("answer", key)
        vouched = obtain(run, key, key, action, decision)[1] if asked else []
        if not begun:
            run.budget.check()
        run.budget.count(call.tool)
        return vouched

    def _write_decision(self, key: str, action: Action, decision: Decision) -> None:
        details, values = decision_fields(decision)
        details |= {"tool": action.call.tool, "line": action.call.line, **action.key_field}
        values |= {"arguments": action.shown, "facts": self._run.facts(), **self._run.provenance.fields(action.call)}
        values |= {"defaults": action.defaults} if action.defaults else {}
        self._run.journal.write("decision", key, details, values)

    def _read(self, key: str, action: Action, request: Request) -> Reply | Callable[[], Reply]:
        run = self._run
        recorded = recorded_result(run, key)
        # A sub-plan's context must include each result before the next call is judged.
        if not request.may_overlap or self._floor is not None:
            request.settle()
            return self._reply(key, action, request, recorded or read(run, action).recorded(run, key, action))
        if recorded:
            return lambda: self._reply(key, action, request, recorded)
        work = run.overlap.add(lambda: read(run, action))
        return lambda: self._reply(key, action, request, work().recorded(run, key, action))

    def _act(self, key: str, action: Action) -> Result:
        """INVARIANT once: an effect is made only after its `start` is written, and once for each."""
        run, journal = self._run, self._run.journal
        while not (result := recorded_result(run, key)):
            started = journal.find("start", key)
            attempt = started.details["attempt"] if started else 0
            if started:
                run.conclude(key, "in doubt")
            if started and not action.idempotent:
                answer, _ = obtain(run, key, f"{key}-{attempt}", action, run.calls[key].decision, in_doubt=True)
                if answer == "done":
                    Result.unseen(action).recorded(run, key, action)
                    continue
            run.budget.check()
            journal.write("start", key, {"tool": action.call.tool, "attempt": attempt + 1, **action.key_field})
            run.conclude(key, "in doubt")
            result = perform(run, action)
            if started and action.idempotent and result.outcome == "failed":
                result = replace(result, in_doubt=True)  # Nobody knows what came of the attempt before.
            if action.idempotent or not result.in_doubt or isinstance(result.error, Exhausted):
                result = result.recorded(run, key, action)
                break
        if result.outcome == "failed" and isinstance(result.error, TimeoutError):  # As older journals have it.
            result = replace(result, in_doubt=True)
        run.add_effect(key, action, result.outcome)
        return result

    def _reuse(self, earlier: str, key: str, action: Action, request: Request) -> Reply:
        """An earlier plan made this very effect, so its result stands for this one."""
        run, result = self._run, recorded_result(self._run, earlier)
        assert result
        if not run.journal.find("decision", key):
            self._write_decision(key, action, run.calls[earlier].decision)
        if not run.journal.find("reuse", key):
            run.journal.write("reuse", key, {"tool": action.call.tool, "of": earlier})
        run.note(key, action, run.calls[earlier].decision)
        reply = self._reply(key, action, request, result)
        run.conclude(key, "reused", earlier)
        return reply

    def _reply(self, key: str, action: Action, request: Request, result: Result) -> Reply:
        run, call = self._run, action.call
        given = join_all([request.spread, *(argument.label for argument in call.arguments.values())])
        run.conclude(key, result.outcome, key)
        if isinstance(result.error, Exception):
            if call.tool != "extract":  # The model knows nothing but what it was sent.
                given = self._rulebook.label_error(call.tool, line=call.line, inputs=given, world=request.world)
            reply = Reply(labels=LabelTree(given), error=result.error)
        elif result.error:
            raise result.error
        else:
            value, size = result.value, result.size
            if action.convert:
                value, size = adopt(action.convert(value), run.setup.limits.memory)
                value = self._as_first_made(key, value) if holds_varying_default(value) else value
            with run.facts_of(key) as history:
                labels = self._rulebook.label_result(
                    call.tool,
                    value,
                    line=call.line,
                    inputs=given,
                    world=request.world,
                    history=history,
                    arguments=call.arguments,
                )
            reply = Reply(labels=labels, value=value, size=size)
        return self._hand_over(key, reply)

    def _hand_over(self, key: str, reply: Reply) -> Reply:
        self._run.provenance.add_result(key, reply.labels)
        self._unjoined.append(reply.labels)
        return reply


@contextmanager
def _charged(request: Request) -> Iterator[None]:
    """For work that is the plan's, whether or not it succeeds. No tool or model may run inside."""
    started = thread_time()
    try:
        yield
    except Exception:
        request.charge(thread_time() - started)
        raise
    request.charge(thread_time() - started)


def _warned(decision: Decision, risk: str | None) -> Decision:
    """A call that may repeat an effect needs a person, who is told so."""
    if risk is None or decision.verdict == "deny":
        return decision
    if decision.verdict == "ask":
        return replace(decision, explanation=f"{decision.explanation}\n{risk}")
    return replace(decision, verdict="ask", explanation=risk, blind=risk)


def _raised(request: Request, floor: Label, context: Label) -> Request:
    def lift(argument: Argument) -> Argument:
        members = argument.members and tuple(join(member, floor) for member in argument.members)
        return Argument(argument.value, join(argument.label, floor), members)

    keywords: Mapping[str, Argument] = {name: lift(argument) for name, argument in request.keywords.items()}
    return replace(
        request,
        positional=tuple(map(lift, request.positional)),
        keywords=keywords,
        spread=join(request.spread, floor),
        context=join(request.context, context),
    )
