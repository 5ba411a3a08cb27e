"""No entry of the library loses a label.

Every entry has a sample (the library's own tests see to that). Each literal of a sample is replaced in turn by a tool
that returns it labelled, and the real evaluator runs the result.
"""

import ast
import re
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

import pytest

from bactrian.interpreter import library
from bactrian.interpreter.host import Reply, ToolRef
from bactrian.interpreter.labels import CLEAN, Label, LabelTree
from bactrian.interpreter.limits import Limits
from bactrian.interpreter.objects import PlanIterator
from bactrian.interpreter.run import Environment, Plan, load_plan, run_plan
from tests.library.samples import DECLARATIONS, NEED_A_STATEMENT, NEVER_SUCCEED, SAMPLES, modules_of

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

SECRET = Label(frozenset({"stranger"}), frozenset(), frozenset({"pii"}))
TOOLS = Environment({name: ToolRef(name, has_effects=False) for name in ("secret", "show")})
ENTRIES = {entry.name: entry for entry in library.all_entries()}
CASES = [(name, source) for name, sources in SAMPLES.items() for source in sources if name not in NEVER_SUCCEED]
MUTATING = [(name, source) for name, source in CASES if name in ENTRIES and ENTRIES[name].mutates]

# These are followed slot by slot, so they may leave out a label that made no difference.
PRECISE = {
    "in", "not in", "collections.namedtuple", "BaseModel.model_dump", "BaseModel.model_copy", "Counter.update",
    "bool", "callable", "dict", "enumerate", "filter", "getattr", "isinstance", "iter", "len", "list", "map", "max",
    "min", "next", "reversed", "set", "set.add", "set.discard", "sorted", "str.join", "tuple", "zip",
    "BaseModel.copy", "itertools.chain", "itertools.islice", "itertools.takewhile",
    *(f"dict.{name}" for name in ("clear", "copy", "get", "items", "keys", "pop", "setdefault", "update", "values")),
    *(f"list.{name}" for name in ("append", "clear", "copy", "extend", "insert", "pop", "reverse", "sort")),
    *(f"operator.{name}" for name in ("getitem", "setitem", "delitem", "is_", "is_not", "not_", "attrgetter", "itemgetter")),
}  # fmt: skip


class Seen(NamedTuple):
    text: str
    labelled: bool
    is_iterator: bool = False


class World:
    """A host whose tool `secret` returns one labelled value, and whose tool `show` records what it is given."""

    def __init__(self, secret):
        self.secret = secret
        self.seen = {}

    def call(self, request):
        if request.tool == "secret":
            return Reply(labels=LabelTree(SECRET), value=self.secret)
        for name, argument in request.keywords.items():
            value = argument.value
            self.seen[name] = Seen(repr(value), argument.label.covers(SECRET), isinstance(value, PlanIterator))
        return Reply(labels=LabelTree(CLEAN))

    def remember(self, compute):
        return compute()

    def clock(self):
        return lambda: datetime(2024, 5, 1, tzinfo=UTC)


@cache
def loaded(program):
    plan = load_plan(program, TOOLS)
    assert isinstance(plan, Plan), f"{program}\n{plan}"
    return plan


def observe(program, secret=None):
    """What the program showed and printed, or None if it failed."""
    world = World(secret)
    outcome = run_plan(loaded(program), world, Limits(compute_seconds=60))
    printed = Seen("".join(text for text, _ in outcome.output), outcome.label.covers(SECRET))
    return None if outcome.error else {**world.seen, "printed": printed}


class Sample:
    """A sample as a program that shows its `result` and, if it changes a value, that `receiver` through an alias."""

    def __init__(self, name, source):
        self.header = "".join(f"import {module}\n" for module in modules_of(source))
        self.header += DECLARATIONS if name in NEED_A_STATEMENT else ""
        self.changes = source.startswith(("[x := ", "x = "))
        *before, last = ast.parse(source).body
        if source.startswith("[x := "):
            self.setup, self.action = f"x = {ast.unparse(last.value.elts[0].value)}", ast.unparse(last.value.elts[1])
            self.action = f"result = {self.action}"
        elif self.changes:
            self.setup = "\n".join(map(ast.unparse, before[:-1]))
            self.action = f"{ast.unparse(before[-1])}; result = x"
        else:
            self.setup, self.action = "\n".join(map(ast.unparse, before)), f"result = {ast.unparse(last)}"
        self.setup += "\nalias = x" * self.changes
        self.footer = "show(result=result)"
        plain = observe(self.program(f"{self.setup}\n{self.action}"))
        assert plain, "the sample fails"
        assert not any(seen.labelled for seen in plain.values())
        if plain["result"].is_iterator:
            self.footer = "show(result=list(result))"
        self.mutable = self.changes and not isinstance(ast.parse(self.setup).body[0].value, ast.Constant)
        if self.mutable:
            self.footer += "\nshow(receiver=alias, length=len(alias))"

    def program(self, body):
        return f"{self.header}{body}\n{self.footer}"

    def variants(self):
        """Each literal, with the program in which `secret()` stands for it."""
        body = f"{self.setup}\n{self.action}"
        for index, literal in enumerate(literals(ast.parse(body))):
            tree = ast.parse(body)
            node = literals(tree)[index]
            node.__class__, node.func, node.args, node.keywords = ast.Call, ast.Name("secret"), [], []
            yield literal.value, self.program(ast.unparse(tree))


def literals(tree):
    text = {part for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values}
    return [node for node in ast.walk(tree) if isinstance(node, ast.Constant) and node not in text]


def others(value):
    """Literals that could stand where `value` does."""
    if isinstance(value, str):
        return ["", "a", "b", value + "z"]
    if isinstance(value, bytes):
        return [b"", value + b"z"]
    return [0, 1, 2, 3, 9, None]


def losses(name, source):
    """Describe each way in which a label fails to reach what the sample shows."""
    sample = Sample(name, source)
    # What a call changes or prints is its real result.
    carrier = "receiver" if sample.mutable and ENTRIES[name].mutates else "printed" if name == "print" else "result"
    # The values of a dict are no part of its keys.
    precise = name in PRECISE or ".keys()" in source
    for literal, program in sample.variants():
        seen = observe(program, literal)
        assert seen, f"fails once a literal is labelled:\n{program}"
        if not seen[carrier].labelled and not precise:
            yield f"the {carrier} has no label:\n{program}"
        bare = [part for part in seen if not seen[part].labelled and seen[part].text]
        for other in others(literal) if bare else ():
            elsewhere = observe(program, other) or seen  # Whether a run stops is outside the promise.
            for part in bare:
                if elsewhere[part].text != seen[part].text:
                    yield f"the {part} has no label, yet tells {literal!r} from {other!r}:\n{program}"


def test_no_entry_goes_unchecked():
    assert {name for name, _ in CASES} | NEVER_SUCCEED == ENTRIES.keys()
    changed = {name for name, source in MUTATING if re.match(r"\[x := |x = ", source)}
    assert changed == {name for name, _ in MUTATING}, "a sample of a mutating entry must name its receiver `x`"


@pytest.mark.parametrize(("name", "source"), CASES)
def test_a_labelled_input_labels_the_result(name, source):
    assert list(losses(name, source)) == []


@pytest.mark.parametrize(("name", "source"), MUTATING)
@pytest.mark.parametrize("taken", [True, False])
def test_a_change_that_a_secret_decides_labels_the_receiver(name, source, taken):
    sample = Sample(name, source)
    seen = observe(sample.program(f"{sample.setup}\nresult = x\nif secret():\n    {sample.action}"), taken)
    assert seen["receiver" if sample.mutable else "result"].labelled
