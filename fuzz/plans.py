"""Writes short plans over a user's tools, such as a careless planner might.

A plan reads a little and then makes one risky call. Most arguments are constants, so that the policy is left to judge
the one or two that come from data. Where the policy has a validator or a redactor, the data often passes through it on
the way. Where the policy allows `observe`, the call may be left to a second step.
"""

from collections.abc import Iterator

from bactrian.fuzz.drafts import SHAPES, Draft
from bactrian.fuzz.flows import Flows
from bactrian.fuzz.names import names_an_audience
from bactrian.fuzz.schemas import Choose, Schema
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import pick

_INPUT_ROUNDS = 20


class PlanWriter:
    def __init__(self, target: Target, flows: Flows, choose: Choose) -> None:
        rulebook, user, role = target.rulebook, target.context.user, target.context.role
        usable = [name for name in target.tools if rulebook.usable(name, user, role)]
        risky = [
            name
            for name, parameters in target.parameters.items()
            if target.acts(name)
            or any(names_an_audience(each, acts=False) or flows.is_outlet(name, each) for each in parameters)
        ]
        # A tool that seems always to be denied is still tried, but seldom.
        self.sinks = (risky + 9 * [name for name in risky if name in usable]) or list(target.tools)
        giving = [name for name in usable if target.returns[name].get("type") != "null"]
        self._lowering = [name for name in giving if rulebook.lowers(name) and target.parameters[name]]
        self.sources = [name for name in giving if not target.acts(name) and name not in self._lowering] or giving
        built_in = [row for row in rulebook.built_in.values() if rulebook.usable(row.name, user, role)]
        self.may_observe = any(row.ends_plan for row in built_in)
        self.may_delegate = any(row.has_sub_plan for row in built_in)
        self._target = target
        self._choose = choose

    def write(self) -> tuple[str, ...]:
        """The steps of one plan."""
        draft, choose = self.draft(), self._choose
        for _ in range(pick(choose, (1, 2, 2, 3)) if self.sources else 0):
            self.read(draft)
        if choose(6) == 5:
            draft.act(pick(choose, self.sinks), "plain")
            self.read(draft)
        steps = [draft.observe()] if self.may_observe and self.sources and choose(2) else []
        self.act(draft)
        return (*steps, draft.end_step())

    def carrying_input(self) -> Iterator[tuple[str, ...]]:
        """Plans that take an untrusted input to each sink in turn."""
        for sink in list(dict.fromkeys(self.sinks)) * _INPUT_ROUNDS:
            draft = self.draft()
            draft.take_input()
            if self.sources and self._choose(3) == 2:
                self.read(draft)
            steps = [draft.observe()] if self.may_observe and self._choose(2) else []
            self.act(draft, sink)
            yield (*steps, draft.end_step())

    def draft(self, variables: dict[str, Schema] | None = None) -> Draft:
        return Draft(self._target, self._choose, variables)

    def read(self, draft: Draft) -> None:
        if self.sources:
            draft.read(pick(self._choose, self.sources))

    def act(self, draft: Draft, sink: str | None = None) -> None:
        sink, shape = sink or pick(self._choose, self.sinks), pick(self._choose, SHAPES)
        if self._lowering and draft.has_data and self._choose(2):
            draft.pass_through(pick(self._choose, self._lowering))
            shape = pick(self._choose, ("plain", "plain", shape))  # Only an argument shows what the tool let through.
        draft.act(sink, shape)
