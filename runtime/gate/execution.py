"""Makes a call that the gate has let through, with its time-out and retries, and records what came of it."""

import builtins
import inspect
import random
from collections.abc import Awaitable, Iterator
from contextvars import copy_context
from dataclasses import dataclass
from types import NoneType
from typing import Any, Literal, Self

from bactrian.gate.binding import Action
from bactrian.interpreter import library, services
from bactrian.interpreter.errors import Exhausted, NotEnoughInformation, ToolError
from bactrian.interpreter.limits import Allowance
from bactrian.interpreter.values.to_host import ATOMS, adopt
from bactrian.journal.journal import Journal
from bactrian.state.run_state import RunState
from bactrian.threads import beside_loop, in_thread, start

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 10.0
_MESSAGE_LENGTH = 10_000


@dataclass(frozen=True, slots=True)
class Result:
    """A plan value, or the exception that the plan sees, or the limit that ended the call."""

    value: Any = None
    size: int = 0
    error: Exception | Exhausted | None = None
    lost: bool = False
    """The call succeeded, and `error` only says why there is no value. It must not be made again."""

    @classmethod
    def unseen(cls, action: Action) -> Self:
        """For a call that a person says has happened."""
        if action.tool and action.tool.returns in (None, NoneType):
            return cls()
        return cls(error=ToolError(f"`{action.call.tool}` took effect, but its result was lost"), lost=True)

    @property
    def outcome(self) -> Literal["done", "failed"]:
        return "failed" if self.error and not self.lost else "done"

    @property
    def timed_out(self) -> bool:
        return isinstance(self.error, TimeoutError)

    def recorded(self, run: RunState, key: str, action: Action) -> "Result":
        details = {"tool": action.call.tool, "outcome": self.outcome, "elapsed": run.budget.elapsed()}
        values: dict[str, Any]
        if isinstance(self.error, Exhausted):
            values = {"limit": self.error.limit, "arguments": [str(self.error)]}
        elif self.error:
            values = {"error": type(self.error).__name__, "arguments": list(self.error.args)}
        else:
            values = {"value": self.value, "size": self.size}
        try:
            run.journal.write("result", key, details, values)
        except (TypeError, ValueError) as error:
            unstorable = Result(error=ToolError(f"the result cannot be stored: {error}"), lost=self.outcome == "done")
            return unstorable.recorded(run, key, action)
        return self


def recorded_result(run: RunState, key: str) -> Result | None:
    event = run.journal.find("result", key)
    if event is None:
        return None
    values = run.journal.values(event, run.setup.toolbox.classes)
    lost = event.details["outcome"] == "done"
    if "limit" in values:
        return Result(error=Exhausted(values["limit"], *values["arguments"]), lost=lost)
    if "error" in values:
        cls: Any = library.BUILTINS[values["error"]]
        return Result(error=cls(*values["arguments"]), lost=lost)
    return Result(values["value"], values["size"])


def perform(run: RunState, action: Action) -> Result:
    """May run on any thread, so it has an allowance of its own and leaves the plan's meter alone."""
    context = copy_context()
    context.run(services.current.set, Allowance(run.setup.limits))
    return context.run(_with_retries, run, action)


def _with_retries(run: RunState, action: Action) -> Result:
    retries = action.tool.retries if action.tool else 0
    for attempt in range(retries + 1):
        try:
            returned = _once(run, action)
            break
        except (Exception, SystemExit) as error:
            if attempt == retries:
                return Result(error=_as_plan_error(error))
        run.budget.sleep(min(_FIRST_DELAY * 2**attempt, _LONGEST_DELAY) * random.uniform(0.5, 1))
    try:
        return Result(*adopt(returned, run.setup.limits.memory))
    except Exhausted as limit:
        return Result(error=limit, lost=True)
    except Exception as error:  # A generator's body runs only here, so it may have failed midway.
        return Result(error=_as_plan_error(error), lost=not isinstance(returned, Iterator))


def _once(run: RunState, action: Action) -> Any:
    """A thread cannot be stopped, so a plain function that overruns is left to finish unheard."""
    timeout = action.tool.timeout if action.tool else None
    inline = not timeout or (action.tool and action.tool.is_async)

    def call() -> Any:
        run.journal.require_lease()
        return action.perform()

    result = call() if inline else run.budget.wait(in_thread(call), timeout)
    return run.budget.wait(start(_leased(run.journal, result)), timeout) if inspect.isawaitable(result) else result


async def _leased(journal: Journal, call: Awaitable[Any]) -> Any:
    """A coroutine begins only when its loop gets to it, which may be long after the lease was last seen."""
    try:
        while not journal.is_lease_fresh():
            await beside_loop(journal.require_lease)
    except BaseException:
        if inspect.iscoroutine(call):
            call.close()
        raise
    return await call


def _as_plan_error(error: BaseException) -> Exception:
    """A new exception of the nearest class that a plan can name. It keeps no object of the host."""
    try:
        message = str(error)[:_MESSAGE_LENGTH]
    except Exception:
        message = type(error).__name__
    if isinstance(error, NotEnoughInformation):
        return NotEnoughInformation(message)
    if any("Timeout" in cls.__name__ for cls in type(error).__mro__):  # HTTP clients each have their own.
        return TimeoutError(message)
    for cls in type(error).__mro__:
        named = library.BUILTINS.get(cls.__name__) is cls and hasattr(builtins, cls.__name__)
        if named and issubclass(cls, Exception) and cls is not Exception and not issubclass(cls, UnicodeError):
            keyed = cls is KeyError and all(type(part) in ATOMS for part in error.args)
            return cls(*error.args) if keyed else cls(message)
    return ToolError(message)
