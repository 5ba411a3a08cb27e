"""The conversation with the planner: the code in its replies, and second tries.

Everything given to this module is shown to the planner, so none of it may be text that an outsider wrote.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from bactrian.grammar.diagnostics import Diagnostic, render
from bactrian.quarantine.model import Message, Model, ModelError
from bactrian.quarantine.text import without_reasoning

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
