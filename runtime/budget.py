"""Counts what a run uses outside the interpreter, and stops it at its limits."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.limits import Limits
from bactrian.quarantine import Completion, Message, Model, ModelError
from bactrian.results import ModelUsage, Usage


class Budget:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._started = time.monotonic()
        self._tool_calls = 0
        self._models: dict[str, ModelUsage] = {}
        self._lock = threading.Lock()

    @property
    def usage(self) -> Usage:
        with self._lock:
            return Usage(tool_calls=self._tool_calls, seconds=self._elapsed(), models=dict(self._models))

    def _elapsed(self) -> float:
        return time.monotonic() - self._started

    @contextmanager
    def waiting_for_a_person(self) -> Iterator[None]:
        since = time.monotonic()
        try:
            yield
        finally:
            self._started += time.monotonic() - since

    def check_clock(self) -> None:
        if self._elapsed() >= self._limits.seconds:
            raise Exhausted("seconds", "the run took too long")

    def start_tool_call(self) -> None:
        self.check_clock()
        if self._tool_calls >= self._limits.tool_calls:
            raise Exhausted("tool_calls", "the run made too many tool calls")
        self._tool_calls += 1

    def start_model_call(self, name: str) -> None:
        self.check_clock()
        with self._lock:
            used = Usage(models=self._models)
            if used.model_calls >= self._limits.model_calls:
                raise Exhausted("model_calls", "the run made too many model calls")
            if used.tokens >= self._limits.tokens:
                raise Exhausted("tokens", "the run used too many tokens")
            earlier = self._models.get(name, ModelUsage())
            self._models[name] = replace(earlier, calls=earlier.calls + 1)

    def add_tokens(self, name: str, reply: Completion) -> None:
        with self._lock:
            earlier = self._models[name]
            self._models[name] = replace(
                earlier,
                input_tokens=earlier.input_tokens + reply.input_tokens,
                output_tokens=earlier.output_tokens + reply.output_tokens,
                cost=earlier.cost + reply.cost,
            )


@dataclass(frozen=True, slots=True)
class MeteredModel:
    model: Model
    budget: Budget

    @property
    def name(self) -> str:
        return self.model.name

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        self.budget.start_model_call(self.name)
        try:
            reply = self.model.complete(messages, schema=schema)
        except ModelError as error:
            self.budget.add_tokens(self.name, error.spent or Completion(text=""))
            raise
        except Exception as error:
            raise ModelError(f"`{self.name}` raised {type(error).__name__}: {error}") from error
        self.budget.add_tokens(self.name, reply)
        return reply
