"""Stand-ins for the mapping types whose CPython versions act behind the evaluator's back."""

import operator
import reprlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from bactrian.interpreter.values.sets import AnySet, PlanSet


class DefaultDict(dict[Any, Any]):
    """Has no `__missing__`: a miss calls plan code and writes, so the evaluator handles it."""

    __slots__ = ("default_factory",)

    def __init__(self, default_factory: Any = None, /, *sources: Any, **items: Any) -> None:
        super().__init__(*sources, **items)
        self.default_factory = default_factory

    def __repr__(self) -> str:
        return f"defaultdict({self.default_factory!r}, {super().__repr__()})"

    def copy(self) -> Self:
        return type(self)(self.default_factory, self)

    def __or__(self, other: Any) -> Any:
        return DefaultDict(self.default_factory, {**self, **other}) if isinstance(other, dict) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return DefaultDict(self.default_factory, {**other, **self}) if isinstance(other, dict) else NotImplemented


DefaultDict.__name__ = DefaultDict.__qualname__ = "defaultdict"
DefaultDict.__module__ = "collections"


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[["DictView", object], Any]:
    def method(view: "DictView", other: object) -> Any:
        if view.kind == "values":
            return NotImplemented
        if isinstance(other, AnySet):
            return compare(view.native(), other.members.keys())
        if isinstance(other, DictView) and other.kind != "values":
            return compare(view.native(), other.native())
        return NotImplemented

    return method


def _set_operator(combine: Callable[[PlanSet, Any], PlanSet], *, reflected: bool = False) -> Callable[..., Any]:
    def method(view: "DictView", other: Any) -> Any:
        if view.kind == "values":
            return NotImplemented
        return combine(PlanSet(other), view) if reflected else combine(PlanSet(view), other)

    return method


class DictView:
    """A live view of `mapping`; `kind` is "keys", "values" or "items". Unlike CPython's, it shows its dictionary."""

    __slots__ = ("kind", "mapping")

    def __init__(self, mapping: dict[Any, Any], kind: str) -> None:
        self.mapping = mapping
        self.kind = kind

    def native(self) -> Any:
        return getattr(self.mapping, self.kind)()

    def __len__(self) -> int:
        return len(self.mapping)

    def __iter__(self) -> Iterator[Any]:
        items: Iterator[Any] = iter(self.native())
        return items

    def __reversed__(self) -> Iterator[Any]:
        items: Iterator[Any] = reversed(self.native())
        return items

    def __contains__(self, item: object) -> bool:
        return item in self.native()

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        return repr(self.native())

    def __hash__(self) -> int:
        hash(self.native())  # Only a view of values can be hashed.
        return object.__hash__(self)

    def isdisjoint(self, other: Iterable[Any], /) -> bool:
        return bool(self.native().isdisjoint(other))

    __eq__ = _comparison(operator.eq)
    __le__ = _comparison(operator.le)
    __lt__ = _comparison(operator.lt)
    __ge__ = _comparison(operator.ge)
    __gt__ = _comparison(operator.gt)
    __or__ = _set_operator(PlanSet.union)
    __and__ = _set_operator(PlanSet.intersection)
    __sub__ = _set_operator(PlanSet.difference)
    __xor__ = _set_operator(PlanSet.symmetric_difference)
    __ror__ = _set_operator(PlanSet.union, reflected=True)
    __rand__ = _set_operator(PlanSet.intersection, reflected=True)
    __rsub__ = _set_operator(PlanSet.difference, reflected=True)
    __rxor__ = _set_operator(PlanSet.symmetric_difference, reflected=True)


DictView.__name__ = DictView.__qualname__ = "dict_view"
DictView.__module__ = "builtins"
