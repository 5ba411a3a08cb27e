"""A variable that a plan left to the next, as text and back, with its labels.

The text is a checksum, a space, and what `codec` makes of two things: the definitions of the plan's own classes that
the variable needs, and the variable. Loading runs no plan and imports nothing. A function of the library is stored as
its path, a class of the host as its name, and a class of a plan as the digest of its definition. Variables that are
loaded with one `shared` table get one class for one digest. The table is not the process's, because a class keeps the
validators that were built for it, and a plan that found them built would be charged less than its replay.

Each variable is a tree, since the monitor copies it (see `monitor/saved_variables.py`).
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, fields
from enum import Enum
from functools import partial
from hashlib import sha256
from typing import Any
from uuid import uuid4

from bactrian.grammar.errors import BactrianError
from bactrian.interpreter.host import Kept
from bactrian.interpreter.labels import CLEAN, LabelTree
from bactrian.interpreter.library.entry import Entry
from bactrian.interpreter.library.paths import at_path, path_of
from bactrian.interpreter.library.prelude import Marker
from bactrian.interpreter.library.regex import Match, Pattern
from bactrian.interpreter.objects import DROPPED, UNBOUND
from bactrian.interpreter.values.annotations import FieldOptions, Form, make_form
from bactrian.interpreter.values.classes import Auto, DataclassOptions, define_again, definition_of, is_defined_by_plan
from bactrian.interpreter.values.defaults import constant_defaults
from bactrian.interpreter.values.mappings import DefaultDict
from bactrian.interpreter.values.records import MISSING, Declared, Field, Record, Row, field_names, new_record, new_row
from bactrian.journal import codec
from bactrian.journal.class_names import UnknownClass, find_class, outline, remember
from bactrian.journal.label_trees import flatten, unflatten, whole_label
from bactrian.policies.values import LongText


class UnreadableVariable(BactrianError):
    """The text of a stored variable is damaged, or needs a class that this process does not have."""


def dump(variable: object) -> str:
    """One of `Outcome.variables()`. What has no name that another process would know is stored as dropped."""
    writer = _Writer()
    try:
        encoded = codec.encode(variable, writer.describe)
    except _Nameless:
        return dump(Kept(DROPPED, LabelTree(whole_label(variable.labels) if isinstance(variable, Kept) else CLEAN)))
    body = "\n".join([*writer.definitions, encoded])
    return f"{_digest(body)} {body}"


def load(
    text: str,
    classes: Mapping[str, type],
    shared: dict[Hashable, Any],
    adds: Callable[[str], bool] = lambda field: True,
) -> object:
    """`classes` are the tools' types. `shared` starts empty, and is the same for all variables that may meet.

    `adds` says whether records are to get a field, spelled `Class.name`, that their class has gained since.
    """
    checksum, _, body = text.partition(" ")
    if checksum != _digest(body):
        raise UnreadableVariable("its stored text is damaged")
    *definitions, encoded = body.split("\n")
    makers = _makers(classes, shared) | {"host record": partial(_with_new_fields, adds)}
    try:
        for definition in definitions:
            if (digest := _digest(definition)) not in shared:
                shared[digest] = define_again(*codec.decode(definition, classes, None, makers))
        return codec.decode(encoded, classes, None, makers)
    except UnknownClass as error:
        raise UnreadableVariable(f"it needs a class that is gone or has changed: {error}") from None
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise UnreadableVariable(f"this version cannot read it: {type(error).__name__}: {error}") from None


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class _Found:
    """Takes the place of the engine's match, which only another search could make."""

    string: Any
    spans: list[tuple[int, int]]
    pos: int
    endpos: int
    lastindex: int | None

    @staticmethod
    def parts(match: Match) -> list[Any]:
        found, groups = match.found, range(match.re.groups + 1)
        return [match.re, found.string, list(map(found.span, groups)), found.pos, found.endpos, found.lastindex]

    def span(self, group: int = 0) -> tuple[int, int]:
        return self.spans[group]

    def group(self, group: int = 0) -> Any:
        start, end = self.spans[group]
        return None if start < 0 else self.string[start:end]


def _form(name: str, origin: Any, arguments: tuple[Any, ...] | None) -> Form:
    return Form(name, origin) if arguments is None else make_form(name, origin, arguments)


def _getter(name: str, bound: tuple[Any, ...]) -> Any:
    make = at_path(name).run
    return make(bound[0], *bound[1], **dict(bound[2])) if name == "operator.methodcaller" else make(*bound)


