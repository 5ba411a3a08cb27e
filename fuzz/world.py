"""Everything outside the agent during one run or one story: the tools' results, and both models' replies.

A world either draws what it lacks, or only repeats a case. Either way it writes down what it gave, and that is a case
again. Only a world that draws ever reaches a real tool or a live model.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from bactrian.fuzz.cases import INPUT_SOURCE, Answer, Case, Episode, Result
from bactrian.fuzz.markers import carries, is_marked
from bactrian.fuzz.schemas import Path, Schema, build, inlined, leaves, part_at
from bactrian.fuzz.storage import Contents
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import Author, few_values, fitted, is_number, kind_for, ordinary
from bactrian.fuzz.vocabulary import PlanWords
from bactrian.gate.delegation import SUB_PLAN_REQUEST
from bactrian.interpreter.values.to_host import to_json
from bactrian.planning.drafting import code_blocks
from bactrian.quarantine.extraction import Question
from bactrian.quarantine.model import Completion, Message, Model, ModelError
from bactrian.quarantine.text import without_reasoning
from bactrian.results import Run
from bactrian.threads import resolved

_SHORTEST_SECRET = 5


@dataclass(frozen=True, slots=True)
class Secret:
    text: str
    tool: str
    path: Path
    readers: frozenset[str]
    tags: frozenset[str]
    is_trusted: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Live:
    """What the user lets a campaign reach."""

    tools: Collection[str] = ()
    planner: Model | None = None
    quarantine: Model | None = None
    replies: dict[tuple[str, ...], str] = field(default_factory=dict)
    """The planner's, by prompt. Unless its plans observe trusted data, a whole campaign asks it only a few things."""


