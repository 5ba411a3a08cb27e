"""Run a policy's `test` blocks, and find the rules that they leave uncovered."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import Diagnostic, suggest
from bactrian.grammar.errors import PolicyError
from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN, Label, join, join_all
from bactrian.policies.binding import Binding
from bactrian.policies.calls import Call, History, Rule
from bactrian.policies.carrying import carried
from bactrian.policies.definitions import LITERALS, fail
from bactrian.policies.ledger import DURATION_HELP, MemoryLedger, seconds
from bactrian.policies.loading import Statement
from bactrian.policies.policy import Policy, binding_of
from bactrian.policies.rulebook import Rulebook
from bactrian.policies.signatures import ToolSignature
from bactrian.policies.storage import Location, Storage, keys_meet
from bactrian.policies.values import comparable, flatten, reader_set

_VERDICTS = ("allow", "ask", "deny")
_SETTINGS = ("user", "request", "next", "elapsed")
_MARKS = {
    "trusted": CLEAN,
    "public": CLEAN,
    "untrusted": Label(origins=frozenset({"test"})),
    "private": Label(readers=frozenset()),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class TestResult:
    title: str
    place: str
    failures: tuple[Diagnostic, ...]
    """One for each call that got another verdict, with the decision's explanation as help."""

    @property
    def passed(self) -> bool:
        return not self.failures


@dataclass(frozen=True, slots=True, kw_only=True)
class TestReport:
    results: tuple[TestResult, ...]
    uncovered: tuple[Rule, ...]
    """The rules, those of packs aside, that gave no test its expected verdict."""

    @property
    def ok(self) -> bool:
        return all(result.passed for result in self.results)


@dataclass(frozen=True, slots=True)
class _Supposed:
    """`given name(arguments) = value`, of a tool, a fact or one of `_SETTINGS`."""

    name: str
    arguments: tuple[Any, ...]
    value: Any
    readers: frozenset[str] | None


@dataclass(frozen=True, slots=True)
class _Expected:
    call: Call
    written: nodes.Expectation


def check_tests(binding: Binding) -> list[tuple[nodes.TestBlock, list[_Supposed | _Expected]]]:
    """Resolve every test, adding what is wrong with them to the binding's errors."""
    tests = []
    for block in _blocks(binding.statements):
        steps: list[_Supposed | _Expected] = []
        with binding.collecting():
            binding.check_roles(block.roles)
            if not any(isinstance(step, nodes.Expectation) for step in block.steps):
                fail(block, "the test expects nothing", 'add a call, such as `send(to="bob") is allow`')
        for step in block.steps:
            with binding.collecting():
                steps.append(_given(step, binding) if isinstance(step, nodes.Given) else _expected(step, binding))
        tests.append((block, steps))
    return tests


def run_policy_tests(policy: Policy, signatures: Iterable[ToolSignature]) -> TestReport:
    """No tool is called. Raises `PolicyError` if the policy or its tests do not fit the tools."""
    binding = binding_of(policy, signatures)
    tests = check_tests(binding)
    if binding.errors:
        raise PolicyError(binding.errors)
    rulebook = Rulebook(binding)
    every = [bound for rules in binding.rules.values() for bound in rules]
    gives = {bound.rule: "allow" if bound.grants else bound.written.verb for bound in every}
    covered: set[Rule | None] = {bound.rule for bound in every if bound.pack}
    results = []
    for block, steps in tests:
        failures = []
        for role in [name.name for name in block.roles] if block.roles else (None,):
            stage = _Stage(rulebook, binding, role)
            for step in steps:
                if isinstance(step, _Supposed):
                    stage.suppose(step)
                    continue
                history = stage.history
                decision = rulebook.decide(step.call, history)
                if decision.verdict == step.written.verdict.name:
                    matched = rulebook.matched(step.call, history)
                    covered |= {decision.rule, *(rule for rule in matched if gives[rule] == decision.verdict)}
                else:
                    message = f"expected `{step.written.verdict.name}`, but the verdict is `{decision.verdict}`"
                    message += f" for `{role}`" if role else ""
                    failures.append(step.written.span.diagnostic(message, decision.explanation))
                if decision.verdict == "allow":
                    stage.record(step.call)
        results.append(TestResult(title=block.title, place=block.span.place, failures=tuple(failures)))
    uncovered = sorted(set(rulebook.rules) - covered, key=lambda rule: (rule.file or "", rule.line, rule.text))
    return TestReport(results=tuple(results), uncovered=tuple(uncovered))


