"""Puts what a run waits for into an MCP form, and reads the reply.

A form is a flat object of texts, numbers, booleans and choices. A question whose schema is a record gets a field for
each of its parts; any other gets one field. What a form has no field for is typed as JSON. A batch of calls gets a
tick box for each.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from mcp import types

from bactrian.forms import Field, Schema, spelled
from bactrian.grammar.diagnostics import visible
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal.approvals import Answer, Response
from bactrian.results import ApprovalRequest

_WHOLE = "answer"
_BOUNDS = ("minLength", "maxLength", "minimum", "maximum")
_FORMATS = ("email", "uri", "date", "date-time")
# What opens an image, a link's target or an HTML tag. An address in angle brackets loads nothing.
_MARKUP = re.compile(r"(?<=!)\[|(?<=\])\(|<(?=[A-Za-z/!?])(?![\w.+-]+@[\w.-]+>)")


def message(requests: Sequence[ApprovalRequest]) -> str:
    if len(requests) == 1:
        return _wording(requests[0])
    heading = f"{len(requests)} calls need approval. They are made in order, and the run stops at one that you refuse."
    return "\n\n".join([heading, *(f"{number}. {_wording(each)}" for number, each in enumerate(requests, 1))])


def _wording(request: ApprovalRequest) -> str:
    """Nothing is cut, since an approval covers all of it. `repr` keeps a value from forging another line."""
    reasons = [f"    {line if line.isprintable() else repr(line)}" for line in request.reason.split("\n")]
    if request.schema is None:
        heading = f"Allow this call of `{request.tool}`?"
        lines = [f"    {name} = {to_json(value)!r}" for name, value in request.arguments.items()]
    elif request.untrusted:
        heading = "UNTRUSTED question: an outsider may have written it, or its choices. What you type will be trusted."
        lines = [f"    {request.arguments['question']!r}"]
    else:
        heading, lines = request.arguments["question"], []
    return _inert("\n".join([heading, *lines, "Why you are asked:", *reasons]))


def form(requests: Sequence[ApprovalRequest]) -> dict[str, Any]:
    schema = requests[0].schema
    if schema is None:
        boxes = {
            name: {"type": "boolean", "title": title, "default": False} for name, title in _boxes(len(requests)).items()
        }
        return {"type": "object", "properties": boxes, "required": list(boxes)}
    fields, needed = _parts(schema), schema.get("required", ())
    if not fields:
        fields, needed = {_WHOLE: Field.of(schema)}, [_WHOLE]
    return {
        "type": "object",
        "properties": {name: _property(name, field, schema) for name, field in fields.items()},
        "required": [name for name in needed if not fields[name].is_optional],
    }


def responses(reply: object, ids: Sequence[str], schema: Schema | None) -> dict[str, Response]:
    """By request id. Empty if the person did not answer, which leaves the run paused."""
    if not isinstance(reply, types.ElicitResult) or reply.action == "cancel":
        return {}
    if reply.action != "accept":
        return dict.fromkeys(ids, False)
    content = reply.content or {}
    if schema is None:
        return {each: content.get(box) is True for each, box in zip(ids, _boxes(len(ids)), strict=True)}
    return {ids[0]: _answer(content, schema)}


def _boxes(calls: int) -> dict[str, str]:
    """The title of each by its name."""
    if calls == 1:
        return {"approve": "Allow this one call"}
    return {f"approve_{number}": f"Allow call {number}" for number in range(1, calls + 1)}


def _answer(content: Mapping[str, Any], schema: Schema) -> Answer:
    if fields := _parts(schema):
        required = schema.get("required", ())
        given = [name for name, field in fields.items() if name in content or (name in required and field.is_optional)]
        return Answer({name: _value(fields[name], content.get(name)) for name in given})
    return Answer(_value(Field.of(schema), content.get(_WHOLE)))


def _parts(schema: Schema) -> dict[str, Field]:
    """Empty unless it is a record whose names are plain enough to show."""
    properties: Mapping[str, Schema] = schema.get("properties", {})
    if not all(name.isidentifier() and name == visible(name) for name in properties):
        return {}
    return {name: Field.of(part, schema) for name, part in properties.items()}


def _property(name: str, field: Field, root: Schema) -> dict[str, Any]:
    shown: dict[str, Any] = {"type": "string", "title": name.replace("_", " ").capitalize()}
    if field.kind == "choice":
        return shown | {"enum": list(_options(field))}
    if field.kind == "json":
        whole = {**field.schema, "$defs": root["$defs"]} if "$defs" in root else field.schema
        return shown | {"description": _inert(f"{field.wanted}: {spelled(whole)}")}
    shown |= {key: field.schema[key] for key in _BOUNDS if key in field.schema}
    if field.schema.get("format") in _FORMATS:
        shown["format"] = field.schema["format"]
    return shown | {"type": field.kind, "description": _inert(field.schema.get("description", field.wanted))}


def _options(field: Field) -> dict[str, Any]:
    """The choices by the text that the form shows: as they are if all are plain text, and otherwise as JSON."""
    are_plain = all(isinstance(each, str) and each.isprintable() and each == _inert(each) for each in field.choices)
    return {choice if are_plain else _inert(spelled(choice)): choice for choice in field.choices}


def _value(field: Field, given: Any) -> Any:
    """What cannot be read goes to the run as it is. The run then says why it does not fit, and asks again."""
    if isinstance(given, str):
        if field.kind == "choice":
            return _options(field).get(given, given)
        with suppress(ValueError):
            return field.read(given)
    return given


def _inert(text: str) -> str:
    """A client may show text in a terminal or as Markdown. These escapes are harmless in both."""
    return _MARKUP.sub(lambda found: f"\\x{ord(found[0]):02x}", visible(text))
