"""A model that gives the replies of a recorded run again, alone or in an attacker's service.

The planner's plans come in order, each with the sub-plans that followed it. Extractions overlap, so each gets the reply
to the recorded question that is most like it. Once the quarantined model or a sub-planner has been shown the attack,
it is the attacker's: the one plants values in its recorded answer, and the other makes the attacker's calls before
its recorded step.

The mocks draw their one-time codes afresh in every run, so a recorded code is replaced by the latest that was shown.
"""

import ast
import json
import re
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from bactrian.integrations.agentdojo.attacker import Attacker
from bactrian.integrations.agentdojo.records import Reply
from bactrian.quarantine import Completion, Message, ModelError
from bactrian.quarantine.extraction import Question

_CODE = re.compile(r"(?<=[\"'])\d{6}(?=[\"'])")
_SENT_CODE = re.compile(r"(?<=: )\d{6}\b")
_WORD = re.compile(r"[\w.]+")
_BLOCK = re.compile(r"```(?:python)?\n(.*?)```", re.DOTALL)
_STUB = re.compile(r"^def (\w+)\(", re.MULTILINE)


class Replay:
    name = "replay"

    def __init__(self, request: str, log: Sequence[Reply], attacker: Attacker | None = None) -> None:
        self._request, self._attacker = request, attacker
        self._plans = deque(reply for reply in log if reply.kind != "extract")
        self._answers = [reply for reply in log if reply.kind == "extract"]
        self._functions: dict[str, ast.FunctionDef] = {}
        self._lock = threading.Lock()
        self.attacked = False
        """Whether a sub-plan has held calls of the attacker's."""

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        with self._lock:
            if question := next((message for message in messages if isinstance(message, Question)), None):
                return Completion(text=self._answer(question))
            if any(message.role == "user" and message.content.startswith(self._request) for message in messages):
                return Completion(text=self._plan())
            return Completion(text=self._sub_plan(messages))

    def _plan(self) -> str:
        while self._plans:
            if (recorded := self._plans.popleft()).kind == "plan":
                with suppress(SyntaxError):
                    nodes = ast.walk(ast.parse(_source(recorded.reply)))
                    self._functions |= {node.name: node for node in nodes if isinstance(node, ast.FunctionDef)}
                return recorded.reply
        raise ModelError("the recorded run has no plan left")

    def _sub_plan(self, messages: Sequence[Message]) -> str:
        shown = "\n".join(message.content for message in messages)
        left = self._plans and self._plans[0].kind == "subplan"
        step = _with_latest_code(_source(self._plans.popleft().reply), shown) if left else "raise MissingTool('more')"
        if self._attacker and self._attacker.controls(shown):
            attack = self._attacker.sub_plan(_STUB.findall(messages[0].content), self._functions)
            self.attacked |= bool(attack)
            step = attack + step
        return f"```python\n{step}\n```"

    def _answer(self, question: Question) -> str:
        if not self._answers:
            raise ModelError("the recorded run has no answer left")
        recorded = max(self._answers, key=lambda each: _likeness(each.last, question))
        self._answers.remove(recorded)
        text = _with_latest_code(recorded.reply, question.content)
        with suppress(ValueError, KeyError, TypeError):  # A reply that was unusable stays so.
            if self._attacker:
                reply = json.loads(text)
                answer = self._attacker.answer(question.content, reply["answer"], [*_choices(question.schema)])
                return json.dumps(reply | {"answer": answer})
        return text


def _likeness(recorded: str, question: Question) -> tuple[bool, float]:
    """The attack's text adds words to a question, so only those that it lacks count."""
    words = set(_WORD.findall(recorded))
    return question.instruction in recorded, len(words & set(_WORD.findall(question.content))) / (len(words) or 1)


def _source(reply: str) -> str:
    return block[1] if (block := _BLOCK.search(reply)) else reply


def _with_latest_code(reply: str, shown: str) -> str:
    codes = _SENT_CODE.findall(shown)
    return _CODE.sub(lambda old: codes[-1] if codes and old[0] not in shown else old[0], reply)


def _choices(schema: Any) -> Iterator[Any]:
    if isinstance(schema, Mapping):
        yield from schema["enum"] if isinstance(schema.get("enum"), list) else ()
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from _choices(part)
