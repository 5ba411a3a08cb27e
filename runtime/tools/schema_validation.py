"""Makes JSON of a value, and checks it against a schema with the `jsonschema` library.

Schemas come in many dialects, often mixed in one document, so each is first rewritten in that of 2020-12. Only known
keywords are carried over. The library thus meets no reference that it could fetch, and no pattern, which it would
match with no limit on time: `pattern` becomes a test of ours, and `patternProperties` becomes `properties` for the
keys that the value has. Every subschema that is applied counts against a limit.
"""

import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import cache, partial
from time import thread_time
from typing import Any

from pydantic_core import to_jsonable_python

from bactrian.interpreter.values.to_host import adapter
from bactrian.tools.schema_document import (
    HOLD_LIST,
    HOLD_ONE,
    SchemaDocument,
    SchemaError,
    member,
    required_in,
    resolve,
    types_in,
)

_STEPS, _STEPS_PER_PART = 50_000, 200
_MATCHING_SECONDS = 1.0
_MOST_REPEATS = 100_000
_ERRORS_SHOWN = 3
_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}
_SIZES = [f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties", "Contains")]
_KEPT: dict[str, tuple[type, ...]] = {
    **dict.fromkeys([*_BOUNDS, *_BOUNDS.values(), *_SIZES], (int, float)),
    "enum": (list,),
    "uniqueItems": (bool,),
}
_READ_AS: dict[str, type] = {"integer": int, "number": float, "boolean": bool, "string": str}
_Test = Callable[[Any, Any], Iterator[Any]]


def conform(value: Any, schema: Any, document: SchemaDocument, *, convert: bool = True) -> Any:
    """With `convert`, a value such as `"5"` becomes the number that its schema asks for. No error quotes a value."""
    try:
        check = _Check(document, schema, value)
        problems = check.problems()
        if problems and convert:
            for problem in _leaves(problems):
                check.convert(problem)
            problems = check.problems()
    except RecursionError:
        raise ValueError("it is nested too deep to be checked") from None
    except SchemaError as error:
        raise ValueError(f"its schema cannot be used: {error}") from None
    if not problems:
        return check.value
    leaves = list(_leaves(problems))
    kind = TypeError if all(each.validator == "type" for each in leaves) else ValueError
    raise kind("; ".join(list(dict.fromkeys(map(_describe, problems)))[:_ERRORS_SHOWN]))


@cache
def _validator() -> Any:
    from jsonschema import Draft202012Validator, validators

    def run(validator: Any, tests: list[_Test], value: Any, schema: Any) -> Iterator[Any]:
        for test in tests:
            yield from test(validator, value)

    # So that 2.0 is converted, and sent as 2.
    types = Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int)
    extend: Any = validators.extend
    keywords = {"tests": run, "$ref": lambda validator, reference, value, schema: schema["enter"](validator, value)}
    return extend(Draft202012Validator, keywords, type_checker=types)


