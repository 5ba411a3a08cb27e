"""Finds the type that a run is to return, in whichever process takes the run up or reads it.

The journal holds the type's JSON schema, and the name of each class in it. The first of these that can be had is used:

1. the very type that was given, if this process began the run lately;
2. the schema's outline around the host's classes, if each is loaded and still has its schema. Nothing is imported;
3. classes made from the schema. They lack the host's validators, and never reach the host, which gets plain data.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache, partial
from threading import Lock
from typing import Any, NamedTuple, TypedDict

from pydantic import PydanticUserError, TypeAdapter

from bactrian.interpreter.labels import Label
from bactrian.interpreter.values.records import Declared
from bactrian.journal import class_names
from bactrian.journal.events import digest
from bactrian.journal.ids import DefaultId
from bactrian.journal.journal import Journal
from bactrian.journal.kinds import Fields, Kind, Nothing
from bactrian.journal.schema_classes import Rebuilder, StoredClass, is_rebuilt
from bactrian.returned import Returned

_RUNS_HELD = 10_000
_held: dict[str, Any] = {}
_lock = Lock()


class StoredType(TypedDict):
    name: str
    schema: Fields
    classes: dict[str, StoredClass]
    """By their keys in the schema's `$defs`."""


class Validation(TypedDict):
    data: Any
    problem: str | None


VALIDATION = Kind[DefaultId, Nothing, Validation]("validation")
"""A plan offered a value for its run. A replay keeps to this verdict, since it may lack the validators that gave it."""


class Found(NamedTuple):
    annotation: Any
    is_hosts: bool


def hold(run_id: str, annotation: Any) -> None:
    with _lock:
        _held.setdefault(run_id, annotation)
        if len(_held) > _RUNS_HELD:
            del _held[next(iter(_held))]


def fingerprint(cls: type) -> str:
    """Of the class's schema. It survives a change of wording."""

    def unworded(node: Fields) -> Fields:
        return {key: part for key, part in node.items() if key not in ("title", "description") or type(part) is not str}

    schema = json.loads(json.dumps(TypeAdapter(cls).json_schema(by_alias=False)), object_hook=unworded)
    return digest(json.dumps(schema, sort_keys=True))[:16]


def type_of(journal: Journal, classes: Mapping[str, type]) -> Found | None:
    """None for a run that is to return nothing. `classes` are those of the tools."""
    given: Mapping[str, Any] = journal.first.values
    if not (stored := given.get("returns")):
        return None
    if (held := _held.get(journal.run_id)) is not None:
        return Found(held, True)
    with suppress(class_names.UnknownClass):
        loaded = {key: _loaded(each, classes) for key, each in stored["classes"].items()}
        return Found(Rebuilder(stored["schema"], stored["classes"], loaded).whole(), True)
    return Found(_rebuilt(json.dumps(stored)), False)


def _loaded(stored: StoredClass, classes: Mapping[str, type]) -> type:
    def real(cls: type) -> Any:
        return cls.__shape__.host if issubclass(cls, Declared) else cls

    def fits(cls: type) -> bool:
        with suppress(PydanticUserError):
            return bool(host := real(cls)) and not is_rebuilt(host) and fingerprint(host) == stored["fingerprint"]
        return False

    found: type = real(class_names.find(stored["name"], fits, classes, None))
    return found


@lru_cache(maxsize=256)
def _rebuilt(text: str) -> Any:
    stored = json.loads(text)
    return Rebuilder(stored["schema"], stored["classes"], {}).whole()


def restored(found: Found | None, data: Any) -> Any:
    if not (found and found.is_hosts):
        return deepcopy(data)
    return TypeAdapter(found.annotation).validate_json(json.dumps(data), by_alias=False, by_name=True)


def stored_answer(journal: Journal, label: Label) -> Returned:
    """Of a run that ended with one."""
    data = journal.every(VALIDATION)[-1].values["data"]
    return Returned(data, label, partial(restored, type_of(journal, {}), data))
