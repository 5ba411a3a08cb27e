"""Scripted replies in the shapes that providers send."""

import json
import traceback

import pytest

from bactrian import Agent, Limits, Policy
from bactrian.models import OpenAIModel
from bactrian.quarantine import InputTooLong, Message, ModelError, extract
from bactrian.quarantine.text import without_reasoning
from tests.models.server import FakeServer, Response, completion, error

HELLO = [Message("user", "hello")]
SEVEN = '{"answer": 7, "found": true}'
TEXTS = {
    "prose": "The parcel arrived on time. " * 3000,
    "json": json.dumps([{"id": n, "state": "open"} for n in range(2000)], separators=(",", ":")),
    "code": "total=add(total,row.price);" * 3000,
    "chinese": "包裹已经按时送到。" * 3000,
    "thai": "พัสดุมาถึงตรงเวลา" * 6000,
}


def model_at(server, **options):
    return OpenAIModel("m", **{"base_url": server.url, "api_key": "", **options})


def using(text="hi", finish_reason="stop", **usage):
    return Response(completion(text, finish_reason=finish_reason).body | {"usage": usage})


@pytest.mark.parametrize(
    "reason", ["error", "abort", "model_length", "tool_calls", "content_filter: OTHER", "new", None]
)
def test_half_a_plan_is_neither_run_nor_cached(reason):
    with FakeServer(completion("```python\nprint(1)", finish_reason=reason), "print(2)") as server:
        agent = Agent(tools=[], policy=Policy.parse(""), planner=model_at(server, retries=0))
        assert [agent.run("Count").status for _ in range(2)] == ["failed", "completed"]
    assert len(server.requests) == 2


@pytest.mark.parametrize("reason", ["eos", "end_turn", "STOP", None])
def test_other_ways_to_say_finished(reason):
    with FakeServer(completion("```python\nx\n```", finish_reason=reason)) as server:
        assert model_at(server).complete(HELLO).text == "```python\nx\n```"


@pytest.mark.parametrize("usage", [{"completion_tokens": 8}, {"total_tokens": 0}])
def test_with_no_reason_the_counts_can_show_a_cut(usage):
    with FakeServer(using("x = 1", None, **usage)) as server, pytest.raises(ModelError, match=r"cut off|not finish"):
        model_at(server, options={"max_tokens": 8}).complete(HELLO)


@pytest.mark.parametrize(
    ("body", "requests"),
    [
        ({"error": {"code": 502, "message": "no"}}, 3),
        ({"error": {"code": "429", "message": "no"}}, 3),
        ({"error": {"type": "overloaded_error", "message": "no"}}, 3),
        ({"choices": [{"message": {"content": "x"}, "finish_reason": "stop", "error": {"code": 503}}]}, 3),
        ({"id": "1", "choices": []}, 3),
        ("<h1>502 Bad Gateway</h1>", 3),
        ('{"choices": [{"mess', 3),
        ("\n \n", 3),
        ({"error": {"code": 401, "message": "try again with a key"}}, 1),
        ({"error": "no such model"}, 1),
    ],
)
def test_an_error_inside_a_200_shares_the_retries(body, requests):
    with FakeServer(Response(body), error(503), Response(body)) as server, pytest.raises(ModelError):
        model_at(server).complete(HELLO)
    assert len(server.requests) == requests


def test_a_broken_try_is_paid_for():
    with FakeServer(completion("h", finish_reason="abort"), "hi") as server:
        reply = model_at(server).complete(HELLO)
    assert (reply.text, reply.input_tokens, reply.output_tokens) == ("hi", 20, 10)


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Request contains an invalid argument."),
        error(422, "nope"),
        error(400, "the schema is too large"),
        error(404, "No endpoints found that can handle the requested parameters"),
        error(500, "Internal Server Error"),
        Response({"error": {"code": 400, "message": "Provider returned error"}}),
    ],
)
def test_a_refused_schema_falls_back_in_any_words(refusal):
    with FakeServer(lambda request: refusal if "response_format" in request else SEVEN) as server:
        assert extract(model_at(server), "How many?", "seven", int) == 7


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        (Response('[{"error": {"code": 400, "message": "API key not valid"}}]', 400), "check `api_key`"),
        (error(400, "Please reduce the length of the messages"), "input too long"),
        (error(422, "`inputs` tokens + `max_new_tokens` must be <= 4097"), "input too long"),
        (error(400, "Your credit balance is too low"), "account's credit"),
        (Response({"error": {"message": "no", "code": "content_filter"}}, 400), "refused to answer"),
        (Response({"error": {"code": 400, "metadata": {"raw": "prompt is too long"}}}), "input too long"),
    ],
)
def test_another_cause_is_not_taken_for_a_refused_schema(refusal, message):
    with FakeServer(refusal) as server, pytest.raises(ModelError, match=message):
        extract(model_at(server), "How many?", "seven", int)
    assert len(server.requests) == 1


