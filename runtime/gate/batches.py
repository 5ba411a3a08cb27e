"""Gathers the calls that need approval, so that a person can answer for all of them at once.

A plan that sends ten mails would otherwise pause ten times. So when a call has to wait for a person, the plan runs on
without its result, only to show which calls come next. None of them is made. Each is decided as if those before it had
been made, and if it needs a person, its question is added to the pause. Such a decision is journalled as a *preview*.

Looking ahead stops when the plan needs a result or reads the clock. It also stops at a call that would be denied, that
a person has refused or that passes the limit on calls, and at `observe`, `delegate` and `ask_user`. The run then pauses
as it stood at the first call, with all the questions.

INVARIANT gate: a preview permits nothing. When the plan really comes to the call it is decided again, and the answer
counts only for the arguments that were shown. So the run does what it would have done with one question at a time.
"""

from bactrian.gate.amendments import Misfit, amended, waiting_amendment
from bactrian.gate.approval import Paused, ask
from bactrian.gate.decisions import charged, decide, write_decision
from bactrian.interpreter.host import Postponed, Request
from bactrian.journal import kinds
from bactrian.journal.approvals import answer_to, as_request
from bactrian.journal.ids import CallId, QuestionId
from bactrian.policies import Decision
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState


class Batch:
    def __init__(self, run: RunState, pause: Paused) -> None:
        self._run = run
        self.pause = pause
        self._calls_left = run.setup.limits.tool_calls - run.budget.usage.tool_calls
        run.ledger.look_ahead()

    def add(self, key: CallId, action: Action, request: Request, *, has_effects: bool, is_conducted: bool) -> Postponed:
        """Raises the pause at the first call that cannot be looked past."""
        run = self._run
        if is_conducted or not request.may_postpone or self._calls_left < action.counts_as_tool_call:
            raise self.pause
        run.budget.poll()
        with charged(request):
            if has_effects and run.claim_earlier_effect(action, key):
                return Postponed(self.pause)
        if answer := waiting_amendment(run, key, action):
            try:
                action = amended(run, key, action, request, answer, has_effects)
            except Misfit:
                raise self.pause from None
        decision = decide(run, action, request, has_effects)
        if decision.verdict == "deny":
            raise self.pause
        if decision.verdict == "ask":
            self._ask(key, action, decision)
        return self.assume(action, request)

    def assume(self, action: Action, request: Request) -> Postponed:
        """Later calls are decided as if this one was made. The history is not kept: resuming builds it again."""
        self._calls_left -= action.counts_as_tool_call
        with charged(request):
            self._run.setup.toolbox.rulebook.record(action.call, self._run.history)
        return Postponed(self.pause)

    def _ask(self, key: CallId, action: Action, decision: Decision) -> None:
        run = self._run
        question = run.journal.find(kinds.ASK, QuestionId(key))
        if question is None:
            write_decision(run, key, action, decision, ahead=True)
            values: kinds.QuestionValues = {"arguments": action.shown, "reason": decision.explanation}
            question = ask(run, QuestionId(key), action, values, ahead=True)
        if answer := answer_to(run.journal, question):
            if kinds.said(answer) != "granted":
                raise self.pause
        else:
            self.pause.requests.append(as_request(question, action.arguments()))
