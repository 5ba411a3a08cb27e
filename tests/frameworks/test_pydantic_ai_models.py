"""Every reply here is scripted: by a `FunctionModel`, or by a loopback server that speaks a provider's API."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bactrian import Agent, Policy
from bactrian.quarantine.model import InputTooLong, Message, ModelError

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore:Model .* is deprecated")]

KEY = "sk-made-up-for-a-test"
HELLO = [Message("system", "Be brief."), Message("user", "Hello")]
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"], "additionalProperties": False}
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(20)


class Provider(BaseHTTPRequestHandler):
    """Gives its server's replies in turn, and the last one ever after."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        replies, requests = self.server.replies, self.server.requests
        requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        status, reply = replies.pop(0) if len(replies) > 1 else replies[0]
        is_stream = isinstance(reply, list)
        events = (f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in reply)
        body = ("".join(events) if is_stream else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
        self.send_header("content-length", str(len(body)))
        self.send_header("x-should-retry", "false")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def message(text, stop="end_turn", block=None):
    thinking = {"type": "thinking", "thinking": "Hmm.", "signature": "x"}
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 20}
    content = [thinking, block or {"type": "text", "text": text}]
    return 200, {"id": "m", "type": "message", "role": "assistant", "model": "claude-haiku-4-5", "content": content, "stop_reason": stop, "usage": usage}  # fmt: skip


def response(text, status="completed", block=None, **more):
    thinking = {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Hmm."}]}
    said = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [{"type": "output_text", "text": text, "annotations": []}]}  # fmt: skip
    usage = {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 90}, "output_tokens": 20, "output_tokens_details": {"reasoning_tokens": 15}, "total_tokens": 120}  # fmt: skip
    return 200, {"id": "r", "object": "response", "created_at": 1790000000, "model": "gpt-5", "status": status, "output": [thinking, block or said], "usage": usage, **more}  # fmt: skip


def failure(status, text):
    return status, {"type": "error", "error": {"type": "invalid_request_error", "message": text}}


