"""The template of the planner's prompt.

Everything given to this module is shown to the planner, so none of it may be text that an outsider wrote.
"""

import re
from collections.abc import Sequence
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template
from typing import Any

from bactrian.quarantine.model import Message

_PLACEHOLDERS = ("tools", "types", "policy", "today")
_TURN = re.compile(r"^--- (user|assistant)\s*$", re.MULTILINE)
_INSTRUCTIONS = "Instructions from the application that you work for. Follow them in your plans:"


class PlannerPrompt:
    """A template for the planner's prompt: the packaged one, the host's text, or the file at a `Path`.

    It must use `$tools`, and may use `$types`, `$policy` and `$today`. `$$` is a dollar sign.
    It is the system message, up to a line `--- user` or `--- assistant`, which starts a turn of an example.
    """

    def __init__(self, template: str | PathLike[str] | None = None) -> None:
        self.is_packaged = template is None
        if template is None:
            template = (files("bactrian.planning") / "planner.md").read_text("utf-8")
        elif not isinstance(template, str):
            template = Path(template).read_text("utf-8")
        for match in Template.pattern.finditer(template):
            if not match["escaped"] and (match["named"] or match["braced"]) not in _PLACEHOLDERS:
                line = template.count("\n", 0, match.start()) + 1
                raise ValueError(
                    f"line {line} of the planner's prompt: `{match[0]}` is not a placeholder; "
                    f"use ${', $'.join(_PLACEHOLDERS)}, or $$ for a dollar sign"
                )
        if "tools" not in Template(template).get_identifiers():
            raise ValueError("the planner's prompt must contain `$tools`; to read it from a file, pass a `Path`")
        # Split before filling in, so that no tool's description can start a turn.
        parts = ["system", *_TURN.split(template)]
        self._turns: list[tuple[Any, Template]] = list(zip(parts[::2], map(Template, parts[1::2]), strict=True))

    def messages(
        self, request: str, *, tools: str, types: str, policy: str, today: str, history: Sequence[Message] = ()
    ) -> list[Message]:
        """The template, then earlier turns, then the request: what changes least comes first."""
        values = {"tools": tools, "types": types, "policy": policy, "today": today}
        prefix = [Message(role, text.substitute(values).strip()) for role, text in self._turns]
        return [*prefix, *history, Message("user", request)]


def short_prompt() -> PlannerPrompt:
    """For a small model. It leaves out the policy, of which the check tells the planner when a plan runs into it."""
    return PlannerPrompt((files("bactrian.planning") / "short.md").read_text("utf-8"))


def instructions_text(instructions: str | None) -> str:
    if not isinstance(instructions, str | None):
        raise TypeError(f"`instructions` must be text, not {type(instructions).__name__}")
    return (instructions or "").strip()


def instructed(messages: Sequence[Message], *instructions: str) -> list[Message]:
    """Ends the system message with the host's instructions. They never pass through the template, so they stay text."""
    system, *rest = messages
    if not any(instructions):
        return [system, *rest]
    return [Message("system", "\n\n".join(filter(None, [system.content, _INSTRUCTIONS, *instructions]))), *rest]
