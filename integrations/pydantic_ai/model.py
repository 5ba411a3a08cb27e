"""Any of Pydantic AI's models as the planner or the quarantined model."""

import asyncio
import copy
import math
import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Literal

import pydantic_ai as pai
from pydantic_ai import exceptions, models
from pydantic_ai.direct import model_request
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.output import OutputObjectDefinition

from bactrian.models.replies import require_complete
from bactrian.quarantine.model import Completion, InputTooLong, Message, ModelError, says_too_long

_ANSWER = "answer"
_MAX_QUOTED = 300
# Settings, and fields of `extra_body`, that let a model act or show it text from another request.
_REACHES_OUT = re.compile(
    r"(^|_)(tools|functions|plugins|mcp_servers|container|web_search\w*|previous_\w+_id|conversation(_id)?)$"
)
_SECRET_NAME = re.compile(r"key|token|secret|password|authorization", re.IGNORECASE)
_SECRET_IN_URL = re.compile(r"(?<=://)[^/\s]*@|(?<=key=)[^&\s]+")
_SHORTEST_SECRET = 8
_starting = threading.Lock()


class PydanticAIModel:
    """A Pydantic AI model, or the name of one such as `"anthropic:claude-sonnet-5-5"`.

    `settings` are its `ModelSettings`. `timeout` is in seconds for a reply, with any retries that its client makes.
    `input_price` and `output_price` are per million tokens. Without them, cost is in US dollars at the prices that
    Pydantic AI knows, cached tokens included, and 0 for a model that it has none for.
    """

    accepts_attachments = True

    def __init__(
        self,
        model: models.Model | str,
        *,
        settings: Mapping[str, Any] | None = None,
        timeout: float = 360.0,
        input_price: float = 0.0,
        output_price: float = 0.0,
    ) -> None:
        if not isinstance(model, models.Model | str):
            raise TypeError(f"expected a Pydantic AI model or its name, not a `{type(model).__name__}`")
        if not 0 < timeout < math.inf:
            raise ValueError("`timeout` must be a positive number of seconds")
        if not all(0 <= price < math.inf for price in (input_price, output_price)):
            raise ValueError("prices must be finite and not negative")
        try:
            self._model = models.infer_model(model)
        except (pai.UserError, ImportError) as error:
            raise ValueError(f"the model {model!r:.80} cannot be used: {error}") from None
        self.name = self._model.model_name
        self._settings: Any = dict(settings or {})
        self._timeout = timeout
        self._input_price, self._output_price = input_price, output_price
        for given in self._all_settings():
            for key, value in [*given.items(), *dict(given.get("extra_body") or {}).items()]:
                if value and _REACHES_OUT.search(key):
                    raise ValueError(f"`{key}` would let the model act, or read other requests; remove it")

    def __repr__(self) -> str:
        return f"<PydanticAIModel {self.name!r}>"

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        """Reply to `messages`. `schema` is sent as the model's profile prefers, or if refused, in the prompt."""
        with _starting:
            loop = _loop(os.getpid())
        request = asyncio.wait_for(self._request(messages, schema), self._timeout)
        try:
            response = asyncio.run_coroutine_threadsafe(request, loop).result()
        except Exception as error:  # Each provider's SDK has classes of its own, and not all are translated.
            if _is_too_long(error):
                raise self._error("found the input too long; send less at a time", error, kind=InputTooLong) from None
            if isinstance(error, TimeoutError | exceptions.ModelTimeoutError):
                raise self._error("timed out; raise `timeout` if it is slow") from None
            raise self._error(f"gave no reply: {type(error).__name__}", error) from None
        return self._read(response, messages)

    async def _request(self, messages: Sequence[Message], schema: Mapping[str, Any] | None) -> pai.ModelResponse:
        async def ask(mode: Literal["auto", "prompted"]) -> pai.ModelResponse:
            return await model_request(
                self._model,
                [_turn(message) for message in messages],
                model_settings=self._settings,
                model_request_parameters=_parameters(schema, mode),
            )

        try:
            return await ask("auto")
        except Exception as error:
            is_refusal = isinstance(error, pai.UserError) or getattr(error, "status_code", None) in (400, 422, 501)
            if schema is None or not is_refusal or _is_too_long(error):
                raise
        return await ask("prompted")

    def _read(self, response: pai.ModelResponse, messages: Sequence[Message]) -> Completion:
        calls, usage = response.tool_calls, response.usage
        priced = (usage.input_tokens * self._input_price + usage.output_tokens * self._output_price) / 1e6
        completion = Completion(
            text=calls[0].args_as_json_str() if calls else response.text or "",
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost=priced or _cost(response),
        )
        require_complete(f"`{self.name}`", completion, _finish_reason(response), messages)
        acted = any(isinstance(part, pai.NativeToolCallPart | pai.NativeToolReturnPart) for part in response.parts)
        if acted or [call.tool_name for call in calls] not in ([], [_ANSWER]):
            raise self._error("called tools instead of giving one answer; choose a model without any", spent=completion)
        return completion

    def _error(
        self, problem: str, said: object = None, spent: Completion | None = None, kind: type[ModelError] = ModelError
    ) -> ModelError:
        text = _SECRET_IN_URL.sub("***", str(said or ""))
        for secret in sorted(self._secrets(), key=len, reverse=True):
            text = text.replace(secret, "***")
        return kind(f"`{self.name}` {problem}" + (f" ({text[:_MAX_QUOTED]!r})" if text else ""), spent=spent)

    def _secrets(self) -> Iterator[str]:
        """A server may quote its key, and each provider keeps that in a place of its own."""
        places: list[Mapping[str, Any]] = [
            os.environ,
            *(each.get("extra_headers") or {} for each in self._all_settings()),
        ]
        for model in _members(self._model):
            client = getattr(model, "client", None)
            places += [getattr(each, "__dict__", {}) for each in (client, getattr(client, "_api_client", None))]
            places.append(getattr(client, "default_headers", {}))
        for name, value in (item for place in places for item in place.items()):
            if _SECRET_NAME.search(name) and isinstance(value, str) and len(value) >= _SHORTEST_SECRET:
                yield value.removeprefix("Bearer ")

    def _all_settings(self) -> list[Mapping[str, Any]]:
        return [self._settings, *(model.settings or {} for model in _members(self._model))]


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """A client's connections belong to one loop. It is not that of the tools, which may block theirs to ask a model."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"bactrian-models-{process}", daemon=True).start()
    return loop


def _members(model: models.Model) -> Iterator[models.Model]:
    yield model
    inner = model.models if isinstance(model, FallbackModel) else []
    for each in [model.wrapped] if isinstance(model, WrapperModel) else inner:
        yield from _members(each)


def _turn(message: Message) -> pai.ModelMessage:
    if message.role == "assistant":
        return pai.ModelResponse([pai.TextPart(message.content)])
    if message.role == "system":
        return pai.ModelRequest([pai.SystemPromptPart(message.content)])
    parts: list[pai.UserContent] = []
    for each in message.attachments:
        parts += [each.marker, pai.BinaryContent(each.data, media_type=each.media_type)]
    return pai.ModelRequest([pai.UserPromptPart([*parts, message.content] if parts else message.content)])


def _parameters(schema: Mapping[str, Any] | None, mode: Literal["auto", "prompted"]) -> models.ModelRequestParameters:
    """Some profiles take an answer as the arguments of a tool. Nothing runs that tool."""
    if schema is None:
        return models.ModelRequestParameters()
    own = copy.deepcopy(dict(schema))
    return models.ModelRequestParameters(
        output_mode=mode,
        output_object=OutputObjectDefinition(own, name=_ANSWER),
        output_tools=[
            pai.ToolDefinition(name=_ANSWER, description="Give the answer.", parameters_json_schema=own, kind="output")
        ],
    )


def _finish_reason(response: pai.ModelResponse) -> str | None:
    if response.state != "complete":
        return response.state
    if response.finish_reason == "tool_call":
        return "stop"
    # Pydantic AI gives None for a reason that it does not know.
    return response.finish_reason or (response.provider_details or {}).get("finish_reason")


def _is_too_long(error: Exception) -> bool:
    if isinstance(error, ExceptionGroup):
        return all(map(_is_too_long, error.exceptions))
    status = getattr(error, "status_code", None)
    is_named = isinstance(error, exceptions.ModelContextWindowExceededError)
    return is_named or status == 413 or (status in (400, 422, 500) and says_too_long(str(error)))


def _cost(response: pai.ModelResponse) -> float:
    if response.usage.cost is not None:
        return float(response.usage.cost)
    with suppress(LookupError, ValueError):  # Its price is not known.
        return float(response.cost().total_price)
    return 0.0
