"""A small world for the tests of runs with several plans. Every planner in them is scripted."""

from pydantic import BaseModel

from bactrian import Agent, Policy
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine

POLICY = """
source page: untrusted, public
source inbox: untrusted, public
source inbox[*]: untrusted, readers(.sender)
source secret: trusted, private, independent
source load, save, post, send, wipe: trusted, public
read page, inbox, secret, load
allow save
allow post when public(text)
allow send when trusted(to) else ask
allow wipe when trusted(context)
"""


class Mail(BaseModel):
    sender: str
    body: str


class Desk:
    def __init__(self, text="eve", hidden="1234", sender="bob"):
        self.text, self.hidden, self.sender = text, hidden, sender
        self.saved, self.effects, self.reads = "", [], 0

    def page(self) -> str:
        self.reads += 1
        return self.text

    def inbox(self) -> list[Mail]:
        return [Mail(sender=self.sender, body=self.text)]

    def secret(self) -> str:
        return self.hidden

    def load(self) -> str:
        return self.saved

    def save(self, text: str) -> None:
        self.saved = text

    def post(self, text: str) -> None:
        self.effects.append(("post", text))

    def send(self, to: str, body: str = "") -> int:
        self.effects.append(("send", to, body))
        if to == "nobody":
            raise ConnectionError("no such mailbox")
        return len(self.effects)

    def wipe(self) -> None:
        self.effects.append(("wipe",))

    def agent(self, *plans, rules="", **options):
        self.planner = ScriptedPlanner(*plans)
        return Agent(
            tools=[self.page, self.inbox, self.secret, self.load, self.save, self.post, self.send, self.wipe],
            policy=Policy.parse(POLICY + rules),
            planner=self.planner,
            quarantine=ScriptedQuarantine(lambda text, schema: self.text),
            **options,
        )


def outcomes(run):
    return [(call.tool, call.outcome) for call in run.calls]


def answer(agent, run, reply=True):
    return agent.resume(run.id, {request.id: reply for request in run.pending})
