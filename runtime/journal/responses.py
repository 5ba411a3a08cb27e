"""What a person, or a caller who runs tools, can say to a request."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bactrian.journal.kinds import ResultValues


@dataclass(frozen=True, slots=True)
class Vouch:
    """Approves a call, and lets one of its values count as trusted for the rest of the run.

    For `delegate`, vouching for the instructions endorses them.
    """

    value: Any


@dataclass(frozen=True, slots=True)
class Answer:
    """The user's answer to a plan's question. It counts as trusted and private.

    For a request that `wants_result`, it is what the tool returned, and the policy labels it.
    """

    value: Any = field(repr=False)


@dataclass(frozen=True, slots=True)
class Refuse:
    """Says no, and why. The reason is for people: no planner is told it."""

    reason: str = field(default="", repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.reason, str):
            raise TypeError(f"the reason for a refusal must be text, not {type(self.reason).__name__}")

    def __bool__(self) -> bool:
        return False


@dataclass(frozen=True, slots=True, init=False)
class Amend:
    """Approves a call with other values for some of its arguments. The policy judges it again."""

    changes: Mapping[str, Any] = field(repr=False)

    def __init__(self, /, **changes: Any) -> None:
        if not changes:
            raise ValueError("name the arguments to change, as in `Amend(amount=20)`")
        object.__setattr__(self, "changes", changes)


@dataclass(frozen=True, slots=True)
class Failure:
    """An exception from a tool that the caller ran, as the journal keeps it."""

    raised: ResultValues = field(repr=False)
    in_doubt: bool


Response = bool | Vouch | Answer | Refuse | Amend | Exception | Failure | Literal["done"]
"""`done` says of a call in doubt that it did happen."""


@dataclass(frozen=True, slots=True)
class Signed:
    response: Response
    by: str | None


Answers = Mapping[str, Response | Signed]
"""By request id."""


def signed(approvals: Answers | None, by: str | None) -> dict[str, Signed]:
    """The answers, each with the name of who gave it."""
    if not isinstance(by, str | None):
        raise TypeError(f"`by` is the name of who answers, not {type(by).__name__}")
    if by is not None and not (by.strip() and by.isprintable()):
        raise ValueError("`by` must be a name on one line, without hidden characters")
    if not isinstance(approvals := approvals or {}, Mapping):
        raise TypeError("`approvals` gives each request's id its answer, as in {run.pending[0].id: True}")
    return {key: each if isinstance(each, Signed) else Signed(each, by) for key, each in approvals.items()}
