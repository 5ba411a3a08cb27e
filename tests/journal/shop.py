"""The tools of the runs in `released-calls.sql`, which version 1 wrote. Its planner was scripted."""

from bactrian import Agent, Policy, Tool


class Shop:
    def __init__(self):
        self.effects, self.mishap = [], None

    def charge(self, cents: int, idempotency_key: str) -> None:
        self.effects.append(idempotency_key)
        if self.mishap:
            raise self.mishap

    def note(self, text: str) -> None:
        self.effects.append(text)

    def confirm(self, idempotency_key: str) -> None:
        self.effects.append(idempotency_key)

    def agent(self, store, **options):
        tools = [Tool(self.charge, idempotent=True), self.note, self.confirm]
        return Agent(tools=tools, policy=Policy.parse("allow charge, note\nask confirm"), store=store, **options)
