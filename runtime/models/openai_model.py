"""A model behind OpenAI's chat completions API, which most servers speak."""

import json
import math
import os
import re
import threading
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from bactrian.quarantine.model import Completion, InputTooLong, Message, ModelError, says_too_long
from bactrian.quarantine.schema import is_strict

if TYPE_CHECKING:
    import httpx2
    import openai

_HOSTED_URL = "https://api.openai.com/v1"
_RESERVED_OPTIONS = {"model", "messages", "response_format", "stream", "tools", "functions"}
_SMALLEST_WINDOW = 512
_MAX_QUOTED = 300
_FORMAT_REFUSED = re.compile(r"response.?format|schema|json.?(object|mode)|structured|grammar|guided", re.I)
_FORMAT_NAMED = re.compile(r"response.?format|json.?(schema|object|mode)", re.I)
_PARTS_REFUSED = re.compile(r"image|vision|multi.?modal|\bpdf|\bfiles?\b|file_data|\bcontent\b", re.I)
_REFUSALS = (400, 415, 422, 500, 501)
_ADVICE = {
    401: "check `api_key` or OPENAI_API_KEY",
    403: "check that the key may use this model",
    404: "check the model's name, and that `base_url` ends as the server expects (usually /v1)",
    429: "the rate limit or the quota is used up; try later, or raise `retries`",
}


class OpenAIModel:
    """A model on any OpenAI-compatible server.

    `base_url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY; only OpenAI's own server demands a key.
    `timeout` is in seconds for each try. Time-outs, lost connections, 429 and 5xx are tried again `retries` times.
    `input_price` and `output_price` are per million tokens. `options` join every request: `{"temperature": 0}`.
    """

    accepts_attachments = True

    def __init_subclass__(cls, **options: Any) -> None:
        """A `complete` that was written for text alone would drop attachments, so its class has to ask for them."""
        super().__init_subclass__(**options)
        if "complete" in vars(cls) and "accepts_attachments" not in vars(cls):
            cls.accepts_attachments = False

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 120.0,
        retries: int = 2,
        input_price: float = 0.0,
        output_price: float = 0.0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self._base_url = base_url or os.environ.get("OPENAI_BASE_URL") or _HOSTED_URL
        self._api_key = (os.environ.get("OPENAI_API_KEY", "") if api_key is None else api_key).strip()
        self._timeout = timeout
        self._retries = retries
        self._input_price = input_price
        self._output_price = output_price
        self._options = dict(options or {})
        self._client: openai.OpenAI | None = None
        self._lock = threading.Lock()

        url = urlsplit(self._base_url)
        self._server = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"  # without any password
        self._on_this_machine = url.hostname in ("localhost", "127.0.0.1", "::1")
        if not name:
            raise ValueError("the model needs a name")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("`base_url` must look like http://localhost:8080/v1")
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise ValueError("the API key holds characters that a request cannot carry")
        if not 0 < timeout < math.inf:
            raise ValueError("`timeout` must be a positive number of seconds")
        if not all(0 <= number < math.inf for number in (retries, input_price, output_price)):
            raise ValueError("`retries` and prices must be finite and not negative")
        if reserved := _RESERVED_OPTIONS & self._options.keys():
            raise ValueError(f"`options` cannot set `{min(reserved)}`")

    def __repr__(self) -> str:
        return f"<OpenAIModel {self.name!r} at {self._server}>"

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        """Reply to `messages`. A server that cannot enforce `schema` is asked for any JSON, then for plain text."""
        import openai

        # Negotiated for each request, so that no run's schema changes how another run is served.
        formats = _response_formats(schema)
        while True:
            try:
                return self._read(self._post(messages, formats.pop(0)), messages)
            except openai.APIStatusError as error:
                said = error.response.text
                if error.status_code == 413 or (error.status_code in (400, 422, 500) and says_too_long(said)):
                    problem = "found the input too long; send less at a time"
                    raise self._error(problem, _reason(said), kind=InputTooLong) from None
                may_fall_back = formats and error.status_code in (400, 422, 500, 501) and _FORMAT_REFUSED.search(said)
                if any(message.attachments for message in messages) and (
                    _refuses_parts(error.response) or (error.status_code in (400, 415, 422) and not may_fall_back)
                ):
                    problem = (
                        f"refused a request with an image or a PDF (HTTP {error.status_code}); "
                        "check that the file is whole, or give the agent a `quarantine` model that reads its kind"
                    )
                    raise self._error(problem, _reason(said)) from None
                if not may_fall_back:
                    advice = _ADVICE.get(error.status_code, "see the server's log, or try later")
                    raise self._error(f"answered HTTP {error.status_code}; {advice}", _reason(said)) from None
            except openai.APITimeoutError:
                raise self._error(f"timed out after {self._timeout:g} s; raise `timeout` if it is slow") from None
            except openai.APIConnectionError as error:
                raise self._error("could not be reached; check `base_url`", str(error.__cause__ or "")) from None
            except (openai.OpenAIError, UnicodeError) as error:
                raise self._error("could not be asked", str(error)) from None

    def _post(self, messages: Sequence[Message], response_format: Mapping[str, Any]) -> str:
        import openai

        if not self._api_key and self._base_url == _HOSTED_URL:
            raise self._error("needs a key: set OPENAI_API_KEY, or pass `api_key` or another `base_url`")
        with self._lock:
            if self._client is None:
                self._client = openai.OpenAI(
                    base_url=self._base_url,
                    api_key=self._api_key or "none",  # the SDK refuses an empty one
                    timeout=self._timeout,
                    max_retries=self._retries,
                    # A proxy named in the environment must not see what was meant to stay on this machine.
                    http_client=openai.DefaultHttpxClient(
                        trust_env=not self._on_this_machine, event_hooks={"response": [_make_refusal_final]}
                    ),
                )
        turns = [{"role": message.role, "content": _content(message)} for message in messages]
        body = {"model": self.name, "messages": turns, **response_format, **self._options}
        # The typed resources take long to import, and do not check what a compatible server sends.
        return self._client.post("/chat/completions", body=body, cast_to=str)

    def _read(self, body: str, messages: Sequence[Message]) -> Completion:
        try:
            reply = json.loads(body)
            choice, usage = reply["choices"][0], reply.get("usage") or {}
            refusal, finish = choice["message"].get("refusal"), choice.get("finish_reason")
            read, written = (max(0, int(usage.get(f"{kind}_tokens") or 0)) for kind in ("prompt", "completion"))
            completion = Completion(
                text=_text(choice["message"].get("content")),
                input_tokens=read,
                output_tokens=written,
                cost=(read * self._input_price + written * self._output_price) / 1e6,
            )
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
            raise self._error("sent something that is not a chat completion; check `base_url`", _reason(body)) from None
        if refusal or finish == "content_filter":
            raise self._error("refused to answer", str(refusal or "content filter"), completion)
        if finish == "length":
            raise self._error("was cut off at its token limit; ask for less, or raise the limit", spent=completion)
        # Some servers drop what does not fit and say nothing. No tokeniser averages two words to a token.
        if read >= _SMALLEST_WINDOW and 2 * read < sum(len(message.content.split()) for message in messages):
            problem = f"read only {read} tokens: the input is too long; send less, or raise the server's context size"
            raise self._error(problem, spent=completion, kind=InputTooLong)
        return completion

    def _error(
        self, problem: str, said: str = "", spent: Completion | None = None, kind: type[ModelError] = ModelError
    ) -> ModelError:
        if self._api_key:
            said = said.replace(self._api_key, "***")
        quote = f" ({said[:_MAX_QUOTED]!r})" if said else ""
        return kind(f"`{self.name}` at {self._server} {problem}{quote}", spent=spent)


