"""Who may call: the holders of tokens, or without any, the programs on this machine."""

import hmac
import re
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256

from starlette.requests import Request

from bactrian.grammar.errors import BactrianError
from bactrian.integrations.gateway.wire import ApiError
from bactrian.integrations.loopback import is_loopback

_TOKEN = re.compile(r"[!-~]{16,}")
_HOST = re.compile(r"\[?(.*?)\]?(?::\d+)?")


class GatewayError(BactrianError, ValueError):
    """The gateway cannot be set up as asked."""


@dataclass(frozen=True, slots=True)
class Caller:
    """For whom the runs of a token act. One who `approves` may answer anybody's requests for approval."""

    user: str | None = None
    role: str | None = None
    approves: bool = False


class Access:
    def __init__(self, tokens: Mapping[str, Caller] | None, local: Caller) -> None:
        for token, caller in (tokens or {}).items():
            if not _TOKEN.fullmatch(token):
                raise GatewayError(f"the token of {caller.user!r} must be 16 or more ASCII characters, with no spaces")
            if caller.approves and not caller.user:
                raise GatewayError("a token that approves needs a user, whose name is recorded with each answer")
        # Digests have one length, so comparing them does not tell a token's.
        self._tokens = None if tokens is None else [(_hashed(token), caller) for token, caller in tokens.items()]
        self._local = local
        self.callers = [local] if tokens is None else list(tokens.values())

    def caller(self, request: Request) -> Caller:
        if self._tokens is None:
            _require_local(request)
            return self._local
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        given = _hashed(token)
        found = [caller for known, caller in self._tokens if hmac.compare_digest(known, given)]
        if scheme.lower() != "bearer" or not found:
            raise ApiError("give one of this server's tokens as the API key", "invalid_api_key", status=401)
        return found[0]


def _hashed(token: str) -> bytes:
    return sha256(token.encode()).digest()


def _require_local(request: Request) -> None:
    """A web page sends an `Origin`, and one whose name was pointed at this machine sends that name as the `Host`."""
    host = _HOST.fullmatch(request.headers.get("host", "").lower())
    is_near = request.client is None or is_loopback(request.client.host)
    if not (is_near and host and is_loopback(host[1])) or "origin" in request.headers:
        problem = "with no tokens set up, only programs on this machine may call, and no web page"
        raise ApiError(problem, "not_local", status=403)
