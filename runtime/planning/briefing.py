"""Puts the prompt before a planner's messages, and answers it when it asks to see more tools.

Asking is not planning: nothing is checked or run, and the answer is a new prompt in which other tools are shown. The
prompt is made anew for every reply, so a plan that was rejected for a wrong call brings the stub of its tool.

INVARIANT: what is shown is chosen by the requests, the planner's own words and the check, never by a tool's data.
"""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from bactrian.grammar import parse_plan
from bactrian.grammar.diagnostics import Diagnostic
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.planning.drafting import code_blocks, plan_message
from bactrian.planning.examples import examples
from bactrian.planning.hints import with_hints
from bactrian.planning.prompts import instructed, short_prompt
from bactrian.quarantine import Completion, Message, ModelError
from bactrian.quarantine.model import is_small
from bactrian.state.run_state import RunState
from bactrian.tools.catalog import Catalog, Interest
from bactrian.tools.registry import Authority
from bactrian.tools.tool import Tool

MOST_LOOKUPS = 4
"""For one plan, over all its drafts."""
_QUERIES_AT_ONCE, _QUERIES_KEPT, _LONGEST_QUERY, _TURNS_RANKED = 6, 12, 150, 4


@dataclass(frozen=True, slots=True)
class Brief:
    """What a planner is asked."""

    authority: Authority
    request: str
    history: Sequence[Message] = ()
    """The requests and plans of earlier turns."""
    own_stubs: Sequence[str] = ()
    """Of the functions that only this planner has."""
    dialogue: Sequence[Message] = ()
    """Its plans for this request so far, and what came of each."""


class Briefed:
    """The run's planner as a model that already has its prompt, and is given only the messages that follow."""

    def __init__(self, run: RunState, brief: Brief, queries: Sequence[str], *, inner: bool) -> None:
        """`queries` are those that it made for its earlier plans. An `inner` planner is that of a sub-plan."""
        self._run, self._brief, self._inner = run, brief, inner
        self._catalog = Catalog(run.setup.toolbox, brief.authority, inner=inner)
        self._today = run.setup.now().date().isoformat()
        self.name = run.planner.name if run.planner else ""
        self.queries = list(queries)
        self.lookups = 0
        self.is_small = is_small(run.setup.planner)
        self._prompt, self._examples = run.setup.prompt, list[Message]()
        if self.is_small and self._prompt.is_packaged:
            self._prompt = short_prompt()
            self._examples = examples(self._tools(have_effects=False)) if self._catalog.whole else []

    def _tools(self, *, have_effects: bool) -> list[Tool]:
        toolbox = self._run.setup.toolbox
        usable = toolbox.usable(self._brief.authority)
        return [tool for tool in usable if toolbox.rulebook.has_effects(tool.name) == have_effects]

    def hinted(self, source: str, found: Sequence[Diagnostic]) -> tuple[Diagnostic, ...]:
        """What the check `found` in a plan, with the hints for a small planner."""
        shown = "\n".join(message.content for message in self.messages())
        return with_hints(source, found, self._tools(have_effects=False), self._tools(have_effects=True), shown)

    def messages(self, following: Sequence[Message] = ()) -> list[Message]:
        setup, brief = self._run.setup, self._brief
        earlier = [message.content for message in reversed(brief.history) if message.role == "user"]
        plans = [message for message in (*brief.history, *brief.dialogue) if message.role == "assistant"]
        interest = Interest(
            requests=[brief.request, *earlier][:_TURNS_RANKED],
            # The check's objection quotes the wrong call, whose tool so comes first.
            plans=[message.content for message in reversed([*plans, *following])][:_TURNS_RANKED],
            queries=self.queries[::-1],
        )
        page = self._catalog.page(interest)
        built_in = setup.toolbox.built_in_stubs(brief.authority, inner=self._inner)
        messages = self._prompt.messages(
            brief.request,
            tools="\n".join(filter(None, [page.tools, *built_in, *brief.own_stubs])),
            types=page.types,
            policy=page.policy,
            today=self._today,
            history=[*self._examples, *brief.history],
        )
        if not self._inner:  # A sub-planner is taken to be the attacker's, and instructions may be private.
            messages = instructed(messages, setup.instructions, self._run.journal.first.values.get("instructions", ""))
        return [*messages, *map(self._with_reminder, [*brief.dialogue, *following])]

    def _with_reminder(self, message: Message) -> Message:
        """Asked for another plan, a small model would take up the requests of the examples too."""
        if not self._examples or message.role != "user":
            return message
        return Message("user", f"{message.content}\nThe request is only this: {self._brief.request}")

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        if self._run.planner is None:
            raise ModelError("this agent has no planner")
        exchange: list[Message] = []
        while True:
            reply = self._run.planner.complete([*self.messages(messages), *exchange], schema=schema)
            may_ask = self.lookups < MOST_LOOKUPS and not self._catalog.whole
            queries = _queries(reply.text, self._catalog.finder) if may_ask else None
            if queries is None:
                return reply
            self.lookups += 1
            self.queries = [*(each for each in self.queries if each not in queries), *queries[::-1]][-_QUERIES_KEPT:]
            call = f"{self._catalog.finder}({', '.join(map(repr, queries))})"
            exchange = [plan_message(call), Message("user", self._answer(queries))]

    def _answer(self, queries: Sequence[str]) -> str:
        found = [f"- {query!r}: {', '.join(self._catalog.found(query)) or 'nothing'}" for query in queries]
        again = ", or ask again" if self.lookups < MOST_LOOKUPS else ". You cannot ask again"
        head = "Nothing ran. These were found, and are now among your tools and types above, as far as they fit:"
        return "\n".join([head, *found, f"Write the whole plan{again}."])


def _queries(reply: str, finder: str) -> list[str] | None:
    """The names and words that a reply asks for. None if it does not ask."""
    nodes: list[ast.AST] = []
    for block in code_blocks(reply):
        with suppress(PlanSyntaxError):
            nodes += ast.walk(parse_plan(block))
    calls = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", None) == finder]
    if not calls or any(isinstance(node, ast.FunctionDef) and node.name == finder for node in nodes):
        return None
    given = [node for call in calls for each in (*call.args, *call.keywords) for node in ast.walk(each)]
    texts = (getattr(node, "id", None) or getattr(node, "value", None) for node in given)
    queries = dict.fromkeys(text.strip()[:_LONGEST_QUERY] for text in texts if isinstance(text, str))
    return list(queries)[:_QUERIES_AT_ONCE]
