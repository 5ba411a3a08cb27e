"""Tells whether dumping a record leaves each field in its own place."""

from functools import lru_cache
from typing import Any

from pydantic import BaseModel, PydanticUserError

from bactrian.interpreter.values.records import Record
from bactrian.interpreter.values.to_host import adapter, host_class

_REARRANGING = ("computed_fields", "root_model", "serialization_exclude_if", "serialize_by_alias")


def dumps_fieldwise(cls: type[Record]) -> bool:
    """False if code or settings of the host could mix, move or drop the parts of a dump according to their values."""
    try:
        return _is_plain(host_class(cls))
    except (TypeError, PydanticUserError):  # It has no schema to go by.
        return False


@lru_cache(maxsize=512)
def _is_plain(host: Any) -> bool:
    overridden = issubclass(host, BaseModel) and host.model_dump is not BaseModel.model_dump
    return not overridden and not _rearranges(adapter(host).core_schema)


def _rearranges(schema: Any) -> bool:
    if isinstance(schema, list | tuple):
        return any(map(_rearranges, schema))
    if not isinstance(schema, dict):
        return False
    # Pydantic's own serializers, for addresses and the like, each keep to their one value.
    serializer = schema["serialization"].get("function") if isinstance(schema.get("serialization"), dict) else None
    foreign = serializer is not None and not getattr(serializer, "__module__", "").startswith("pydantic.")
    return foreign or any(map(schema.get, _REARRANGING)) or any(map(_rearranges, schema.values()))
