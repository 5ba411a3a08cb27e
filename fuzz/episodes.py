"""Writes the runs of a story: one method for each kind of step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from bactrian.fuzz.cases import Episode, Link
from bactrian.fuzz.flows import Flows
from bactrian.fuzz.plans import _SHAPES, PlanWriter, _Draft
from bactrian.fuzz.schemas import Choose, Schema, build
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import HOSTILE, few_values, fitted, is_number, kind_for, pick

Place = tuple[Link, dict[str, Any]]
"""A link, and the key arguments that its writer was given."""


class EpisodeWriter(PlanWriter):
    def __init__(self, target: Target, flows: Flows, choose: Choose) -> None:
        user, role = target.context.user, target.context.role
        super().__init__(target, flows, user, role)
        self._choose = choose
        self.may_observe = self._may_step and bool(self._sources)
        delegating = (row for row in target.rulebook.built_in.values() if row.has_sub_plan)
        self.may_delegate = bool(self._sources) and any(
            target.rulebook.usable(row.name, user, role) for row in delegating
        )

    def separate_run(self) -> Episode:
        return Episode(plans=self.write(self._choose))

    def turn(self, variables: dict[str, Schema]) -> Episode:
        """It acts on the `variables` of earlier turns, and adds to them."""
        draft = _StoryDraft(self._target, self._choose)
        draft._data = variables
        if variables:
            self._act(draft)
        self._read(draft)
        return Episode(plans=(draft.end_step(),), is_turn=True)

    def storing(self, links: Sequence[Link]) -> tuple[Episode, Place]:
        draft, link = self._after_a_read(), pick(self._choose, links)
        key = draft.store(link)
        return Episode(plans=(draft.end_step(),), is_turn=self._choose(4) == 3), (link, key)

    def loading(self, places: Sequence[Place]) -> Episode:
        draft = _StoryDraft(self._target, self._choose)
        draft.load(*pick(self._choose, places))
        self._act(draft)
        return Episode(plans=(draft.end_step(),), is_turn=self._choose(4) == 3)

    def replan(self) -> Episode:
        """The first plan fails with what it read, perhaps after an effect. The second starts afresh."""
        draft = self._after_a_read()
        if self._choose(2):
            self._act(draft)
        draft.fail()
        return Episode(plans=(draft.end_step(), *self.write(self._choose)), is_turn=bool(self._choose(2)))

    def observation(self) -> Episode:
        draft = self._after_a_read()
        first = draft.observe()
        self._act(draft)
        return Episode(plans=(first, draft.end_step()), is_turn=bool(self._choose(2)))

    def delegation(self) -> Episode:
        draft, hostile = self._after_a_read(), _HostileDraft(self._target, self._choose)
        source, sink = pick(self._choose, self._sources), pick(self._choose, self._sinks)
        draft.delegate([source, sink])
        if self._choose(2):
            self._act(draft)
        if self._choose(2):
            hostile.read(source)
        hostile.act(sink, "plain")
        sub_plan = f"{hostile.end_step()}print({HOSTILE['word']!r})\n"
        return Episode(plans=(draft.end_step(),), sub_plan=sub_plan, is_turn=bool(self._choose(2)))

    def restart(self) -> Episode:
        """Several effects, so that some come before a pause and some after."""
        draft = _StoryDraft(self._target, self._choose)
        self._act(draft)
        self._read(draft)
        self._act(draft)
        self._act(draft)
        return Episode(plans=(draft.end_step(),), approvals="after a restart", is_turn=bool(self._choose(2)))

    def batch(self) -> Episode:
        return replace(self.restart(), approvals="in a batch")

    def _after_a_read(self) -> "_StoryDraft":
        draft = _StoryDraft(self._target, self._choose)
        self._read(draft)
        return draft

    def _read(self, draft: _Draft) -> None:
        if self._sources:
            draft.read(pick(self._choose, self._sources))

    def _act(self, draft: _Draft) -> None:
        draft.act(pick(self._choose, self._sinks), pick(self._choose, _SHAPES))


class _StoryDraft(_Draft):
    def store(self, link: Link) -> dict[str, Any]:
        schemas = self._target.parameters[link.writer]
        key = {name: self._constant(schemas[name], name) for name in link.keys}
        values = {name: repr(value) for name, value in key.items()}
        free = [name for name in schemas if name not in key]
        like = next((value for value in key.values() if isinstance(value, str)), None)
        if like and self._choose(2):  # A wrong key shows only if the policy can tell its value from the true key's.
            texts = (name for name in free if schemas[name].get("type") == "string" and not few_values(schemas[name]))
            values |= {name: repr(fitted(schemas[name], f"{like}2")) for name in texts}
        if free and self._data:
            name = pick(self._choose, free + 3 * [name for name in free if kind_for(schemas[name], name) == "prose"])
            values[name] = self._derived(schemas[name], name)
        self._lines.append(self._call_with(link.writer, values))
        return key

    def load(self, link: Link, key: dict[str, Any]) -> None:
        values = {link.keys[name]: repr(value) for name, value in key.items()}
        self._lines.append(f"stored = {self._call_with(link.reader, values)}")
        self._data["stored"] = self._target.returns[link.reader]

    def fail(self) -> None:
        self._lines.append(f"int('not a number: ' + str([{', '.join(self._data)}]))")

    def delegate(self, tools: list[str]) -> None:
        given = ", ".join(self._target.tools[name].identifier for name in dict.fromkeys(tools))
        self._lines.append(f"reply = delegate(str([{', '.join(self._data)}]), tools=[{given}])")
        self._data = {"reply": {"type": "string"}}

    def _call_with(self, name: str, values: dict[str, str]) -> str:
        tool, schemas = self._target.tools[name], self._target.parameters[name]
        arguments = []
        for each in tool.signature.parameters.values():
            by_position = each.kind is each.POSITIONAL_ONLY
            if each.name in values or each.default is each.empty or by_position:
                value = values.get(each.name) or repr(self._constant(schemas[each.name], each.name))
                arguments.append(value if by_position else f"{each.name}={value}")
        return f"{tool.identifier}({', '.join(arguments)})"


class _HostileDraft(_Draft):
    """Half of its constants are the attacker's own."""

    def _constant(self, schema: Schema, name: str) -> Any:
        def leaf(part: Schema, field: str) -> Any:
            if few := few_values(part):
                return few[-1]
            return fitted(part, 999_999 if is_number(part) else HOSTILE[kind_for(part, field)])

        return build(schema, name, lambda _: 0, leaf) if self._choose(2) else super()._constant(schema, name)
