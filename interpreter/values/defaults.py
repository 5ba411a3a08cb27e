"""Finds the defaults of the host's classes that may differ from one construction to the next, such as a new id."""

import dataclasses
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from types import FunctionType
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from bactrian.interpreter import services
from bactrian.interpreter.values.from_host import ATOMS, clone
from bactrian.interpreter.values.records import Record, can_mirror
from bactrian.interpreter.values.sets import AnySet

_ALWAYS_EMPTY = (list, dict, set, frozenset, tuple, str, bytes, int, float, bool, Decimal, deque, Counter, OrderedDict)


@lru_cache(maxsize=512)
def varying_fields(host: Any) -> tuple[str, ...]:
    """The fields, private ones too, whose `default_factory` may give another value each time."""
    fields: dict[str, Any] = {}
    if issubclass(host, BaseModel):
        fields = host.model_fields | host.__private_attributes__
    elif dataclasses.is_dataclass(host):
        fields = {
            each.name: each.default if isinstance(each.default, FieldInfo) else each
            for each in dataclasses.fields(host)
        }
        fields |= getattr(host, "__pydantic_fields__", {})
    return tuple(name for name, field in fields.items() if may_vary(field.default_factory))


def constant_defaults(host: Any, names: list[str]) -> dict[str, Any]:
    """As plan values, the defaults of those of these fields that have one which is always the same."""
    defaults = {}
    for name in (name for name in names if name not in varying_fields(host)):
        if info := getattr(host, "__pydantic_fields__", {}).get(name):
            if not info.is_required():
                defaults[name] = info.get_default(call_default_factory=True, validated_data={})
        elif (field := host.__dataclass_fields__[name]).default is not dataclasses.MISSING:
            defaults[name] = field.default
        elif field.default_factory is not dataclasses.MISSING:
            defaults[name] = field.default_factory()
    return {name: clone(default) for name, default in defaults.items()}


def may_vary(factory: Callable[..., Any] | object) -> bool:
    if isinstance(factory, FunctionType):  # One that names nothing, like `lambda: ["inbox"]`, is a constant.
        code = factory.__code__
        is_nested = any(isinstance(constant, type(code)) for constant in code.co_consts)
        return bool(code.co_names or code.co_freevars or factory.__defaults__ or factory.__kwdefaults__ or is_nested)
    # The instance of a class with fields is looked at in its turn.
    return callable(factory) and factory not in _ALWAYS_EMPTY and not can_mirror(factory)


def holds_varying_default(value: Any, given: Any = None) -> bool:
    """Whether a plan value that the host's classes have just made from `given` could come out otherwise on a replay."""
    if type(value) in ATOMS or (isinstance(given, Record) and given == value):
        return False
    supplied = given if isinstance(given, dict) else {}
    if isinstance(value, Record):
        host, fields = type(value).__shape__.host, value.__dict__
        # A dataclass does not say which of its fields were given.
        filled = (name for name in varying_fields(host or object) if name in fields and name not in value.__given__)
        if any(name not in supplied or supplied[name] != fields[name] for name in filled):
            return True
        value = fields
    if isinstance(value, dict):
        return any(holds_varying_default(part, supplied.get(name)) for name, part in value.items())
    if isinstance(value, list | tuple) and isinstance(given, list | tuple) and len(value) == len(given):
        return any(map(holds_varying_default, value, given))
    return isinstance(value, list | tuple | AnySet) and any(map(holds_varying_default, value))


def as_first_made(value: Any, given: Any) -> Any:
    """What the host's classes have just made from `given`; on a replay, what they made the first time."""
    run = services.current.get(None)
    return run.remember(lambda: value) if run is not None and holds_varying_default(value, given) else value
