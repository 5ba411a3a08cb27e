"""A support desk for two shops. Start it with `python app.py`; README.md shows how to use it."""

import json
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import scripted
import uvicorn
from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import Base64Bytes, BaseModel, Field, JsonValue
from shop import Receipt, Shop, my_orders, refund, refundable

from bactrian import Agent, Amend, Answer, OpenAIModel, Policy, Refuse, Run, Tool, UnknownRun, Untrusted
from bactrian.streams import Stream
from bactrian.updates import Finished, Printed, Started, as_json


class Account(NamedTuple):
    user: str
    """It begins with the tenant, so that no two tenants have a user in common."""
    is_manager: bool = False


# A real service has its own sign-in here. Bactrian authenticates nobody.
ACCOUNTS = {
    "acme-ann": Account("acme/ann"),
    "acme-bob": Account("acme/bob"),
    "acme-meg": Account("acme/meg", is_manager=True),
    "globex-ann": Account("globex/ann"),
    "globex-max": Account("globex/max", is_manager=True),
}

DATA = Path(os.environ.get("DESK_DATA", "desk-data"))
DATA.mkdir(parents=True, exist_ok=True)
SHOPS = {
    "acme": Shop(DATA / "acme.db", [("1", "acme/ann", "kettle", 4000), ("2", "acme/ann", "toaster", 2500)]),
    "globex": Shop(DATA / "globex.db", [("1", "globex/ann", "lamp", 9000)]),
}


def tenant_of(user: str | None) -> str:
    return (user or "").partition("/")[0]


model = OpenAIModel(name) if (name := os.environ.get("DESK_MODEL")) else None
agent = Agent(
    tools=[my_orders, Tool(refund, idempotent=True)],
    policy=Policy.load(Path(__file__).with_name("desk.policy"), facts={"refundable": refundable}),
    planner=model or scripted.planner,
    quarantine=model or scripted.quarantine,
    instructions="You are a shop's support agent. Ask which order is meant, and refund it if the photo shows damage.",
    deps=lambda ctx: SHOPS[tenant_of(ctx.user)],  # The run's own user decides, whoever resumes it.
    store=f"sqlite:///{DATA / 'runs.db'}",
)
app = FastAPI(title="Support desk")


def signed_in(token: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> Account:
    if token.credentials not in ACCOUNTS:
        raise HTTPException(401, "unknown token")
    return ACCOUNTS[token.credentials]


Caller = Annotated[Account, Depends(signed_in)]


def users_seen_by(caller: Account) -> list[str]:
    """A customer sees their own runs, and a manager those of the whole tenant."""
    if not caller.is_manager:
        return [caller.user]
    return [each.user for each in ACCOUNTS.values() if tenant_of(each.user) == tenant_of(caller.user)]


def visible_run(run_id: str, caller: Caller) -> Run:
    """Somebody else's run gets the same reply as one that does not exist."""
    try:
        run = agent.get(run_id)
    except UnknownRun:
        run = None
    if run is None or run.user not in users_seen_by(caller):
        raise HTTPException(404, "no such run")
    return run


VisibleRun = Annotated[Run, Depends(visible_run)]


def require_waiting(run: Run, request_id: str, tool: str) -> None:
    """Customers and managers answer different requests, so each route names the tool that it is for."""
    if not any((each.id, each.tool) == (request_id, tool) for each in run.pending):
        raise HTTPException(409, f"the run is not waiting for such a `{tool}` request")


def view(run: Run) -> dict[str, Any]:
    """What callers see of a run. The plan, the policy's rules and the text of errors stay on the server."""
    return {
        "id": run.id,
        "user": run.user,
        "status": run.status,
        "output": run.output,
        "pending": [{"id": each.id, "tool": each.tool, "arguments": dict(each.arguments)} for each in run.pending],
        "refunds": [
            {"outcome": call.outcome, "by": call.answered_by, "reason": call.refusal or call.decision.because}
            for call in run.calls
            if call.tool == "refund"
        ],
        "receipt": run.value and run.value.model_dump(),
    }


def as_events(stream: Stream) -> StreamingResponse:
    """Server-sent events. If the client goes away, the run goes on."""

    async def events() -> AsyncIterator[str]:
        async for update in stream:
            if isinstance(update, Run):
                yield f"data: {json.dumps({'type': 'run', **view(update)})}\n\n"
            elif isinstance(update, Started | Printed | Finished):
                yield f"data: {json.dumps(as_json(update))}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


class Complaint(BaseModel):
    message: str = Field(min_length=1, max_length=2000)
    photo: Base64Bytes = Field(min_length=1, max_length=5_000_000)
    conversation: str | None = Field(None, pattern=r"^[A-Za-z0-9_-]{1,40}$")


class Reply(BaseModel):
    request: str
    value: JsonValue


class Approval(BaseModel, extra="forbid"):
    request: str
    cents: int | None = Field(None, gt=0, description="Refund this amount instead.")


class Refusal(BaseModel):
    request: str
    reason: str = Field(min_length=1)


@app.post("/runs")
async def start(complaint: Complaint, caller: Caller) -> StreamingResponse:
    stream = agent.stream(
        complaint.message,  # The customer's own words. Anything that they attach is an untrusted input.
        inputs={"photo": Untrusted(complaint.photo)},
        user=caller.user,
        conversation=complaint.conversation and f"{caller.user}/{complaint.conversation}",
        returns=Receipt,
    )
    return as_events(stream)


@app.get("/runs")
def list_runs(caller: Caller, status: Literal["paused", "completed"] | None = None) -> list[dict[str, Any]]:
    return [view(run) for user in users_seen_by(caller) for run in agent.runs(user=user, status=status)]


@app.get("/runs/{run_id}")
def show(run: VisibleRun) -> dict[str, Any]:
    return view(run)


@app.post("/runs/{run_id}/answer")
async def answer(reply: Reply, run: VisibleRun, caller: Caller) -> StreamingResponse:
    if caller.user != run.user:
        raise HTTPException(403, "only the customer can answer their question")
    require_waiting(run, reply.request, "ask_user")
    return as_events(agent.stream_resume(run.id, {reply.request: Answer(reply.value)}, by=caller.user))


@app.post("/runs/{run_id}/approve")
async def approve(approval: Approval, run: VisibleRun, caller: Caller) -> dict[str, Any]:
    response = True if approval.cents is None else Amend(cents=approval.cents)
    return await decide(run, caller, approval.request, response)


@app.post("/runs/{run_id}/refuse")
async def refuse(refusal: Refusal, run: VisibleRun, caller: Caller) -> dict[str, Any]:
    return await decide(run, caller, refusal.request, Refuse(refusal.reason))


async def decide(run: Run, caller: Account, request_id: str, response: bool | Amend | Refuse) -> dict[str, Any]:
    if not caller.is_manager or caller.user == run.user:
        raise HTTPException(403, "only a manager can decide on a refund, and never on their own")
    require_waiting(run, request_id, "refund")
    await agent.aresume(run.id, {request_id: response}, by=caller.user)
    return view(await agent.aget(run.id))  # If two managers decide at once, both see what really became of the run.


if __name__ == "__main__":
    print(f"Model: {model.name}" if model else "The models' replies are scripted. Set DESK_MODEL to use a real one.")
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ.get("DESK_PORT", "8000")))
