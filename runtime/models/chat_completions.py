"""What servers that call themselves OpenAI-compatible really send back: replies, token counts and errors."""

import json
import re
from dataclasses import dataclass
from typing import Any

from bactrian.models.replies import AT_LIMIT
from bactrian.quarantine.model import says_too_long

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
"""What reading a body of the wrong shape raises."""

_BROKEN_OFF = ("error", "abort", "aborted", "network_error", "insufficient_system_resource")
_BUSY = re.compile(r"rate.?limit|too many requests|resource.exhausted", re.I)
_DOWN = re.compile(
    r"\b5[02][0-49]\b|overload|unavailable|timed?.?out|gateway|upstream|(server|internal|api).error|internal.server"
    r"|try again|temporar|capacity|disconnect|provider returned",
    re.I,
)


@dataclass(frozen=True, slots=True)
class Tokens:
    """`input` includes `cached`, and `output` includes thinking."""

    input: int = 0
    cached: int = 0
    output: int = 0


def count_tokens(body: str) -> Tokens:
    """Providers differ on whether cached and thinking tokens are within the two main counts. The total tells."""
    reply = _parse(body)

    def count(*paths: str) -> int:
        found = (_at(reply, "usage", *path.split(".")) for path in paths)
        return max(map(_whole_number, found))

    read, written, total = count("prompt_tokens"), count("completion_tokens"), count("total_tokens")
    thinking = count("completion_tokens_details.reasoning_tokens", "reasoning_tokens")
    within = count("prompt_tokens_details.cached_tokens", "prompt_cache_hit_tokens", "cached_tokens")
    cached = within or count("cache_read_input_tokens") or _whole_number(_at(reply, "timings", "cache_n"))
    cache = cached + count("cache_creation_input_tokens")
    is_anthropic_style = not total and not within and count("cache_read_input_tokens", "cache_creation_input_tokens")
    is_apart = total - read - written in (cache, cache + thinking) and total - read - written != thinking
    if cache > read or is_apart or is_anthropic_style:
        read += cache
    if thinking > written:
        written += thinking
    return Tokens(read, cached, max(written, total - read) if read else written)


def first_choice(body: str) -> tuple[str, str | None, str | None]:
    """The text without its reasoning parts, the finish reason and any refusal. Raises one of `MALFORMED`."""
    choice = json.loads(body)["choices"][0]
    # A router may say `stop` for whatever its provider said.
    finish = "length" if _reasons(choice) & AT_LIMIT else choice.get("finish_reason")
    message = (choice.get("message") or {}) if finish else choice["message"]
    content = message.get("content")
    parts = [{"type": "text", "text": content or ""}] if isinstance(content, str | None) else content
    text = "".join(part["text"] for part in parts if part["type"] == "text" and not part.get("thought"))
    refusal = message.get("refusal") or next((part["refusal"] for part in parts if part["type"] == "refusal"), None)
    return text, str(finish) if finish else None, str(refusal) if refusal else None


def hidden_status(body: str) -> int | None:
    """The HTTP status that the body of a 200 stands for, if it is a failure. 502 means that it may pass."""
    reply = _parse(body)
    if reply is None:  # nothing, half of a reply, or a proxy's page
        return 502 if body.lstrip()[:1] in ("", "{") or _DOWN.search(body) else None
    if error := _error(reply):
        said = complaint(body)
        codes = (_whole_number(_at(error, key)) for key in ("code", "status", "status_code"))
        if code := next((code for code in codes if 400 <= code < 600), None):
            return code if code < 500 else 400 if says_too_long(said) else 502
        return 429 if _BUSY.search(said) else 502 if _DOWN.search(said) or _is_broken_off(reply) else 400
    is_empty = not _at(reply, "choices") and any(_at(reply, key) for key in ("id", "usage"))
    return 502 if is_empty or _is_broken_off(reply) else None


def complaint(body: str) -> str:
    """A server's own words for a failure, without the request or the half reply that it may have sent with them."""
    reply = _parse(body)
    error = _error(reply) or _at(reply, "detail") or reply
    if isinstance(error, str):
        return error
    if _at(error, 0, "msg"):  # FastAPI's validation errors
        return "; ".join(f"{_at(each, 'loc')}: {_at(each, 'msg')}" for each in error)
    words = [_at(error, *path) for path in (["message"], ["metadata", "raw"], ["param"], ["code"], ["type"])]
    if any(words):
        return "; ".join(str(each) for each in words if each)
    if _is_broken_off(reply):
        return f"did not finish its reply: {_at(reply, 'choices', 0, 'finish_reason') or 'no reason given'}"
    return body


def _error(reply: Any) -> Any:
    if _at(reply, "object") == "error":  # vLLM, Mistral
        return reply
    return _at(reply, "error") or _at(reply, "choices", 0, "error") or _at(reply, 0, "error")  # the last is Gemini's


def _is_broken_off(reply: Any) -> bool:
    choice = _at(reply, "choices", 0)
    if _at(choice, "finish_reason"):
        return not _reasons(choice).isdisjoint(_BROKEN_OFF)
    # When Ollama gives up half-way, it has neither a reason nor counts.
    return isinstance(choice, dict) and "finish_reason" in choice and _at(reply, "usage", "total_tokens") == 0


def _reasons(choice: Any) -> set[str]:
    return {str(_at(choice, key)).lower() for key in ("finish_reason", "native_finish_reason")}


def _parse(body: str) -> Any:
    try:
        return json.loads(body)
    except MALFORMED:
        return None


def _at(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except MALFORMED:
        return None
    return value


def _whole_number(value: Any) -> int:
    try:
        return min(max(0, int(value)), 2**53)
    except MALFORMED:
        return 0
