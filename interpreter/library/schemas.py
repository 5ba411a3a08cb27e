"""`typing`, `dataclasses`, `enum` and `pydantic` as a plan sees them, and the methods of the classes they make."""

import dataclasses
import enum
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from decimal import Decimal
from keyword import iskeyword
from typing import Any

from pydantic import ValidationError

from bactrian.interpreter.library.entry import Entry, Result
from bactrian.interpreter.library.tables import Members, Methods, Properties, module, properties, table
from bactrian.interpreter.values import annotations, classes, records, to_host
from bactrian.interpreter.values.annotations import FieldOptions, Form
from bactrian.interpreter.values.classes import Member, define_class
from bactrian.interpreter.values.defaults import as_first_made
from bactrian.interpreter.values.mappings import DefaultDict
from bactrian.interpreter.values.records import MISSING, DataRecord, Declared, Field, Keyed, Model, Record, Row
from bactrian.interpreter.values.sets import PlanFrozenSet, PlanSet
from bactrian.interpreter.values.to_host import clone, construct

_MAX_INDENT = 16
_MAX_PATTERN = 1_000
_ANY = Form("typing.Any", "Any")
_EMAIL = Form("EmailStr", "EmailStr")
_BOUND = to_host.ATOMS - {str, bytes}
_FIELD_OPTIONS = {
    **dict.fromkeys(["alias", "description", "pattern", "title"], frozenset({str})),
    **dict.fromkeys(["decimal_places", "max_digits", "max_length", "min_length"], frozenset({int})),
    **dict.fromkeys(
        ["allow_inf_nan", "exclude", "strict", "strip_whitespace", "to_lower", "to_upper"], frozenset({bool})
    ),
    **dict.fromkeys(["ge", "gt", "le", "lt", "multiple_of"], _BOUND),
    "examples": frozenset({list}),
}
_OLD_NAMES = {"min_items": "min_length", "max_items": "max_length"}
_DUMP_OPTIONS = frozenset({"by_alias", "exclude", "exclude_defaults", "exclude_none", "exclude_unset", "include"})


def _default(default: Any, factory: Callable[[], Any] | None) -> Any:
    if factory is not None:
        if default is not MISSING:
            raise TypeError("cannot specify both default and default_factory")
        default = factory()
    return default if default is MISSING else clone(default)


def _model_field(
    default: Any = ..., *, default_factory: Any = None, frozen: Any = False, repr: Any = True, **options: Any
) -> FieldOptions:
    if "example" in options:
        options["examples"] = [options.pop("example")]
    options = {_OLD_NAMES.get(name, name): clone(value) for name, value in options.items() if value is not None}
    for name, value in options.items():
        if name not in _FIELD_OPTIONS:
            raise TypeError(f"`Field` has no option `{name}`; the options are {', '.join(sorted(_FIELD_OPTIONS))}")
        if type(value) not in _FIELD_OPTIONS[name]:
            raise TypeError(f"the option `{name}` cannot be a `{type(value).__name__}`")
    if len(options.get("pattern", "")) > _MAX_PATTERN:
        raise ValueError(f"a field's pattern can have at most {_MAX_PATTERN:,} characters")
    default = _default(MISSING if default is ... else default, default_factory)
    field = Field(options=options, default=default, frozen=bool(frozen), shown=bool(repr))
    return FieldOptions(field, from_factory=default_factory is not None)


def _dataclass_field(
    *,
    default: Any = MISSING,
    default_factory: Any = None,
    init: Any = True,
    repr: Any = True,
    compare: Any = True,
    kw_only: Any = False,
    metadata: Any = None,
) -> FieldOptions:
    default = _default(default, default_factory)
    field = Field(
        default=default, init=bool(init), shown=bool(repr), compared=bool(compare), keyword_only=bool(kw_only)
    )
    return FieldOptions(field, from_factory=default_factory is not None)


def _constrained(base: Any, /, **options: Any) -> Form:
    return annotations.make_form("typing.Annotated", "Annotated", [base, _model_field(**options)])


def _constrainer(name: str, base: type) -> Entry:
    return Entry(f"pydantic.{name}", lambda **options: _constrained(base, **options), Result.FROZEN)


