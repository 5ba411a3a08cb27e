"""Sends the requests of one web API: only to its base URL, within caps, and with its secrets kept out of replies."""

import asyncio
import html
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import aclosing
from typing import Any
from urllib.parse import quote, quote_plus, unquote

import httpx2

from bactrian.quarantine.attachments import media_type, text_or_bytes

_MAX_REDIRECTS = 5
_ERROR_LENGTH = 500
_READS = ("GET", "HEAD")


class _Unanswered(Exception):
    """A request left, and no usable answer came."""


def as_text(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(as_text, value))
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def fill_path(template: str, values: Mapping[str, Any]) -> str:
    """Slashes are refused, not escaped, since many servers decode a path before they route it."""
    segments = []
    for pattern in template.split("/"):
        segment = re.sub(r"\{([^{}]+)\}", lambda found: quote(as_text(values[found[1]]), safe=","), pattern)
        decoded = unquote(unquote(segment))  # A proxy may decode it once, and the server again.
        if "{" in pattern and (decoded.partition(";")[0] in ("", ".", "..") or re.search(r"[/\\\x00-\x1f]", decoded)):
            raise ValueError(f"`{pattern}` cannot be empty, `.` or `..`, nor hold a slash or a control character")
        segments.append(segment)
    return "/".join(segments)


def header_value(name: str, value: Any) -> str:
    text = as_text(value)
    if not (text.isascii() and text.isprintable()):
        raise ValueError(f"the value for `{name}` can hold only printable ASCII characters")
    return text.strip()


class Server:
    def __init__(self, base_url: str, secrets: Iterable[str], timeout: float, max_response_bytes: int) -> None:
        try:
            base = httpx2.URL(base_url)
        except httpx2.InvalidURL:
            base = httpx2.URL()
        if base.scheme not in ("http", "https") or not base.host or base.userinfo or re.search("[?#]", base_url):
            raise ValueError("`base_url` must be an http or https address with no user, query or fragment")
        self._base = str(base).rstrip("/")
        self._timeout, self._max_bytes = timeout, max_response_bytes
        self._tls = httpx2.create_ssl_context()
        patterns = ["".join(map(_spellings, secret)) for secret in sorted(secrets, key=len, reverse=True) if secret]
        self._secrets = re.compile("|".join(patterns) or "(?!)", re.IGNORECASE)

    async def call(
        self, method: str, path: str, query: list[tuple[str, str]], headers: dict[str, str], body: bytes | None
    ) -> Any:
        url = httpx2.URL(self._base + path, params=tuple(query))
        try:
            async with asyncio.timeout(self._timeout):
                response, data = await self._exchange(method, url, headers, body)
            if response.is_success and _is_binary(data, response):
                return self._scrub(data.decode("latin-1")).encode("latin-1")
            text = _decoded(data, response)
            if response.is_success:
                is_json = "json" in response.headers.get("content-type", "")
                return self._scrub(json.loads(text) if is_json else text) if text else None
        except TimeoutError:
            raise TimeoutError(f"the server did not answer within {self._timeout:g} seconds") from None
        except httpx2.ConnectError as error:
            raise ConnectionError(self._scrub(f"the server cannot be reached: {error}")) from None
        except (_Unanswered, httpx2.HTTPError, httpx2.InvalidURL, ValueError, RecursionError) as error:
            problem = self._scrub(f"the answer cannot be used: {error}")[:_ERROR_LENGTH]
        else:
            raise RuntimeError(f"HTTP {response.status_code}: {self._scrub(text)[:_ERROR_LENGTH]}")
        # The effect may have happened. A time-out is what the gate leaves in doubt and never repeats unasked.
        raise (RuntimeError if method in _READS else TimeoutError)(problem)

    async def _exchange(
        self, method: str, url: httpx2.URL, headers: dict[str, str], body: bytes | None
    ) -> tuple[httpx2.Response, bytes]:
        # Unlike a client, a bare transport keeps no cookies, uses no proxy and logs no URL, which can hold a key.
        async with httpx2.AsyncHTTPTransport(verify=self._tls) as transport:
            for _ in range(_MAX_REDIRECTS + 1):
                request = httpx2.Request(method, url, headers=headers | {"accept-encoding": "identity"}, content=body)
                async with aclosing(await transport.handle_async_request(request)) as response:
                    if not response.has_redirect_location:
                        return response, await self._read(response)
                if method not in _READS and response.status_code != 303:
                    raise _Unanswered(f"it redirects a {method}, which would be another call than the one allowed")
                url = url.join(response.headers["location"])
                if not f"{url}/".startswith(f"{self._base}/") or ".." in re.split(r"[/\\;]", url.path):
                    raise _Unanswered("it redirects to an address outside the base URL")
                method, body = method if method in _READS else "GET", None
        raise _Unanswered(f"it redirects more than {_MAX_REDIRECTS} times")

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
