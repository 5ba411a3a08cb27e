"""What the gate hands to a built-in call that it has let through."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from bactrian.interpreter.host import Host, Request
from bactrian.interpreter.labels import Label
from bactrian.journal.ids import CallId
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState
from bactrian.tools.registry import Authority


class SubGate(Host, Protocol):
    def seen(self) -> Label: ...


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
    sub_gate: Callable[[Authority, Label], SubGate]
    """Makes the gate for a sub-plan of this call, given its authority and the label of its instructions."""
