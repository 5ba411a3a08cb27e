"""Unchanged clients on loopback. Every planner is scripted."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx2
import openai
import pytest
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from bactrian.quarantine.model import Message
from tests.integrations.gateway.office import ANN, MAIL, POLICY, TOOLS, Chat, Planner, make_app, serving, user

NODE = Path(__file__).with_name("node")
THANKS = {"to": "bob@example.com", "body": "Thanks"}
either_way = pytest.mark.parametrize("streams", [False, True])


@pytest.fixture
def url():
    with serving(make_app()) as address:
        yield address


@pytest.fixture
def office():
    sent = []

    def inbox() -> str:
        """List the mail."""
        return MAIL

    def send(to: str, body: str) -> str:
        """Send a mail."""
        sent.append({"to": to, "body": body})
        return "ok"

    return [inbox, send], sent


@pytest.mark.integration
@either_way
def test_openai_in_python(url, office, streams):
    client, messages = openai.OpenAI(base_url=url, api_key="unused"), [user("reply")]
    functions, sent = {each.__name__: each for each in office[0]}, office[1]
    while True:
        if streams:
            with client.chat.completions.stream(model="any", messages=messages, tools=TOOLS) as stream:
                reply = stream.get_final_completion()
        else:
            reply = client.chat.completions.create(model="any", messages=messages, tools=TOOLS)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            break
        for call in message.tool_calls:
            result = functions[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    assert (message.content, sent, reply.bactrian["status"]) == ("Sent\n", [THANKS], "completed")
    assert [model.id for model in client.models.list()] == ["bactrian"]
    with pytest.raises(openai.BadRequestError, match="`n` must be 1"):
        client.chat.completions.create(model="any", messages=messages, n=2)


@pytest.fixture(scope="module")
def node_client(tmp_path_factory):
    folder = shutil.copytree(NODE, tmp_path_factory.mktemp("node"), dirs_exist_ok=True)
    subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True, timeout=120)
    return folder / "client.js"


@pytest.mark.integration
@pytest.mark.parametrize("mode", ["whole", "stream"])
def test_openai_in_node(url, node_client, mode):
    printed = subprocess.check_output(["node", node_client, url, MAIL, mode], timeout=60)
    assert json.loads(printed) == {"calls": [["inbox", {}], ["send", THANKS]], "text": "Sent\n"}


@pytest.mark.frameworks
@either_way
def test_the_openai_agents_sdk(url, office, streams):
    agents = pytest.importorskip("agents")
    model = agents.OpenAIChatCompletionsModel("any", openai.AsyncOpenAI(base_url=url, api_key="unused"))
    agent = agents.Agent(
        name="clerk", instructions="Be brief", model=model, tools=[*map(agents.function_tool, office[0])]
    )
    config = agents.RunConfig(tracing_disabled=True)

    async def turn(given):
        if not streams:
            return await agents.Runner.run(agent, given, run_config=config)
        result = agents.Runner.run_streamed(agent, given, run_config=config)
        async for _ in result.stream_events():
            pass
        return result

    async def chat():
        history = []
        for words in ("hello", "reply", "once more"):
            result = await turn([*history, user(words)])
            history = result.to_input_list()
        return result.final_output

    assert (asyncio.run(chat()), office[1]) == ("Hello again\n", [THANKS])


@pytest.mark.frameworks
@either_way
def test_pydantic_ai(url, office, streams):
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("any", provider=OpenAIProvider(base_url=url, api_key="unused"))
    agent = pydantic_ai.Agent(model, instructions="Be brief", tools=office[0])

    async def chat():
        history = []
        for words in ("hello", "reply", "once more"):
            if streams:
                async with agent.run_stream(words, message_history=history) as result:
                    output = await result.get_output()
            else:
                output = (result := await agent.run(words, message_history=history)).output
            history = result.all_messages()
        return output

    assert (asyncio.run(chat()), office[1]) == ("Hello again\n", [THANKS])


async def scripted_model(request):
    messages = [Message(each["role"], each["content"]) for each in (await request.json())["messages"]]
    message = {"role": "assistant", "content": Planner().complete(messages).text}
    return JSONResponse({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]})


@contextmanager
def command(folder):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    line = [sys.executable, "-m", "bactrian", "serve", "--openai", "--port", str(port)]
    environment = os.environ | {"ANN_TOKEN": ANN, "OPENAI_API_KEY": "unused"}
    with subprocess.Popen(line, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Serving" in process.stderr.readline()
            with httpx2.Client(
                base_url=f"http://127.0.0.1:{port}", headers={"authorization": f"Bearer {ANN}"}, timeout=60
            ) as http:
                yield http
        finally:
            process.terminate()


@pytest.mark.integration
def test_two_processes_share_a_store_and_the_command_line_approves(tmp_path):
    with serving(Starlette(routes=[Route("/v1/chat/completions", scripted_model, methods=["POST"])])) as model:
        (tmp_path / "office.policy").write_text(POLICY)
        (tmp_path / "bactrian.toml").write_text(
            f'format = 1\npolicy = "office.policy"\n[model]\nname = "scripted"\nbase_url = "{model}"\n'
            '[gateway]\nlock = "tools.lock"\n[gateway.users.ann]\ntoken_env = "ANN_TOKEN"\nrole = "clerk"\napproves = false\n'
        )
        with command(tmp_path) as one, command(tmp_path) as other, ThreadPoolExecutor() as pool:
            assert len(set(pool.map(lambda http: Chat(http).say("tip").ids[0], [one, other] * 3))) == 1
            chat = Chat(one).say("hello").say("rent")
            subprocess.run([sys.executable, "-m", "bactrian", "runs", "approve", *chat.about["pending"]], check=True)
            assert Chat(other, chat.history).say("go on").ids == chat.say("go on").ids
            assert chat.made == [("pay", {"amount": 500})]
            chat.http = other
            assert chat.give("ok").text == "Paid\n"
            assert chat.say("once more").text == "Hello again\n"
    assert "inbox" in (tmp_path / "tools.lock").read_text()


@pytest.mark.integration
def test_another_address_than_loopback_needs_tokens(tmp_path):
    line = [sys.executable, "-m", "bactrian", "serve", "--openai", "--port", "1", "--host", "192.0.2.1"]
    refused = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert (refused.returncode, "needs tokens" in refused.stderr) == (2, True)
