"""How the gate binds and carries out each built-in call. The rest of each row is in `policies/built_in.py`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from bactrian.gate import delegation, extraction
from bactrian.gate.admission import Admitted
from bactrian.gate.binding import given_arguments
from bactrian.interpreter.host import Argument, Reply, Request
from bactrian.journal.ids import CallId
from bactrian.policies.built_in import DELEGATE, EXTRACT, BuiltIn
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
}


def bind_built_in(run: RunState, row: BuiltIn, request: Request, key: CallId) -> Action:
    signature = row.spellings[request.tool].signature
    given = given_arguments(signature, request)
    complete = [
        given.get(name) or Argument(each.default, request.spread) for name, each in signature.parameters.items()
    ]
    return replace(HANDLERS[row].bind(run, request, key, complete), built_in=row)