def _content(message: Message) -> str | list[dict[str, Any]]:
    """Each attachment follows its marker. They come first, so that questions about them share a cached prefix."""
    parts: list[dict[str, Any]] = []
    for number, each in enumerate(message.attachments, 1):
        url = f"data:{each.media_type};base64,{b64encode(each.data).decode()}"
        parts.append({"type": "text", "text": each.marker})
        if each.media_type == "application/pdf":
            parts.append({"type": "file", "file": {"filename": f"attachment-{number}.pdf", "file_data": url}})
        else:
            parts.append({"type": "image_url", "image_url": {"url": url}})
    return [*parts, {"type": "text", "text": message.content}] if parts else message.content


def _refuses_parts(response: "httpx2.Response") -> bool:
    if response.status_code not in _REFUSALS:
        return False
    said = _reason(response.read().decode(errors="replace"))
    return bool(_PARTS_REFUSED.search(said)) and not _FORMAT_NAMED.search(said)


def _make_refusal_final(response: "httpx2.Response") -> None:
    """llama.cpp refuses an image with a 500, after which the SDK would send it again."""
    if _refuses_parts(response) and b'"content":[' in response.request.content:
        response.headers["x-should-retry"] = "false"


def _response_formats(schema: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """The request's fields for each way of asking, best first."""
    if schema is None:
        return [{}]
    exact = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": is_strict(schema)}}
    return [{"response_format": exact}, {"response_format": {"type": "json_object"}}, {}]


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part["type"] == "text")


def _reason(body: str) -> str:
    try:
        return str(json.loads(body)["error"]["message"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return body
