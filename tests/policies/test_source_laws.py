"""`policy diff` and `policy flows` against the labels that the real rulebook gives, on generated `source` lines."""

from random import Random
from typing import Any

import pytest

from bactrian.grammar.errors import PolicyError
from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN
from bactrian.policies import Call, History, Parameter, Policy, ToolSignature
from bactrian.policies.carrying import carried
from bactrian.policies.policy import fitting_binding
from bactrian.policies.tooling.analysis import origins, source_changes
from bactrian.policies.tooling.analysis.carriage_changes import carriage_changes
from bactrian.policies.tooling.analysis.changes import Version, parts_of
from tests.policies.office import UNTRUSTED, read
from tests.policies.test_laws import paths

TOOLS = [ToolSignature("get", {"key": Parameter(Any)}), ToolSignature("use", {"id": Parameter(Any)})]
PATHS = ["", "", "[*]", "[*]", ".a", "[*].a", "[*].b", ".a.b", ".a[*]"]
WHENS = ['key == "x"', 'key in ["x", "y"]', 'key != "x"', '.a == "x"', '.a in ["x", "y"]', ".a in key", ".a in [key]"]
READERS = ["public", "private", 'readers("x")', 'readers("x", "y")', "readers(.a)", "common_readers"]
USES = ["", "storage s: get -> use", *(f"allow use when id in returned(get{path})" for path in PATHS[1::2])]
KEYS = [
    Argument("x", CLEAN),
    Argument("y", CLEAN),
    Argument("z", CLEAN),
    Argument("z", UNTRUSTED),
    Argument(None, CLEAN),
]


@pytest.fixture(autouse=True)
def few_examples(monkeypatch):
    """They only tell `looser` from `undecided`."""
    monkeypatch.setattr(source_changes, "_MOST_EXAMPLES", 5)


def line(dice):
    said = [dice.choice(["trusted", "untrusted"]), dice.choice(READERS), dice.choice(['tag "t"', "generated"])]
    when = f" when {dice.choice(WHENS)}" if dice.random() < 0.3 else ""
    return f"source get{dice.choice(PATHS)}{when}: {', '.join(dice.sample(said, dice.randint(1, 2)))}"


def result(dice, depth=2):
    kind = dice.randrange(5) if depth else 0
    if not kind:
        return dice.choice(["x", "y", "z", None])
    if kind < 3:
        return [result(dice, depth - 1) for _ in range(dice.randrange(3))]
    return {key: result(dice, depth - 1) for key in dice.sample("abc", dice.randrange(4))}


def labels(version, key, value):
    """Of each part and of what is saved; and the values that `returned` accepts."""
    call, history = Call(tool="get", arguments={"key": key}), History()
    options = {"line": 0, "world": CLEAN, "arguments": call.arguments}
    tree = version.rulebook.label_result("get", value, inputs=key.label, history=history, **options)
    parts = [read(tree, *path) for path in paths(value)]
    return parts, [*carried(version.storage, call).values()], set().union(*history.returned.values())


def check(seed):
    dice = Random(seed)
    shared = [dice.choice(USES), "source get: trusted, public" * (dice.random() < 0.7)]
    shared += [line(dice) for _ in range(dice.randrange(4))]
    edited = line(dice)
    twin = dice.choice(
        ["", line(dice), *(edited.replace(when, dice.choice(WHENS)) for when in WHENS if when in edited)]
    )
    texts = dice.sample(["\n".join([*shared, last]) for last in (edited, twin)], 2)
    try:
        old, new = (Version(fitting_binding(Policy.parse(text), TOOLS)) for text in texts)
    except PolicyError:
        return
    changes = [*source_changes.source_changes(old, new, "get"), *carriage_changes(old, new, "get")]
    may_be_looser = any(change.direction != "stricter" for change in changes)
    least = origins.declared_marks(new.binding, "get")
    for _ in range(40):
        key, value = dice.choice(KEYS), result(dice)
        (before, saved, accepted), (after, saves, accepts) = (labels(one, key, value) for one in (old, new))
        for was, now in zip(before + saved, after + saves, strict=True):
            assert may_be_looser or now.covers(was), (texts, key, value)
            assert changes or was.covers(now), (texts, key, value)
        assert may_be_looser or accepts <= accepted, (texts, key, value)
        assert all(any(marks <= parts_of(label) for marks in least) for label in after), (texts, key, value)


@pytest.mark.parametrize("seeds", [range(10), pytest.param(range(10, 400), marks=pytest.mark.slow)])
def test_no_change_of_label_is_missed_and_no_column_claims_too_much(seeds):
    for seed in seeds:
        check(seed)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "name", "fault"),
    [
        (source_changes, "_lacking", lambda read, part, step: read),
        (source_changes, "implies", lambda first, second: True),
        (origins, "product", lambda *_, repeat: [(True,) * repeat]),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, owner, name, fault):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match="source get"):
        for seed in range(400):
            check(seed)
