"""What a planner could have written itself: the names and constants of its own plans, and of its tools' types."""

import ast
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import lru_cache
from typing import Any, Literal, get_args, get_origin

from bactrian.grammar import parse_plan
from bactrian.interpreter import library
from bactrian.interpreter.values.from_host import ATOMS
from bactrian.tools.annotations import as_identifier, fields_of
from bactrian.tools.tool import Tool, classes_of

_PLAIN = (str, bytes, int, float)
_LIBRARY_CLASSES = ATOMS | {each for each in library.BUILTINS.values() if isinstance(each, type)}


class Vocabulary:
    """INVARIANT blind: it is made from plans and signatures alone, so none of its words is an outsider's."""

    def __init__(self, plans: Iterable[str], tools: Iterable[Tool]) -> None:
        words = [*(word for plan in plans for word in _words_of_plan(plan)), *_words_of_tools(tools)]
        self._words = {(type(word), word): word for word in words if type(word) in _PLAIN}

    def __contains__(self, value: object) -> bool:
        return type(value) in _PLAIN and (type(value), value) in self._words

    def spelling(self, value: object) -> str:
        """As the planner had it, since `-0.0` equals `0.0`."""
        return repr(self._words[type(value), value])

    def class_name(self, cls: type) -> str:
        """That of the nearest ancestor that the planner knows. A plan can make a class with a name from data."""
        return next(each.__name__ for each in cls.__mro__ if each in _LIBRARY_CLASSES or each.__name__ in self)


@lru_cache(maxsize=64)
def _words_of_plan(source: str) -> tuple[object, ...]:
    """Every name and constant stands in some field of a node, and `-1` is an operator on one."""
    words: list[object] = []
    for node in ast.walk(parse_plan(source)):
        match node:
            case ast.Constant(value=value):
                words.append(value)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                words.append(-number)
            case _:
                words += [field for _, field in ast.iter_fields(node) if isinstance(field, str)]
    return tuple(words)


def _words_of_tools(tools: Iterable[Tool]) -> Iterator[object]:
    for tool in tools:
        yield from (tool.name, tool.identifier, *tool.signature.parameters)
        annotations = [tool.returns, *(parameter.annotation for parameter in tool.signature.parameters.values())]
        for cls in classes_of(tool):
            host: Any = cls if issubclass(cls, Enum) else getattr(getattr(cls, "__shape__", None), "host", cls)
            yield from (host.__name__, as_identifier(host.__name__), *fields_of(host))
            annotations += fields_of(host).values()
            if issubclass(host, Enum):
                yield from (word for name, member in host.__members__.items() for word in (name, member.value))
        for annotation in annotations:
            yield from _literals(annotation)


def _literals(annotation: Any, depth: int = 12) -> Iterator[object]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    elif depth:  # An alias may name itself.
        for part in [annotation.__value__] if hasattr(annotation, "__value__") else get_args(annotation):
            yield from _literals(part, depth - 1)