def _with_new_fields(
    adds: Callable[[str], bool], cls: type[Record], held: dict[str, Any], given: frozenset[str]
) -> Record:
    if added := [name for name in field_names(cls) if name not in held and adds(f"{cls.__name__}.{name}")]:
        held |= constant_defaults(cls.__shape__.host, added)
        held = {name: held[name] for name in field_names(cls) if name in held} | held
    return new_record(cls, held, given)


_SENTINELS = {"unbound": UNBOUND, "dropped": DROPPED, "missing": MISSING}
_KINDS: dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "counter": (Counter, lambda value: [dict(value)], Counter),
    "ordered": (OrderedDict, lambda value: [dict(value)], OrderedDict),
    "defaultdict": (DefaultDict, lambda value: [value.default_factory, dict(value)], DefaultDict),
    "deque": (deque, lambda value: [list(value), value.maxlen], deque),
    "range": (range, lambda value: [value.start, value.stop, value.step], range),
    "pattern": (Pattern, lambda value: [value.pattern, value.flags], at_path("re.compile").run),
    "match": (Match, _Found.parts, lambda pattern, *found: Match(pattern, _Found(*found))),
    "form": (Form, lambda value: [value.name, value.origin, value.arguments], _form),
    "field": (
        Field,
        lambda value: [{each.name: getattr(value, each.name) for each in fields(Field)}],
        lambda parts: Field(**parts),
    ),
    "field options": (FieldOptions, lambda value: [value.field, value.from_factory], FieldOptions),
    "dataclass options": (DataclassOptions, lambda value: [value.config], DataclassOptions),
    "auto": (Auto, lambda value: [], Auto),
    "long text": (LongText, lambda value: [value.kind, value.digest], LongText),
}
_NAMES = {kind[0]: name for name, kind in _KINDS.items()}


class _Nameless(Exception):
    """The value is something like `type(iter([]))`."""


class _Writer:
    def __init__(self) -> None:
        self.definitions: list[str] = []
        """Each comes after those that it needs."""
        self._digests: dict[type, str] = {}

    def describe(self, value: Any) -> tuple[str, list[Any]] | None:
        kind = type(value)
        if isinstance(value, Record | Row | Enum):
            if not is_defined_by_plan(kind):
                return None
            if isinstance(value, Record):
                return "own record", [kind, value.__dict__, sorted(value.__given__)]
            return ("own member", [kind, value.name]) if isinstance(value, Enum) else ("own row", [kind, list(value)])
        if kind in _NAMES:
            return _NAMES[kind], _KINDS[_NAMES[kind]][1](value)
        if path := path_of(value):
            return "library", [path]
        match value:
            case type():
                return self._describe_class(value)
            case Kept():
                rest = value.size, value.has_factory, value.definitions, value.is_alias
                return "kept", [value.value, flatten(value.labels), *rest]
            case Entry(bound=(_, *_)):
                return "getter", [value.name.removesuffix("()"), value.bound]
            case Marker():
                value.token = getattr(value, "token", None) or uuid4().hex
                return "marker", [value.token]
        for name, sentinel in _SENTINELS.items():
            if value is sentinel:
                return "sentinel", [name]
        raise _Nameless

    def _describe_class(self, cls: type) -> tuple[str, list[Any]]:
        if is_defined_by_plan(cls):
            if cls not in self._digests:
                self.definitions.append(definition := codec.encode(definition_of(cls), self.describe))
                self._digests[cls] = _digest(definition)
            return "own class", [self._digests[cls]]
        if not issubclass(cls, Declared | Enum):
            raise _Nameless
        return "host class", [remember(cls), outline(cls)]


def _makers(classes: Mapping[str, type], shared: dict[Hashable, Any]) -> dict[str, Callable[..., Any]]:
    def marker(token: str) -> Any:
        (made := Marker()).token = token
        return shared.setdefault((Marker, token), made)

    return {
        **{name: kind[2] for name, kind in _KINDS.items()},
        "kept": lambda value, labels, *rest: Kept(value, unflatten(labels[0], labels[1], shared), *rest),
        "own record": lambda cls, held, given: new_record(cls, held, frozenset(given)),
        "own row": new_row,
        "own member": lambda cls, name: cls[name],
        "own class": shared.__getitem__,
        "host class": lambda name, members: find_class(name, members, classes),
        "library": at_path,
        "getter": _getter,
        "marker": marker,
        "sentinel": _SENTINELS.__getitem__,
    }
