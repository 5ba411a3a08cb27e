"""Types as plan values: `list[int]`, `Optional[date]`, `Literal["a", "b"]`, and the options of a field.

They are our own objects, not those of `typing`, which evaluates strings and whose process-wide caches would let
one expression, or one run, change what a later one gives. `host_type` turns them into real annotations.
"""

import collections.abc
import types
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, EnumType
from functools import partial
from typing import Annotated, Any, Literal, NotRequired, Union, cast

import pydantic
from pydantic import BaseModel
from typing_extensions import TypedDict

from bactrian.interpreter.values.mappings import DefaultDict
from bactrian.interpreter.values.opaque import Opaque
from bactrian.interpreter.values.pricing import pay_for_errors, pay_for_matching, paying_first
from bactrian.interpreter.values.records import (
    MISSING,
    DataRecord,
    Declared,
    Field,
    Keyed,
    Record,
    Row,
    new_record,
    new_row,
)
from bactrian.interpreter.values.sets import PlanFrozenSet, PlanSet
from bactrian.interpreter.values.to_host import charge, clone, export, host_class, validate_through_host, within_reach

MAX_WEIGHT = 256_000
MAX_DEPTH = 24
ABSTRACT: dict[str, type] = {
    name: getattr(collections.abc, name) for name in ("Collection", "Iterable", "Iterator", "Mapping", "Sequence")
}
"""In a schema these mean a list or a dictionary; `isinstance` asks the real class."""
_NODE_BYTES = 64
_STEPS_PER_FIELD = 3_000
_CONTAINERS = (list, tuple, dict, PlanSet, PlanFrozenSet, DefaultDict)
_GENERIC = (*_CONTAINERS, type, collections.deque, collections.Counter, collections.OrderedDict)
_LEAVES = (bool, int, float, complex, str, bytes, Decimal, date, timedelta, types.NoneType)
_TEXT_OPTIONS = ("strip_whitespace", "to_lower", "to_upper")


@dataclass(frozen=True, slots=True, eq=False)
class FieldOptions(Opaque):
    """What `Field(...)` and `field(...)` give. It holds its own copy of the default."""

    field: Field
    from_factory: bool = False

    @property
    def weight(self) -> int:
        return _NODE_BYTES + len(repr(self.field.options))

    def __repr__(self) -> str:
        return f"FieldInfo({', '.join(f'{name}={value!r}' for name, value in self.field.options.items())})"


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Form(Opaque):
    """A type that is not a class. `origin` is the class that it narrows, or the name of a special form."""

    name: str
    origin: type | str
    arguments: tuple[Any, ...] | None = None
    size: int = field(default=_NODE_BYTES, kw_only=True)
    depth: int = field(default=0, kw_only=True)

    @property
    def weight(self) -> int:
        return self.size

    def _identity(self) -> object:
        if self.arguments is None:
            return self.name
        typed = [(type(argument), argument) for argument in self.arguments]
        return (self.origin, frozenset(typed)) if self.origin in ("Union", "Literal") else (self.name, tuple(typed))

    def __eq__(self, other: object) -> bool:
        return self._identity() == other._identity() if isinstance(other, Form) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._identity())

    def __instancecheck__(self, value: object) -> bool:
        if self.origin == "Union" and self.arguments:
            return isinstance(value, self.arguments)
        if self.arguments is None and isinstance(self.origin, type):
            return isinstance(value, ABSTRACT.get(self.name.rpartition(".")[2], self.origin))
        raise TypeError("isinstance() argument 2 cannot be a parameterized generic")

    def __repr__(self) -> str:
        if self.arguments is None:
            return self.name
        shown = [_spell(argument) for argument in self.arguments]
        if self.name == "|":
            return " | ".join("None" if part == "NoneType" else part for part in shown)
        if self.origin == "Union" and len(shown) == 2 and types.NoneType in self.arguments:
            return f"typing.Optional[{shown[self.arguments[0] is types.NoneType]}]"
        return f"{self.name}[{', '.join(shown) or '()'}]"


def _spell(form: Any) -> str:
    if isinstance(form, type):
        return form.__qualname__ if form.__module__ == "builtins" else f"{form.__module__}.{form.__qualname__}"
    return "..." if form is ... else repr(form)


