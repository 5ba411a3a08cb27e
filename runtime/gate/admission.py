"""What the gate hands to a built-in call that it has let through."""

from collections.abc import Callable
from dataclasses import dataclass

from bactrian.interpreter.host import Host, Request
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Source, join
from bactrian.journal import kinds
from bactrian.journal.ids import CallId, PlanId
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState
from bactrian.tools.registry import Authority


@dataclass(frozen=True, slots=True, kw_only=True)
class Admitted:
    run: RunState
    key: CallId
    action: Action
    request: Request
    authority: Authority
    """That of the plan which makes the call."""
    is_endorsed: bool
    """Whether a person vouched for the row's `endorsable` argument."""
    sub_gate: Callable[[PlanId, Authority], Host]
    """Makes the gate for a sub-plan of this call."""

    def record(self, values: kinds.ResultValues, *, failed: bool = False) -> kinds.ResultValues:
        """Journal the call's result, unless this is a replay. Returns what the journal holds."""
        details: kinds.ResultDetails = {"tool": self.action.call.tool, "outcome": "failed" if failed else "done"}
        journal = self.run.journal
        event = journal.find(kinds.RESULT, self.key) or journal.write(kinds.RESULT.new(self.key, details, values))
        return event.values

    def labelled(self, label: Label, *, declared: Label = CLEAN) -> LabelTree:
        """The labels of its reply, with a trail that leads through the call."""
        source, whole = Source(self.action.call.tool, "", self.request.line, declared, label), join(declared, label)
        return LabelTree(Label(whole.origins, whole.readers, whole.tags, (source,)))
