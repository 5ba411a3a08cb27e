"""Scripted stand-ins for the two models, to test an agent with no key and no network."""

import inspect
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic_core import to_jsonable_python

from bactrian.interpreter.errors import NotEnoughInformation
from bactrian.quarantine.attachments import Attachment
from bactrian.quarantine.extraction import Question
from bactrian.quarantine.model import Completion, InputTooLong, Message, ModelError

__all__ = ["NotEnoughInformation", "ScriptedPlanner", "ScriptedQuarantine"]


class ScriptedPlanner:
    """Replies with each plan in turn. `prompts` lists the full text of every request it was sent."""

    name = "scripted planner"

    def __init__(self, *plans: str) -> None:
        self.prompts: list[str] = []
        self._plans = iter(plans)
        self._lock = threading.Lock()

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        with self._lock:
            self.prompts.append("\n\n".join(message.content for message in messages))
            plan = next(self._plans, None)
        if plan is None:
            raise ModelError("the scripted planner has no plan left")
        return Completion(text=plan)


class ScriptedQuarantine:
    """Answers each extraction with `answer(text, schema)`, which is validated like a model's reply.

    `text` is the instruction and the data, with nothing escaped; `schema` is the JSON schema of the value
    asked for. To find nothing, raise `NotEnoughInformation`, with the name of the field that is lacking if there is
    one. Extractions overlap, so calls may come from several threads.

    An image or a PDF is a marker in `text`, such as `[attachment 1]`. `attachments` lists all that it was sent, and
    an `answer` that has a parameter named `attachments` is given those of its question.
    """

    name = "scripted quarantine"
    accepts_attachments = True

    def __init__(self, answer: Callable[..., Any]) -> None:
        self.attachments: list[Attachment] = []
        self._answer = answer

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        question = next((message for message in messages if isinstance(message, Question)), None)
        if question is None:
            raise ModelError("a scripted quarantine only answers extractions; plan with a `ScriptedPlanner`")
        text = question.instruction
        if question.data is not None:
            text += "\n\n" + (question.data if isinstance(question.data, str) else _unescaped(question.data))
        self.attachments.extend(question.attachments)
        try:
            wants_them = "attachments" in inspect.signature(self._answer).parameters
            extra = {"attachments": question.attachments} if wants_them else {}
            reply = {"answer": to_jsonable_python(self._answer(text, question.schema, **extra)), "found": True}
        except NotEnoughInformation as abstention:
            reply = {"answer": None, "found": False, "missing": str(abstention)}
        except InputTooLong:
            raise
        except Exception as error:
            raise ModelError(f"the scripted answer raised {type(error).__name__}: {error}") from error
        return Completion(text=json.dumps(reply))


def _unescaped(data: Any) -> str:
    """Like JSON, but with each string exactly as it is."""
    if isinstance(data, str):
        return f'"{data}"'
    if isinstance(data, dict):
        return "{" + ", ".join(f"{_unescaped(key)}: {_unescaped(value)}" for key, value in data.items()) + "}"
    if isinstance(data, list):
        return "[" + ", ".join(map(_unescaped, data)) + "]"
    return json.dumps(data)
