"""What a planner is told when its plan has ended and it is to write another.

INVARIANT blind: an account is made only of line numbers, fixed words, the policy's text, names from the host's code,
and the planner's own lines and words. A count is none, one or several. The next plan's context covers whatever chose
among them.
"""

import builtins
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from bactrian.interpreter.errors import MissingTool, NotEnoughInformation, ToolError
from bactrian.interpreter.run import Outcome
from bactrian.planning.vocabulary import Vocabulary
from bactrian.policies import Decision
from bactrian.results import CallOutcome
from bactrian.state.causes import cause_of
from bactrian.state.run_state import RunState

# A plan can make an exception of its own, so its class is told as the first of these that fits.
_ERROR_KINDS: list[type] = [
    NotEnoughInformation,
    MissingTool,
    ToolError,
    *(getattr(builtins, f"{name}Error") for name in ("Key", "Index", "Attribute", "Type", "Name", "ZeroDivision")),
    *(getattr(builtins, f"{name}Error") for name in ("Assertion", "Timeout", "Value")),
    StopIteration,
]
_HOW_TO_SPLIT = (
    "The input of `extract` was too long for the model. Split it: extract from each item of a list, or from each slice "
    "of a text, as in `[text[i : i + size] for i in range(0, len(text), size)]` with `size = len(text) // 8 + 1`, "
    "then combine the answers. Ask each part for a list or for `X | None`, since it may hold no answer."
)
_ALREADY_MADE = "Effects already made, which must not be made again:"
_LONGEST_QUOTE = 200

Use = tuple[int, int, str]
"""The number of a plan, one of its lines, and a tool or function through which that line made an effect."""


def of_failure(
    run: RunState, plans: Sequence[str], outcome: Outcome, denial: Decision | None, variables: Iterable[str]
) -> str:
    """`plans` are those for this request, of which the last has failed."""
    what = f"A call was denied: {denial.blind.rstrip('.')}." if denial else _error(run, outcome.error)
    done, in_doubt = _listed(plans, _effects(run, "done")), _listed(plans, _effects(run, "in doubt"))
    return (
        f"The plan stopped on line {outcome.diagnostic and outcome.diagnostic.line}. {what}\n"
        f"{_ALREADY_MADE} {done or 'none.'}\n"
        + (in_doubt and f"Effects that may or may not have been made: {in_doubt}\n")
        + f"Write a plan for the rest of the request.{of_variables(variables)}"
    )


def of_sub_failure(plans: Sequence[str], done: Iterable[Use], line: int, view: str, variables: Iterable[str]) -> str:
    """For a sub-planner, which is shown its error as an observation."""
    return f"{_ALREADY_MADE} {_listed(plans, done) or 'none.'}\n{of_observation(line, view, variables)}"


def _error(run: RunState, error: BaseException | None) -> str:
    cause = cause_of(error)
    if cause.account:
        return cause.account
    if cause.host_class:  # So the gate made this exception, of a class that plans can name.
        caught_as = type(error).__name__
        own = "" if cause.host_class == caught_as else f" The tool's own error was `{cause.host_class}`."
        return f"{caught_as} was raised.{own}"
    raised = next((kind.__name__ for kind in _ERROR_KINDS if isinstance(error, kind)), "An error") + " was raised."
    if cause.too_long:
        return f"{raised} {_HOW_TO_SPLIT}"
    if cause.missing_field and cause.missing_field in Vocabulary(run.sources, run.setup.toolbox.usable(run.authority)):
        return f"{raised} The data did not give the field `{cause.missing_field}`; with `| None` it may be left empty."
    return raised


def _effects(run: RunState, outcome: CallOutcome) -> list[Use]:
    # A sub-plan's lines are its author's choice, so its effects are put down to the `delegate` that began it.
    return [
        (key.plan.number, run.calls[key.root].line, run.calls[key].tool)
        for key in run.effects
        if run.calls[key].outcome == outcome
    ]


def _listed(plans: Sequence[str], uses: Iterable[Use]) -> str:
    """The tools, and then an item for each line that used one. Empty if there are none."""
    made = Counter(uses)
    tools = ", ".join(sorted({f"`{tool}`" for _, _, tool in made}))
    items = [f"{tools}."] if made else []
    for (number, line, tool), count in sorted(made.items()):
        place = f"line {line} of plan {number} for this request" if len(plans) > 1 else f"line {line}"
        times = "once" if count == 1 else "several times"
        items.append(f"- `{tool}` ({place}), {times}: {_quote(plans[number - 1], line)}")
    return "\n".join(items)


def _quote(source: str, line: int) -> str:
    text = re.split(r"\r\n?|\n", source)[line - 1].strip()  # `splitlines` would also break at a form feed.
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def of_observation(line: int, view: str, variables: Iterable[str]) -> str:
    return (
        f"The plan ran as far as line {line}, and observed:\n{view or '(nothing)'}\n\n"
        "Write the next plan, which goes on from there. If nothing is left to do, it only gives the answer."
        f"{of_variables(variables)}"
    )


def of_inputs(stubs: Sequence[str]) -> str:
    if not stubs:
        return ""
    listed = "\n".join(stubs)
    return (
        "\n\nThe request comes with these inputs. They are variables already, so use them without assigning them. You "
        f"are not shown their values: to read text, or an image or a PDF in `bytes`, pass it to `extract`.\n{listed}"
    )


def of_variables(names: Iterable[str]) -> str:
    listed = ", ".join(names)
    return f"\n\nEarlier plans left these variables, if they got as far as assigning them: {listed}." if listed else ""


def of_lost(names: Iterable[str]) -> str:
    listed = ", ".join(names)
    return (
        f"\n\nThese variables of earlier plans were lost, so work them out again if needed: {listed}." if listed else ""
    )


def of_waiting(request: str) -> str:
    """It does not say how far that turn has come, which data may have decided."""
    return (
        f"{request}\n\n(This request is not finished: it is waiting for approval, or still under way. It will make its "
        "own calls, so do not make them again. Its variables are not available.)"
    )