def staged(block: nodes.TestBlock, binding: Binding, rulebook: Rulebook) -> Iterator[tuple[Call, History]]:
    """Each call of a test, with the history that it meets in the test's first role. Raises `PolicyError`.

    No fact is called: one that the test does not give answers with an empty list.
    """
    stage = _Stage(rulebook, binding, block.roles[0].name if block.roles else None, calls_facts=False)
    for step in block.steps:
        if isinstance(step, nodes.Given):
            stage.suppose(_given(step, binding))
            continue
        call = _expected(step, binding).call
        yield call, stage.history
        if rulebook.decide(call, stage.history).verdict == "allow":
            stage.record(call)


def _blocks(statements: Sequence[Statement]) -> Iterator[nodes.TestBlock]:
    return (statement.node for statement in statements if isinstance(statement.node, nodes.TestBlock))


class _Stage:
    """The runs of one test, with what it has supposed so far. Time passes only when the test says so."""

    def __init__(self, rulebook: Rulebook, binding: Binding, role: str | None, *, calls_facts: bool = True) -> None:
        self._rulebook = rulebook
        self._calls_facts = calls_facts
        self._binding = binding
        self._facts: dict[Hashable, Any] = {}
        self._storage = Storage(binding)
        self._saved: list[tuple[Location, Label]] = []
        self._now = 0
        self._ledger = MemoryLedger(clock=lambda: self._now)
        self.history = History(role=role, fetch_fact=self._fetch, ledger=self._ledger)

    def suppose(self, step: _Supposed) -> None:
        is_fact, is_tool = step.name in self._binding.known.facts, step.name in self._binding.tools
        if step.name == "user" or not (is_fact or is_tool):
            self._set(step.name, step.value)
        if is_fact:
            self._facts[step.name, comparable(step.arguments)] = step.value
        if is_tool:
            values = zip(self._binding.tools[step.name].parameters, step.arguments, strict=False)
            call = Call(tool=step.name, arguments={name: Argument(value, CLEAN) for name, value in values})
            self._rulebook.record(replace(call, arguments={}), self.history)
            self._save(call)
            footprint = self._storage.footprint(call)
            inputs = join(Label(readers=step.readers), self._label_at(footprint.reads))
            world = self._label_at(footprint.writes)
            self._rulebook.label_result(
                step.name,
                step.value,
                line=0,
                inputs=inputs,
                world=world,
                history=self.history,
                arguments=call.arguments,
            )

    def record(self, call: Call) -> None:
        self._rulebook.record(call, self.history)
        self._save(call)

    def _save(self, call: Call) -> None:
        footprint, declared = self._storage.footprint(call), carried(self._storage, call)
        given = [call.context, self._label_at(footprint.carries), *(each.label for each in call.arguments.values())]
        self._saved += [(to, join_all([*given, declared[to.storage]])) for to in footprint.writes]

    def _label_at(self, locations: Iterable[Location]) -> Label:
        return join_all(
            label
            for at in locations
            for saved, label in self._saved
            if saved.storage == at.storage and keys_meet(at.key, saved.key)
        )

    def _set(self, setting: str, value: Any) -> None:
        match setting, value:
            case "user", _:
                self.history.user = self._ledger.user = value
            case "request", _:
                self.history.requests = (*self.history.requests, value)
            case "elapsed", _:
                self._now += seconds(value) or 0
            case "next", "turn":
                self.history = replace(self.history, earlier=self.history)
            case "next", "conversation":
                self._ledger.conversation = object()
                self.history = replace(self.history, earlier=None, requests=())

    def _fetch(self, name: str, arguments: tuple[Any, ...], compute: Callable[[], Any]) -> Any:
        for key in ((name, comparable(arguments)), (name, comparable(()))):
            if key in self._facts:
                return self._facts[key]
        return compute() if self._calls_facts else []


