"""What a comparison of two policies finds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN, Label, join_all
from bactrian.policies.binding import Binding
from bactrian.policies.calls import Call, History
from bactrian.policies.conditions import CONTEXT, USER, CanRead, Condition, Public, Test, Trusted, Untagged
from bactrian.policies.rulebook import Rulebook
from bactrian.policies.signatures import choices, kinds
from bactrian.policies.storage import Storage
from bactrian.policies.terms import Scope
from bactrian.policies.value_tests import Linked

Direction = Literal["stricter", "looser", "undecided"]
Aspect = Literal["rules", "roles", "never", "source", "storage", "lower", "effects"]

TRUST, READERS = "trust", "readers"
"""Two parts of a label. Each tag is another, named by `tag`."""
UNTRUSTED, PRIVATE = Label(frozenset({"an outsider"})), Label(readers=frozenset())
_SAMPLES: Mapping[str, Any] = {"number": 1, "boolean": True, "list": ["x"], "dict": {}, "record": {}}


@dataclass(frozen=True, slots=True)
class Example:
    call: str
    old: str
    """What the old rulebook makes of the call."""
    new: str


@dataclass(frozen=True, slots=True)
class Change:
    tool: str
    aspect: Aspect
    direction: Direction
    message: str
    example: Example | None = None
    raises: frozenset[str] = frozenset()
    """The parts of a label that it makes stricter. A rule may ask for just that."""


class Version:
    """One of the two policies."""

    def __init__(self, binding: Binding) -> None:
        self.binding = binding
        self.rulebook = Rulebook(binding)
        self.storage = Storage(binding)
        rules = (bound.condition for rules in binding.rules.values() for bound in rules if bound.condition)
        self.tested_parts = {
            part for condition in rules for test, _ in condition.tests() for part in parts_tested(test)
        }

    def sample(self, tool: str, values: Mapping[str, Any] | None = None, label: Label = CLEAN) -> Call:
        """A call with these values, and a plain one for each other argument."""
        given = {name: sample(one.annotation) for name, one in self.binding.tools[tool].parameters.items()}
        given |= values or {}
        return Call(tool=tool, arguments={name: Argument(value, label) for name, value in given.items()})

    @staticmethod
    def outcome(condition: Condition | None, call: Call, history: History) -> bool | None:
        """None if it cannot be evaluated."""
        slots = {**call.arguments, CONTEXT: Argument(None, call.context), USER: Argument(None, CLEAN)}
        try:
            return condition is None or condition.holds(Scope(slots, history))
        except Exception:
            return None


def sample(annotation: Any) -> Any:
    return (choices(annotation) or [_SAMPLES.get(min(kinds(annotation), default="text"), "x")])[0]


def tag(name: str) -> str:
    return f'tag "{name}"'


def label_with(parts: Iterable[str]) -> Label:
    """The strictest label that is clean in all other parts."""
    marks = {TRUST: UNTRUSTED, READERS: PRIVATE}
    return join_all(marks.get(part) or Label(tags=frozenset({part[len('tag "') : -1]})) for part in parts)


def parts_of(label: Label) -> frozenset[str]:
    """Those in which it is not clean."""
    marks = [TRUST] * (not label.trusted) + [READERS] * (not label.public)
    return frozenset([*marks, *map(tag, label.tags)])


def parts_tested(test: Test) -> list[str]:
    """The parts of a label in which it must be low enough for the test to pass."""
    if isinstance(test, Untagged):
        return [*map(tag, sorted(test.tags))]
    return [TRUST] if isinstance(test, Trusted) else [READERS] if isinstance(test, Public | CanRead | Linked) else []


def show_label(label: Label) -> str:
    named = ", ".join(map(repr, sorted(label.readers or ())))
    readers = "public" if label.public else f"readers({named})" if named else "private"
    return ", ".join(["trusted" if label.trusted else "untrusted", readers, *map(tag, sorted(label.tags))])


def show_call(call: Call) -> str:
    given = [f"{name}={_marked(repr(one.value), one.label)}" for name, one in call.arguments.items()]
    context = [] if CLEAN.covers(call.context) else ["context=" + _marked("''", call.context)]
    return f"{call.tool}({', '.join([*given, *context])})"


def _marked(text: str, label: Label) -> str:
    def wrapped(word: str, names: Iterable[str] = ()) -> str:
        return f"{word}({', '.join([text, *map(repr, sorted(names))])})"

    text = wrapped("untrusted") if label.origins else text
    text = text if label.readers is None else wrapped("readers" if label.readers else "private", label.readers)
    return wrapped("tagged", label.tags) if label.tags else text
