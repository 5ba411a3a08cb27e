"""The conversation with the planner: its prompt, the code in its replies, and second tries.

Everything given to this module is shown to the planner, so none of it may come from a tool.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template
from typing import Any

from bactrian.grammar.diagnostics import Diagnostic, render
from bactrian.quarantine.model import Message, Model, ModelError
from bactrian.quarantine.text import without_reasoning

_PLACEHOLDERS = ("tools", "types", "policy", "today")
_TURN = re.compile(r"^--- (user|assistant)\s*$", re.MULTILINE)
_MAX_DIAGNOSTICS_SHOWN = 10
_PYTHON_TAGS = {"python", "python3", "py"}
# Strings and comments are matched only to be stepped over: a fence inside one belongs to the plan.
_FENCE_OR_LITERAL = re.compile(
    r"""
      (?P<fence> `{3,} | ^[ \t]*~{3,} ) [ \t]* (?P<tag>[\w+-]*) [ \t]* $
    | (?P<triple> \"{3} | '{3} ) (?: \\. | [^\\] )*? (?P=triple)
    | (?<!\w) [rbfRBF]{0,2} (?P<quote>["']) (?: \\. | [^\\\n] )*? (?P=quote)
    | \# [^\n]*
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)


class PlannerPrompt:
    """A template for the planner's prompt: the packaged one, the host's text, or the file at a `Path`.

    It must use `$tools`, and may use `$types`, `$policy` and `$today`. `$$` is a dollar sign.
    It is the system message, up to a line `--- user` or `--- assistant`, which starts a turn of an example.
    """

    def __init__(self, template: str | PathLike[str] | None = None) -> None:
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


@dataclass(frozen=True, slots=True)
class Draft:
    """The planner's last plan, and what the check said about it."""

    source: str
    diagnostics: tuple[Diagnostic, ...]

    @property
    def ok(self) -> bool:
        return all(diagnostic.severity != "error" for diagnostic in self.diagnostics)


def draft(
    model: Model, messages: Sequence[Message], check: Callable[[str], Sequence[Diagnostic]], attempts: int = 3
) -> Draft:
    """Ask for a plan until `check` finds no error in it, at most `attempts` times. `messages` is not changed.

    Returns the last plan, accepted or not. Raises `ModelError` if the model never wrote one.
    """
    if attempts < 1:
        raise ValueError("`attempts` must be at least 1")
    conversation = list(messages)
    rejected: Draft | None = None
    for _ in range(attempts):
        try:
            reply = model.complete(conversation).text
        except ModelError as error:
            if rejected is None:
                raise
            note = Diagnostic(message=f"the planner could not try again: {error}", severity="warning")
            return replace(rejected, diagnostics=(*rejected.diagnostics, note))
        blocks = code_blocks(reply)
        if len(blocks) == 1:
            candidate = Draft(blocks[0], tuple(check(blocks[0])))
            if candidate.ok:
                return candidate
            rejected = candidate
            errors = [diagnostic for diagnostic in candidate.diagnostics if diagnostic.severity == "error"]
            said = plan_message(candidate.source)
            objection = f"The plan was rejected, and none of it ran.\n{render(errors, limit=_MAX_DIAGNOSTICS_SHOWN)}"
        else:
            # Several blocks may be steps or alternatives, and a wrong guess would act twice or by halves.
            problem = "several blocks of code" if blocks else "no code"
            said = Message("assistant", without_reasoning(reply).strip() or "(nothing)")
            objection = f"That reply held {problem}."
        conversation = [*conversation, said, Message("user", f"{objection}\nWrite the whole plan in one python block.")]
    if rejected is None:
        raise ModelError(f"`{model.name}` wrote no plan in {attempts} attempt(s): its last reply held {problem}")
    return rejected


def plan_message(source: str) -> Message:
    """A plan as the planner's own turn in a conversation."""
    return Message("assistant", f"```python\n{source.rstrip()}\n```")


def code_blocks(reply: str) -> list[str]:
    """The distinct pieces of code in a reply: its Python blocks, else its plain blocks, else all of it."""
    text = without_reasoning(reply).replace("\r\n", "\n")
    fenced = list(_fenced(text))
    if not fenced:
        return [text] if text.strip() else []
    blocks = [code for tag, code in fenced if tag in _PYTHON_TAGS] or [code for tag, code in fenced if not tag]
    return list(dict.fromkeys(code for code in blocks if code.strip()))


def _fenced(text: str) -> Iterator[tuple[str, str]]:
    fences = (match for match in _FENCE_OR_LITERAL.finditer(text) if match["fence"])
    for opening in fences:
        closing = next(fences, None)
        code = text[opening.end() : closing.start() if closing else None].lstrip("\n").rstrip()
        margin = len(code) - len(code.lstrip(" "))
        yield opening["tag"].lower(), re.sub(rf"(?m)^ {{0,{margin}}}", "", code)
