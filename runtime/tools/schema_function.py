"""A function that takes JSON, with the signature that its schema describes.

The parameters are the properties of the schema and of its alternatives. Only their names are read at first. If the
schema admits other keys, one more parameter holds them all, so that a policy sees whatever the function is sent.
"""

import copy
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cached_property
from inspect import Parameter, Signature
from keyword import iskeyword
from types import NoneType
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from bactrian.policies.context import HostFunction, RunContext, unwrap_partials
from bactrian.tools.schema_document import HOLD_OTHERS, MAX_PARTS, MAX_TEXT, SchemaError, member
from bactrian.tools.schema_validation import conform
from bactrian.tools.schemas import SchemaTypes, properties_of, union


class SchemaFunction:
    def __init__(
        self, name: str, schema: Any, function: Callable[..., Any] | None, output: Any, types: SchemaTypes | None
    ) -> None:
        self.__name__, self.function, self._schema, self._output = name, function, schema, output
        self.types = types or SchemaTypes(schema, prefix=name)
        self._is_shared = types is not None
        flat = self.types.flatten(schema)
        if flat.get("type", "object") != "object":
            raise SchemaError("the arguments must be described by a schema of type `object`")
        self._choices = alternatives = list(self._alternatives())
        self._required = set(flat["required"]) - self.types.read_only(flat)
        self._properties = _properties(flat, alternatives)
        self._keys = _parameter_names(self._properties)
        for word, key in self._keys.items():
            try:
                self.types.check(self._properties[key])
            except SchemaError as error:
                raise type(error)(f"in `{word}`, {error}") from None
        self.types.check(schema)
        self.names = sorted(self._keys, key=lambda word: self._keys[word] not in self._required)
        self.rest: str | None = None
        """The parameter that holds the keys which the schema does not name."""
        is_free = not self._properties and not any(
            {"properties", *HOLD_OTHERS} & part.keys() for part in self.types.parts(schema)
        )
        if is_free or any(map(_invites_others, [flat, *alternatives])):
            self.rest = "extra"
            while self.rest in self._keys:
                self.rest += "_"
            self.names.append(self.rest)
        self.types.defer(self._build)

    def __call__(self, /, *positional: Any, **named: Any) -> Any:
        """For the host's own code, outside any run."""
        return self._callable(**self.as_sent(self.__signature__.bind(*positional, **named).arguments))

    def call(self, context: RunContext[Any], arguments: Mapping[str, Any]) -> Any:
        return self._host(context, **self.as_sent(arguments))

    @property
    def _callable(self) -> Callable[..., Any]:
        if self.function is None:
            raise TypeError(f"`{self.__name__}` has no function: the caller runs it")
        return self.function

    @cached_property
    def _host(self) -> HostFunction:
        return HostFunction(self._callable)

    @property
    def __signature__(self) -> Signature:
        self.types.built()
        return self._signature

    def as_sent(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Under the schema's own names."""
        named = {self._keys[word]: value for word, value in arguments.items() if word != self.rest}
        return {**((self.rest and arguments.get(self.rest)) or {}), **named}

    def validated(self, word: str, value: Any) -> Any:
        """One argument as JSON. Raises `TypeError` or `ValueError`."""
        if word == self.rest:
            return self._others(value)
        if value is None and self.__signature__.parameters[word].default is None:
            return None
        return conform(value, self._properties[self._keys[word]], self.types)

    def to_send(self, given: Mapping[str, Any]) -> set[str]:
        """Which of these validated arguments are sent. Raises as `validated` does if they do not go together."""
        sent = {word: value for word, value in given.items() if value is not None or self._takes_null(word)}
        conform(self.as_sent(sent), self._schema, self.types, convert=False)
        return set(sent)

    def is_left_out(self, word: str, value: Any) -> bool:
        """`None` means that, for an optional parameter that cannot be null."""
        return value is None and self._keys.get(word) not in self._required and not self._takes_null(word)

    def chosen_defaults(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """For each omitted parameter whose default is in alternatives, that of the one that `given` fits, or None."""
        sent, found = self.as_sent(given), dict[str, Any]()
        for word, key in self._keys.items() if self._choices else ():
            if word in given or self.__signature__.parameters[word].default is not None:
                continue
            for choice in self._choices:
                try:
                    default = self.validated(word, self.types.flatten(choice["properties"][key])["default"])
                    found.setdefault(word, None)
                    conform(sent, choice, self.types, convert=False)
                except (KeyError, TypeError, ValueError, SchemaError):
                    continue
                if found[word] not in (None, default):
                    raise TypeError(f"give `{word}` to `{self.__name__}`: its schema has several defaults for it")
                found[word] = default
        return found

    def _takes_null(self, word: str) -> bool:
        try:
            return word != self.rest and conform(None, self._properties[self._keys[word]], self.types) is None
        except (TypeError, ValueError):
            return False

    def _others(self, value: Any) -> Any:
        others = conform(value, {"type": ["object", "null"]}, self.types)
        # A policy's rule on a parameter must not be passed by another spelling of it. Some servers ignore case.
        declared = {spelling.casefold(): word for word, key in self._keys.items() for spelling in (word, key)}
        bound = unwrap_partials(self.function)[1]
        for key in others or ():
            if key in bound:
                raise TypeError(f"{key!r} cannot be given")
            if key.casefold() in declared:
                raise TypeError(f"{key!r} must be given as `{declared[key.casefold()]}`")
        return others

    def _alternatives(self) -> Iterator[dict[str, Any]]:
        pending, seen = [self._schema], set[int]()
        while pending:
            for part in self.types.parts(pending.pop(0), seen):
                found = [*member(part, "oneOf", list), *member(part, "anyOf", list)]
                found += [part[key] for key in ("then", "else") if key in part]
                found += member(part, "dependentSchemas", dict).values()
                pending += found
                yield from map(self.types.flatten, found)

    def _build(self) -> None:
        parameters = {word: self._parameter(word, key) for word, key in self._keys.items()}
        if self.rest:
            others = dict[str, Any] | None
            parameters[self.rest] = Parameter(self.rest, Parameter.KEYWORD_ONLY, default=None, annotation=others)
        if self._output is None:
            returns = Any
        elif self._is_shared:
            returns = self.types.annotation(self._output, f"{self.__name__} result")
        else:
            returns = self.types.within(self._output).annotation(self._output, "Result")
        self._signature = Signature([parameters[word] for word in self.names], return_annotation=returns)

    def _parameter(self, word: str, key: str) -> Parameter:
        schema = self._properties[key]
        annotation = self.types.annotation(schema, word)
        try:
            flat = self.types.flatten(schema)
        except SchemaError:
            flat = {}
        default = Parameter.empty if key in self._required else _default(flat.get("default"), annotation)
        note = flat.get("description")
        note = note[:MAX_TEXT] if note and isinstance(note, str) else self.types.description(schema)
        annotation = union([annotation, NoneType]) if default is None else annotation
        annotation = Annotated[annotation, Field(description=note)]
        return Parameter(word, Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)


def _invites_others(flat: Mapping[str, Any]) -> bool:
    """Silence does not, since a misspelt argument would then be sent without a word."""
    return bool(flat.get("patternProperties")) or any(flat.get(key) not in (None, False) for key in HOLD_OTHERS)


def _properties(flat: Mapping[str, Any], alternatives: list[dict[str, Any]]) -> dict[str, Any]:
    """One that only alternatives have may be what any of them says. It has a default if they agree on one."""
    own, others = properties_of(flat), dict[str, list[Any]]()
    for alternative in alternatives:
        for key, schema in properties_of(alternative).items():
            if own.get(key, True) is True:
                others.setdefault(key, []).append(schema)
    for key, schemas in others.items():
        schemas = [each for each in schemas if each is not True] or [True]
        defaults = [each["default"] for each in schemas if isinstance(each, Mapping) and "default" in each]
        agreed = {"default": defaults[0]} if defaults and defaults.count(defaults[0]) == len(schemas) else {}
        own[key] = schemas[0] if len(schemas) == 1 else {"anyOf": schemas, **agreed}
    return own


def _default(value: Any, annotation: Any) -> Any:
    """None for a default that its own type refuses, which is a common slip."""
    parts = [value]
    for part in parts:
        parts += part.values() if isinstance(part, dict) else part if isinstance(part, list) else ()
        if len(parts) > MAX_PARTS:
            return None
    try:
        return None if value is None else TypeAdapter(annotation).validate_python(copy.deepcopy(value))
    except (ValueError, TypeError, RecursionError):
        return None


def _parameter_names(keys: Collection[str]) -> dict[str, str]:
    """Each property by the name that plans and policies use. One that is valid as it stands is never displaced."""

    def is_usable(word: str) -> bool:
        # `Tool` would hide a parameter called `idempotency_key` and fill it in.
        return word.isascii() and word.isidentifier() and not iskeyword(word) and word != "idempotency_key"

    taken, names = set(filter(is_usable, keys)), {}
    for key in keys:
        word = key
        if not is_usable(key):
            word = re.sub(r"[^A-Za-z0-9_]+", "_", key).strip("_") or "argument"
            word = f"n{word}" if word[0].isdigit() else word
            while word in taken or not is_usable(word):
                word += "_"
            taken.add(word)
        names[word] = key
    return names
