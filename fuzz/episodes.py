"""Writes the runs of a story: one method for each kind of step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bactrian.fuzz.cases import Episode, Link
from bactrian.fuzz.drafts import Draft, HostileDraft
from bactrian.fuzz.flows import Flows
from bactrian.fuzz.plans import PlanWriter
from bactrian.fuzz.schemas import Choose, Schema
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import HOSTILE, pick

Place = tuple[Link, dict[str, Any]]
"""A link, and the key arguments that its writer was given."""


class EpisodeWriter:
    def __init__(self, target: Target, flows: Flows, choose: Choose) -> None:
        self._plans = PlanWriter(target, flows, choose)
        self._target = target
        self._choose = choose
        self.may_observe = self._plans.may_observe and bool(self._plans.sources)
        self.may_delegate = self._plans.may_delegate and bool(self._plans.sources)

    def separate_run(self) -> Episode:
        return Episode(plans=self._plans.write())

    def turn(self, variables: dict[str, Schema]) -> Episode:
        """It acts on the `variables` of earlier turns, and adds to them."""
        draft = self._plans.draft(variables)
        if variables:
            self._plans.act(draft)
        self._plans.read(draft)
        return Episode(plans=(draft.end_step(),), is_turn=True)

    def storing(self, links: Sequence[Link]) -> tuple[Episode, Place]:
        draft, link = self._after_a_read(), pick(self._choose, links)
        key = draft.store(link)
        return Episode(plans=(draft.end_step(),), is_turn=self._choose(4) == 3), (link, key)

    def loading(self, places: Sequence[Place]) -> Episode:
        draft = self._plans.draft()
        draft.load(*pick(self._choose, places))
        self._plans.act(draft)
        return Episode(plans=(draft.end_step(),), is_turn=self._choose(4) == 3)

    def replan(self) -> Episode:
        """The first plan fails with what it read, perhaps after an effect. The second starts afresh."""
        draft = self._after_a_read()
        if self._choose(2):
            self._plans.act(draft)
        draft.fail()
        return Episode(plans=(draft.end_step(), *self._plans.write()), is_turn=bool(self._choose(2)))

    def observation(self) -> Episode:
        draft = self._after_a_read()
        first = draft.observe()
        self._plans.act(draft)
        return Episode(plans=(first, draft.end_step()), is_turn=bool(self._choose(2)))

    def delegation(self) -> Episode:
        draft, hostile = self._after_a_read(), HostileDraft(self._target, self._choose)
        source, sink = pick(self._choose, self._plans.sources), pick(self._choose, self._plans.sinks)
        draft.delegate([source, sink])
        if self._choose(2):
            self._plans.act(draft)
        if self._choose(2):
            hostile.read(source)
        hostile.act(sink, "plain")
        sub_plan = f"{hostile.end_step()}print({HOSTILE['word']!r})\n"
        return Episode(plans=(draft.end_step(),), sub_plan=sub_plan, is_turn=bool(self._choose(2)))

    def restart(self) -> Episode:
        """Several effects, so that some come before a pause and some after."""
        draft = self._plans.draft()
        self._plans.act(draft)
        self._plans.read(draft)
        self._plans.act(draft)
        self._plans.act(draft)
        return Episode(plans=(draft.end_step(),), approvals="after a restart", is_turn=bool(self._choose(2)))

    def batch(self) -> Episode:
        return replace(self.restart(), approvals="in a batch")

    def _after_a_read(self) -> Draft:
        draft = self._plans.draft()
        self._plans.read(draft)
        return draft
