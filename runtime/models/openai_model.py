"""A model behind OpenAI's chat completions API, which most servers speak."""

import math
import os
import re
import threading
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from bactrian.models.chat_completions import MALFORMED, Tokens, complaint, count_tokens, first_choice, hidden_status
from bactrian.models.endpoint import Endpoint
from bactrian.models.replies import require_complete
from bactrian.quarantine.model import Completion, InputTooLong, Message, ModelError, says_too_long
from bactrian.quarantine.schema import is_strict

if TYPE_CHECKING:
    import httpx2
    import openai

_HOSTED_URL = "https://api.openai.com/v1"
_RESERVED_OPTIONS = {"model", "messages", "response_format", "stream", "tools", "functions"}
_MAX_QUOTED = 300
_FORMAT_HINTED = re.compile(
    r"format|schema|json|structured|grammar|guided|pattern|parameter|argument|propert|field|extra|anyOf|\$ref|\$defs",
    re.I,
)
_ABOUT_SCHEMA = re.compile(r"response.?format|schema|grammar", re.I)
_BAD_KEY = re.compile(r"api.?key|authenticat|unauthori[sz]ed", re.I)
_NO_CREDIT = re.compile(r"credit|billing|insufficient.(quota|balance)", re.I)
_FILTERED = re.compile(r"content.(filter|policy|management)", re.I)
_FORMAT_NAMED = re.compile(r"response.?format|json.?(schema|object|mode)", re.I)
_PARTS_REFUSED = re.compile(r"image|vision|multi.?modal|\bpdf|\bfiles?\b|file_data|\bcontent\b", re.I)
_REFUSALS = (400, 415, 422, 500, 501)
_ADVICE = {
    401: "check `api_key` or OPENAI_API_KEY",
    402: "check the account's credit",
    403: "check that the key may use this model",
    404: "check the model's name, and that `base_url` ends as the server expects (usually /v1)",
    429: "the rate limit or the quota is used up; try later, or raise `retries`",
}

_tries: ContextVar[list[Tokens]] = ContextVar("tries")
"""What each try of the current request used up. The SDK shows only its last."""