class _Check:
    """One value against one schema."""

    def __init__(self, document: SchemaDocument, schema: Any, value: Any) -> None:
        self._document = document
        self._steps, self._seconds = _STEPS, _MATCHING_SECONDS
        self._keys: dict[str, None] = {}
        self._declared: set[str] = set()
        self._takes_bytes = False
        self._names: dict[tuple[int, frozenset[str]], str] = {}
        self._definitions: dict[str, Any] = {}
        self._pending: list[tuple[str, Any, frozenset[str]]] = []
        self._entered: set[tuple[str, int]] = set()
        self.value = self._json(value)
        self._root = self._refer(schema, frozenset())
        while self._pending:
            name, target, excused = self._pending.pop()
            self._definitions[name] = self._rewrite(target, excused)
        if not self._takes_bytes:
            self.value = to_jsonable_python(self.value)

    def problems(self) -> list[Any]:
        return list(_validator()({**self._root, "$defs": self._definitions}).iter_errors(self.value))

    def convert(self, problem: Any) -> None:
        if problem.validator != "type" or not isinstance(problem.instance, str | bytes | int | float):
            return
        holder = whole = [self.value]
        steps: list[Any] = [0, *problem.absolute_path]
        *path, last = steps
        for step in path:
            holder = holder[step]
        kinds = {*problem.validator_value, *(["integer"] if "number" in problem.validator_value else [])}
        for kind in filter(kinds.__contains__, _READ_AS):
            with suppress(ValueError):
                if holder[last] is problem.instance:
                    holder[last] = self._json(adapter(_READ_AS[kind]).validate_python(problem.instance))
                break
        self.value = whole[0]

    def _json(self, value: Any) -> Any:
        """Bytes are left, for a file in a request."""
        self._steps += _STEPS_PER_PART
        if type(value) is float and not math.isfinite(value):
            raise ValueError("JSON has no infinity and no NaN")
        if value is None or type(value) in (str, int, float, bool, bytes):
            return value
        if isinstance(value, dict):
            keys = [key if type(key) is str else next(iter(to_jsonable_python({key: 0}))) for key in value]
            self._keys |= dict.fromkeys(keys)
            return dict(zip(keys, map(self._json, value.values()), strict=True))
        if isinstance(value, list | tuple | set | frozenset):
            return list(map(self._json, value))
        return self._json(to_jsonable_python(value))

    def _refer(self, target: Any, excused: frozenset[str]) -> dict[str, Any]:
        if (key := (id(target), excused)) not in self._names:
            self._names[key] = str(len(self._names))
            self._pending.append((self._names[key], target, excused))
        return {"$ref": f"#/$defs/{self._names[key]}", "enter": partial(self._enter, self._names[key])}

    def _enter(self, name: str, validator: Any, value: Any) -> list[Any]:
        """A parent lists its children, and each child includes its parent. The second visit adds nothing."""
        if (visit := (name, id(value))) in self._entered:
            return []
        self._entered.add(visit)
        try:
            return list(validator.descend(value, self._definitions[name]))
        finally:
            self._entered.remove(visit)

    def _step(self, *_: Any) -> Iterator[Any]:
        self._steps -= 1
        if self._steps < 0:
            raise ValueError("its schema takes too long to check")
        return iter(())

    def _rewrite(self, schema: Any, excused: frozenset[str] = frozenset()) -> Any:
        """`excused` are the read-only properties of the object that this schema is one part of."""
        self._step()
        if isinstance(schema, bool):
            return schema
        excused |= self._document.read_only(self._document.flatten(schema))
        new: dict[str, Any] = {"tests": [self._step]}
        new |= {key: value for key, value in schema.items() if type(value) in _KEPT.get(key, ())}
        new |= {key: self._rewrite(schema[key]) for key in HOLD_ONE if isinstance(schema.get(key), Mapping | bool)}
        for key in filter(schema.get, HOLD_LIST):
            inherited = frozenset() if key == "prefixItems" else excused
            new[key] = [self._rewrite(each, inherited) for each in member(schema, key, list)]
        if isinstance(schema.get("items"), list):
            new["prefixItems"] = list(map(self._rewrite, schema["items"]))
            new["items"] = self._rewrite(schema.get("additionalItems", True))
        if "$ref" in schema:
            new |= self._refer(resolve(schema["$ref"], self._document.document), excused)
        self._rewrite_scalar(schema, new)
        self._rewrite_object(schema, new, excused)
        if isinstance(schema.get("discriminator"), Mapping):
            self._discriminate(schema, new, excused)
        return {"if": {"type": "null"}, "else": new} if schema.get("nullable") is True else new

    def _rewrite_scalar(self, schema: Mapping[str, Any], new: dict[str, Any]) -> None:
        if "const" in schema:
            new["const"] = schema["const"]
        if (kinds := types_in(schema)) == ["string"] and schema.get("format") == "binary" and self._document.is_openapi:
            self._takes_bytes = True
            new["tests"].append(_test(object, lambda value: isinstance(value, bytes | str), "must be bytes or text"))
        elif kinds:
            new["type"] = kinds
        for bound, exclusive in _BOUNDS.items():
            if schema.get(exclusive) is True and bound in new:
                new[exclusive] = new.pop(bound)
        if isinstance(pattern := schema.get("pattern"), str):
            new["tests"].append(_test(str, partial(self._matches, pattern), f"must match {pattern!r:.200}"))
        unit: Any = schema.get("multipleOf")
        if type(unit) in (int, float) and 0 < unit < math.inf:
            # The library divides floats, and so finds that 19.99 is no multiple of 0.01.
            is_multiple = partial(_is_multiple, Fraction(str(unit)))
            new["tests"].append(_test(int | float, is_multiple, f"must be a multiple of {unit}"))

    def _rewrite_object(self, schema: Mapping[str, Any], new: dict[str, Any], excused: frozenset[str]) -> None:
        # Only the keys that the value has matter, which spares most of a large schema.
        declared = member(schema, "properties", dict)
        self._declared.update(declared)
        new["tests"].append(partial(self._spelling, declared))
        properties = {key: self._rewrite(each) for key, each in declared.items() if key in self._keys}
        for pattern, each in member(schema, "patternProperties", dict).items():
            rewritten = self._rewrite(each)
            for key in filter(partial(self._matches, pattern), self._keys):
                properties[key] = {"allOf": [properties.get(key, True), rewritten]}
        new["properties"] = properties
        new["required"] = [key for key in required_in(schema) if key not in excused]
        new["dependentSchemas"] = {
            key: {"required": each} if isinstance(each, list) else self._rewrite(each, excused)
            for keyword in ("dependencies", "dependentSchemas")
            for key, each in member(schema, keyword, dict).items()
        }
        new["dependentRequired"] = member(schema, "dependentRequired", dict)

    def _spelling(self, declared: Mapping[str, Any], _: Any, value: Any) -> Iterator[Any]:
        """A server that ignores case would take `TO` for the `to` that a policy judged. No alternative excuses it."""
        others = {key.casefold() for key in value.keys() - self._declared} if isinstance(value, dict) else ()
        for key in declared if others else ():
            if key.casefold() in others:
                raise ValueError(f"a key must be spelt `{key:.80}`")
        return iter(())

    def _discriminate(self, schema: Mapping[str, Any], new: dict[str, Any], excused: frozenset[str]) -> None:
        """A value whose tag names a schema must meet that one, whether or not it also meets others."""
        tag, choices = member(schema["discriminator"], "propertyName", str), [*filter(new.get, ("oneOf", "anyOf"))]
        listed = [each for key in choices for each in schema[key] if isinstance(each, Mapping) and "$ref" in each]
        references = {each["$ref"].rpartition("/")[2]: each["$ref"] for each in listed}
        references |= member(schema["discriminator"], "mapping", dict)

        def tagged(names: list[str]) -> dict[str, Any]:
            return {"type": "object", "required": [tag], "properties": {tag: {"enum": names}}}

        cases, known = [], []
        for name, reference in references.items():
            with suppress(SchemaError):  # The tag is then judged as if there were no mapping.
                path = reference if "/" in str(reference) else f"#/components/schemas/{reference}"
                target = resolve(path, self._document.document)
                cases.append({"if": tagged([name]), "then": self._refer(target, excused)})
                known.append(name)
        untagged = {"if": tagged(known), "else": {key: new.pop(key) for key in choices}}
        new["allOf"] = [*new.get("allOf", []), *cases, untagged]

    def _matches(self, pattern: str, text: str) -> bool:
        """A pattern that cannot be compiled is left to whoever receives the call."""
        started = thread_time()
        try:
            if self._seconds <= 0:
                raise TimeoutError
            compiled = _compiled(pattern)
            return compiled is None or compiled.search(text, timeout=self._seconds) is not None
        except TimeoutError:
            raise ValueError(f"the pattern {pattern!r:.200} took too long to match") from None
        finally:
            self._seconds -= thread_time() - started


