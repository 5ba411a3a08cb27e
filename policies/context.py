"""What the host's own functions are told of the run that calls them. Tools and facts ask for it in the same way.

INVARIANT hidden: a parameter that takes the context is left out of the signature that plans, policies and journals
know, so none of them can give it a value or see one. The context is not data, so no plan can hold it either.
"""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from inspect import Parameter
from types import UnionType
from typing import Annotated, Any, ForwardRef, Generic, NoReturn, TypeVar, Union, get_args, get_origin

_Deps = TypeVar("_Deps", covariant=True)


class RunContext(Generic[_Deps]):
    """Given to any parameter of a tool or a fact that is annotated with it.

    `deps` are those of whoever carries the run on now. The rest is from the run's journal, and never changes.
    """

    deps: _Deps
    user: str | None
    role: str | None
    run_id: str
    conversation: str | None

    def __init__(
        self,
        *,
        deps: _Deps | None = None,
        user: str | None = None,
        role: str | None = None,
        run_id: str = "",
        conversation: str | None = None,
    ) -> None:
        vars(self).update(deps=deps, user=user, role=role, run_id=run_id, conversation=conversation)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"`{name}` of a `RunContext` cannot be changed")

    def __repr__(self) -> str:
        return f"<RunContext of run {self.run_id!r}, for {self.user!r}>"


class HostFunction:
    """A tool's or a fact's function, called as if it had no parameters for the context."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._wanted: list[tuple[int, Parameter]] = []
        with suppress(ValueError):  # Some built-in functions have no signature.
            inner, bound = unwrap_partials(function)
            names = _Names(inner if inspect.isroutine(inner) else type(inner).__call__)
            self._wanted = [
                (place, each)
                for place, each in enumerate(inspect.signature(function).parameters.values())
                if each.name not in bound
                and each.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
                and RunContext in _alternatives(each.annotation, names)
            ]
        self.hidden = frozenset(each.name for _, each in self._wanted)

    @property
    def signature(self) -> inspect.Signature:
        written = inspect.signature(self._function)
        return written.replace(
            parameters=[each for each in written.parameters.values() if each.name not in self.hidden]
        )

    def __call__(self, context: RunContext[Any], /, *arguments: Any, **keywords: Any) -> Any:
        positional = list(arguments)
        for place, each in self._wanted:
            if each.kind is Parameter.POSITIONAL_ONLY or (each.kind != each.KEYWORD_ONLY and place < len(positional)):
                positional.insert(place, context)
            else:
                keywords[each.name] = context
        return self._function(*positional, **keywords)


def unwrap_partials(function: Any) -> tuple[Any, set[str]]:
    """The function inside any partials, and the keywords that they fix."""
    bound: set[str] = set()
    while isinstance(function, partial):
        bound.update(function.keywords)
        function = function.func
    return function, bound


class _Names(dict[str, Any]):
    """A function's globals. The class of its deps, or `RunContext`, may be imported only for the type checker."""

    def __init__(self, function: Any) -> None:
        self._globals = getattr(inspect.unwrap(function), "__globals__", {})

    def __missing__(self, name: str) -> Any:
        return self._globals.get(name, RunContext if name == RunContext.__name__ else _Unknown)


class _Anything(type):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return RunContext if name == RunContext.__name__ else cls

    def __getitem__(cls, _: object) -> Any:
        return cls


class _Unknown(metaclass=_Anything):
    """Stands for a module or a type that is not there."""


def _alternatives(annotation: Any, names: _Names) -> Iterator[Any]:
    """The classes that an annotation admits, without their arguments."""
    origin = get_origin(annotation)
    if isinstance(annotation, str | ForwardRef):
        with suppress(Exception):  # Then it is some other type, which is for others to judge.
            text = annotation if isinstance(annotation, str) else annotation.__forward_arg__
            yield from _alternatives(eval(text, {}, names), names)  # The host wrote it, as it did the function.
    elif origin in (Annotated, Union, UnionType):
        for part in get_args(annotation)[: 1 if origin is Annotated else None]:
            yield from _alternatives(part, names)
    elif type(alias := origin or annotation).__name__ == "TypeAliasType":
        with suppress(NameError):
            yield from _alternatives(alias.__value__, names)
    else:
        yield origin or annotation
