"""Turns a call into the one that a person approved in its place.

A person who is asked about a call may answer with other arguments: "refund 20, not 200". That answer waits in the
journal until the gate comes to the call. The gate binds the call again with the new values, has the policy judge it,
and writes that decision together with the amendment. From then on the call is the amended one for every purpose, and a
replay binds it so from the start. A new value keeps the label of the one that it replaces, since it may be the same
text typed again. If it does not fit the tool, the person is asked again.

INVARIANT gate: an amendment permits nothing. The policy can still deny the amended call. If it asks, the amendment
counts as an approval only for the reasons that applied to the original call too. Any new reason, which the code calls a
doubt, is put to the person.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bactrian.gate.binding import bind_tool
from bactrian.gate.decisions import charged, reasons_to_ask
from bactrian.interpreter.host import Request
from bactrian.journal import kinds
from bactrian.journal.approvals import answer_to
from bactrian.journal.ids import CallId, QuestionId
from bactrian.journal.journal import Interrupted
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState
from bactrian.tools.registry import Toolbox
from bactrian.tools.tool import validated


class Misfit(ValueError):
    """The tool does not take the values of an amendment."""


def require_fitting(toolbox: Toolbox, tool: str, changes: Mapping[str, Any]) -> None:
    if tool not in toolbox.tools:
        raise Misfit(f"only a call of a tool can be amended; approve or refuse `{tool}`")
    for name, value in changes.items():
        try:
            validated(toolbox.tools[tool], name, value)
        except (TypeError, ValueError) as error:
            raise Misfit(f"the amendment does not fit: {error}") from None


def waiting_amendment(run: RunState, key: CallId, action: Action) -> kinds.Answered | None:
    """The answer that amends this call, unless the call has been amended by it already."""
    question = run.journal.find(kinds.ASK, QuestionId(key))
    answer = answer_to(run.journal, question) if question else None
    is_applied = answer and action.amendment and action.amendment["answer"] == answer.sequence
    return answer if answer and "amended" in answer.details and not is_applied else None


def amended(
    run: RunState, key: CallId, action: Action, request: Request, answer: kinds.Answered, has_effects: bool
) -> Action:
    """Raises `Misfit`, since whoever stored the answer may have had no tools to check it against."""
    toolbox = run.setup.toolbox
    stored = answer.values["changes"]
    try:
        changes = run.journal.values(answer, toolbox.classes)["changes"]
    except Interrupted:  # It holds a class that the tools do not know, whose fields may still be those they want.
        changes = stored
    with charged(request):
        require_fitting(toolbox, action.call.tool, changes)
        assert action.tool
        earlier = action.amendment["changes"] if action.amendment else {}
        amendment: kinds.Amendment = {"changes": earlier | changes, "answer": answer.sequence, "doubts": []}
        new = bind_tool(run, action.tool, request, key, amendment)
        if toolbox.rulebook.uses_ledger(action.call.tool):
            run.ledger.begin_decision()
        covered = reasons_to_ask(run, action, has_effects)
        doubts = [reason for reason in reasons_to_ask(run, new, has_effects) if reason not in covered]
    return replace(new, amendment={**amendment, "doubts": doubts})
