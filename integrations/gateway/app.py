"""The gateway's routes."""

import json
import math
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from bactrian.integrations.gateway import replies
from bactrian.integrations.gateway.access import Access, Caller, GatewayError
from bactrian.integrations.gateway.completing import Completion, Repeats
from bactrian.integrations.gateway.toolsets import Toolsets
from bactrian.integrations.gateway.wire import ApiError, parse_json, read_chat
from bactrian.journal.approvals import leave_answers
from bactrian.journal.errors import Busy, UnknownRun, Unreachable
from bactrian.journal.responses import Refuse, signed
from bactrian.policies import Policy
from bactrian.quarantine import Model
from bactrian.results import ApprovalRequest, Run
from bactrian.threads import beside_loop, off_loop
from bactrian.tools.foreign import as_tools

_MODEL = {"id": "bactrian", "object": "model", "created": 0, "owned_by": "bactrian"}
_PAGE = 100


def openai_app(
    *,
    policy: Policy,
    planner: Model,
    tools: Iterable[object] = (),
    tokens: Mapping[str, Caller] | None = None,
    user: str | None = None,
    role: str | None = None,
    lock: str | PathLike[str] | None = None,
    max_bytes: int = 10_000_000,
    repeat_seconds: float = math.inf,
    **options: Any,
) -> Starlette:
    """An ASGI app that answers OpenAI's chat API under `/v1`. `options`, such as `store`, are those of `Agent`.

    - `tools` are the server's own, offered beside each client's.
    - `tokens` are the API keys. Without them only this machine may call, and runs act for `user` in `role`.
    - `lock` is a file in which each client tool is pinned when it is first seen.
    - `repeat_seconds` is how long a request that had an effect is not carried out again.
    """
    if tokens is not None and (user, role) != (None, None):
        raise GatewayError("tokens name their own users and roles, so no other user or role can be given")
    access = Access(tokens, Caller(user, role))
    toolsets = Toolsets(policy, as_tools(tools), None if lock is None else Path(lock), {"planner": planner, **options})
    try:
        for caller in access.callers:
            toolsets.of({}).authority(caller)
    except ValueError as error:
        raise GatewayError(str(error)) from None
    gateway = _Gateway(toolsets, access, max_bytes, repeat_seconds)
    routes = [
        Route("/v1/chat/completions", gateway.complete, methods=["POST"]),
        Route("/v1/models", gateway.models),
        Route("/v1/models/{name:path}", gateway.models),
        Route("/v1/approvals", gateway.approvals),
        Route("/v1/approvals/{request}", gateway.approve, methods=["POST"]),
    ]
    handled = [ApiError, HTTPException, UnknownRun, Busy, Unreachable, Exception]
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(handled, _error))


class _Gateway:
    def __init__(self, toolsets: Toolsets, access: Access, max_bytes: int, repeat_seconds: float) -> None:
        self._toolsets, self._agent, self._access = toolsets, toolsets.agent, access
        self._max_bytes, self._repeat_seconds = max_bytes, repeat_seconds

    async def complete(self, request: Request) -> Response:
        caller, headers = self._access.caller(request), request.headers
        chat = read_chat(await self._body(request))
        is_retry = headers.get("x-stainless-retry-count", "0") != "0"
        repeats = Repeats(headers.get("idempotency-key"), is_retry, self._repeat_seconds)
        # The run is not stopped if its client leaves, since a retry may be on its way.
        reply = await off_loop(lambda _: Completion(self._toolsets, caller, chat, repeats).reply(), self._agent._bound)
        if chat.is_streamed:
            return Response("".join(replies.events(reply, chat)), media_type="text/event-stream")
        return _json(replies.completion(reply, chat))

    async def models(self, request: Request) -> Response:
        """Any name will do, since the server chooses the models."""
        self._access.caller(request)
        name = request.path_params.get("name")
        return _json(_MODEL | {"id": name} if name else {"object": "list", "data": [_MODEL]})

    async def approvals(self, request: Request) -> Response:
        self._approver(request)
        runs = await self._agent.aruns(status="paused", limit=_PAGE, before=request.query_params.get("before"))
        found = [
            replies.request_document(each) | {"run_id": run.id, "user": run.user}
            for run in runs
            for each in _to_approve(run)
        ]
        return _json({"object": "list", "data": found, "next": runs[-1].id if len(runs) == _PAGE else None})

    async def approve(self, request: Request) -> Response:
        by, name = self._approver(request), request.path_params["request"]
        answer: bool | Refuse
        match await self._body(request):
            case {"approve": True, **rest} if not rest:
                answer = True
            case {"approve": False, **rest} if isinstance(reason := rest.get("reason", ""), str):
                answer = Refuse(reason)
            case _:
                raise ApiError('send {"approve": true}, or {"approve": false, "reason": "..."}', "invalid_value")
        run = await self._agent.aget(name.partition("-")[0]) if name.isprintable() else None
        if run and name in (each.id for each in _to_approve(run)):
            answers = signed({name: answer}, by)
            for event in await beside_loop(lambda: leave_answers(self._agent._store, run.id, answers)):
                return _json({"id": name, "run_id": run.id, "answer": event.details["answer"], "by": by})
        raise ApiError("no request with this id waits for approval", "not_found", status=404)

    def _approver(self, request: Request) -> str | None:
        caller = self._access.caller(request)
        if not caller.approves:
            raise ApiError("this needs a token with the right to approve", "cannot_approve", status=403)
        return caller.user

    async def _body(self, request: Request) -> Any:
        """Counted as it comes, since a chunked body declares no length."""
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self._max_bytes:
                raise ApiError(f"the request is over {self._max_bytes:,} bytes", "request_too_large", status=413)
        try:
            return parse_json(bytes(body))
        except ValueError as error:
            raise ApiError(f"the body is not JSON: {error}", "invalid_json") from None


def _to_approve(run: Run) -> list[ApprovalRequest]:
    return [each for each in run.pending if each.schema is None and not each.wants_result]


def _json(document: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(document), status, headers, "application/json")


def _error(request: Request, raised: Exception) -> Response:
    """What is not the client's mistake is not described, as its text may name the server's files or hold data."""
    match raised:
        case ApiError():
            error = raised
        case HTTPException():
            problem = f"{raised.detail}: this server answers POST /v1/chat/completions and GET /v1/models"
            error = ApiError(problem, "unknown_url", status=raised.status_code)
        case UnknownRun():
            error = ApiError("there is no such run", "not_found", status=404)
        case Busy() | Unreachable():
            error = ApiError("the store or the run is busy", "store_busy", status=503, may_pass=True)
        case _:
            error = ApiError("the server failed; its log says why", "server_error", status=500)
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    document = {"message": str(error), "type": kind, "param": error.param, "code": error.code}
    return _json({"error": document}, error.status, {"x-should-retry": str(error.may_pass).lower()})