def _conlist(item_type: Any, **options: Any) -> Form:
    return _constrained(annotations.subscript_form(list, item_type), **options)


def _dump(model: Model, method: str, own_option: str, options: dict[str, Any]) -> Any:
    if unknown := [name for name in options if name not in _DUMP_OPTIONS and name != own_option]:
        raise TypeError(f"BaseModel.{method}() got an unexpected keyword argument {unknown[0]!r}")
    if (options.get("indent") or 0) > _MAX_INDENT:
        raise ValueError(f"`indent` can be at most {_MAX_INDENT}")
    real = to_host.export_for_dump(model)
    with to_host.host_code():
        return clone(getattr(type(real), method)(real, warnings=False, **to_host.export(options)))


def _model_dump(model: Model, /, **options: Any) -> Any:
    return _dump(model, "model_dump", "mode", options)


def _model_dump_json(model: Model, /, **options: Any) -> Any:
    return _dump(model, "model_dump_json", "indent", options)


def _model_copy(model: Model, /, *, update: Any = None, deep: Any = False) -> Record:
    changes = dict(update or {})
    for name in changes:
        if type(name) is not str or name not in model.__dict__:
            raise ValueError(f'"{type(model).__name__}" object has no field {name!r}')
    fields = (clone(model) if deep else model).__dict__
    return records.new_record(type(model), fields | changes, model.__given__.union(changes))


def _model_validate(cls: type[Model], /, obj: Any) -> Any:
    if cls.__shape__.build is None or isinstance(obj, cls):
        return to_host.validate_through_host(cls, obj)
    return classes.validated(cls, obj)


def _model_validate_json(cls: type[Model], /, json_data: Any) -> Any:
    if type(json_data) not in (str, bytes):
        raise TypeError(f"JSON must be text, not a `{type(json_data).__name__}`")
    if cls.__shape__.build is not None:
        return annotations.finish(cls, annotations.twin(cls, in_plan=True).model_validate_json(json_data))
    to_host.charge(size=to_host.ERROR_BYTES * json_data.count("," if type(json_data) is str else b","))
    with to_host.host_code():
        made = clone(to_host.host_class(cls).model_validate_json(json_data, by_name=True))
    return as_first_made(made, None)


def _model_json_schema(cls: type[Model], /) -> Any:
    to_host.charge(steps=20_000 + 10 * cls.__shape__.weight)
    with to_host.host_code():
        return clone(to_host.host_class(cls).model_json_schema())


def _errors(
    error: ValidationError, /, *, include_url: Any = True, include_context: Any = True, include_input: Any = True
) -> Any:
    found: list[Any] = error.errors(
        include_url=bool(include_url), include_context=bool(include_context), include_input=bool(include_input)
    )
    for details in found:
        if "ctx" in details:
            details["ctx"] = {name: to_host.to_json(value) for name, value in details["ctx"].items()}
    return clone(found)


def _dataclass(cls: Any = None, /, **options: Any) -> classes.DataclassOptions:
    if cls is not None:
        raise TypeError("write `@dataclass` above the class")
    return classes.dataclass_options(**options)


def _data_record(value: Any, function: str) -> DataRecord:
    if not isinstance(value, DataRecord):
        raise TypeError(f"{function}() should be called on dataclass instances")
    return value


def _unpack(value: Any, as_dict: bool) -> Any:
    """Turn every dataclass in a private copy into a dictionary or a tuple."""
    if isinstance(value, DataRecord):
        fields = _unpack(value.__dict__, as_dict)
        return fields if as_dict else tuple(fields.values())
    if isinstance(value, dict):
        value.update({key: _unpack(item, as_dict) for key, item in value.items()})
    elif isinstance(value, list | tuple):
        items = [_unpack(item, as_dict) for item in value]
        return records.new_row(type(value), items) if isinstance(value, Row) else type(value)(items)
    return value


def _replace(record: Any, /, **changes: Any) -> Any:
    cls = type(_data_record(record, "replace"))
    fields = {name: value for name, value in record.__dict__.items() if cls.__shape__.fields[name].init}
    return construct(cls, **fields | changes)


def _is_dataclass(value: Any, /) -> bool:
    return issubclass(value if isinstance(value, type) else type(value), DataRecord)


