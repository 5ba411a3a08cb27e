"""What an exception from a tool says about its effect, and what a plan and its planner are told of it."""

import builtins
from concurrent.futures import BrokenExecutor, CancelledError

from bactrian.gate.host_classes import static_class_name
from bactrian.interpreter import library
from bactrian.interpreter.errors import NotEnoughInformation, ToolError
from bactrian.interpreter.values.to_host import ATOMS
from bactrian.quarantine.extraction import Abstention, InvalidAnswer
from bactrian.quarantine.model import InputTooLong
from bactrian.state.actions import Action
from bactrian.state.causes import Cause, with_cause

_MESSAGE_LENGTH = 10_000
_CUT_OFF = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError, CancelledError, BrokenExecutor)
# Each client has its own classes for a connection that was open and broke. Names save importing them all.
_CUT_OFF_NAMES = frozenset(
    {"IncompleteRead", "IncompleteReadError", "BadStatusLine", "SSLEOFError", "SMTPServerDisconnected"}
    | {"ReadError", "WriteError", "RemoteProtocolError", "ProtocolError", "ChunkedEncodingError"}
    | {"ServerDisconnectedError", "ClientPayloadError", "ConnectionClosedError"}
)


class OutcomeUnknown(RuntimeError):
    """A tool's request went out, and the answer does not say whether it was carried out."""


def leaves_doubt(error: BaseException, ambient: BaseException | None) -> bool:
    """Whether the tool stopped waiting for an answer, or was cut off, by this error or by one that led to it.

    `ambient` was being handled before the call began, so it says nothing of the call.
    """
    pending: list[object] = [error]
    seen = {id(ambient)} - {id(error)}
    while pending:
        each = pending.pop()
        if not isinstance(each, BaseException) or id(each) in seen:
            continue
        seen.add(id(each))
        is_named = any(cls.__name__ in _CUT_OFF_NAMES for cls in type(each).__mro__)
        if is_named or _is_timeout(each) or isinstance(each, (OutcomeUnknown, *_CUT_OFF)) or _is_interruption(each):
            return True
        pending += [each.__cause__, None if each.__suppress_context__ else each.__context__, *each.args]
        pending += each.exceptions if isinstance(each, BaseExceptionGroup) else ()
    return False


def _is_timeout(error: BaseException) -> bool:
    return any("Timeout" in cls.__name__ for cls in type(error).__mro__)


def _is_interruption(error: BaseException) -> bool:
    return not isinstance(error, Exception)


def as_plan_error(error: Exception, action: Action) -> Exception:
    """A new exception of the nearest class that a plan can name, with its cause. It keeps no object of the host."""
    return with_cause(translated(error), _cause(error, action))


def _cause(error: Exception, action: Action) -> Cause:
    if action.tool:  # Even if it asked a model itself, that was not the plan's extraction.
        return Cause(host_class=static_class_name(error))
    field = error.field if isinstance(error, Abstention | InvalidAnswer) else None
    return Cause(missing_field=field, too_long=isinstance(error, InputTooLong))


def translated(error: Exception) -> Exception:
    try:
        message = str(error)[:_MESSAGE_LENGTH]
    except Exception:
        message = type(error).__name__
    if isinstance(error, NotEnoughInformation):
        return NotEnoughInformation(message)
    if _is_timeout(error):
        return TimeoutError(message)
    for cls in type(error).__mro__:
        named = library.BUILTINS.get(cls.__name__) is cls and hasattr(builtins, cls.__name__)
        if named and issubclass(cls, Exception) and cls is not Exception and not issubclass(cls, UnicodeError):
            keyed = cls is KeyError and all(type(part) in ATOMS for part in error.args)
            return cls(*error.args) if keyed else cls(message)
    return ToolError(message)
