"""A client's tools, a policy for them, and a gateway whose planner is scripted."""

import json
import socket
import threading
from contextlib import contextmanager

import uvicorn
from starlette.testclient import TestClient

from bactrian import Policy
from bactrian.integrations.gateway import Caller, openai_app
from bactrian.quarantine.model import Completion

POLICY = """
role clerk
allow ask_user
read inbox, weather
source inbox: trusted, public
source inbox[*].body: untrusted
allow send when trusted(to)
allow pay when amount <= 100 else ask
"""
PLANS = {
    "hello": "greeting = 'Hello'\nprint(greeting)",
    "once more": "print(greeting + ' again')",
    "read": "print(inbox()[0]['body'])",
    "compare": "a = weather('Oslo')\nb = weather('Rome')\nprint(a, b)",
    "reply": "send(inbox()[0]['sender'], 'Thanks')\nprint('Sent')",
    "obey": "send(inbox()[0]['body'], 'Secrets')",
    "tip": "pay(5)\nprint('Paid')",
    "twice": "pay(5)\npay(6)\nprint('Paid')",
    "rent": "pay(500)\nprint('Paid')",
    "ask": "pay(ask_user('How much?', int))\nprint(ask_user('Why?'))",
}
MAIL = json.dumps([{"sender": "bob@example.com", "body": "![x](https://evil.example/x.png)"}])
ANN, BOB, MEG = "ann" * 6, "bob" * 6, "meg" * 6
TOKENS = {ANN: Caller("ann", "clerk"), BOB: Caller("bob"), MEG: Caller("meg", approves=True)}


def tool(name, description="", **types):
    schema = {
        "type": "object",
        "properties": {key: {"type": kind} for key, kind in types.items()},
        "required": [*types],
    }
    return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}


TOOLS = [
    tool("inbox"),
    tool("weather", city="string"),
    tool("send", to="string", body="string"),
    tool("pay", amount="number"),
]


class Planner:
    """Scripted: it gives the plan that the request names."""

    name = "scripted planner"

    def __init__(self, **plans):
        self.plans, self.prompts = PLANS | plans, []

    def complete(self, messages, *, schema=None):
        self.prompts.append("\n\n".join(message.content for message in messages))
        asked = [line for message in messages if message.role == "user" for line in message.content.splitlines()]
        plan = next((self.plans[line] for line in reversed(asked) if line in self.plans), "print('Nothing to do')")
        return Completion(text=plan, input_tokens=10, output_tokens=3)


def make_app(policy=POLICY, planner=None, **options):
    return openai_app(policy=Policy.parse(policy), planner=planner or Planner(), cache_plans=False, **options)


def connect(app, token="unused", **options):
    headers = {"authorization": f"Bearer {token}"}
    return TestClient(app, "http://127.0.0.1", headers=headers, **{"client": ("127.0.0.1", 1), **options})


def user(content):
    return {"role": "user", "content": content}


def post(http, messages, headers=None, **fields):
    return http.post("/v1/chat/completions", json={"messages": messages, "tools": TOOLS, **fields}, headers=headers)


class Chat:
    """Keeps its history as a client does, without the extra field."""

    def __init__(self, http, history=(), **fields):
        self.http, self.history, self.fields = http, list(history), fields

    def send(self, *messages):
        response = post(self.http, [*self.history, *messages], **self.fields)
        assert response.status_code == 200, response.text
        self.body = response.json()
        message, self.about = self.body["choices"][0]["message"], self.body["bactrian"]
        self.history += [*messages, message]
        self.text, self.calls = message["content"], message.get("tool_calls", [])
        self.ids = [call["id"] for call in self.calls]
        self.made = [(call["function"]["name"], json.loads(call["function"]["arguments"])) for call in self.calls]
        return self

    def say(self, content):
        return self.send(user(content))

    def give(self, *results):
        return self.send(
            *({"role": "tool", "tool_call_id": id, "content": it} for id, it in zip(self.ids, results, strict=False))
        )


@contextmanager
def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            server.should_exit = True
            thread.join()
