"""The facts that the policy fetches during a run, gathered for the journal."""

import json
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from bactrian.interpreter.values.to_host import adopt, to_json


def fact_key(name: str, arguments: tuple[Any, ...]) -> str:
    return f"{name}{json.dumps(to_json(arguments))}"


class Facts:
    def __init__(self, memory: int) -> None:
        self._memory = memory
        self._known: dict[str, Any] = {}
        self._new: dict[str, Any] = {}
        self._is_labelling = False

    def fetch(self, name: str, arguments: tuple[Any, ...], compute: Callable[[], Any]) -> Any:
        asked = fact_key(name, arguments)
        failed = f"{asked} failed"
        # A result is labelled by one answer to each fact, and a replay by the same, even if that was a failure.
        known = ChainMap(self._known, self._new if self._is_labelling else {})
        if asked in known:
            return known[asked]
        if failed in known:
            raise LookupError(failed)
        try:
            value = compute()
        except Exception:
            if self._is_labelling:
                self._new[failed] = True
            raise
        with suppress(TypeError):  # What cannot be stored is fetched again on a replay.
            self._new[asked] = adopt(value, self._memory)[0]
        return value

    def take(self) -> dict[str, Any]:
        fetched, self._new = self._new, {}
        return fetched

    @contextmanager
    def labelling(self, known: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Yields the facts that are fetched meanwhile, apart from all others."""
        earlier, self._known, self._is_labelling = self.take(), known, True
        try:
            yield self._new
        finally:
            self._is_labelling = False
        self._known, self._new = {}, earlier
