"""Reads a chat request, and sorts it into what is trusted and what is not.

INVARIANT history: of an assistant's or a tool's message, only ids and results get past this module. The ids find runs,
and the results answer calls that those runs wait for. Neither is ever part of a request or of instructions.
"""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NoReturn

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from bactrian.interpreter.values.to_host import given_as_json
from bactrian.journal.events import digest

_RUN_ID = re.compile(r"\b(?:call_|run )([0-9a-f]{16})")


class ApiError(Exception):
    """Becomes an error in OpenAI's shape. SDKs are told to try again only if it `may_pass`."""

    def __init__(
        self, message: str, code: str, *, status: int = 400, param: str | None = None, may_pass: bool = False
    ) -> None:
        super().__init__(message)
        self.code, self.status, self.param, self.may_pass = code, status, param, may_pass


class _Fields(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        """Clients in typed languages write null for each field that they do not use."""
        return {name: it for name, it in given.items() if it is not None} if isinstance(given, dict) else given


class _Part(_Fields):
    type: str
    text: str = ""
    image_url: dict[str, Any] = {}
    file: dict[str, Any] = {}


def _as_parts(content: object) -> object:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class _Call(BaseModel):
    id: str


class _Message(_Fields):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[_Part], BeforeValidator(_as_parts)] = []
    tool_calls: list[_Call] | None = None
    tool_call_id: str = ""

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content if part.type == "text")


class _Function(BaseModel):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(BaseModel):
    type: Literal["function"]
    function: _Function


class _Body(_Fields):
    """What is not listed, such as `temperature`, is about a model that the client does not choose, and is ignored."""

    messages: list[_Message] = Field(min_length=1)
    model: str = "bactrian"
    tools: list[_Tool] | None = Field(None, max_length=128)
    tool_choice: Any = None
    parallel_tool_calls: bool | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    n: int | None = None
    response_format: dict[str, Any] | None = None
    modalities: list[str] | None = None
    functions: Any = None
    user: str | None = None
    safety_identifier: str | None = None


Definitions = dict[str, dict[str, Any]]
"""By name, the `description` and `inputSchema` of a client's tools."""


@dataclass(slots=True)
class Exchange:
    """A user's message, and what the client says came after it."""

    message: _Message
    thread: str
    """A digest of the system and user messages so far, with this one."""
    reply: str = ""
    """A digest of the assistant's last text."""
    run_ids: list[str] = field(default_factory=list)
    call_ids: set[str] = field(default_factory=set)
    results: dict[str, str] = field(default_factory=dict)

    @property
    def words(self) -> str:
        return digest(self.message.model_dump_json())

    def add(self, message: _Message) -> None:
        ids = [call.id for call in message.tool_calls or ()]
        if message.role == "tool":
            ids = [message.tool_call_id]
            self.results.setdefault(message.tool_call_id, message.text)
        else:
            self.reply = reply_digest(message.text)
            self.run_ids += _RUN_ID.findall(message.text)
        self.call_ids.update(ids)
        self.run_ids += _RUN_ID.findall(" ".join(ids))

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Each image or file, with a name that the sender did not choose."""
        for number, part in enumerate((each for each in self.message.content if each.type != "text"), 1):
            kind = "image" if part.type == "image_url" else "file"
            head, _, data = str(part.image_url.get("url") or part.file.get("file_data")).rpartition(";base64,")
            try:
                content = base64.b64decode(data, validate=True) if head.startswith("data:") else None
            except ValueError:
                content = None
            if content is None:
                _refuse("messages", "a part must be text, or an image or a file in a base64 `data:` URL")
            yield f"{kind}_{number}", content


@dataclass(frozen=True, slots=True, kw_only=True)
class Chat:
    exchanges: list[Exchange]
    instructions: str
    tools: Definitions
    end_user: str | None
    """Whom the client says that it serves. It keeps chats apart, and grants nothing."""
    model: str
    is_parallel: bool
    is_streamed: bool
    wants_usage: bool


def read_chat(document: object) -> Chat:
    try:
        body = _Body.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise ApiError(f"`{place or 'the body'}`: {problem['msg']}", "invalid_value", param=place or None) from None
    _require_supported(body)
    functions = [tool.function for tool in body.tools or () if body.tool_choice != "none"]
    tools = {
        each.name: {"description": each.description or "", "inputSchema": each.parameters or {}} for each in functions
    }
    if len(tools) < len(functions):
        raise ApiError("two tools have the same name", "invalid_value", param="tools")
    if not (exchanges := _exchanges(body.messages)):
        raise ApiError("there is no user message to answer", "invalid_value", param="messages")
    return Chat(
        exchanges=exchanges,
        instructions="\n\n".join(each.text for each in body.messages if each.role in ("system", "developer")),
        tools=dict(sorted(tools.items())),
        end_user=body.safety_identifier or body.user,
        model=body.model,
        is_parallel=body.parallel_tool_calls is not False,
        is_streamed=bool(body.stream),
        wants_usage=bool((body.stream_options or {}).get("include_usage")),
    )


def _require_supported(body: _Body) -> None:
    if body.n not in (None, 1):
        _refuse("n", "`n` must be 1, since each choice would make its own calls")
    if body.tool_choice not in (None, "auto", "none"):
        _refuse("tool_choice", '`tool_choice` must be "auto" or "none": the plan and the policy decide what is called')
    if body.response_format and body.response_format.get("type") != "text":
        _refuse("response_format", "`response_format` must be text, since a denial or a wait is a reply too")
    if set(body.modalities or ()) - {"text"}:
        _refuse("modalities", "replies are text only")
    if body.functions:
        _refuse("functions", "`functions` is not supported; use `tools`")


def _refuse(param: str, message: str) -> NoReturn:
    raise ApiError(message, "unsupported_value", param=param)


def _exchanges(messages: list[_Message]) -> list[Exchange]:
    """A client that cuts a long history short may have kept only calls and results, whose ids still find the run."""
    thread = ""
    exchanges = [cut_off := Exchange(_Message(role="user"), thread)]
    for message in messages:
        if message.role in ("system", "developer", "user"):
            thread = digest(thread + message.model_dump_json())
            if message.role == "user":
                exchanges.append(Exchange(message, thread))
        else:
            exchanges[-1].add(message)
    return exchanges[1:] or (exchanges if cut_off.results else [])


def reply_digest(text: str) -> str:
    return digest(json.dumps(text.strip()))


def parse_json(text: str | bytes) -> Any:
    """Raises `ValueError` also for what Python reads and JSON or UTF-8 lack, such as NaN and half a surrogate pair."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return value


def as_data(text: str) -> Any:
    """A tool's result. Text such as the version `1.10` stays text, since as a number it would read otherwise."""
    try:
        given_as_json(value := parse_json(text))
    except (ValueError, TypeError):  # Refusing what is too deep would let an outsider stall the run.
        return text
    return value if isinstance(value, Mapping | list | str) or json.dumps(value) == text.strip() else text
