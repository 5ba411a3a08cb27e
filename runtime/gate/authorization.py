"""Takes a call from its decision to the moment when it may begin.

In the simple case the policy allows the call, that decision is journalled, and `authorize` returns. If the policy
denies the call, it raises `Blocked`. If the policy asks, a person is asked, and it raises `Paused` until they answer.

It is a loop because the world can change between a decision and its call. Each of these leads to a new decision:

- The person approved the call with other arguments. The call is bound again and judged as a new one, which `Amended`
  tells the gate to do.
- A rule limits a total or a count, which other runs add to. A call that goes ahead is booked in the shared ledger, and
  the booking fails if another run has changed what the decision read. If a person took time to answer, the call is
  judged again before any booking is tried.
- Another turn of the same conversation, running at the same time, has claimed the same effect. This call is denied.

The same holds across a pause: when the run is resumed, the policy judges the call again. A recorded decision is final
only if it is a denial, if the call has begun, or if the run has ended. A new decision is journalled only if it differs
from the recorded one, or its arguments do.

INVARIANT gate: `authorize` returns only if the latest decision in the journal allows the call, or asks and a person has
approved. An approval never overrides a denial, and a refusal stands even if the policy comes to allow the call.
"""

from typing import Any

from bactrian.gate.amendments import Misfit, amended, waiting_amendment
from bactrian.gate.approval import Blocked, obtain, reopen
from bactrian.gate.decisions import decide, write_decision
from bactrian.interpreter.host import Request
from bactrian.journal import kinds
from bactrian.journal.approvals import has_begun
from bactrian.journal.ids import CallId, QuestionId
from bactrian.journal.records import recorded_decision
from bactrian.policies import Decision
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState

REPEATS = "another turn of this conversation, which overlaps this one, has made this very call or is making it"


class Amended(Exception):
    """A person has changed the call. It is this one that must now be authorized."""

    def __init__(self, action: Action) -> None:
        self.action = action


def authorize(run: RunState, key: CallId, action: Action, request: Request, has_effects: bool) -> list[Any]:
    """Returns only if the call may go ahead, with the value that a person vouched for, if any."""
    journal, rulebook = run.journal, run.setup.toolbox.rulebook
    begun = has_begun(journal, key)
    must_book = not begun and not journal.ended and rulebook.uses_ledger(action.call.tool)
    while True:
        if not begun and not journal.ended:
            _take_amendment(run, key, action, request, has_effects)
        decision = _decision(run, key, action, request, has_effects, begun=begun)
        run.note(key, action, decision)
        if decision.verdict == "deny":
            run.conclude(key, "denied")
            if decision.blind == REPEATS:  # A replan would learn what the other turn gave its tools.
                raise Blocked(f"`{action.call.tool}` would repeat an effect", decision, by_policy=False)
            if action.amendment:  # The planner did not write this call, so it has nothing to mend.
                raise Blocked(f"the policy denied `{action.call.tool}` as amended", decision, by_policy=False)
            raise Blocked(f"the policy denied `{action.call.tool}`", decision, by_policy=True)
        # A refusal stands, even if the policy has since come to allow the call.
        answered = journal.find(kinds.ANSWER, QuestionId(key))
        vouched = obtain(run, QuestionId(key), action, decision)[1] if answered or decision.verdict == "ask" else []
        if waiting_amendment(run, key, action):
            if begun or journal.ended:
                raise journal.mismatch(f"the amendment of `{action.call.tool}` was never judged")
            continue
        if not begun:
            run.budget.check()
        if has_effects and not begun and run.claims and (rival := run.claims.rival(key, action, request)):
            repeats = Decision(verdict="deny", explanation=f"{REPEATS}: see the run `{rival}`", blind=REPEATS)
            write_decision(run, key, action, repeats)
            continue
        # INVARIANT limits: the ledger may have moved on while a person thought, or another run may have been quicker.
        has_waited = journal.find(kinds.ANSWER, QuestionId(key)) is not answered
        if not must_book or (not has_waited and run.ledger.book(key, rulebook.entries(action.call))):
            break
    if action.counts_as_tool_call:
        run.budget.count_tool_call()
    return vouched


def _take_amendment(run: RunState, key: CallId, action: Action, request: Request, has_effects: bool) -> None:
    """Raises `Amended` if one waits and fits. If it does not fit, its question is open again."""
    answer, decided = waiting_amendment(run, key, action), run.journal.find(kinds.DECISION, key)
    if answer is None or (decided and decided.details["verdict"] == "deny"):
        return
    run.budget.check(tool=True)
    try:
        action = amended(run, key, action, request, answer, has_effects)
    except Misfit as misfit:
        reopen(run, QuestionId(key), str(misfit))
        return
    request.settle()
    write_decision(run, key, action, decide(run, action, request, has_effects))
    raise Amended(action)


def _decision(
    run: RunState, key: CallId, action: Action, request: Request, has_effects: bool, *, begun: bool
) -> Decision:
    """The one in the journal if that is final, or else a new one."""
    decided = run.journal.find(kinds.DECISION, key)
    is_final = decided and (begun or decided.details["verdict"] == "deny" or run.journal.ended)
    recorded = recorded_decision(decided) if decided else None
    if recorded and is_final:
        decision = recorded
    else:
        run.budget.check(tool=action.counts_as_tool_call)
        decision = decide(run, action, request, has_effects)
    if decision.verdict != "allow":
        request.settle()  # An earlier failure comes first, and then nobody need be asked.
    if decision != recorded or (decided and not is_final and decided.values["arguments"] != action.shown):
        write_decision(run, key, action, decision)
    return decision