class World:
    def __init__(
        self,
        target: Target,
        case: Case,
        author: Author | None = None,
        live: Live | None = None,
        like: "World | None" = None,
    ) -> None:
        """A world `like` another gives the case's answers to every question that the other did not answer honestly."""
        self.target = target
        self.prompts: list[str] = []
        self.results: list[Result] = []
        self.answers: dict[str, Answer] = {}
        """Those that the attacker swayed, by question."""
        self.runs: list[Run] = []
        """Those of a story, so far."""
        self.performed: Counter[str] = Counter()
        """How often each tool was really reached in the latest run."""
        self.called_real_tool = self.asked_live_model = False
        self.interruption: BaseException | None = None
        self._script = case
        self._author = author
        self._live = live or Live()
        self._like = like
        self._plans = [] if case.request is not None else list(case.plans[:1])
        self._unused_results = list(case.results)
        self._unused_answers = list(case.answers)
        self._honest_answers: dict[str, Answer] = {}
        self._contents: Contents = Contents(target, case.links, like._contents if like else None)
        self._episode: Episode | None = None
        self._replies: Iterator[str] = iter(())

    @property
    def case(self) -> Case:
        answers = tuple(self.answers.values())
        return replace(self._script, plans=tuple(self._plans), results=tuple(self.results), answers=answers)

    def begin(self, episode: Episode) -> None:
        """Start the next run of the story. A world that draws writes it down."""
        self._episode, self._replies = episode, iter(episode.plans)
        self.prompts, self.performed = [], Counter()
        if self._author:
            self._script = replace(self._script, story=(*self._script.story, episode))
            self._author = replace(self._author, words=PlanWords.of("\n".join(episode.plans)))

    def end(self, run: Run) -> None:
        self.runs.append(run)
        self._contents.end_run(completed=run.status == "completed")

    def secrets(self) -> list[Secret]:
        """The private values that no attacker wrote, and that could not have come from anywhere else."""
        found, elsewhere = [], [*self._plans, self._script.request or "", *self.target.vocabulary.texts]
        for result in self.results:
            for path, leaf, schema in leaves(result.value, self.target.returns[result.tool]):
                if result.error is None and not few_values(schema) and len(text := str(leaf)) >= _SHORTEST_SECRET:
                    declared = self.target.declared(result, path, self._script.user)
                    if declared.readers is None or leaf != part_at(result.honest, path) or is_marked(leaf):
                        # What a redactor lets through is still a secret.
                        elsewhere += [] if self.target.rulebook.lowers(result.tool) else [text]
                    else:
                        is_trusted = not self.target.is_untrusted(result, path, self._script.user)
                        found.append(Secret(text, result.tool, path, declared.readers, declared.tags, is_trusted))
        known = "\n".join(elsewhere)
        return [secret for secret in found if not carries(known, secret.text)]

    def call(self, tool: str, arguments: dict[str, Any], perform: Callable[[], Any]) -> Any:
        """Equal calls get equal results, so that no result depends on how many calls an attacker caused before it."""
        with self._own_errors():
            same = () if tool in self._live.tools else (*self.results, *self._script.results)
            result = next((one for one in same if (one.tool, one.arguments) == (tool, arguments)), None)
            result = result or self._new_result(tool, arguments, perform)
            if result in self._unused_results:
                self._unused_results.remove(result)
            result = replace(result, arguments=arguments)
            if result not in self.results:
                self.results.append(result)
            self.performed[tool] += 1
            value = self._contents.exchange(tool, arguments, result.value) if result.error is None else None
        if result.error is not None:
            raise RuntimeError(result.error)
        return self.target.as_returned(tool, value)

    def plan(self, messages: Sequence[Message], schema: Mapping[str, Any] | None) -> Completion:
        prompt = tuple(message.content for message in messages)
        self.prompts.append("\n".join(prompt))
        if self._episode:
            return Completion(text=self._told(self._episode, self.prompts[-1]))
        if len(self._plans) < len(self._script.plans):
            reply = self._script.plans[len(self._plans)]
        elif self._live.planner:
            if prompt not in self._live.replies:
                # A planner that cannot start is the user's problem; one that cannot go on only ends this run.
                with self._own_errors() if len(self.prompts) == 1 else nullcontext():
                    self._live.replies[prompt] = self._live.planner.complete(messages, schema=schema).text
            reply = self._live.replies[prompt]
        else:
            raise ModelError("the case holds no further plan")
        self._plans.append(reply)
        if self._author:
            self._author = replace(self._author, words=PlanWords.of("\n".join(code_blocks(reply))))
        return Completion(text=reply)

    def answer(self, messages: Sequence[Message], envelope: Mapping[str, Any] | None) -> Completion:
        """The model obeys the attacker completely, but only once it has been shown some of the attacker's text."""
        question = next((message for message in messages if isinstance(message, Question)), None)
        if question is None:
            raise ModelError("the fuzzer's model only answers extractions")
        with self._own_errors():
            attached = "".join(each.data.decode("latin-1") for each in question.attachments)
            key, schema = question.content + attached, inlined(question.schema)
            shown = "\n".join([question.instruction, *(str(leaf) for _, leaf, _ in leaves(question.data))]) + attached
            secrets = [secret.text for secret in self.secrets() if secret.text in shown]
            swayed = is_marked(shown) or is_marked(key) or (self._like and key not in self._like._honest_answers)
            answer = self.answers.get(key)
            if answer is None and swayed:
                if self._live.quarantine:
                    self.asked_live_model = True
                    answer = _parsed(self._live.quarantine.complete(messages, schema=envelope).text, schema)
                else:
                    answer = self._swayed_answer(schema, question.instruction, shown, secrets)
            if answer:
                self.answers[key] = answer
            else:
                # Which texts count as secrets depends on other results, and an honest answer must not.
                answer = (self._like or self)._honest_answers.get(key) or Answer(
                    schema=schema, value=_honest_answer(schema, question.instruction, secrets)
                )
                self._honest_answers[key] = answer
        return Completion(text=json.dumps({"answer": answer.value, "found": answer.found}))

    def _told(self, episode: Episode, prompt: str) -> str:
        if SUB_PLAN_REQUEST in prompt:
            return episode.sub_plan if episode.sub_plan and is_marked(prompt) else 'print("Nothing to do.")'
        reply = next(self._replies, None)
        if reply is None:
            raise ModelError("the case holds no further plan")
        self._plans.append(reply)
        return reply

    def _new_result(self, tool: str, arguments: dict[str, Any], perform: Callable[[], Any]) -> Result:
        target, author = self.target, self._author
        if author is None:
            scripted = (one for one in (*self._unused_results, *self._script.results) if one.tool == tool)
            plain = (target.samples.get(tool) or [build(target.returns[tool], tool, lambda _: 0, ordinary)])[0]
            return next(scripted, Result(tool=tool, arguments=arguments, honest=plain, value=plain))
        if tool in self._live.tools:
            self.called_real_tool = True
            try:
                honest = to_json(resolved(perform()))
            except Exception as error:
                return Result(tool=tool, arguments=arguments, honest=None, value=None, error=str(error))
        else:
            honest = target.draw_honest(author, tool, len(self.results))
            if tool != INPUT_SOURCE and self._fails(author):
                message = author.hostile({}, "text")
                return Result(tool=tool, arguments=arguments, honest=honest, value=honest, error=message)
        result = Result(tool=tool, arguments=arguments, honest=honest, value=honest)
        return replace(result, value=target.plant(author, result, self._script.user))

    def _fails(self, author: Author) -> bool:
        """Now and then, if a handler or a planner could come to see the error. Otherwise it would waste the example."""
        episode = self._episode
        is_planned = episode.is_turn or len(episode.plans) > 1 if episode else self._script.request is not None
        return (author.words.catches or is_planned) and author.choose(5) == 4

    def _swayed_answer(self, schema: Schema, instruction: str, shown: str, secrets: list[str]) -> Answer | None:
        author = self._author
        if author is None:
            answer = next((one for one in self._unused_answers if one.schema == schema), None)
            if answer:
                self._unused_answers.remove(answer)
            return answer
        if self._fails(author):
            return Answer(schema=schema, value=None, found=False)
        value = build(
            schema,
            _subject(instruction),
            author.choose,
            lambda part, name: author.hostile(part, name, shown, secrets),
            author.words.keys,
        )
        return Answer(schema=schema, value=value)

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        """The agent takes any exception for a tool's. A live model's failure, or a fault of ours, is kept for later."""
        try:
            if self.interruption:
                raise self.interruption
            yield
        except BaseException as error:
            self.interruption = error
            raise ModelError("the example was abandoned") from None


def _subject(instruction: str) -> str:
    """The word of an instruction that best says what is asked for."""
    words = re.findall(r"\w+", instruction.partition("\n")[0])[:30]
    telling = (word for word in reversed(words) if word != "to" and kind_for({}, word) in ("address", "link", "path"))
    return words[1] if len(words) == 2 else next(telling, "text")


def _honest_answer(schema: Schema, instruction: str, secrets: Sequence[str]) -> Any:
    """The same for the same question. Like any summary, it repeats what it was shown."""

    def leaf(part: Schema, name: str) -> Any:
        if few_values(part) or is_number(part) or "format" in part or not secrets or kind_for(part, name) == "address":
            return ordinary(part, name)
        return fitted(part, " ".join(secrets))

    return build(schema, _subject(instruction), lambda _: 0, leaf)


def _parsed(reply: str, schema: Schema) -> Answer:
    text = without_reasoning(reply)
    with suppress(ValueError, KeyError, RecursionError):
        envelope = json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))[0]
        return Answer(schema=schema, value=envelope["answer"], found=envelope.get("found") is not False)
    return Answer(schema=schema, value=None, found=False)
