"""What a stream says of a run while it goes on. Its last item is the `Run`, which is not an `Update`."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal

from bactrian.interpreter.labels import Label
from bactrian.interpreter.values.to_host import to_json
from bactrian.policies import Decision
from bactrian.results import ApprovalRequest, CallOutcome, Run

__all__ = ["Answered", "Asked", "Decided", "Finished", "Planned", "Printed", "Started", "Update", "as_json"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Update:
    run_id: str
    id: str
    """Its place in the run, the same for every reader. Give it as `after` to go on from there."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Started(Update):
    """The run is in its store."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Planned(Update):
    plan: str
    """`2` is the run's second plan, and `2.5` the sub-plan of that plan's fifth call."""
    source: str = field(repr=False)
    ok: bool
    """Whether it passed the check."""
    may_quote_data: bool
    """Its planner has been shown data, which may be untrusted or private."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Decided(Update):
    """A call reached the gate. It is told again only if a resumption changes its verdict or its arguments."""

    call: str
    """`2.5` is the fifth call of the second plan."""
    tool: str
    arguments: Mapping[str, Any] = field(repr=False)
    line: int
    decision: Decision


@dataclass(frozen=True, slots=True, kw_only=True)
class Finished(Update):
    """A call that was let through is `done`, `failed`, `reused` or `in doubt`."""

    call: str
    tool: str
    outcome: CallOutcome


@dataclass(frozen=True, slots=True, kw_only=True)
class Asked(Update):
    request: ApprovalRequest


@dataclass(frozen=True, slots=True, kw_only=True)
class Answered(Update):
    request_id: str
    answer: Literal["granted", "refused", "expired", "done"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Printed(Update):
    """The next piece of `Run.pieces`."""

    text: str = field(repr=False)
    label: Label


_OF_A_RUN = ("id", "status", "output", "label", "value", "value_label", "error", "pending")


def as_json(update: Update | Run) -> dict[str, Any]:
    """Its fields as plain data, with its class's name in lower case as `type`. Of a `Run`, how it ended."""
    names = _OF_A_RUN if isinstance(update, Run) else [each.name for each in fields(update)]
    return {"type": type(update).__name__.lower(), **{name: _plain(getattr(update, name)) for name in names}}


def _plain(value: Any) -> Any:
    match value:
        case Label():
            readers = None if value.readers is None else sorted(value.readers)
            return {
                "trusted": value.trusted,
                "origins": sorted(value.origins),
                "readers": readers,
                "tags": sorted(value.tags),
            }
        case tuple():
            return list(map(_plain, value))
        case Mapping():
            return to_json(dict(value))
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value)}
    return to_json(value)
