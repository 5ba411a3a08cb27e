"""Sends the requests of one web API: only to its base URL, within caps, and with its secrets kept out of replies.

A write has failed only if no connection was made, or if the server refused that very request with a 4xx status.
After anything else but a readable success the server may have acted, so the effect is in doubt.
"""

import asyncio
import copy
import html
import json
import re
from collections.abc import Iterable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote_plus

import httpx2

from bactrian.gate.failures import OutcomeUnknown
from bactrian.quarantine.attachments import media_type, text_or_bytes

_MAX_REDIRECTS = 5
_ERROR_LENGTH = 500
_READS = ("GET", "HEAD", "OPTIONS")
_GAVE_UP = (408, 499)  # Proxies also send these when they stop waiting for a server that is at work.
_HEADERS = {"accept": "application/json, */*;q=0.5", "accept-encoding": "identity"}


class _Unanswered(Exception):
    """A request left, and no usable answer came."""


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    """`target` is the path and query, already escaped. `content` is a media type and data."""

    method: str
    target: str
    headers: dict[str, str]
    content: tuple[str, bytes] | None


class Server:
    def __init__(self, base_url: str, secrets: Iterable[str], timeout: float, max_response_bytes: int) -> None:
        self._base = _checked(base_url)
        self._timeout, self._max_bytes = timeout, max_response_bytes
        self._tls = httpx2.create_ssl_context()
        patterns = ["".join(map(_spellings, secret)) for secret in sorted(secrets, key=len, reverse=True) if secret]
        self._secrets = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)

    def at(self, base_url: str) -> "Server":
        """Another address of the same API."""
        other = copy.copy(self)
        other._base = _checked(base_url)
        return other

    async def call(self, request: Request) -> Any:
        url = httpx2.URL(self._base + request.target)
        statuses: list[int] = []
        try:
            async with asyncio.timeout(self._timeout):
                response, data = await self._exchange(request, url, statuses)
            if response.is_success:
                return self._result(response, data)
            problem = f"HTTP {response.status_code}: {self._scrub(_decoded(data, response))[:_ERROR_LENGTH]}"
            is_refused = 400 <= statuses[0] < 500 and statuses[0] not in _GAVE_UP
        except TimeoutError:
            raise TimeoutError(f"the server did not answer within {self._timeout:g} seconds") from None
        except Exception as error:
            if isinstance(error, httpx2.ConnectError) and not statuses:
                raise ConnectionError(self._scrub(f"the server cannot be reached: {error}")) from None
            problem, is_refused = self._scrub(f"the answer cannot be used: {error}")[:_ERROR_LENGTH], False
        raise (RuntimeError if is_refused or request.method in _READS else OutcomeUnknown)(problem)

    async def _exchange(self, request: Request, url: httpx2.URL, statuses: list[int]) -> tuple[httpx2.Response, bytes]:
        """Follows redirects, and adds the status of each answer to `statuses` as it comes."""
        method, content = request.method, request.content
        # Unlike a client, a bare transport keeps no cookies, uses no proxy and logs no URL, which can hold a key.
        async with httpx2.AsyncHTTPTransport(verify=self._tls) as transport:
            for _ in range(_MAX_REDIRECTS + 1):
                headers = _HEADERS | request.headers | ({"content-type": content[0]} if content else {})
                sent = httpx2.Request(method, url, headers=headers, content=content[1] if content else None)
                async with aclosing(await transport.handle_async_request(sent)) as response:
                    statuses.append(response.status_code)
                    if not response.has_redirect_location:
                        return response, await self._read(response)
                if method not in _READS and response.status_code != 303:
                    raise _Unanswered(f"it redirects a {method}, which would be another call than the one allowed")
                url = url.join(response.headers["location"])
                if not f"{url}/".startswith(f"{self._base}/") or ".." in re.split(r"[/\\;]", url.path):
                    raise _Unanswered("it redirects to an address outside the base URL")
                method, content = method if method in _READS else "GET", None
        raise _Unanswered(f"it redirects more than {_MAX_REDIRECTS} times")

    def _result(self, response: httpx2.Response, data: bytes) -> Any:
        if _is_binary(data, response):
            return self._scrub(data.decode("latin-1")).encode("latin-1")
        text, is_json = _decoded(data, response), "json" in response.headers.get("content-type", "")
        return self._scrub(json.loads(text) if is_json else text) if text else None

    async def _read(self, response: httpx2.Response) -> bytes:
        if response.headers.get("content-encoding", "identity") != "identity":
            raise _Unanswered("it is compressed, which was not asked for")
        data = bytearray()
        async for chunk in response.aiter_raw():
            data += chunk
            if len(data) > self._max_bytes:
                raise _Unanswered(f"it is larger than {self._max_bytes:,} bytes")
        return bytes(data)

    def _scrub(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._scrub(key): self._scrub(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._scrub(item) for item in value]
        if isinstance(value, str):
            return self._secrets.sub("[redacted]", value)
        return "[redacted]" if type(value) is int and self._secrets.fullmatch(str(value)) else value


def _checked(base_url: str) -> str:
    try:
        base = httpx2.URL(base_url)
    except httpx2.InvalidURL:
        base = httpx2.URL()
    if base.scheme not in ("http", "https") or not base.host or base.userinfo or re.search("[?#]", base_url):
        raise ValueError(
            "`base_url` must be an http or https address with no user, query or fragment, as must `servers`"
        )
    return str(base).rstrip("/")


def _spellings(character: str) -> str:
    """A pattern for one character as it stands, or as a URL, JSON or HTML escapes it."""
    code, in_url = ord(character), "".join(f"%{byte:02x}" for byte in character.encode())
    forms = [in_url, f"\\u{code:04x}", f"&#{code};", f"&#x{code:x};", html.escape(character), quote_plus(character)]
    forms += [character] if character.isalnum() else [f"\\{character}", character]
    return f"(?:{'|'.join(map(re.escape, dict.fromkeys(form.lower() if form.isascii() else form for form in forms)))})"


def _is_binary(data: bytes, response: httpx2.Response) -> bool:
    is_said_to_be_text = re.search(r"^text/|[/+](json|xml)\b|charset=", response.headers.get("content-type", ""), re.I)
    return bool(media_type(data)) or (not is_said_to_be_text and isinstance(text_or_bytes(data), bytes))


def _decoded(data: bytes, response: httpx2.Response) -> str:
    is_latin = (response.charset_encoding or "").lower() in ("iso-8859-1", "latin-1", "windows-1252")
    return data.decode("cp1252" if is_latin else "utf-8-sig", errors="replace")