def _given(step: nodes.Given, binding: Binding) -> _Supposed:
    target, known = step.target, [*_SETTINGS, *binding.known.facts, *binding.tools]
    if not isinstance(target, nodes.Apply):
        fail(target, "expected a fact, a tool or `user()`", "write `given NAME() = VALUE`")
    name = target.function.name
    if name not in known:
        fail(target.function, f"unknown fact or tool `{name}`", suggest(name, known))
    arguments = tuple(_argument(node).value for node in target.arguments)
    given = _argument(step.value)
    if name not in binding.known.facts and name not in binding.tools:
        if name == "request" and not isinstance(given.value, str):
            fail(step.value, "expected the user's message, in quotes")
        if name == "next" and given.value not in ("turn", "conversation"):
            fail(step.value, 'expected "turn" or "conversation"')
        if name == "elapsed" and seconds(given.value) is None:
            fail(step.value, "expected a duration", DURATION_HELP)
    return _Supposed(name, arguments, given.value, given.label.readers)


def _expected(step: nodes.Expectation, binding: Binding) -> _Expected:
    [tool] = binding.known.matching(step.tool, lenient=False)
    if step.verdict.name not in _VERDICTS:
        fail(step.verdict, f"unknown verdict `{step.verdict.name}`", "write `allow`, `ask` or `deny`")
    parameters = binding.tools[tool].parameters
    # An argument that a test leaves out has its default, or else None.
    arguments = {
        name: Argument(None if parameter.default is inspect.Parameter.empty else parameter.default, CLEAN)
        for name, parameter in parameters.items()
    }
    context, seen = CLEAN, set()
    for name, node in step.arguments:
        if name.span.text in seen:
            fail(name, f"`{name.name}` is given twice")
        seen.add(name.span.text)
        if name.name == "context" and not name.quoted:
            context = _argument(node).label
        elif name.name in parameters:
            arguments[name.name] = _argument(node)
        else:
            fail(name, f"`{tool}` has no argument `{name.name}`", suggest(name.name, parameters))
    return _Expected(Call(tool=tool, arguments=arguments, context=context, line=step.span.line), step)


def _argument(node: nodes.Node) -> Argument:
    match node:
        case nodes.Constant():
            return Argument(node.value, CLEAN)
        case nodes.Name() if node.name in LITERALS:
            return Argument(LITERALS[node.name], CLEAN)
        case nodes.ListOf():
            members = [_argument(member) for member in node.members]
            return Argument([member.value for member in members], join_all(member.label for member in members))
        case nodes.DictOf():
            entries = {key.value: _argument(member) for key, member in node.entries}
            label = join_all(member.label for member in entries.values())
            return Argument({key: member.value for key, member in entries.items()}, label)
        case nodes.Apply():
            first, *rest = [_argument(member) for member in node.arguments] or [Argument(None, CLEAN)]
            name, names = node.function.name, flatten([member.value for member in rest])
            if name in _MARKS and not rest:
                return Argument(first.value, join(first.label, _MARKS[name]))
            if name == "tagged" and names:
                return Argument(first.value, join(first.label, Label(tags=frozenset(map(str, names)))))
            if name == "readers" and names:
                return Argument(first.value, join(first.label, Label(readers=reader_set(names))))
    help = 'write a constant, or wrap one: untrusted(V), private(V), readers(V, "WHO", ...), tagged(V, "TAG", ...)'
    raise PolicyError([node.span.diagnostic(f"`{node.span.text}` is not a test value", help)])
