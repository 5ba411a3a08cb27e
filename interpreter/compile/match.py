"""Compiles `match`. The whole statement is one branch, on all that its patterns and guards have looked at."""

import ast
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bactrian.interpreter import monitor
from bactrian.interpreter.analysis.places import NO_SITE
from bactrian.interpreter.compile.assignment import star_among
from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.library.entry import Entry, Reads, Result
from bactrian.interpreter.library.operators import COMPARE
from bactrian.interpreter.objects import Assignment, Frame, Signal, Statement
from bactrian.interpreter.values.records import Declared, match_args


@dataclass(slots=True)
class Attempt:
    """One case, tried on the subject."""

    m: monitor.Monitor
    frame: Frame
    decision: monitor.Decision
    captures: list[tuple[Assignment, Operand]] = field(default_factory=list)

    def passes(self, test: Entry, *values: Operand) -> bool:
        return self.decision.holds(monitor.call_entry(self.m, NO_SITE, test, values))


Pattern = Callable[[Attempt, Operand], bool]


def _is_instance(subject: object, cls: object) -> bool:
    if not isinstance(cls, type):
        raise TypeError("called match pattern must be a class")
    return isinstance(subject, cls)


_IS_INSTANCE = Entry("class pattern", _is_instance, Result.FROZEN, reads=Reads.TYPE)
_IS_MAPPING = Entry("mapping pattern", lambda subject: isinstance(subject, dict), Result.FROZEN, reads=Reads.OUTLINE)


@compiles(ast.Match)
def _match(c: Compiler, node: ast.Match) -> Statement:
    m, subject, region = c.m, c.expression(node.subject), c.region(node.cases)
    cases = []
    for case in node.cases:
        with c.optional():
            cases.append((_pattern(c, case.pattern), c.condition(case.guard or ast.Constant(True)), c.block(case.body)))

    def run_cases(frame: Frame, value: Operand, decision: monitor.Decision) -> Signal:
        for pattern, guard, body in cases:
            attempt = Attempt(m, frame, decision)
            if pattern(attempt, value):
                for assign, captured in attempt.captures:
                    assign(frame, captured)
                if decision.holds(guard(frame)):
                    return body(frame)
        return None

    return monitor.decide(m, region, subject, run_cases)


def _pattern(c: Compiler, node: ast.pattern) -> Pattern:
    c.weight += 8
    match node:
        case ast.MatchValue():
            return _equal(c, node.value, ast.Eq)
        case ast.MatchSingleton():
            return _equal(c, ast.Constant(node.value), ast.Is)
        case ast.MatchOr():
            return _any_of([_pattern(c, option) for option in node.patterns])
        case ast.MatchAs():
            return _capture(_pattern(c, node.pattern) if node.pattern else None, c.bind(node) if node.name else None)
        case ast.MatchStar():
            return _capture(None, c.bind(node) if node.name else None)
        case ast.MatchSequence():
            return _sequence(c, node)
        case ast.MatchMapping():
            return _mapping(c, node)
    assert isinstance(node, ast.MatchClass)
    return _instance(c, node)


def _equal(c: Compiler, node: ast.expr, kind: type[ast.cmpop]) -> Pattern:
    expected = c.expression(node)
    return lambda attempt, value: attempt.passes(COMPARE[kind], value, expected(attempt.frame))


def _any_of(options: list[Pattern]) -> Pattern:
    # Every option binds the same names, so the one that matches overwrites what the others captured.
    return lambda attempt, value: any(option(attempt, value) for option in options)


def _capture(inner: Pattern | None, store: Assignment | None) -> Pattern:
    def matches(attempt: Attempt, value: Operand) -> bool:
        if inner and not inner(attempt, value):
            return False
        if store:
            attempt.captures.append((store, attempt.decision.chosen(value)))
        return True

    return matches


def _sequence(c: Compiler, node: ast.MatchSequence) -> Pattern:
    m, star, parts = c.m, star_among(c, node.patterns), [_pattern(c, part) for part in node.patterns]

    def fits(subject: Any) -> bool:
        is_sequence = isinstance(subject, list | tuple | range | deque)
        return is_sequence and (len(subject) >= len(parts) - 1 if star else len(subject) == len(parts))

    test = Entry("sequence pattern", fits, Result.FROZEN, reads=Reads.OUTLINE)

    def matches(attempt: Attempt, value: Operand) -> bool:
        if not attempt.passes(test, value):
            return False
        items = monitor.unpack(m, NO_SITE, value, len(parts), star)
        return all(part(attempt, item) for part, item in zip(parts, items, strict=True))

    return matches


def _mapping(c: Compiler, node: ast.MatchMapping) -> Pattern:
    m, site = c.m, c.site(node)
    parts = [(c.expression(key), _pattern(c, part)) for key, part in zip(node.keys, node.patterns, strict=True)]
    rest = _capture(None, c.bind(node)) if node.rest else None

    def matches(attempt: Attempt, value: Operand) -> bool:
        if not attempt.passes(_IS_MAPPING, value):
            return False
        items = monitor.entries(m, value)[0]
        for evaluate, part in parts:
            key = evaluate(attempt.frame)
            if not attempt.passes(COMPARE[ast.In], key, value) or key[0] not in items:
                return False
            if not part(attempt, attempt.decision.chosen(items.pop(key[0]))):
                return False
        pairs = [(monitor.constant(key), item) for key, item in items.items()]
        return not rest or rest(attempt, monitor.build(m, site, dict, pairs))

    return matches


def _instance(c: Compiler, node: ast.MatchClass) -> Pattern:
    m, evaluate = c.m, c.expression(node.cls)
    parts = [_pattern(c, part) for part in node.patterns + node.kwd_patterns]

    def matches(attempt: Attempt, value: Operand) -> bool:
        if not attempt.passes(_IS_INSTANCE, value, wanted := evaluate(attempt.frame)):
            return False
        cls = wanted[0]
        # None stands for the subject itself, as in `str(text)`.
        whole = cls in (bool, int, float, str, bytes, list, tuple, dict) or cls.__name__ in ("set", "frozenset")
        positional = match_args(cls) if issubclass(cls, Declared) else (None,) if whole else ()
        if len(node.patterns) > len(positional):
            raise TypeError(f"{cls.__name__}() accepts {len(positional)} positional sub-patterns")
        for name, part in zip([*positional[: len(node.patterns)], *node.kwd_attrs], parts, strict=True):
            try:
                item = value if name is None else monitor.get_attribute(m, value, name)
            except AttributeError:
                return False
            if not part(attempt, item):
                return False
        return True

    return matches