def _names(names: Any) -> list[Any]:
    return names.replace(",", " ").split() if isinstance(names, str) else list(names)


def _namedtuple(typename: Any, field_names: Any, *, defaults: Any = None) -> type:
    names, defaults = _names(field_names), list(defaults or ())
    for name in [typename, *names]:
        if type(name) is not str or not name.isidentifier() or iskeyword(name):
            raise ValueError(f"Type names and field names must be valid identifiers: {name!r}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Encountered duplicate field name: {repeated[0]!r}")
    if len(defaults) > len(names):
        raise TypeError("Got more default values than field names")
    padded = [MISSING] * (len(names) - len(defaults)) + defaults
    members = [Member(name, _ANY, default) for name, default in zip(names, padded, strict=True)]
    return define_class(typename, [Row], {}, [], None, members)


def _row_fields(row: Row) -> dict[str, Any]:
    return dict(zip(records.field_names(type(row)), row, strict=True))


def _construct(cls: type[Declared], /, *arguments: Any, **keywords: Any) -> Any:
    if cls is not Row and cls is not Keyed:
        return construct(cls, *arguments, **keywords)
    if len(arguments) != 2:
        raise TypeError(f"{cls.__name__}() takes a name and the fields")
    members = [Member(name, form) for name, form in dict(arguments[1]).items()]
    return define_class(arguments[0], [cls], keywords, [], None, members)


def _call_enum(
    cls: type[enum.Enum], /, value: Any, names: Any = MISSING, *, type: Any = None, start: Any = MISSING
) -> Any:
    if cls not in classes.ENUM_BASES:
        if names is not MISSING:
            raise TypeError(f"{cls!r} takes one value")
        with to_host.host_code():
            return cls(to_host.export(value))
    if names is MISSING:
        raise TypeError(f"{cls.__name__}() takes a name and the members")
    pairs = list(names.items()) if isinstance(names, dict) else _names(names)
    if pairs and isinstance(pairs[0], str):
        pairs = [(name, classes.Auto() if start is MISSING else start + place) for place, name in enumerate(pairs)]
    members = [Member(name, value=member) for name, member in pairs]
    return define_class(value, [cls] if type is None else [type, cls], {}, [], None, members)


def _enum_value(member: enum.Enum) -> Any:
    value = clone(member.value)
    if not classes.is_immutable(value):
        raise TypeError(f"the value of `{type(member).__name__}.{member.name}` can change, so a plan cannot read it")
    return value


def _unique(cls: Any, /) -> Any:
    if not isinstance(cls, enum.EnumType):
        raise TypeError("write `@unique` above an enum")
    return enum.unique(cls)  # type: ignore[type-var]


_GENERICS: dict[str, type] = {
    **dict.fromkeys(["Collection", "Iterable", "Iterator", "List", "Sequence"], list),
    **dict.fromkeys(["Dict", "Mapping"], dict),
    "Counter": Counter,
    "DefaultDict": DefaultDict,
    "Deque": deque,
    "FrozenSet": PlanFrozenSet,
    "OrderedDict": OrderedDict,
    "Set": PlanSet,
    "Tuple": tuple,
    "Type": type,
}
_SPECIAL_FORMS = ("Annotated", "Any", "Callable", "Final", "Literal", "NotRequired", "Optional", "Required", "Union")
_SIGNS = {"Positive": "gt", "Negative": "lt", "NonNegative": "ge", "NonPositive": "le"}

_ABC = module(
    "collections.abc",
    Callable=Form("collections.abc.Callable", "Callable"),
    **{name: Form(f"collections.abc.{name}", _GENERICS[name]) for name in annotations.ABSTRACT},
)

