"""The values that a host gives a run beside its request or plan.

An input is copied and written down when the run is made, and is from then on a variable like those that an earlier plan
leaves, with one label for the whole of it.

INVARIANT blind: what the planner is told of an input comes from its name and from classes of the host. So if an
outsider may have written it, its members are never looked at, and all that JSON can hold has one spelling.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from keyword import iskeyword
from types import GenericAlias, NoneType
from typing import Any
from unicodedata import normalize

from pydantic import TypeAdapter, ValidationError

from bactrian.grammar.errors import BactrianError
from bactrian.interpreter import library
from bactrian.interpreter.analysis.inputs import Input, before_declaration, declared_in
from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.host import Kept, ToolRef
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Source, input_origin
from bactrian.interpreter.limits import Limits
from bactrian.interpreter.run import Environment
from bactrian.interpreter.values.records import can_mirror, mirror
from bactrian.interpreter.values.to_host import adopt, given_as_json
from bactrian.journal import codec, variables
from bactrian.journal.journal import Journal
from bactrian.journal.kinds import Fields
from bactrian.journal.records import label_fields, recorded_label
from bactrian.policies.built_in import TABLE
from bactrian.policies.values import reader_set
from bactrian.tools.annotations import as_identifier, classes_in, describe_class, spell_as_held
from bactrian.tools.registry import Toolbox

_JSON = (str, int, float, bool, list, dict, NoneType)
_ANY_JSON = "str | int | float | bool | list | dict | None"


class InputError(BactrianError, ValueError):
    """An input has a name or a size that no run could take."""


class Untrusted:
    """An input that an outsider may have written, such as a mail, a ticket or an upload.

    Only the user may read it, unless it is `public` or has `readers`. `type` is shown to the planner, and the value
    must have it. Without one, the planner cannot tell text from the other things that JSON can hold.
    """

    __slots__ = ("_label", "_names_readers", "_type", "_value")

    def __init__(
        self,
        value: object,
        *,
        type: Any = None,
        readers: Iterable[str] | None = None,
        public: bool = False,
        tags: Iterable[str] = (),
    ) -> None:
        if public and readers is not None:
            raise ValueError("give `readers` or `public=True`, and not both")
        audience = reader_set(_texts("readers", () if readers is None else readers))
        self._label = Label(readers=None if public else audience, tags=frozenset(_texts("tags", tags)))
        self._value, self._type, self._names_readers = value, type, readers is not None

    def __repr__(self) -> str:
        return "Untrusted(...)"


def _texts(option: str, given: Iterable[str]) -> list[str]:
    texts = list(given)
    if isinstance(given, str) or not all(isinstance(each, str) for each in texts):
        raise TypeError(f"`{option}` takes a list of strings")
    return texts


def record_inputs(
    inputs: Mapping[str, Any] | None, plan: str | None, limits: Limits, toolbox: Toolbox | None
) -> Fields:
    """As a journal holds them. Raises `TypeError` or `ValueError` for one that no run could take."""
    if not isinstance(inputs, Mapping | None):
        raise TypeError(f"`inputs` takes a dictionary of values by name, not {type(inputs).__name__}")
    if not isinstance(plan, str | None):
        raise TypeError(f"a plan must be text, not {type(plan).__name__}")
    recorded, room = {}, limits.memory
    declared = declared_in(plan) if plan and inputs else ()
    for name, given in (inputs or {}).items():
        # The check of a given plan rejects it for an input that it cannot read.
        if not isinstance(name, str) or (plan is None and not _is_variable(name)):
            raise InputError(f"an input cannot be named {name!r:.80}; give it the name of a Python variable")
        if plan is None and (problem := clash([name], toolbox)):
            raise InputError(problem)
        try:
            recorded[name] = _record(name, given, room, is_declared=name in declared)
        except Exhausted:
            raise InputError(
                f"the input `{name}` is too large; if that is expected, raise `Limits(memory=...)`"
            ) from None
        room -= recorded[name]["size"]
    return recorded


def _is_variable(name: str) -> bool:
    return name.isidentifier() and not iskeyword(name) and normalize("NFKC", name) == name


def clash(names: Iterable[str], toolbox: Toolbox | None) -> str | None:
    """Says which of these names means something else to a plan."""
    tools = {*(toolbox.tools if toolbox else ()), *(name for row in TABLE for name in row.spellings)}
    for name in names:
        if name in tools or name in library.BUILTINS or name.startswith("__"):
            return f"an input cannot be named `{name}`, which is the name of a tool or a built-in"
    return None


def _record(name: str, given: object, room: int, *, is_declared: bool) -> Fields:
    untrusted = given if isinstance(given, Untrusted) else None
    value = untrusted._value if untrusted else given
    held, size = _adopted(name, value, room, is_declared=is_declared)
    annotation: Any = type(value) if _is_hosts(type(value)) else type(held)
    if not untrusted and isinstance(value, list) and len(members := set(map(type, value))) == 1:
        annotation = GenericAlias(list, tuple(members)) if all(map(_is_hosts, members)) else annotation
    label = least = CLEAN
    spelled = _ANY_JSON if untrusted and annotation in _JSON else spell_as_held(annotation)
    if untrusted:
        label = Label(frozenset({input_origin(name)}), untrusted._label.readers, untrusted._label.tags)
        # Readers are often data, such as a mail's sender, and the planner is told what the forecast finds.
        least = Label(label.origins, None, label.tags) if untrusted._names_readers else label
        if untrusted._type is not None:
            annotation, spelled = untrusted._type, spell_as_held(untrusted._type)
            try:
                TypeAdapter(annotation).validate_python(value, strict=True)
            except ValidationError:
                raise TypeError(f"the input `{name}` does not have its type, `{spelled}`") from None
    classes = {} if is_declared else classes_in(annotation, f"the input `{name}`")
    return {
        "value": codec.encode(held),
        "size": size,
        "label": label_fields(label),
        "least": label_fields(least),
        "type": spelled,
        "definitions": list(map(describe_class, classes)),
        "classes": {
            as_identifier(cls.__name__): variables.dump(cls if issubclass(cls, Enum) else mirror(cls))
            for cls in classes
        },
    }


def _is_hosts(cls: type) -> bool:
    return issubclass(cls, Enum) or can_mirror(cls)


def _adopted(name: str, value: object, room: int, *, is_declared: bool) -> tuple[Any, int]:
    try:
        return adopt(value, room)
    except TypeError as error:
        if f"`{Untrusted.__name__}`" in str(error):
            raise TypeError(f"the input `{name}` has an `Untrusted` inside it; wrap the whole input instead") from None
        if is_declared:  # The declaration may make something of its text.
            return adopt(given_as_json(value), room)
        raise TypeError(f"the input `{name}` cannot be used: {error}") from None


@dataclass(frozen=True, slots=True)
class Inputs:
    """Those of one run, as its plans get them."""

    given: dict[str, Input] = field(default_factory=dict)
    classes: dict[str, object] = field(default_factory=dict)
    """The host's classes in their types, by the names that plans use."""
    stubs: list[str] = field(default_factory=list)
    """All that a planner is told."""

    @classmethod
    def read(cls, recorded: Fields, classes: Mapping[str, type], plan: str | None) -> "Inputs":
        """Raises `UnknownClass` or `UnreadableVariable` if this process lacks a class."""
        declared = declared_in(plan) if plan and recorded else ()
        inputs = cls(stubs=list(dict.fromkeys(text for each in recorded.values() for text in each["definitions"])))
        for name, each in recorded.items():
            try:
                value = codec.decode(each["value"], classes)
            except codec.UnknownClass:
                if name not in declared:
                    raise
                value = codec.decode(each["value"])  # As plain data, to which the declaration gives a class.
            label = recorded_label(each["label"])
            if not label.trusted:
                label = Label(label.origins, label.readers, label.tags, (Source(input_origin(name), "", 0, label),))
            kept = Kept(value, LabelTree(CLEAN if label.trusted else label), each["size"])
            inputs.given[name] = Input(kept, recorded_label(each["least"]))
            inputs.classes.update({key: variables.load(text, classes, {}) for key, text in each["classes"].items()})
            inputs.stubs.append(f"{name}: {each['type']}{'' if label.trusted else '  # untrusted'}")
        return inputs

    @classmethod
    def of(cls, journal: Journal, classes: Mapping[str, type]) -> "Inputs":
        work = journal.first.values
        # An earlier release stored only JSON, which is trusted, and for a plan's declarations alone.
        if plain := work["inputs"]:
            return cls({name: Input(Kept(value, LabelTree(CLEAN)), CLEAN) for name, value in plain.items()})
        try:
            return cls.read(work.get("variables", {}), classes, work["plan"])
        except (codec.UnknownClass, variables.UnreadableVariable) as error:
            raise journal.mismatch(f"an input needs a class that this process does not have: {error}") from None

    def offered_to(self, plan: str, environment: Environment) -> Environment:
        """For a plan that came with them. Those that it declares are named only once they have their types."""
        if not self.given:
            return environment
        declared = declared_in(plan)
        hidden = {before_declaration(name): given for name, given in self.given.items() if name in declared}
        tools = {name for name, each in environment.names.items() if isinstance(each, ToolRef)}
        plain = {
            name: given._replace(must_be_used=True, is_shadowed=name in tools or bool(clash([name], None)))
            for name, given in self.given.items()
            if name not in declared
        }
        names = self.classes | dict(environment.names) | {name: given.kept for name, given in (hidden | plain).items()}
        attributes = ("*",) if plain else environment.attributes
        return replace(environment, names=names, inputs=hidden | plain, untold=hidden.keys(), attributes=attributes)


def labels_of(journal: Journal) -> list[Label]:
    return [recorded_label(each["label"]) for each in journal.first.values.get("variables", {}).values()]