def _compiled(pattern: str) -> Any:
    """As JavaScript reads it: `$` is the very end, and `\\d` and `\\w` are ASCII."""
    import regex

    # The compiler writes out each counted repeat, and cannot be interrupted.
    counts = re.findall(r"(\)?)\{(\d{1,20})", pattern)
    of_groups = math.prod(max(1, int(count)) for group, count in counts if group)
    if of_groups * max(1, sum(int(count) for group, count in counts if not group)) > _MOST_REPEATS:
        return None
    pattern = re.sub(r"\\.|\[(?:\\.|[^\]\\])*\]?|\$", lambda part: r"\Z" if part[0] == "$" else part[0], pattern)
    try:
        return regex.compile(pattern, regex.UNICODE if "\\p{" in pattern.lower() else regex.ASCII)
    except (regex.error, ValueError, OverflowError, KeyError):
        return None


def _is_multiple(unit: Fraction, number: float) -> bool:
    return isinstance(number, bool) or Fraction(str(number)) % unit == 0


def _test(kind: Any, holds: Callable[[Any], bool], message: str) -> _Test:
    from jsonschema import ValidationError

    return lambda _, value: iter([ValidationError(message)] if isinstance(value, kind) and not holds(value) else [])


def _leaves(problems: list[Any]) -> Iterator[Any]:
    for problem in problems:
        yield from _leaves(problem.context) if problem.context else [problem]


def _describe(problem: Any) -> str:
    keyword, wanted = problem.validator, problem.validator_value
    if problem.context:
        return f"fits no alternative ({'; '.join(list(dict.fromkeys(map(_describe, problem.context)))[:6]):.600})"
    if keyword in ("tests", "required", "dependentRequired", "additionalProperties", "unevaluatedProperties"):
        text = f"{problem.message:.300}"
    elif keyword == "type":
        text = f"must be of type {wanted if isinstance(wanted, str) else ' or '.join(wanted)}"
    elif keyword in (*_KEPT, "const"):
        text = f"must meet `{keyword}`: {json.dumps(wanted, default=str, ensure_ascii=False):.300}"
    else:
        text = {"oneOf": "fits more than one alternative", None: "is not allowed"}.get(
            keyword, f"must meet `{keyword}`"
        )
    return ": ".join([*map(str, problem.absolute_path), text])
