"""Mappings that do their work when they are read, since an agent may have a thousand tools and use two."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from typing import TypeVar

V = TypeVar("V")


class Lazy(Mapping[str, V]):
    """The keys are found when one is first needed, and each value when it is."""

    def __init__(self, keys: Callable[[], Collection[str]], value: Callable[[str], V]) -> None:
        self._keys, self._value = cache(keys), cache(value)

    def __getitem__(self, key: str) -> V:
        if key not in self:
            raise KeyError(key)
        return self._value(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys()

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys())

    def __len__(self) -> int:
        return len(self._keys())