NAMES = {message: "anthropic:claude-haiku-4-5", response: "openai-responses:gpt-5"}
each_api = pytest.mark.parametrize("api", NAMES)


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.requests = []
        for provider in ("ANTHROPIC", "OPENAI"):
            monkeypatch.setenv(f"{provider}_BASE_URL", f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setenv(f"{provider}_API_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def adapted(model, **options):
    from bactrian.integrations.pydantic_ai import PydanticAIModel

    return PydanticAIModel(model, **options)


def served(server, api, *replies):
    server.replies = list(replies)
    return adapted(NAMES[api], settings={"max_tokens": 1000})


def scripted(function, **options):
    from pydantic_ai.models.function import FunctionModel

    return FunctionModel(function, **options)


@pytest.mark.parametrize(("api", "cost"), [(message, 10 * 1 + 90 * 0.1 + 20 * 5), (response, 10 * 1.25 + 90 * 0.125 + 20 * 10)])  # fmt: skip
def test_a_reply_has_no_thinking_and_counts_every_token(server, api, cost):
    reply = served(server, api, api("Hi")).complete(HELLO)
    assert (reply.text, reply.input_tokens, reply.output_tokens) == ("Hi", 100, 20)
    assert reply.cost == pytest.approx(cost / 1e6)
    assert "Be brief." in str(server.requests[0])
    assert not server.requests[0].get("tools")


@pytest.mark.parametrize(
    ("api", "block"),
    [
        (message, {"type": "tool_use", "id": "t", "name": "answer", "input": {"n": 1}}),
        (response, {"type": "function_call", "call_id": "t", "name": "answer", "arguments": '{"n": 1}'}),
    ],
)
def test_a_schema_is_sent_by_the_profile_and_then_in_the_prompt(server, api, block):
    model = served(server, api, api("", block=block), failure(400, "Not like that."), api('{"n": 2}'))
    assert [json.loads(model.complete(HELLO, schema=SCHEMA).text)["n"] for _ in range(2)] == [1, 2]
    assert [[tool["name"] for tool in each.get("tools", [])] for each in server.requests] == [["answer"]] * 2 + [[]]
    assert "integer" in str(server.requests[2])


@pytest.mark.parametrize(
    ("api", "reply"),
    [
        *((message, message("x", stop)) for stop in ("max_tokens", "refusal", "pause_turn", "something_new")),
        *((response, response("x", status)) for status in ("incomplete", "failed", "cancelled", "in_progress")),
        (response, response("x", "incomplete", incomplete_details={"reason": "max_output_tokens"})),
        (response, response("", block={"type": "function_call", "call_id": "t", "name": "pay", "arguments": "{}"})),
        (message, (200, {"hello": 1})),
        (response, (200, {"hello": 1})),
    ],
)
def test_only_a_complete_reply_is_used(server, api, reply):
    with pytest.raises(ModelError):
        served(server, api, reply).complete(HELLO)


@each_api
def test_errors_are_ours_and_hold_no_key(server, api, monkeypatch):
    model = served(server, api, failure(400, "prompt is too long"), failure(401, f"{KEY} is wrong"))
    for provider in ("ANTHROPIC", "OPENAI"):
        monkeypatch.delenv(f"{provider}_API_KEY")
    with pytest.raises(InputTooLong):
        model.complete(HELLO, schema=SCHEMA)
    with pytest.raises(ModelError, match=r"401.*\*\*\* is wrong"):
        model.complete(HELLO)


@each_api
def test_one_model_serves_threads_and_loops(server, api):
    model = served(server, api, api("```python\nprint(6 * 7)\n```"))
    agent = Agent(tools=[], policy=Policy.parse(""), planner=model)
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(agent.run, "abcd"))
    runs += [asyncio.run(agent.arun(request)) for request in "ef"]
    assert [run.output for run in runs] == ["42\n"] * 6


@each_api
def test_the_quarantined_model_is_sent_attachments(server, api):
    def photo() -> bytes:
        return PNG

    model = served(server, api, failure(401, "Enough."))
    Agent(tools=[photo], policy=Policy.parse("read photo"), quarantine=model).execute("extract('What?', photo(), str)")
    assert "image/png" in str(server.requests[0])
    assert "iVBORw0KGgo" in str(server.requests[0])


@pytest.mark.parametrize("mode", ["native", "prompted"])
def test_the_profile_chooses_how_to_answer_even_behind_a_fallback(mode):
    from pydantic_ai import ModelResponse, TextPart
    from pydantic_ai.models.fallback import FallbackModel

    def reply(_, info):
        return ModelResponse([TextPart(f"{info.model_request_parameters.output_mode} {info.output_tools}")])

    model = scripted(reply, profile={"default_structured_output_mode": mode, "supports_json_schema_output": True})
    assert adapted(FallbackModel(model)).complete(HELLO, schema=SCHEMA).text == f"{mode} []"


def test_a_slow_model_times_out():
    async def hang(*_):
        await asyncio.Event().wait()

    with pytest.raises(ModelError, match="timed out"):
        adapted(scripted(hang), timeout=0.01).complete(HELLO)


@pytest.mark.parametrize(
    "settings",
    [{"openai_native_tools": [{}]}, {"openai_conversation_id": "c"}, {"extra_body": {"mcp_servers": [{}]}}],
)
def test_settings_that_let_a_model_act_are_refused(settings):
    from pydantic_ai.models.fallback import FallbackModel

    with pytest.raises(ValueError, match="would let the model act"):
        adapted(scripted(print), settings=settings)
    with pytest.raises(ValueError, match="would let the model act"):
        adapted(FallbackModel(scripted(print), scripted(print, settings=settings)))


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="'nobody:nothing' cannot be used"):
        adapted("nobody:nothing")


def test_given_prices_come_first(server):
    server.replies = [response("Hi")]
    assert adapted(NAMES[response], input_price=1e6, output_price=2e6).complete(HELLO).cost == 100 + 2 * 20


def test_a_stream_must_reach_its_end(server):
    """With Anthropic's default `max_tokens`, Pydantic AI streams the reply."""
    events = [
        {"type": "message_start", "message": {**message("", None)[1], "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "pay(1)"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]
    server.replies = [(200, events), (200, events[:3])]
    model = adapted(NAMES[message])
    assert model.complete(HELLO).text == "pay(1)"
    with pytest.raises(ModelError):
        model.complete(HELLO)


def test_the_command_line_names_one_with_a_prefix(server):
    from bactrian.cli.loading import SetupError, load_models
    from bactrian.cli.settings import ModelSettings, Settings

    def load(**given):
        return load_models(Settings(model=ModelSettings(name=f"pydantic-ai:{NAMES[message]}", **given)))[0]

    server.replies = [message("Hi")]
    assert load(arguments={"options": {"max_tokens": 9}}).complete(HELLO).text == "Hi"
    assert server.requests[0]["max_tokens"] == 9
    with pytest.raises(SetupError, match="takes only"):
        load(base_url="http://127.0.0.1:1")