@pytest.mark.parametrize("kind", TEXTS)
def test_truncation_is_told_from_a_good_tokeniser_and_a_cache(kind):
    text = TEXTS[kind]
    whole = len(text.encode()) // 6 + 100
    replies = (
        using(SEVEN, prompt_tokens=whole),
        using(SEVEN, prompt_tokens=600, cache_read_input_tokens=whole),
        using(SEVEN, prompt_tokens=3000),
    )
    with FakeServer(*replies) as server:
        model = model_at(server)
        assert [extract(model, "How many?", text, int) for _ in range(2)] == [7, 7]
        with pytest.raises(InputTooLong):
            extract(model, "How many?", text, int)


@pytest.mark.parametrize("replies", [[using(SEVEN, prompt_tokens=4096)], ["no", using(SEVEN, prompt_tokens=110)]])
def test_a_full_window_or_a_dropped_message_is_truncation(replies):
    with FakeServer(*replies) as server, pytest.raises(InputTooLong):
        extract(model_at(server), "How many?", "word " * 5000, int)


@pytest.mark.parametrize(
    ("read", "written", "more"),
    [
        (100, 50, {"total_tokens": 150, "cached_tokens": 40, "completion_tokens_details": {"reasoning_tokens": 40}}),
        (100, 15, {"total_tokens": 150, "prompt_tokens_details": {"cached_tokens": 40}}),
        (100, 30, {"total_tokens": 150, "prompt_cache_hit_tokens": 40, "reasoning_tokens": 20}),
        (100, 10, {"prompt_cache_hit_tokens": 40, "reasoning_tokens": 40}),
        (55, 50, {"cache_read_input_tokens": 40, "cache_creation_input_tokens": 5}),
        (60, 50, {"total_tokens": 150, "cache_read_input_tokens": 40}),
    ],
)
def test_thinking_and_cached_tokens_count_once(read, written, more):
    with FakeServer(using(prompt_tokens=read, completion_tokens=written, **more)) as server:
        reply = model_at(server, input_price=10, cached_input_price=1, output_price=100).complete(HELLO)
    assert (reply.input_tokens, reply.output_tokens, reply.cost) == (100, 50, 5640 / 1e6)


def test_thinking_counts_against_the_limit():
    with FakeServer(using(SEVEN, prompt_tokens=10, completion_tokens=5, total_tokens=900)) as server:
        agent = Agent(tools=[], policy=Policy.parse(""), quarantine=model_at(server), limits=Limits(tokens=500))
        run = agent.execute("if extract('a', 'b', int):\n    print(extract('c', 'd', int))")
    assert (run.usage.tokens, len(server.requests)) == (900, 1)


@pytest.mark.parametrize(
    "reply",
    [
        "<thought>no</thought>yes",
        "[THINK]no[/THINK]yes",
        "◁think▷no◁/think▷yes",
        "<seed:think>no</seed:think>\n<Thinking>no</Thinking>yes",
        "<|channel|>analysis<|message|>no<|end|><|start|>assistant<|channel|>final<|message|>yes",
        "I'll try\n```python\nno('a')\n```\nThat's it.</think>yes",
        "<think>split at '</think>', no\n</think>yes",
        "<think><reflection>no</reflection>no</think>yes",
        "yes\n<reasoning>no",
        "It is order #12. </think> yes",
    ],
)
def test_reasoning_is_dropped(reply):
    assert without_reasoning(reply).strip() == "yes"


@pytest.mark.parametrize(
    "reply",
    [
        'text = """\n<think>\na\n</think>\n"""',
        'x = """a\\"""\n</think>\n"""  #</think>',
        "```python\nx\n```\nIt strips </think>.",
        "print(f'{x}</think>')  # ends in </think>",
        '{"answer": "a \\" </think> b\n<think>", "found": true}',
        "It cuts at the </think> tag, after <think>:\n```python\nx.split('[/THINK]')\n```",
    ],
)
def test_a_quoted_tag_is_kept(reply):
    assert without_reasoning(reply) == reply


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("/openai/deployments/d?api-version=1", "/openai/deployments/d/chat/completions?api-version=1"),
        (
            "/openai/deployments/d/chat/completions?api-version=1",
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
        ("/openai/v1/", "/openai/v1/chat/completions"),
    ],
)
def test_azure(given, path):
    with FakeServer("hi", path=path) as server:
        model_at(server, base_url=server.url.replace("/v1", given), api_key="key").complete(HELLO)
    assert server.headers[0]["api-key"] == "key"


@pytest.mark.parametrize(("name", "authorization"), [("x-token", None), ("authorization", ["Token hush-hush"])])
def test_headers_are_sent_and_never_shown(name, authorization):
    with FakeServer(error(401, "bad hush-hush or signed"), path="/v1/chat/completions?sig=signed") as server:
        model = model_at(server, base_url=f"{server.url}?sig=signed", headers={name: "Token hush-hush"})
        with pytest.raises(ModelError, match=r"bad \*\*\* or \*\*\*") as raised:
            model.complete(HELLO)
    assert server.headers[0][name] == "Token hush-hush"
    assert server.headers[0].get_all("authorization") == authorization
    assert "hush" not in repr(model) + "".join(traceback.format_exception(raised.value))