def is_form(value: object) -> bool:
    """Whether the value is a class or another type. `None` is one only inside a type."""
    return isinstance(value, type | Form)


def measure(parts: Any) -> tuple[int, int]:
    """The weight and depth of a type made of these parts. A part counts each time that it appears."""
    weight, depth = _NODE_BYTES, 0
    for part in parts:
        if isinstance(part, type) and issubclass(part, Declared):
            weight, depth = weight + part.__shape__.weight, max(depth, part.__shape__.depth)
        elif isinstance(part, Opaque):
            weight, depth = weight + part.weight, max(depth, part.depth if isinstance(part, Form) else 0)
        else:
            weight += _NODE_BYTES // 4 + len(part.__name__ if isinstance(part, type) else repr(part))
        if weight > MAX_WEIGHT or depth >= MAX_DEPTH:
            raise TypeError(f"this type is too large, or nested more than {MAX_DEPTH} deep")
    charge(steps=weight // 8)
    return weight, depth + 1


def make_form(name: str, origin: type | str, arguments: Any) -> Form:
    size, depth = measure(arguments)
    return Form(name, origin, tuple(arguments), size=size, depth=depth)


def checked_form(value: Any) -> Any:
    """The value as a part of a type."""
    if isinstance(value, str):
        raise TypeError("a type cannot be written as a string; declare the class first and name it without quotes")
    if value is not None and not is_form(value):
        raise TypeError(f"expected a type, got a value of type `{type(value).__name__}`")
    return types.NoneType if value is None else value


def subscript_form(base: Any, key: Any) -> Any:
    """`base[key]`, for a base that `is_form`."""
    if isinstance(base, EnumType):
        return base[key]
    if isinstance(base, type):
        if base not in _GENERIC:
            raise TypeError(f"type {base.__name__!r} is not subscriptable")
        base = Form(_spell(base), base)
    if base.arguments is not None:
        raise TypeError(f"{base!r} is not a generic class")
    parts = key if type(key) is tuple else (key,)
    if isinstance(base.origin, type):
        return make_form(base.name, base.origin, [part if part is ... else checked_form(part) for part in parts])
    match base.origin:
        case "Literal":
            return make_form(base.name, "Literal", _literals(parts))
        case "Union" if parts:
            return _union("typing.Union", parts)
        case "Optional" if len(parts) == 1:
            return _union("typing.Union", (*parts, None))
        case "Required" | "NotRequired" if len(parts) == 1:
            return make_form(base.name, base.origin, [checked_form(key)])
        case "Final" if len(parts) == 1:
            return checked_form(key)
        case "Annotated" if len(parts) > 1 and all(type(note) in (str, FieldOptions) for note in parts[1:]):
            return make_form(base.name, "Annotated", [checked_form(parts[0]), *parts[1:]])
        case "Annotated":
            raise TypeError("`Annotated` takes a type, then `Field(...)` or text")
        case "Callable":
            return base
    raise TypeError(f"{base!r} cannot be subscripted with {len(parts)} arguments")


def union_form(first: Any, second: Any) -> Any:
    """`first | second`."""
    if not all(part is None or is_form(part) for part in (first, second)) or first is second is None:
        raise TypeError(f"unsupported operand type(s) for |: {type(first).__name__!r} and {type(second).__name__!r}")
    from_typing = any(isinstance(part, Form) and part.name.startswith("typing.") for part in (first, second))
    return _union("typing.Union" if from_typing else "|", (first, second))


def _union(name: str, parts: tuple[Any, ...]) -> Any:
    measure(map(checked_form, parts))
    members: dict[Any, None] = {}
    for part in map(checked_form, parts):
        members |= dict.fromkeys(_arguments_of(part, "Union") or [part])
    return make_form(name, "Union", members) if len(members) > 1 else next(iter(members))


def _literals(parts: tuple[Any, ...]) -> list[Any]:
    values: dict[tuple[type, Any], Any] = {}
    for part in parts:
        for value in _arguments_of(part, "Literal") or [part]:
            if type(value) not in (types.NoneType, bool, int, float, str, bytes) and not isinstance(value, Enum):
                raise TypeError(f"`Literal` cannot hold a `{type(value).__name__}`")
            # -0.0 equals 0.0, so a cache of `typing` could not tell them apart.
            values[type(value), value] = value + 0.0 if type(value) is float else value
    return list(values.values())


def _arguments_of(form: Any, origin: str) -> tuple[Any, ...] | None:
    return form.arguments if isinstance(form, Form) and form.origin == origin else None


def host_type(form: Any) -> Any:
    """The real annotation for a plan's type. `adopt` turns what pydantic makes of it into plan values."""
    return annotation(form, in_plan=False)


def annotation(form: Any, *, in_plan: bool) -> Any:
    """With `in_plan`, an annotation that validates plan values straight into plan values."""
    form = checked_form(form)
    if isinstance(form, Form):
        if isinstance(form.origin, type):
            return _container(form.origin, form.arguments, in_plan)
        return _special(form, in_plan)
    if in_plan and form is int:
        return _annotate(int, pydantic.BeforeValidator(within_reach))
    if form in _LEAVES:
        return form
    if form is object:
        return Any
    if form in (datetime, time) or issubclass(form, Enum):
        guards = pydantic.BeforeValidator(within_reach), pydantic.AfterValidator(clone)
        return _annotate(form, *guards) if in_plan else form
    if issubclass(form, Declared):
        return _declared(form, in_plan)
    return _container(form, None, in_plan)


def _annotate(real: Any, *notes: object) -> Any:
    """The extra object equals no other, so no cache of `typing` can answer with an earlier, equal type."""
    return Annotated[real, *notes, object()]


def _container(origin: type, arguments: tuple[Any, ...] | None, in_plan: bool) -> Any:
    if origin not in _CONTAINERS:
        raise TypeError(f"`{origin.__name__}` cannot be used in a schema")
    real: Any = {PlanSet: set, PlanFrozenSet: frozenset, DefaultDict: dict}.get(origin, origin)
    if is_set := in_plan and real in (set, frozenset):
        real = list
    if arguments is not None:
        repeats = real is tuple and arguments[1:] == (...,)
        if real is not tuple and len(arguments) != (2 if real is dict else 1):
            raise TypeError(f"`{origin.__name__}[...]` has the wrong number of arguments")
        parts = [annotation(part, in_plan=in_plan) for part in (arguments[:1] if repeats else arguments)]
        if in_plan and (repeats or real is not tuple):
            parts = [_annotate(part, pydantic.WrapValidator(pay_for_errors)) for part in parts]
        real = types.GenericAlias(real, (*parts, ...) if repeats else tuple(parts))
    return _annotate(real, pydantic.AfterValidator(lambda items: origin(items))) if is_set else real


def _special(form: Form, in_plan: bool) -> Any:
    match form.origin, form.arguments:
        case "Any", None:
            return Any
        case "EmailStr", None:
            return pydantic.EmailStr
        case ((("HttpUrl" | "AnyUrl") as name), None):
            real = getattr(pydantic, name)
            return _annotate(real, pydantic.AfterValidator(clone)) if in_plan else real
        case "Literal", [_, *_]:
            return Literal[form.arguments]
        case "Union", [*parts]:
            return Union[tuple(_choice(part, in_plan) for part in parts)]  # noqa: UP007
        case "Required" | "NotRequired", [part]:
            return annotation(part, in_plan=in_plan)
        case "Annotated", [part, *notes]:
            fields = [note.field for note in notes if isinstance(note, FieldOptions)]
            # Only an alias that the class knows of may take effect, or `builds_fieldwise` would be wrong.
            rules = [rule for field in fields for rule in _rules({**field.options, "alias": None}, in_plan)]
            return paying_first(_annotate(annotation(part, in_plan=in_plan), *rules))
    raise TypeError(f"`{form!r}` cannot be used in a schema")


def _choice(form: Any, in_plan: bool) -> Any:
    real = annotation(form, in_plan=in_plan)
    if isinstance(real, type) and not isinstance(real, types.GenericAlias):
        return real
    # Errors name a choice after its validator, which for a class would be one of our functions.
    return _annotate(real, pydantic.Tag(form.__name__)) if in_plan and isinstance(form, type) else _annotate(real)


def _rules(options: Mapping[str, Any], in_plan: bool) -> list[Any]:
    text = {name: value for name, value in options.items() if name in _TEXT_OPTIONS}
    rest = {name: export(value) for name, value in options.items() if name not in text}
    rules = [pydantic.Field(**rest), *([pydantic.StringConstraints(**text)] if text else [])]
    return [*rules, pay_for_matching(rest["pattern"])] if in_plan and "pattern" in rest else rules


def _declared(cls: Any, in_plan: bool) -> Any:
    shape = cls.__shape__
    if shape.build is None:
        host = host_class(cls)
        return _annotate(Any, pydantic.PlainValidator(partial(validate_through_host, cls))) if in_plan else host
    if issubclass(cls, Row):
        items = _container(tuple, tuple(field.form for field in shape.fields.values()), in_plan)
        return _annotate(items, pydantic.AfterValidator(lambda row: new_row(cls, row)))
    real = twin(cls, in_plan=in_plan)
    if in_plan and issubclass(cls, Record):
        keep = pydantic.WrapValidator(
            lambda value, check: value if isinstance(value, cls) else finish(cls, check(value))
        )
        return _annotate(real, keep)
    return real


class _DataTwin(BaseModel):
    """Takes the place of a plan's dataclass: `dataclasses` would `exec` the names of its fields."""

    def __str__(self) -> str:
        return repr(self)


def twin(cls: Any, *, in_plan: bool = False) -> Any:
    """The pydantic class for one that a plan declared, made when first needed."""
    shape = cls.__shape__
    if in_plan not in shape.twins:
        charge(size=4_000 * (len(shape.fields) + 4), steps=_STEPS_PER_FIELD * (len(shape.fields) + 4) + shape.weight)
        fields = {name: field for name, field in shape.fields.items() if field.form is not MISSING}
        forms = {name: annotation(field.form, in_plan=in_plan) for name, field in fields.items()}
        try:
            real = _keyed_twin(cls, forms) if issubclass(cls, Keyed) else _model_twin(cls, forms, in_plan)
        except Exception as error:
            raise TypeError(f"`{cls.__name__}` is not a valid schema: {error}") from None
        real.__stand_in__ = cls
        shape.twins[in_plan] = real
    return shape.twins[in_plan]


def _keyed_twin(cls: Any, forms: dict[str, Any]) -> Any:
    fields = cls.__shape__.fields
    keys = {name: real if fields[name].required else NotRequired[_annotate(real)] for name, real in forms.items()}
    real = cast(Any, TypedDict)(cls.__name__, keys)
    real.__doc__, real.__module__ = cls.__doc__, cls.__module__
    return real


def _model_twin(cls: Any, forms: dict[str, Any], in_plan: bool) -> Any:
    shape = cls.__shape__
    definitions: dict[str, Any] = {}
    for name, real in forms.items():
        field = shape.fields[name]
        if name.startswith("_"):
            raise TypeError(f"the field `{name}` starts with an underscore")
        # In a plan, `finish` fills in the defaults.
        default = ... if field.default is MISSING else None if in_plan else export(field.default)
        rules = _rules({**field.options, "repr": field.shown}, in_plan)
        definitions[name] = (paying_first(_annotate(real, *rules)), pydantic.Field(default))
    is_data = issubclass(cls, DataRecord)
    config = {"frozen": shape.config["frozen"] or shape.config["unsafe_hash"]} if is_data else shape.config
    parents = [] if in_plan else [host_class(base) for base in cls.__bases__ if base.__shape__.fields]
    return pydantic.create_model(
        cls.__name__,
        __base__=tuple(parents) or (_DataTwin if is_data else BaseModel),
        __module__=cls.__module__,
        __doc__=cls.__doc__,
        __cls_kwargs__={**config, "protected_namespaces": ()},
        **definitions,
    )


def finish(cls: type[Record], validated: BaseModel) -> Record:
    """The record for an instance of the `in_plan` twin."""
    values, given = validated.__dict__, validated.__pydantic_fields_set__
    fields = {
        name: values[name] if name in given else clone(field.default) for name, field in cls.__shape__.fields.items()
    }
    return new_record(cls, fields, frozenset(given))