class OpenAIModel:
    """A model on any OpenAI-compatible server.

    `base_url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY; only OpenAI's own server demands a key.
    `timeout` is in seconds for each try. Time-outs, lost connections, 429 and 5xx are tried again `retries` times.
    Prices are per million tokens; cached input costs `input_price` unless it has its own. `options` join every request,
    as in `{"temperature": 0}`, and so do `headers` and the query of `base_url`.
    """

    accepts_attachments = True
    is_small = False
    """Set it to give a planner of a few billion parameters the short prompt, and hints."""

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
        cached_input_price: float | None = None,
        options: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self._endpoint = Endpoint(
            base_url or os.environ.get("OPENAI_BASE_URL") or _HOSTED_URL,
            (os.environ.get("OPENAI_API_KEY", "") if api_key is None else api_key).strip(),
            headers or {},
        )
        self._timeout = timeout
        self._retries = retries
        self._input_price = input_price
        self._output_price = output_price
        self._cached_price = input_price if cached_input_price is None else cached_input_price
        self._options = dict(options or {})
        self._client: openai.OpenAI | None = None
        self._lock = threading.Lock()

        if not name:
            raise ValueError("the model needs a name")
        if not 0 < timeout < math.inf:
            raise ValueError("`timeout` must be a positive number of seconds")
        if not all(0 <= number < math.inf for number in (retries, input_price, output_price, self._cached_price)):
            raise ValueError("`retries` and prices must be finite and not negative")
        if reserved := _RESERVED_OPTIONS & self._options.keys():
            raise ValueError(f"`options` cannot set `{min(reserved)}`")

    def __repr__(self) -> str:
        return f"<OpenAIModel {self.name!r} at {self._endpoint.server}>"

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        """Reply to `messages`. A server that cannot enforce `schema` is asked for any JSON, then for plain text."""
        tries: list[Tokens] = []
        token = _tries.set(tries)
        try:
            reply = self._read(self._negotiate(messages, schema), messages)
        except ModelError as error:
            if error.spent or any(each != Tokens() for each in tries):
                error.spent = self._priced("", tries)
            raise
        finally:
            _tries.reset(token)
        return self._priced(reply, tries)

    def _negotiate(self, messages: Sequence[Message], schema: Mapping[str, Any] | None) -> str:
        import openai

        # Negotiated for each request, so that no run's schema changes how another run is served.
        formats, retries = _response_formats(schema), self._retries
        has_files = any(message.attachments for message in messages)
        while True:
            try:
                return self._post(messages, formats.pop(0), retries)
            except openai.APIStatusError as error:
                status, said = error.status_code, complaint(error.response.text)
                if not (formats and _may_refuse_format(status, said, has_files)):
                    raise self._refusal(status, said, has_files) from None
                if status >= 500 and not _ABOUT_SCHEMA.search(said):
                    retries = 0  # It may only be down, and has had its retries.
            except openai.APITimeoutError:
                raise self._error(f"timed out after {self._timeout:g} s; raise `timeout` if it is slow") from None
            except openai.APIConnectionError as error:
                raise self._error("could not be reached; check `base_url`", str(error.__cause__ or "")) from None
            except (openai.OpenAIError, UnicodeError) as error:
                raise self._error("could not be asked", str(error)) from None

    def _post(self, messages: Sequence[Message], response_format: Mapping[str, Any], retries: int) -> str:
        import openai

        endpoint = self._endpoint
        if not (endpoint.api_key or "Authorization" in endpoint.headers) and endpoint.url == _HOSTED_URL:
            raise self._error("needs a key: set OPENAI_API_KEY, or pass `api_key` or another `base_url`")
        with self._lock:
            if self._client is None:
                self._client = openai.OpenAI(
                    base_url=endpoint.url,
                    api_key=endpoint.api_key or "none",  # the SDK refuses an empty one
                    default_query=endpoint.query,
                    timeout=self._timeout,
                    http_client=openai.DefaultHttpxClient(
                        # A proxy named in the environment must not see what was meant to stay on this machine.
                        trust_env=not endpoint.is_loopback,
                        follow_redirects=not endpoint.headers,  # they would go along to another host
                        event_hooks={"response": [_steer_retries]},
                    ),
                )
        headers: dict[str, str | openai.Omit] = {**endpoint.headers}
        if headers and not endpoint.api_key:
            headers.setdefault("Authorization", openai.Omit())
        turns = [{"role": message.role, "content": _content(message)} for message in messages]
        body = {"model": self.name, "messages": turns, **response_format, **self._options}
        # The typed resources take long to import, and do not check what a compatible server sends.
        return self._client.post(
            "/chat/completions", body=body, cast_to=str, options={"headers": headers, "max_retries": retries}
        )

    def _read(self, body: str, messages: Sequence[Message]) -> str:
        try:
            text, finish, refusal = first_choice(body)
        except MALFORMED:
            raise self._error(
                "sent something that is not a chat completion; check `base_url`", complaint(body)
            ) from None
        reply = self._priced(text, [count_tokens(body)])
        if refusal:
            raise self._error("refused to answer", refusal, reply)
        limit = self._options.get("max_completion_tokens") or self._options.get("max_tokens")
        if finish is None and isinstance(limit, int) and 0 < limit <= reply.output_tokens:
            finish = "length"
        require_complete(self._who, reply, finish and self._endpoint.redact(finish), messages)
        return text

    def _priced(self, text: str, tries: Sequence[Tokens]) -> Completion:
        read, written = sum(each.input for each in tries), sum(each.output for each in tries)
        cached = sum(each.cached for each in tries)
        cost = (read - cached) * self._input_price + cached * self._cached_price + written * self._output_price
        return Completion(text=text, input_tokens=read, output_tokens=written, cost=cost / 1e6)

    def _refusal(self, status: int, said: str, has_files: bool) -> ModelError:
        if status == 413 or (status in _REFUSALS and says_too_long(said)):
            return self._error("found the input too long; send less at a time", said, kind=InputTooLong)
        if status == 400 and _FILTERED.search(said):
            return self._error("refused to answer", said)
        meant = _status_meant(status, said)
        if has_files and (meant in (400, 415, 422) or _refuses_parts(meant, said)):
            problem = (
                f"refused a request with an image or a PDF (HTTP {status}); "
                "check that the file is whole, or give the agent a `quarantine` model that reads its kind"
            )
            return self._error(problem, said)
        advice = _ADVICE.get(meant, "see the server's log, or try later")
        return self._error(f"answered HTTP {status}; {advice}", said)

    @property
    def _who(self) -> str:
        return f"`{self.name}` at {self._endpoint.server}"

    def _error(
        self, problem: str, said: str = "", spent: Completion | None = None, kind: type[ModelError] = ModelError
    ) -> ModelError:
        quote = f" ({self._endpoint.redact(said)[:_MAX_QUOTED]!r})" if said else ""
        return kind(f"{self._who} {problem}{quote}", spent=spent)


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


def _status_meant(status: int, said: str) -> int:
    """Gemini and xAI answer a bad key with a 400, and Anthropic an empty account."""
    if status != 400:
        return status
    return 401 if _BAD_KEY.search(said) else 402 if _NO_CREDIT.search(said) else status


def _may_refuse_format(status: int, said: str, has_files: bool) -> bool:
    """Servers share no words for it, so any refusal may be one unless it has another plain cause."""
    if _FILTERED.search(said) or (has_files and _refuses_parts(status, said)):
        return False
    if status in _REFUSALS and _ABOUT_SCHEMA.search(said):
        return True
    if says_too_long(said) or _status_meant(status, said) not in (*_REFUSALS, 404):
        return False
    # A 404 is usually a wrong name, and files are costly to send again.
    return bool(_FORMAT_HINTED.search(said)) or not (status == 404 or has_files)


def _refuses_parts(status: int, said: str) -> bool:
    return status in (*_REFUSALS, 404) and bool(_PARTS_REFUSED.search(said)) and not _FORMAT_NAMED.search(said)


def _steer_retries(response: "httpx2.Response") -> None:
    """The SDK retries by status alone. Correcting that here keeps one budget and one back-off for every failure."""
    body = response.read().decode(errors="replace")
    if response.is_success:
        _tries.get().append(count_tokens(body))
        response.status_code = hidden_status(body) or response.status_code
    # llama.cpp refuses an image with a 500.
    elif _refuses_parts(response.status_code, complaint(body)) and b'"content":[' in response.request.content:
        response.headers["x-should-retry"] = "false"


def _response_formats(schema: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """The request's fields for each way of asking, best first."""
    if schema is None:
        return [{}]
    exact = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": is_strict(schema)}}
    return [{"response_format": exact}, {"response_format": {"type": "json_object"}}, {}]
