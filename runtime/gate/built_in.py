"""How the gate binds and carries out each built-in call. The rest of each row is in `policies/built_in.py`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bactrian.gate import delegation, extraction, observation, questions
from bactrian.gate.admission import Admitted
from bactrian.gate.binding import completed_arguments
from bactrian.interpreter.host import Argument, Reply, Request
from bactrian.journal.ids import CallId
from bactrian.policies.built_in import ASK_USER, DELEGATE, EXTRACT, OBSERVE, BuiltIn
from bactrian.state.actions import Action
from bactrian.state.run_state import RunState


@dataclass(frozen=True, slots=True)
class Handler:
    bind: Callable[[RunState, Request, CallId, list[Argument]], Action]
    """Is given an argument for each parameter of the spelling that the plan used, in order."""
    conduct: Callable[[Admitted], Reply] | None = None
    """Makes the call, journals its `result` and labels its reply. It is run again on every replay.

    Without it the call goes the way of a tool's: `Action.perform` makes it once, and the policy labels the result.
    """


HANDLERS: dict[BuiltIn, Handler] = {
    EXTRACT: Handler(extraction.bind),
    DELEGATE: Handler(delegation.bind, delegation.conduct),
    OBSERVE: Handler(observation.bind, observation.conduct),
    ASK_USER: Handler(questions.bind, questions.conduct),
}


def bind_built_in(run: RunState, row: BuiltIn, request: Request, key: CallId) -> Action:
    return replace(HANDLERS[row].bind(run, request, key, completed_arguments(row, request)), built_in=row)
