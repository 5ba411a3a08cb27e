"""Counts what a run uses outside the interpreter, over all its plans and resumptions, and stops it at its limits."""

import math
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from bactrian.interpreter.errors import Exhausted, Halt
from bactrian.interpreter.limits import Limits
from bactrian.journal import kinds, owners
from bactrian.journal.errors import StoreError
from bactrian.journal.journal import Interrupted, Journal
from bactrian.journal.records import model_usage
from bactrian.quarantine import Completion, Message, Model, ModelError
from bactrian.quarantine.model import accepts_attachments
from bactrian.results import Usage
from bactrian.scheduler import idle, seconds_in_line
from bactrian.threads import Flag

_SECONDS_BETWEEN_LOOKS_AT_THE_STORE = 1.0


class Cancelled(Halt):
    pass


def _clock() -> float:
    """The time that a run spends in line behind others counts against no limit."""
    return time.monotonic() - seconds_in_line()


class Budget:
    def __init__(self, limits: Limits, journal: Journal, stop: Flag | None) -> None:
        self._limits = limits
        self._journal = journal
        self._tool_calls = 0
        spent = Usage(models=model_usage(journal.every(kinds.MODEL)))
        self._model_calls, self._tokens, self._cost = spent.model_calls, spent.tokens, spent.cost
        self._lock = threading.Lock()
        self.take_up(stop)

    def take_up(self, stop: Flag | None) -> None:
        """For the journal's new owner. The clock goes on from the time that the journal has."""
        journal = self._journal
        self._stop = owners.stop_flags[journal.owner] = stop or Flag()
        paused = [event.details["seconds"] for event in journal.every(kinds.PAUSE)]
        answered = [event.details.get("elapsed", 0) for event in journal.every(kinds.RESULT)]
        self._before: float | None = max([0, *paused, *answered])
        """The time that the run had taken. None once it does new work."""
        self._started: float = _clock() - self._before
        self._next_look = self.elapsed() + _SECONDS_BETWEEN_LOOKS_AT_THE_STORE

    @property
    def usage(self) -> Usage:
        models = model_usage(self._journal.every(kinds.MODEL))
        return Usage(tool_calls=self._tool_calls, seconds=self.elapsed(), models=models)

    def elapsed(self) -> float:
        return _clock() - self._started

    def start_clock(self) -> None:
        """The replay, if there was one, is over. Its time does not count again."""
        if self._before is not None:
            self._started, self._before = _clock() - self._before, None
            self._next_look = self.elapsed() + _SECONDS_BETWEEN_LOOKS_AT_THE_STORE

    @contextmanager
    def waiting_for_a_person(self) -> Iterator[None]:
        self.start_clock()
        since = _clock()
        try:
            yield
        finally:
            self._started += _clock() - since

    def check(self, *, tool: bool = False) -> None:
        """Before a step that is not yet in the journal. `tool` says that it is one more tool call."""
        self.start_clock()
        if self._journal.cancelled or self._stop.is_set():
            self._stop.set()  # Its reads on other threads stop waiting too.
            raise Cancelled("the run was cancelled")
        if self.elapsed() >= self._limits.seconds:
            raise Exhausted("seconds", "the run took too long")
        if tool and self._tool_calls >= self._limits.tool_calls:
            raise Exhausted("tool_calls", "the run made too many tool calls")

    def poll(self) -> None:
        """As `check`, for work that writes nothing, and so would not hear that the store has it as cancelled."""
        self._look_at_store()
        self.check()

    def poll_replay(self) -> None:
        """A replay that is cut short does not know all that the run did, so it leaves the ending to the journal."""
        if self._look_at_store() and not self._journal.ended and (self._journal.cancelled or self._stop.is_set()):
            self._journal.cancelled = True
            raise Interrupted(StoreError("the run was cancelled"))

    def _look_at_store(self) -> bool:
        """False if it is too soon after the last look."""
        if self.elapsed() < self._next_look:
            return False
        self._next_look = self.elapsed() + _SECONDS_BETWEEN_LOOKS_AT_THE_STORE
        with suppress(StoreError):
            info = self._journal.store.info(self._journal.run_id)
            self._journal.cancelled |= bool(info and info.cancelled)
        return True

    def count_tool_call(self) -> None:
        self._tool_calls += 1

    def wait(self, future: Future[Any], timeout: float | None, began: Future[float] | None = None) -> Any:
        """Its result; or `TimeoutError`, a limit or a cancellation, whichever comes first.

        The time-out runs from the moment that `began` is given, which on a busy loop is long after the hand-over.
        """
        since = time.monotonic()
        try:
            while not future.done():
                self.check()
                now = time.monotonic()
                if began:
                    since = began.result() if began.done() else now
                left = since + (timeout or math.inf) - now
                if left <= 0 and not future.done():
                    raise TimeoutError(f"no answer within {timeout:g} s")
                self._stop.wait_or(future, min(left, self._limits.seconds - self.elapsed()))
            if future.cancelled():  # By its loop, as at shutdown. It did not fail: how far it got is unknown.
                self._journal.require_staying()
                raise Cancelled("the run was cancelled")
        finally:
            future.cancel()
        return future.result()

    def sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            self.wait(Future(), seconds)

    def start_model_call(self) -> None:
        self.check()
        with self._lock:
            for limit, used in (("model_calls", self._model_calls), ("tokens", self._tokens), ("cost", self._cost)):
                if used >= getattr(self._limits, limit):
                    raise Exhausted(limit, f"the run reached its limit on {limit.replace('_', ' ')}")
            self._model_calls += 1

    def end_model_call(self, name: str, reply: Completion, seconds: float) -> None:
        with self._lock:
            self._tokens += reply.input_tokens + reply.output_tokens
            self._cost += reply.cost
        spent: kinds.ModelCall = {
            "model": name,
            "input_tokens": reply.input_tokens,
            "output_tokens": reply.output_tokens,
            "cost": reply.cost,
            "seconds": seconds,
        }
        self._journal.write(kinds.MODEL.new(None, spent, {}))


@dataclass(frozen=True, slots=True)
class MeteredModel:
    model: Model
    budget: Budget

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def accepts_attachments(self) -> bool:
        return accepts_attachments(self.model)

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        self.budget.start_model_call()
        started, reply = _clock(), Completion(text="")
        try:
            with idle():
                reply = self.model.complete(messages, schema=schema)
        except ModelError as error:
            reply = error.spent or reply
            raise
        except Exception as error:
            raise ModelError(f"`{self.name}` raised {type(error).__name__}: {error}") from error
        finally:
            self.budget.end_model_call(self.name, reply, _clock() - started)
        return reply
