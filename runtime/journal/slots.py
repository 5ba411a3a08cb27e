"""Texts that the turns of a conversation share, each under a key. `runs/archive.py` says what they hold."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Protocol


class Slots(Protocol):
    """Each method is atomic, and raises `StoreError` if it may not have happened."""

    def get(self, conversation: str, key: str) -> str | None: ...

    def put(self, conversation: str, texts: Mapping[str, str]) -> None: ...

    def swap(self, conversation: str, key: str, old: str | None, new: str, texts: Mapping[str, str]) -> bool:
        """If the slot still holds `old`, give it `new`, and put `texts` too."""


class MemorySlots:
    def __init__(self, lock: AbstractContextManager[object]) -> None:
        self._lock = lock
        self._texts: dict[tuple[str, str], str] = {}

    def get(self, conversation: str, key: str) -> str | None:
        return self._texts.get((conversation, key))

    def put(self, conversation: str, texts: Mapping[str, str]) -> None:
        with self._lock:
            self._texts |= {(conversation, key): text for key, text in texts.items()}

    def swap(self, conversation: str, key: str, old: str | None, new: str, texts: Mapping[str, str]) -> bool:
        with self._lock:
            if is_unchanged := self.get(conversation, key) == old:
                self.put(conversation, {**texts, key: new})
            return is_unchanged
