"""The exceptions that cross a plan: those it may catch, and those that end it."""

from bactrian.interpreter.labels import CLEAN, Label

_WORDED = "__bactrian_worded__"


class NotEnoughInformation(Exception):
    """The quarantined model found no answer in the data."""


class ToolError(Exception):
    """A tool or the quarantined model failed in a way that no builtin exception describes."""


class MissingTool(ToolError):
    """A sub-plan cannot reach its goal with the tools that it was given."""


class Halt(BaseException):
    """Ends a run. No `except` or `finally` of a plan sees it, and no `except Exception` of a library."""

    decided_by: Label = CLEAN
    """What the host had read, beyond the replies that it gave the plan, when it ended the run here."""


class Ended(Halt):
    """The plan called a tool that ends it on purpose. Only the context of that call decided where."""


class Exhausted(Halt):
    """A limit was reached. `limit` names the field of `Limits`."""

    def __init__(self, limit: str, message: str) -> None:
        super().__init__(message)
        self.limit = limit


class Untracked(Halt):
    """The plan did something whose labels cannot be followed, so it is stopped."""


def worded_by_plan(error: object) -> None:
    """Note that a plan's own `raise` or `assert` wrote this exception's message."""
    if isinstance(error, BaseException):
        vars(error)[_WORDED] = True


def is_worded_by_plan(error: BaseException) -> bool:
    return _WORDED in vars(error)
