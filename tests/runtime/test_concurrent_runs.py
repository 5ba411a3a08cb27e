"""Many runs on one agent, all under way at once, each with its own secret."""

import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor

from bactrian import Agent, Policy
from bactrian.quarantine import Completion
from bactrian.testing import ScriptedQuarantine

USERS = [f"user{number:03}" for number in range(200)]
POLICY = """
source vault: untrusted, readers(.owner)
read vault
allow send when can_read(to, body)
"""


class EchoingPlanner:
    """Scripted: one plan for each turn, for the user whom the request names."""

    name = "scripted planner"

    def __init__(self):
        self.prompts = []

    def complete(self, messages, *, schema=None):
        self.prompts.append("".join(message.content for message in messages))
        verb, user = messages[-1].content.split()[:2]
        fetch = f"mine = extract('Repeat', vault('{user}')['secret'])"
        return Completion(text=fetch if verb == "Fetch" else f"send('{user}', mine)\nprint(mine)")


def build(vault):
    planner, sent = EchoingPlanner(), []

    def send(to: str, body: str) -> None:
        sent.append((to, body))

    quarantine = ScriptedQuarantine(lambda text, schema: text.split()[-1])
    agent = Agent(tools=[vault, send], policy=Policy.parse(POLICY), planner=planner, quarantine=quarantine)
    return agent, planner, sent


def assert_no_cross_talk(users, runs, planner, sent):
    assert [(run.output, run.label.readers) for run in runs] == [(f"secret-{user}\n", {user}) for user in users]
    assert {(len(run.calls), run.usage.model_calls) for run in runs} == {(1, 1)}
    assert sorted(sent) == [(user, f"secret-{user}") for user in users]
    assert {len(set(re.findall(r"user\d{3}", prompt))) for prompt in planner.prompts} == {1}
    assert "secret-" not in "".join(planner.prompts)


def test_on_threads():
    users = USERS[:50]  # These threads are the caller's own. That we can supply 200 is shown below.
    everyone = threading.Barrier(len(users), timeout=120)

    def vault(owner: str) -> dict[str, str]:
        everyone.wait()
        return {"owner": owner, "secret": f"secret-{owner}"}

    def converse(user):
        agent.run(f"Fetch {user}", user=user, conversation=user)
        return agent.run(f"Send {user}", user=user, conversation=user)

    agent, planner, sent = build(vault)
    with ThreadPoolExecutor(len(users)) as pool:
        assert_no_cross_talk(users, list(pool.map(converse, users)), planner, sent)


def test_on_one_event_loop():
    everyone = asyncio.Barrier(len(USERS))

    async def vault(owner: str) -> dict[str, str]:
        await asyncio.wait_for(everyone.wait(), 120)
        return {"owner": owner, "secret": f"secret-{owner}"}

    async def converse(user):
        await agent.arun(f"Fetch {user}", user=user, conversation=user)
        return await agent.arun(f"Send {user}", user=user, conversation=user)

    async def serve():
        return await asyncio.gather(*map(converse, USERS))

    agent, planner, sent = build(vault)
    assert_no_cross_talk(USERS, asyncio.run(serve()), planner, sent)
