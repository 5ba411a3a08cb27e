"""The one way from a plan to a tool.

The interpreter never calls a tool. It hands the gate a `Request`, which holds the arguments and their labels, and gets
back a `Reply`, which holds a value or an exception and its labels. In between, the call goes through five stages:

1. Bind (`binding.py`). Defaults are filled in, and the arguments are validated and copied.
2. Decide (`decisions.py`). The policy allows the call, denies it, or wants a person asked.
3. Ask (`approval.py`). If nobody has answered yet, the run pauses here. `authorization.py` drives stages 2 and 3.
4. Act (`execution.py`). A read may overlap with other reads. An effect first waits for every call before it.
5. Label. The policy labels the result, and the gate adds the labels of the data that the tool could have seen.

Calls are numbered in the order in which the plan makes them. Under that number the journal holds the call's decision,
any question and answer, the start of an effect, and the result. The gate looks each of these up before it does the
work. So a replay needs no code of its own: the plan runs again from the top, the early calls find their results in the
journal, and the first call that finds none is made. Labels are worked out again on every replay. A call that has not
begun is judged again, by the policy and the facts as they now are, except that a denial or a refusal stands.

An effect is journalled twice: its start before the tool runs, and its result afterwards. A start with no result means
that the process died or the answer was lost, so nobody knows whether the effect happened. The effect is then *in
doubt*, and a person must say what came of it. A tool that is declared idempotent needs no person. After a crash it is
called again. After a lost answer the plan gets the error, and if it makes the same call again, that call has the same
idempotency key.

After a failure the planner writes a new plan, which often repeats calls of the old one. An effect that equals one
which succeeded is not made again: it gets the earlier result. `state/attempts.py` has the exact rule.

INVARIANT gate: no tool runs until `authorize` has returned for the very arguments that the tool is given.

INVARIANT once: no effect is made until its start is in the journal, and at most one attempt is made for each start.

INVARIANT closed: a denial, a pause, a limit and a failure of the store are raised as a `Halt`, which a plan cannot
catch. Should a library function swallow it, the gate raises the same halt at the plan's next call.

INVARIANT replay: a replayed call must have the tool and the arguments that its decision records. Otherwise the run
stops with its journal unchanged. `changes.py` says what may differ when a tool has gained a parameter.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

from bactrian.gate.admission import Admitted
from bactrian.gate.approval import Paused, obtain
from bactrian.gate.authorization import Amended, authorize
from bactrian.gate.batches import Batch
from bactrian.gate.binding import bind_tool
from bactrian.gate.built_in import HANDLERS, bind_built_in
from bactrian.gate.caller import collect, hand_out
from bactrian.gate.changes import require_as_judged, require_labelled_as_before, unseen_defaults
from bactrian.gate.decisions import charged, write_decision
from bactrian.gate.execution import Result, perform, recorded_result
from bactrian.gate.reads import Reads
from bactrian.gate.storage import StorageUse
from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.host import Postponed, Reply, Request
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, join, join_all
from bactrian.interpreter.limits import Limits, Meter
from bactrian.interpreter.values.defaults import holds_varying_default
from bactrian.interpreter.values.to_host import adopt
from bactrian.journal import kinds
from bactrian.journal.approvals import has_begun
from bactrian.journal.errors import StoreError
from bactrian.journal.ids import CallId, DefaultId, PlanId, QuestionId
from bactrian.journal.journal import Interrupted, interrupting
from bactrian.journal.records import judged
from bactrian.policies.values import exact
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState
from bactrian.tools.registry import Authority
from bactrian.tools.tool import is_run_by_caller

T = TypeVar("T")
_UNTIMED = Limits(compute_seconds=math.inf)

World = Callable[[CallId, Label], Label]
"""All that may have been written when the result of a call arrived, given what its plan knows of."""


class Gate:
    """Serves one plan."""

    def __init__(
        self,
        run: RunState,
        plan: PlanId,
        authority: Authority,
        world: World,
        wait: Callable[[Paused], None] | None = None,
    ) -> None:
        """With `wait`, a pause need not end the plan: it returns when the run is resumed."""
        self._wait = wait
        self._plan = plan
        self._run = run
        self._rulebook = run.setup.toolbox.rulebook
        self._authority = authority
        self._world = world
        self._calls = 0
        self._remembered = 0
        self._halt: BaseException | None = None
        self._batch: Batch | None = None
        self._reads = Reads(run)
        self._is_serving = False

    def clock(self) -> Callable[[], datetime]:
        """It stands still between calls, so that a loop cannot flood the journal."""
        return partial(self._time_at, CallId(self._plan, self._calls))

    def _time_at(self, key: CallId) -> datetime:
        self._end_batch()
        journal = self._run.journal
        event = journal.find(kinds.CLOCK, key) or journal.write(
            kinds.CLOCK.new(key, {}, {"now": self._run.setup.now()})
        )
        return journal.values(event, {})["now"]

    def remember(self, compute: Callable[[], Any]) -> Any:
        self._end_batch()
        self._remembered += 1
        return self._latched(lambda: self._as_first_made(DefaultId(self._plan, self._remembered), compute()))

    def give_up_reads(self) -> None:
        """The plan has ended, so nothing waits for those that the caller still has."""
        for key in self._reads.unanswered:
            self._run.conclude(key, "failed")

    def _end_batch(self) -> None:
        """A time that was read while looking ahead would be stale when the plan really came to it."""
        if self._batch:
            raise self._batch.pause

    def _as_first_made(self, key: DefaultId | CallId, value: Any) -> Any:
        run, journal = self._run, self._run.journal
        if event := journal.find(kinds.DEFAULT, key):
            return journal.values(event, run.setup.toolbox.classes)["value"]
        if not journal.ended:
            journal.write(kinds.DEFAULT.new(key, {}, {"value": value}))
            run.budget.check()
        return value

    def call(self, request: Request) -> Reply | Callable[[], Reply] | Postponed:
        if self._halt:  # INVARIANT closed: code between the plan and the gate may have swallowed it.
            raise self._halt
        was_serving, self._is_serving = self._is_serving, True
        try:
            reply = self._latched(self._call, request)
        finally:
            self._is_serving = was_serving
        return partial(self._latched, reply) if callable(reply) else reply

    def _latched(self, work: Callable[..., T], *arguments: object) -> T:
        try:
            with interrupting():  # Large values are read from the store, whose failure no plan may catch.
                return work(*arguments)
        except BaseException as error:
            if not isinstance(error, Exception):
                self._halt = self._halt or error
            raise

    def _bind(self, request: Request, key: CallId) -> Action:
        run, decided = self._run, judged(self._run.journal, key)
        try:
            with charged(request):
                if tool := run.setup.toolbox.tools.get(request.tool):
                    action = bind_tool(run, tool, request, key)
                else:
                    action = bind_built_in(run, run.setup.toolbox.built_in[request.tool], request, key)
                shown = action.shown
        except Exception:
            if not decided and not run.replay.is_under_way:  # The plan may catch this and try again, for ever.
                run.budget.poll()
            raise
        if decided:
            require_as_judged(run, action.call, shown, decided)
        elif run.replay.is_off_course(key):
            raise run.journal.mismatch(f"it did not call `{action.call.tool}` on line {request.line} the first time")
        return action

    def _next_key(self, request: Request) -> CallId:
        """A sub-plan that fails observes its error. That must not take the place of a call that was asked about."""
        row = self._run.setup.toolbox.built_in.get(request.tool)
        while row and row.ends_plan and self._run.journal.find(kinds.PREVIEW, CallId(self._plan, self._calls + 1)):
            self._calls += 1
        return CallId(self._plan, self._calls + 1)

    def _call(self, request: Request) -> Reply | Callable[[], Reply] | Postponed:
        run, key = self._run, self._next_key(request)
        if run.replay.is_under_way and not judged(run.journal, key):
            request.settle()  # The run may have failed before this call, if it did not overlap as much the first time.
        action = self._bind(request, key)
        self._calls += 1
        tool = action.call.tool
        run.journal.reach(key)
        request = self._timed(key, request)
        conduct = HANDLERS[action.built_in].conduct if action.built_in else None
        # What began as an effect stays one, and what began as a read too, whatever the policy now calls it.
        started, begun = run.journal.find(kinds.START, key), has_begun(run.journal, key)
        has_effects = not conduct and (bool(started) or (not begun and self._rulebook.has_effects(tool)))
        if self._batch:
            return self._batch.add(key, action, request, has_effects=has_effects, is_conducted=bool(conduct))
        if has_effects or conduct or self._rulebook.uses_history(tool):
            request.settle()
        run.on_call(key, action, request)

        while True:
            with charged(request):
                earlier = run.claim_earlier_effect(action, key) if has_effects else None
            if earlier:
                return self._reuse(earlier, key, action, request)
            try:
                vouched = authorize(run, key, action, request, has_effects)
                break
            except Amended as amended:
                action = amended.action
            except Paused as pause:
                if not conduct and run.setup.batch_approvals and request.may_postpone:
                    self._batch = Batch(run, pause)
                    return self._batch.assume(action, request)
                request = self._wait_out(pause, key, request)
        with charged(request):
            self._rulebook.record(action.call, run.history)
        if conduct:
            run.journal.find(kinds.START, key) or run.journal.write(kinds.START.new(key, {"tool": tool}, {}))
            reply = self._conduct(conduct, self._admitted(key, action, request, vouched))
            run.conclude(key, "failed" if reply.error else "done", key)
            return self._hand_over(key, reply)
        if has_effects:
            try:
                return self._reply(key, action, request, self._act(key, action, request))
            except Exception as error:  # Not the tool's: a plan that caught it would take the effect for failed.
                raise Interrupted(StoreError(f"`{tool}` was cut short by {type(error).__name__}")) from error
        return self._read(key, action, request)

    def _conduct(self, conduct: Callable[[Admitted], Reply], call: Admitted) -> Reply:
        while True:
            try:
                return conduct(call)
            except Paused as pause:
                self._run.conclude(call.key, "waiting")
                if (row := call.action.built_in) and row.has_sub_plan:  # That is unwound, which only a replay mends.
                    raise
                call = replace(call, request=self._wait_out(pause, call.key, call.request))

    def _wait_out(self, pause: Paused, key: CallId, request: Request) -> Request:
        """The request is timed as in a replay."""
        self._park(pause)
        return self._timed(key, request)

    def _park(self, pause: Paused) -> None:
        """Not in a lent function, whose sub-plan would have to be paused too."""
        if self._wait is None or self._run.delegations or self._run.replay.is_under_way:
            raise pause
        self._wait(pause)

    def _park_between_calls(self, request: Request, pause: Paused) -> None:
        """A later call that waits for this one may have been decided, and would go on with a stale decision."""
        if self._is_serving or request.is_overtaken():
            raise pause
        self._park(pause)

    def _timed(self, key: CallId, request: Request) -> Request:
        """A call that was judged before has been paid for, as has the work that led to it."""
        replay, decided = self._run.replay, judged(self._run.journal, key)
        replay.reach(key)
        if decided:
            request.meter.set_back(decided.details.get("computed", 0))
        replay.computed = request.meter.seconds_used()
        return replace(request, meter=Meter(_UNTIMED)) if decided else request

    def _admitted(self, key: CallId, action: Action, request: Request, vouched: list[Any]) -> Admitted:
        endorsable = action.built_in.endorsable if action.built_in else None
        return Admitted(
            run=self._run,
            key=key,
            action=action,
            request=request,
            authority=self._authority,
            is_endorsed=endorsable is not None and exact(action.values[endorsable]) in map(exact, vouched),
            sub_gate=lambda plan, authority: Gate(self._run, plan, authority, self._world),
        )

    def _read(self, key: CallId, action: Action, request: Request) -> Reply | Callable[[], Reply]:
        if not request.may_overlap:
            request.settle()
        self._reads.start(key, action)
        if not request.may_overlap:
            return self._reply(key, action, request, self._reads.finish(key, self._park))
        park = partial(self._park_between_calls, request)
        return lambda: self._reply(key, action, request, self._reads.finish(key, park))

    def _act(self, key: CallId, action: Action, request: Request) -> Result:
        """INVARIANT once: an effect is made or handed out only after its `start` is written, and once for each."""
        run, started = self._run, self._run.journal.find(kinds.START, key)
        is_with_caller = bool(started and started.details.get("by_caller"))
        while not (result := recorded_result(run, key)):
            if not is_with_caller and not (started := self._start(key, action, request)):
                continue
            assert started
            attempt, is_with_caller = started.details["attempt"], False
            if started.details.get("by_caller"):
                result = self._await_caller(hand_out(run, QuestionId(key, attempt, of_caller=True), action), action)
            else:
                result = perform(run, action)
            if attempt > 1 and action.idempotent and result.outcome == "failed":
                result = replace(result, in_doubt=True)  # Nobody knows what came of the attempt before.
            if action.idempotent or not result.in_doubt or isinstance(result.error, Exhausted):
                result = result.recorded(run, key, action)
                break
        if result.outcome == "failed" and isinstance(result.error, TimeoutError):  # As older journals have it.
            result = replace(result, in_doubt=True)
        run.add_effect(key, action, result.outcome)
        return result

    def _start(self, key: CallId, action: Action, request: Request) -> kinds.Started | None:
        """Begin an attempt. None if a person says that the one before took effect."""
        run, journal = self._run, self._run.journal
        started = journal.find(kinds.START, key)
        attempt = started.details["attempt"] if started else 0
        if started:
            run.conclude(key, "in doubt")
        if started and not (action.idempotent and run.deployment.was_idempotent(action.call.tool)):
            answer, _ = obtain(run, QuestionId(key, attempt), action, run.calls[key].decision)
            if answer == "done":
                Result.unseen(action).recorded(run, key, action)
                return None
        if started and (decided := judged(journal, key)) and unseen_defaults(action, decided.values["arguments"]):
            raise run.deployment.incompatible(action.call.tool, "a call in doubt would be made with a new default")
        run.budget.check()
        StorageUse(run, key, action.call, request).before_writing()
        details: kinds.Attempt = {"tool": action.call.tool, "attempt": attempt + 1}
        if action.idempotency_key:
            details["idempotency_key"] = action.idempotency_key
        if action.tool and is_run_by_caller(action.tool):
            details["by_caller"] = True
        started = journal.write(kinds.START.new(key, details, {}))
        run.conclude(key, "in doubt")
        return started

    def _await_caller(self, question: kinds.Question, action: Action) -> Result:
        while True:
            try:
                return collect(self._run, question, action)
            except Paused as pause:
                self._park(pause)

    def _reuse(self, earlier: CallId, key: CallId, action: Action, request: Request) -> Reply:
        """An earlier plan made this very effect, so its result stands for this one."""
        run, result = self._run, recorded_result(self._run, earlier)
        assert result
        if not run.journal.find(kinds.DECISION, key):
            write_decision(run, key, action, run.calls[earlier].decision)
        if not run.journal.find(kinds.REUSE, key):
            StorageUse(run, key, action.call, request).before_writing()  # The same values may have stricter labels.
            run.journal.write(kinds.REUSE.new(key, {"tool": action.call.tool, "of": str(earlier)}, {}))
        run.note(key, action, run.calls[earlier].decision)
        reply = self._reply(key, action, request, result)
        run.conclude(key, "reused", earlier)
        return reply

    def _reply(self, key: CallId, action: Action, request: Request, result: Result) -> Reply:
        run, call = self._run, action.call
        run.conclude(key, result.outcome, key)
        use = StorageUse(run, key, call, request)
        stored = use.found(in_doubt=result.in_doubt)
        # A reader shows stored data whatever its source says. A writer's result may too, unless it is `independent`.
        read = self._world(key, stored) if use.footprint.reads else CLEAN
        world = join(self._world(key, request.world), stored)
        chosen = join_all([request.spread, action.only_trusted.label if action.only_trusted else CLEAN, read])
        given = join_all([chosen, *(argument.label for argument in call.arguments.values())])
        if isinstance(result.error, Exception):
            if not (action.built_in and action.built_in.is_transparent):
                given = self._rulebook.label_error(call.tool, line=call.line, inputs=given, world=world)
            reply = Reply(labels=LabelTree(given), error=result.error)
        elif result.error:
            raise result.error
        else:
            value, size = result.value, result.size
            if action.convert:
                value, size = adopt(action.convert(value), run.setup.limits.memory)
                value = self._as_first_made(key, value) if holds_varying_default(value) else value
            with run.facts_of(key) as history:
                wanted = action.only_trusted and action.only_trusted.value
                members = self._rulebook.trusted_members(call, value, history) if wanted else None
                value = value if members is None else members
                labels = self._rulebook.label_result(
                    call.tool,
                    value,
                    line=call.line,
                    inputs=self._rulebook.inflow(call, chosen, world, history),
                    world=world,
                    history=history,
                    arguments=call.arguments,
                    narrowed=members is not None,
                )
            require_labelled_as_before(run, key, call.tool, labels)
            reply = Reply(labels=labels, value=value, size=size)
        if self._rulebook.has_effects(call.tool) and not use.footprint.writes:  # It may have put what it read anywhere.
            reply = replace(reply, wrote=stored)
        return self._hand_over(key, reply)

    def _hand_over(self, key: CallId, reply: Reply) -> Reply:
        self._run.provenance.add_result(key, reply.labels)
        return reply
