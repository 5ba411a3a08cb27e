"""Makes a call that the gate has let through, with its time-out and retries, and records what came of it.

`perform` calls the tool on a copy of the judged arguments. A plain function runs on the current thread, or on a thread
of its own if it has a time-out. A coroutine runs on an event loop. An attempt that raises is repeated after a growing
delay, as often as the tool's `retries` allow. What the tool returns is converted to its declared type and copied into
plan values, and what it raises is replaced by an exception that holds no object of the host (`failures.py`).

The hard part is to say truly what happened, since the gate goes by that in deciding whether the call may be made again.
A `Result` has one of three outcomes:

- *done*: the tool returned. That holds even if its value is too large, or cannot be copied or stored. The plan then
  gets an error or meets a limit, but the effect is not made again.
- *failed*: the tool raised an ordinary error, or never began.
- *in doubt*: the tool timed out or lost its connection, or it is a generator that failed after it had begun to yield.
  Once one attempt is in doubt, a later attempt that fails does not clear the doubt.

INVARIANT once: a call counts as never begun only if it can no longer begin. Each attempt has a future, `began`. The
side that runs the tool must set it first, and the side that gives up must cancel it. Only one of the two can succeed.

INVARIANT once: just before the tool runs, this process makes sure that its lease on the run is still good. One that
stood still for long may have been replaced by another.
"""

import inspect
import random
import sys
import time
from collections.abc import Awaitable, Iterator
from concurrent.futures import Future
from contextvars import Context, copy_context
from dataclasses import asdict, dataclass, replace
from types import NoneType
from typing import Any, Literal, Self

from bactrian.gate.failures import as_plan_error, leaves_doubt
from bactrian.interpreter import library, services
from bactrian.interpreter.errors import Exhausted, ToolError
from bactrian.interpreter.limits import Allowance
from bactrian.interpreter.values.from_host import adopt_result
from bactrian.journal import kinds
from bactrian.journal.codec import Untagged
from bactrian.journal.ids import CallId
from bactrian.journal.journal import Journal
from bactrian.scheduler import idle
from bactrian.state.actions import Action
from bactrian.state.budget import Cancelled
from bactrian.state.causes import Cause, cause_of, with_cause
from bactrian.state.run_state import RunState
from bactrian.threads import beside_loop, in_thread, start
from bactrian.tools.tool import as_promised, call_function

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 10.0


@dataclass(frozen=True, slots=True)
class Result:
    """A plan value, or the exception that the plan sees, or the limit that ended the call."""

    value: Any = None
    size: int = 0
    is_json: bool = False
    """The value, as it was copied, has only JSON's own types."""
    error: Exception | Exhausted | None = None
    lost: bool = False
    """The call succeeded, and `error` only says why there is no value. It must not be made again."""
    in_doubt: bool = False
    """The effect may have been made, wholly or in part, in spite of `error`."""
    halt: Cancelled | Exhausted | None = None
    """What stopped the run before the call could begin. It is raised once the journal says that nothing was done."""

    @classmethod
    def unseen(cls, action: Action) -> Self:
        """For a call that a person says has happened."""
        if action.tool and action.tool.returns in (None, NoneType):
            return cls()
        return cls(error=ToolError(f"`{action.call.tool}` took effect, but its result was lost"), lost=True)

    @property
    def outcome(self) -> Literal["done", "failed", "in doubt"]:
        return "in doubt" if self.in_doubt else "failed" if self.error and not self.lost else "done"

    def recorded(self, run: RunState, key: CallId, action: Action) -> "Result":
        details: kinds.ResultDetails = {
            "tool": action.call.tool,
            "outcome": self.outcome,
            "elapsed": run.budget.elapsed(),
        }
        values: kinds.ResultValues
        if isinstance(self.error, Exhausted):
            values = {"limit": self.error.limit, "arguments": [str(self.error)]}
        elif self.error:
            values = error_fields(self.error)
        else:
            values = {"value": Untagged(self.value) if self.is_json else self.value, "size": self.size}
        try:
            run.journal.write(kinds.RESULT.new(key, details, values))
        except (TypeError, ValueError) as error:
            problem = ToolError(f"the result cannot be stored: {error}")
            unstorable = Result(error=problem, lost=self.outcome == "done", in_doubt=self.in_doubt)
            return unstorable.recorded(run, key, action)
        if self.halt:
            run.conclude(key, self.outcome, key)
            raise self.halt
        return self


def error_fields(error: Exception) -> kinds.ResultValues:
    values: kinds.ResultValues = {"error": type(error).__name__, "arguments": list(error.args)}
    if (cause := cause_of(error)) != Cause():
        values["cause"] = asdict(cause)
    return values


def recorded_error(values: kinds.ResultValues) -> Exception:
    cls: Any = library.BUILTINS[values["error"]]
    return with_cause(cls(*values["arguments"]), Cause(**values.get("cause", {})))


