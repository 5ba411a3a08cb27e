import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from bactrian.models import OpenAIModel
from bactrian.planning.drafting import draft
from bactrian.quarantine import Completion, Message, ModelError, extract
from tests.models.server import DISCONNECT, HANG, FakeServer, Response, completion, error

HELLO = [Message("user", "hello")]
SEVEN = '{"answer": 7, "found": true}'


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


def model_at(server, **options):
    return OpenAIModel("m", base_url=server.url, **options)


def test_a_reply_carries_its_usage_and_cost():
    with FakeServer(completion("hi", tokens=(2000, 500))) as server:
        reply = model_at(server, input_price=1, output_price=4, options={"temperature": 0}).complete(HELLO)
    assert reply == Completion(text="hi", input_tokens=2000, output_tokens=500, cost=0.004)
    assert server.requests == [{"model": "m", "messages": [{"role": "user", "content": "hello"}], "temperature": 0}]


def test_content_in_parts_and_missing_usage():
    parts = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "hi"}]
    with FakeServer(Response({"choices": [{"message": {"content": parts}}]})) as server:
        assert model_at(server).complete(HELLO) == Completion(text="hi")


def test_the_environment_gives_the_address_and_the_key(monkeypatch):
    with FakeServer("hi") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "from-environment\n")
        OpenAIModel("m").complete(HELLO)
        OpenAIModel("m", api_key="given").complete(HELLO)
    assert [headers["Authorization"] for headers in server.headers] == ["Bearer from-environment", "Bearer given"]


def test_the_hosted_server_is_not_asked_without_a_key(monkeypatch):
    with FakeServer("hi") as server, pytest.raises(ModelError, match="set OPENAI_API_KEY"):
        monkeypatch.setattr("bactrian.models.openai_model._HOSTED_URL", server.url)
        OpenAIModel("m").complete(HELLO)
    assert server.requests == []


def test_loopback_is_not_sent_through_a_proxy(monkeypatch):
    with FakeServer("proxy") as proxy, FakeServer("direct") as server:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        assert model_at(server).complete(HELLO).text == "direct"


@pytest.mark.parametrize("failure", [error(429), error(500), error(503), DISCONNECT])
def test_a_passing_failure_is_tried_again(failure):
    with FakeServer(failure, "hi") as server:
        assert model_at(server).complete(HELLO).text == "hi"


@pytest.mark.parametrize(
    ("reply", "message", "requests"),
    [
        (error(429), "HTTP 429; the rate limit", 3),
        (error(502, "upstream is down"), "HTTP 502.*upstream is down", 3),
        (error(401), "HTTP 401; check `api_key`", 1),
        (error(404), "HTTP 404; check the model's name", 1),
        (error(400, "unknown field"), "HTTP 400.*unknown field", 3),
        (error(400, "the request exceeds the available context size"), "input too long", 1),
        (error(400, "This model's maximum context length is 8192 tokens"), "input too long", 1),
        (error(413), "input too long", 1),
        (completion(None, refusal="I will not"), "refused to answer.*I will not", 1),
        (completion("", finish_reason="content_filter"), "refused to answer", 1),
        (completion(SEVEN, finish_reason="length"), "cut off", 1),
        (completion(None), "the reply was empty", 3),
        (Response("<html>Sign in</html>"), "not a chat completion", 1),
        (Response({"choices": []}), "not a chat completion", 1),
        (Response({"error": {"message": "no credit"}}), "no credit", 1),
        (completion(7), "not a chat completion", 1),
    ],
)
def test_a_lasting_failure_is_a_clear_error(reply, message, requests):
    with FakeServer(reply) as server, pytest.raises(ModelError, match=message):
        extract(model_at(server), "How many?", "seven", int)
    assert len(server.requests) == requests


@pytest.mark.parametrize(("reply", "message"), [(HANG, r"timed out after 0\.05 s"), (DISCONNECT, "not be reached")])
def test_a_silent_server(reply, message):
    with FakeServer(reply) as server, pytest.raises(ModelError, match=message):
        model_at(server, timeout=0.05 if reply is HANG else 30, retries=0).complete(HELLO)


def test_an_unusable_reply_still_reports_what_it_spent():
    with FakeServer(completion("x", finish_reason="length")) as server, pytest.raises(ModelError) as raised:
        model_at(server).complete(HELLO)
    assert raised.value.spent.output_tokens == 5


def test_a_server_that_silently_cuts_the_input_is_caught():
    with FakeServer(completion(SEVEN, tokens=(2048, 5))) as server, pytest.raises(ModelError, match="only 2048 tokens"):
        extract(model_at(server), "How many?", "word " * 10_000, int)


def test_secrets_and_control_characters_stay_out_of_errors():
    key, password = "sk-secret", "hunter2"
    with FakeServer(error(401, f"bad key {key}\x1b[2J")) as server, pytest.raises(ModelError) as raised:
        model = OpenAIModel("m", base_url=server.url.replace("//", f"//me:{password}@"), api_key=key)
        model.complete(HELLO)
    shown = repr(model) + "".join(traceback.format_exception(raised.value))
    assert "bad key ***" in shown
    assert not any(secret in shown for secret in (key, password, "\x1b"))


@pytest.mark.parametrize("supported", [["json_object", None], [None]])
def test_a_server_without_json_schema_support(supported):
    def reply(request):
        if request.get("response_format", {}).get("type") not in supported:
            return error(400, "this response_format is unavailable")
        return f"Sure!\n```json\n{SEVEN}\n```"

    with FakeServer(reply) as server:
        assert extract(model_at(server), "How many?", "seven", int) == 7
    assert server.requests[-1].get("response_format", {}).get("type") == supported[0]


@pytest.mark.parametrize(("schema", "strict"), [(list[int], True), (dict[str, int], False), (tuple[int, str], False)])
def test_strict_mode_is_asked_for_only_where_it_can_work(schema, strict):
    with FakeServer('{"answer": null, "found": true}') as server:
        assert extract(model_at(server), "Which?", "", schema | None) is None
    assert server.requests[0]["response_format"]["json_schema"]["strict"] is strict


def test_a_plan_arrives_after_an_empty_reply_and_amid_reasoning():
    with FakeServer("", "<think>```python\nno\n```</think>Here:\n```python\nprint(1)\n```\nDone.") as server:
        assert draft(model_at(server), HELLO, lambda source: []).source == "print(1)"


def test_threads_share_one_model():
    with FakeServer(lambda request: request["messages"][0]["content"]) as server, ThreadPoolExecutor(4) as pool:
        model = model_at(server)
        texts = list(pool.map(lambda text: model.complete([Message("user", text)]).text, "abcdefgh"))
    assert texts == list("abcdefgh")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_url": "localhost:8080"}, "base_url"),
        ({"timeout": 0}, "timeout"),
        ({"retries": -1}, "retries"),
        ({"input_price": float("nan")}, "prices"),
        ({"api_key": "a\nb"}, "API key"),
        ({"options": {"tools": []}}, "cannot set `tools`"),
    ],
)
def test_bad_settings_raise_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        OpenAIModel("m", **{"base_url": "http://127.0.0.1/v1", **options})


def test_no_sdk_is_imported_until_a_request_is_made():
    program = (
        "import sys, bactrian.models as m; m.OpenAIModel('m', base_url='http://127.0.0.1/v1');"
        "print(sys.modules.keys() & {'openai', 'numpy', 'xllamacpp', 'huggingface_hub'})"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"