MODULES = {
    **_ABC,
    **module(
        "typing",
        Entry("typing.cast", lambda typ, val: val),
        Entry("typing.get_args", lambda tp: (tp.arguments or ()) if isinstance(tp, Form) else (), Result.FROZEN),
        NamedTuple=Row,
        TypeAlias=Form("typing.TypeAlias", "TypeAlias"),
        TypedDict=Keyed,
        **{name: Form(f"typing.{name}", origin) for name, origin in _GENERICS.items()},
        **{name: Form(f"typing.{name}", name) for name in _SPECIAL_FORMS},
    ),
    **module("collections", Entry("collections.namedtuple", _namedtuple, Result.FROZEN), abc=_ABC["collections.abc"]),
    **module(
        "dataclasses",
        Entry("dataclasses.dataclass", _dataclass, Result.FROZEN),
        Entry("dataclasses.field", _dataclass_field, Result.FROZEN, calls=("default_factory",)),
        Entry("dataclasses.asdict", lambda obj: _unpack(clone(_data_record(obj, "asdict")), True), Result.NEW),
        Entry("dataclasses.astuple", lambda obj: _unpack(clone(_data_record(obj, "astuple")), False), Result.NEW),
        Entry("dataclasses.replace", _replace, Result.NEW),
        Entry("dataclasses.is_dataclass", _is_dataclass, Result.FROZEN),
        FrozenInstanceError=dataclasses.FrozenInstanceError,
    ),
    **module(
        "enum",
        Entry("enum.auto", lambda: classes.Auto(), Result.FROZEN),
        Entry("enum.unique", _unique, Result.FROZEN),
        **{base.__name__: base for base in classes.ENUM_BASES},
    ),
    **module(
        "pydantic",
        Entry("pydantic.Field", _model_field, Result.FROZEN, calls=("default_factory",)),
        Entry("pydantic.StringConstraints", lambda **options: _model_field(**options), Result.FROZEN),
        Entry("pydantic.ConfigDict", lambda **options: options, Result.NEW),
        Entry("pydantic.conlist", _conlist, Result.FROZEN),
        _constrainer("conint", int),
        _constrainer("confloat", float),
        _constrainer("condecimal", Decimal),
        _constrainer("constr", str),
        BaseModel=Model,
        ValidationError=ValidationError,
        EmailStr=_EMAIL,
        **{name: Form(name, name) for name in ("AnyUrl", "HttpUrl")},
        **{f"Strict{base.__name__.title()}": _constrained(base, strict=True) for base in (bool, int, float, str)},
        **{
            f"{sign}{base.__name__.title()}": _constrained(base, **{bound: 0})
            for sign, bound in _SIGNS.items()
            for base in (int, float)
        },
    ),
}

METHODS: Methods = {
    Model: table(
        *(Entry(f"BaseModel.{name}", _model_dump, Result.NEW) for name in ("model_dump", "dict")),
        *(Entry(f"BaseModel.{name}", _model_dump_json, Result.FROZEN) for name in ("model_dump_json", "json")),
        *(Entry(f"BaseModel.{name}", _model_copy, Result.NEW) for name in ("model_copy", "copy")),
    ),
    Row: table(
        Entry("NamedTuple._asdict", _row_fields, Result.NEW),
        Entry(
            "NamedTuple._replace",
            lambda row, /, **changes: construct(type(row), **_row_fields(row) | changes),
            Result.NEW,
        ),
    ),
    ValidationError: table(
        Entry("ValidationError.errors", _errors, Result.NEW),
        Entry("ValidationError.error_count", ValidationError.error_count, Result.FROZEN),
    ),
}

CLASS_MEMBERS: Members = {
    Model: table(
        *(Entry(f"BaseModel.{name}", _model_validate) for name in ("model_validate", "parse_obj")),
        *(
            Entry(f"BaseModel.{name}", _model_validate_json, Result.NEW)
            for name in ("model_validate_json", "parse_raw")
        ),
        Entry("BaseModel.model_json_schema", _model_json_schema, Result.NEW),
    ),
    Row: table(Entry("NamedTuple._make", lambda cls, iterable: construct(cls, *iterable), Result.NEW)),
}

CONSTRUCTORS: dict[type, Entry] = {
    Declared: Entry("record", _construct, Result.NEW),
    enum.Enum: Entry("Enum", _call_enum, Result.FROZEN),
}

PROPERTIES: Properties = {
    enum.Enum: {"name": lambda member: member.name, "value": _enum_value},
    Row: {"_fields": lambda row: records.field_names(type(row))},
    ValidationError: properties("title"),
}

PRELUDE: dict[str, object] = {"BaseModel": Model, "EmailStr": _EMAIL, "Enum": enum.Enum}
