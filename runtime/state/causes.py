"""Why a call failed, in terms that hold no outsider's text.

The gate pins a `Cause` to the very exception that it hands to a plan. A plan can pass that exception on, but it can
neither reach the attribute nor make a `Cause`, so an exception of its own never has one.
"""

from dataclasses import dataclass

_ATTRIBUTE = "__bactrian_cause__"


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    host_class: str | None = None
    """The class of the tool's own exception, by a name that stands in the host's code."""
    missing_field: str | None = None
    """The field that an extraction lacked. It is in the schema, but a plan can build a schema from data."""
    too_long: bool = False
    """An extraction's input was more than the model takes."""
    account: str | None = None
    """Fixed words that say it all."""


def with_cause(error: Exception, cause: Cause) -> Exception:
    setattr(error, _ATTRIBUTE, cause)
    return error


def cause_of(error: BaseException | None) -> Cause:
    cause = getattr(error, _ATTRIBUTE, None)
    return cause if isinstance(cause, Cause) else Cause()
