"""What a planner is told when its plan has ended and it is to write another.

INVARIANT blind: an account is made only of line numbers, fixed words, the policy's text, and words of the planner's own
vocabulary. The next plan's context covers whatever chose among them.
"""

import builtins
from collections.abc import Iterable

from bactrian.interpreter.errors import MissingTool, NotEnoughInformation, ToolError
from bactrian.interpreter.run import Outcome
from bactrian.policies import Decision
from bactrian.state.run_state import RunState

# All that the planner learns of an exception is the first of these that fits.
_ERROR_KINDS: list[type] = [
    NotEnoughInformation,
    MissingTool,
    ToolError,
    *(getattr(builtins, f"{name}Error") for name in ("Key", "Index", "Attribute", "Type", "Name", "ZeroDivision")),
    *(getattr(builtins, f"{name}Error") for name in ("Assertion", "Timeout", "Value")),
    StopIteration,
]


def of_failure(run: RunState, outcome: Outcome, denial: Decision | None, variables: Iterable[str]) -> str:
    if denial:
        what = f"A call was denied: {denial.blind}"
    else:
        what = next((kind.__name__ for kind in _ERROR_KINDS if isinstance(outcome.error, kind)), "An error")
        what += " was raised"
    # A sub-plan's lines are its author's choice, so its effects are put down to the `delegate` that began it.
    done = {(run.calls[key.root].line, run.calls[key].tool) for key, ok in run.effects.items() if ok}
    effects = ", ".join(f"`{tool}` (line {line})" for line, tool in sorted(done)) or "none"
    return (
        f"The plan stopped on line {outcome.diagnostic and outcome.diagnostic.line}. {what.rstrip('.')}.\n"
        f"Effects already made, which must not be made again: {effects}.\n"
        f"Write a plan for the rest of the request.{of_variables(variables)}"
    )


def of_observation(line: int, view: str, variables: Iterable[str]) -> str:
    return (
        f"The plan ran as far as line {line}, and observed:\n{view or '(nothing)'}\n\n"
        "Write the next plan, which goes on from there. If nothing is left to do, it only gives the answer."
        f"{of_variables(variables)}"
    )


def of_variables(names: Iterable[str]) -> str:
    listed = ", ".join(names)
    return f"\n\nEarlier plans left these variables, if they got as far as assigning them: {listed}." if listed else ""