def recorded_result(run: RunState, key: CallId) -> Result | None:
    event = run.journal.find(kinds.RESULT, key)
    if event is None:
        return None
    values = run.journal.values(event, run.setup.toolbox.classes)
    lost, in_doubt = (event.details["outcome"] == outcome for outcome in ("done", "in doubt"))
    if "limit" in values:
        return Result(error=Exhausted(values["limit"], *values["arguments"]), lost=lost, in_doubt=in_doubt)
    if "error" in values:
        return Result(error=recorded_error(values), lost=lost, in_doubt=in_doubt)
    return Result(values["value"], values["size"])


def perform(run: RunState, action: Action) -> Result:
    """May run on any thread, so it has an allowance of its own and leaves the plan's meter alone.

    What is not an `Exception`, such as the `SystemExit` of a signal handler, is the host's and passes through.
    """
    with idle():
        return unmetered(run).run(_with_retries, run, action)


def unmetered(run: RunState) -> Context:
    context = copy_context()
    context.run(services.current.set, Allowance(run.setup.limits))
    return context


def read(run: RunState, action: Action) -> Result:
    """As `perform`, for a call that has no effect to be in doubt about."""
    result = perform(run, action)
    if result.halt:
        raise result.halt
    return replace(result, in_doubt=False) if result.in_doubt else result


def _with_retries(run: RunState, action: Action) -> Result:
    failure, ambient = Result(), sys.exception()
    for attempt in range(1 + (action.tool.retries if action.tool else 0)):
        began: Future[float] = Future()
        try:
            if attempt:
                run.budget.sleep(min(_FIRST_DELAY * 2 ** (attempt - 1), _LONGEST_DELAY) * random.uniform(0.5, 1))
            returned = _once(run, action, began)
        except (Cancelled, Exhausted) as halt:
            if failure.in_doubt or not began.cancel():
                raise
            return Result(error=ToolError(f"`{action.call.tool}` was never begun: {halt}"), halt=halt)
        except Exception as error:
            if not failure.in_doubt:  # That a later attempt failed says nothing of this one.
                failure = Result(error=as_plan_error(error, action), in_doubt=leaves_doubt(error, ambient))
        else:
            result = received(run, action, returned)
            return failure if failure.in_doubt and result.outcome == "failed" else result
    return failure


def received(run: RunState, action: Action, returned: Any) -> Result:
    """A generator's body runs only here. Once it has yielded, a failure may leave its work half done."""
    has_begun, ambient = not (action.tool and inspect.isgeneratorfunction(action.tool.function)), sys.exception()

    def items() -> Iterator[Any]:
        nonlocal has_begun
        for item in returned:
            has_begun = True
            yield item

    is_lazy = isinstance(returned, Iterator)
    try:
        promised = as_promised(action.tool, items() if is_lazy else returned)
        return Result(*adopt_result(promised, run.setup.limits.memory))
    except Exhausted as limit:
        return Result(error=limit, lost=not is_lazy, in_doubt=is_lazy)
    except Exception as error:
        in_doubt = is_lazy and (has_begun or leaves_doubt(error, ambient))
        return Result(error=as_plan_error(error, action), lost=not is_lazy, in_doubt=in_doubt)


def _once(run: RunState, action: Action, began: Future[float]) -> Any:
    """One attempt. A thread cannot be stopped, so a plain function that overruns is left to finish unheard.

    INVARIANT once: the tool's code runs only after `began` is given the time, which cannot happen once it is cancelled.
    """
    timeout, is_async = (action.tool.timeout, action.tool.is_async) if action.tool else (None, False)

    def call() -> Any:
        run.journal.require_lease()
        if not is_async:  # Otherwise this only makes the coroutine.
            _begin(began)
        if action.tool:
            return call_function(action.tool, run.context(), {**action.sent(), **action.key_field})
        return action.perform(action)

    if timeout or is_async:
        run.budget.check()
    result = run.budget.wait(in_thread(call), timeout, began) if timeout and not is_async else call()
    if not inspect.isawaitable(result):
        return result
    awaited: Future[float] = began if is_async else Future()
    try:
        return run.budget.wait(start(_leased(run.journal, result, awaited)), timeout, awaited)
    finally:
        if awaited.cancel() and inspect.iscoroutine(result):
            result.close()


def _begin(began: Future[float]) -> None:
    if not began.set_running_or_notify_cancel():
        raise Cancelled("the call was given up")
    began.set_result(time.monotonic())


async def _leased(journal: Journal, call: Awaitable[Any], began: Future[float]) -> Any:
    """A coroutine begins only when its loop gets to it, which may be long after the lease was last seen."""
    while not journal.is_lease_fresh():
        await beside_loop(journal.require_lease)
    _begin(began)
    return await call
