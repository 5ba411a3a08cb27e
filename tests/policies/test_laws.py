"""The laws of policies, on generated policies and calls."""

from dataclasses import replace

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bactrian.grammar.errors import PolicyError
from bactrian.interpreter.forecast.estimates import UNKNOWN, Estimate
from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN, Label, join, join_all
from bactrian.policies import Call, History, Parameter, Policy, ToolSignature
from bactrian.policies.policy import bind_policy
from tests.policies.office import PII, PRIVATE, UNTRUSTED, label, read

law = settings(max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
seeds = st.randoms(use_true_random=True)

TYPES = {"to": list[str] | None, "text": str, "size": int | None, "urgent": bool}
VALUES = {
    "to": [None, [], ["a@x.test"], ["a@x.test", "b@y.test"], ["?"]],
    "text": ["", "a@x.test", "b@y.test"],
    "size": [None, 0, 3, 9],
    "urgent": [True, False],
}
SEND = ToolSignature("send", {name: Parameter(annotation) for name, annotation in TYPES.items()})
LABELS = [CLEAN, CLEAN, CLEAN, UNTRUSTED, PRIVATE, PII, Label(readers=frozenset({"a@x.test"}))]
STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
LABEL_TESTS = [
    "trusted(to)",
    "trusted(args, context)",
    "trusted(args except [text])",
    "public(text)",
    "can_read(to, args)",
    "can_read([text, to], size)",
    "all(trusted(one) for one in to)",
    "any(can_read(one, text) for one in to)",
]
OTHER_TESTS = [
    'tagged(text, "pii")',
    "size > 2",
    "size == 3",
    "urgent",
    "true",
    "len(to) < 2",
    'to in ["a@x.test"]',
    "text in friends()",
    'in_domain(to, "x.test")',
    "any(one == text for one in to)",
    'all(one == "a@x.test" for one in friends())',
    "total(size) > 4",
    "count() < 2",
    "text == user()",
    "requested([to, size])",
    "linked(text, send)",
    'matches(to, "a@.*")',
    'total(size, within="1h") > 4',
    "after(send, per=conversation)",
]
FAILING_TESTS = ["broken()", "to in broken()", "on_host(text, to)", "requested(host(text))"]


def condition(random, tests, depth=2, negate=True):
    if not depth or random.random() < 0.5:
        return random.choice(tests)
    left, right = (condition(random, tests, depth - 1, negate) for _ in range(2))
    return random.choice([f"({left} and {right})", f"({left} or {right})", f"not {left}" if negate else left])


def rules(random):
    found = []
    for _ in range(random.randint(1, 4)):
        verb = random.choice(["allow", "allow", "allow", "ask", "deny"])
        text = f"{verb} send" + random.choice(["", "", "", " for boss"])
        if random.random() < 0.9:
            text += " when " + condition(random, (LABEL_TESTS + OTHER_TESTS) * 2 + FAILING_TESTS)
        found.append(text + (random.choice(["", " else ask"]) if verb == "allow" else ""))
    return found


def bind(lines):
    facts = {"friends": lambda: ["a@x.test"], "broken": lambda: 1 / 0}
    return bind_policy(Policy.parse("\n".join(["role boss", *lines]), facts=facts), [SEND])


def calls(random, count=25):
    for _ in range(count):
        arguments = {name: Argument(random.choice(values), random.choice(LABELS)) for name, values in VALUES.items()}
        history = History(user=random.choice([None, "b@y.test"]), role=random.choice([None, "boss"]))
        history.requests = random.choice([(), ["Send 3 to a@x.test"]])
        history.calls["send"] = random.randrange(3)
        yield Call(tool="send", arguments=arguments, context=random.choice(LABELS)), history


@law
@given(seeds)
def test_the_order_of_rules_never_matters(random):
    lines = rules(random)
    first, second = bind(lines), bind(random.sample(lines, len(lines)))
    for call, history in calls(random):
        assert first.decide(call, history).verdict == second.decide(call, history).verdict


@law
@given(seeds)
def test_adding_a_deny_never_allows_more(random):
    lines = rules(random)
    before, after = bind(lines), bind([*lines, "deny send when " + condition(random, LABEL_TESTS + OTHER_TESTS)])
    for call, history in calls(random):
        history.vouch("b@y.test")
        assert after.decide(call, history).verdict in ("deny", before.decide(call, history).verdict)


@law
@given(seeds)
def test_raising_a_label_never_helps(random):
    rulebook = bind([f"allow send when {condition(random, LABEL_TESTS, negate=False)} else ask"])
    for call, history in calls(random):
        arguments = {
            key: replace(one, label=join(one.label, random.choice(LABELS))) for key, one in call.arguments.items()
        }
        raised = replace(call, arguments=arguments, context=join(call.context, random.choice(LABELS)))
        assert (
            STRICTNESS[rulebook.decide(raised, history).verdict] >= STRICTNESS[rulebook.decide(call, history).verdict]
        )


@law
@given(seeds)
def test_a_checked_policy_meets_no_type_error(random):
    terms = [*TYPES, "3", '"a@x.test"', "[to, text]", "[1, 2]", "none", "true", "user()", "args", "count()"]
    terms += [f"{function}({name})" for function in ("len", "total") for name in TYPES]
    forms = ["A < B", "A == B", "A in B", "A", "can_read(A, B)", 'in_domain(A, "x.test")', "all(x >= B for x in A)"]
    for _ in range(8):
        text = random.choice(forms).replace("A", random.choice(terms)).replace("B", random.choice(terms))
        try:
            rulebook = bind([f"allow send when {text} else ask"])
        except PolicyError:
            continue
        for call, history in calls(random, 6):
            assert rulebook.decide(call, history).verdict != "deny", text


def estimate(random, real, value=UNKNOWN):
    most = random.choice([real, real, join(real, random.choice(LABELS)), None])
    return Estimate(random.choice([real, real, CLEAN]), most, random.choice([value, value, UNKNOWN]))


@settings(law, max_examples=150)
@given(seeds)
def test_the_forecast_never_contradicts_a_decision(random):
    rulebook = bind(rules(random))
    for call, history in calls(random):
        estimates = {name: estimate(random, one.label, one.value) for name, one in call.arguments.items()}
        foreseen = rulebook.foresee("send", estimates, estimate(random, call.context), history.user, history.role)
        verdict = rulebook.decide(call, history).verdict
        assert verdict in foreseen
        assert verdict == "deny" or rulebook.usable("send", history.user, history.role)


def value(random, depth=3):
    kind = random.randrange(6) if depth else 0
    if kind < 2:
        return random.choice(["a@x.test", None])
    if kind < 4:
        return [value(random, depth - 1) for _ in range(random.randrange(3))]
    return {key: value(random, depth - 1) for key in random.sample("ab", random.randrange(3))}


def paths(value, path=()):
    yield path
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, member in members:
        yield from paths(member, (*path, key))


@law
@given(seeds)
def test_labels_lie_within_their_bounds_and_cover_what_is_declared(random):
    attributes = ["trusted", "untrusted", "public", "private", "readers(.a)", 'tag "t"']
    lines = ["source send: trusted, public"] + [
        f"source send{''.join(random.choices(['[*]', '.a', '.b'], k=random.randrange(4)))}: {random.choice(attributes)}"
        for _ in range(4)
    ]
    rulebook = bind(lines)
    for result in (value(random) for _ in range(15)):
        tree = label(rulebook, "send", result)
        for path in paths(result):
            real, declared = read(tree, *path), rulebook.declared("send", path, result)
            whole = join_all(read(tree, *other) for other in paths(result) if other[: len(path)] == path)
            bounds = rulebook.result_bounds("send", [key if isinstance(key, str) else None for key in path])
            assert real.covers(bounds.least) and bounds.most_whole.covers(real), (lines, result, path)
            assert whole.covers(bounds.least) and bounds.most_whole.covers(whole)
            assert real.covers(Label(readers=declared.readers, tags=declared.tags)), (lines, result, path)
            assert declared.trusted or not real.trusted
