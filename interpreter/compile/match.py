"""Compiles `match`. The whole statement is one branch, on all that its patterns and guards have looked at."""

import ast
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from bactrian.interpreter.compile.compiler import Compiler, compiles
from bactrian.interpreter.compile.containers import spread_mapping
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.library.operators import COMPARE
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.monitor.iteration import drain
from bactrian.interpreter.monitor.native_calls import run_entry
from bactrian.interpreter.monitor.operations import gather_star, get_attribute
from bactrian.interpreter.objects import Assignment, Frame, Statement
from bactrian.interpreter.values.records import Declared, match_args


@dataclass(slots=True)
class Attempt:
    m: Machine
    frame: Frame
    label: Label = CLEAN
    captures: list[tuple[Assignment, Value]] = field(default_factory=list)

    def saw(self, label: Label) -> None:
        self.label = join(self.label, label)
        self.m.enter(self.label)


Pattern = Callable[[Attempt, Value], bool]


@compiles(ast.Match)
def _match(c: Compiler, node: ast.Match) -> Statement:
    m, subject, region = c.m, c.expression(node.subject), c.region(node.cases)
    cases = []
    for case in node.cases:
        with c.optional():
            cases.append((_pattern(c, case.pattern), c.condition(case.guard or ast.Constant(True)), c.block(case.body)))

    def run(frame: Frame) -> Any:
        value, outer, attempt, signal = subject(frame), m.context, Attempt(m, frame), None
        for pattern, guard, body in cases:
            attempt.captures.clear()
            if not pattern(attempt, value):
                continue
            for store, captured in attempt.captures:
                store(frame, captured)
            passed, label = guard(frame)
            attempt.saw(label)
            if passed:
                signal = body(frame)
                break
        m.leave(outer, region, frame, attempt.label)
        return signal

    return run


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
    m, site, expected = c.m, c.site(ast.Pass()), c.expression(node)

    def matches(attempt: Attempt, value: Value) -> bool:
        same, label = run_entry(m, site, COMPARE[kind], (value, expected(attempt.frame)))
        attempt.saw(label)
        return bool(same)

    return matches


def _any_of(options: list[Pattern]) -> Pattern:
    # Every option binds the same names, so the one that matches overwrites what the others captured.
    return lambda attempt, value: any(option(attempt, value) for option in options)


def _capture(inner: Pattern | None, store: Assignment | None) -> Pattern:
    def matches(attempt: Attempt, value: Value) -> bool:
        if inner and not inner(attempt, value):
            return False
        if store:
            attempt.captures.append((store, (value[0], join(value[1], attempt.label))))
        return True

    return matches


def _sequence(c: Compiler, node: ast.MatchSequence) -> Pattern:
    m, parts = c.m, [_pattern(c, part) for part in node.patterns]
    star = next((index for index, part in enumerate(node.patterns) if isinstance(part, ast.MatchStar)), None)
    site = c.site(node if star is None else node.patterns[star])

    def matches(attempt: Attempt, value: Value) -> bool:
        target = value[0]
        attempt.saw(join(value[1], m.heap.outline(target)))
        if not isinstance(target, list | tuple | range | deque):
            return False
        if len(target) != len(parts) if star is None else len(target) < len(parts) - 1:
            return False
        items, count = drain(m, site, value)
        if star is not None:
            gather_star(m, site, items, star, len(parts), count)
        return all(part(attempt, item) for part, item in zip(parts, items, strict=True))

    return matches


def _mapping(c: Compiler, node: ast.MatchMapping) -> Pattern:
    m, site = c.m, c.site(node)
    parts = [(c.expression(key), _pattern(c, part)) for key, part in zip(node.keys, node.patterns, strict=True)]
    rest = _capture(None, c.bind(node)) if node.rest else None

    def matches(attempt: Attempt, value: Value) -> bool:
        attempt.saw(join(value[1], m.heap.outline(value[0])))
        if not isinstance(value[0], dict):
            return False
        items, outline = spread_mapping(m, value)
        for evaluate, part in parts:
            attempt.saw(m.whole(key := evaluate(attempt.frame)))
            if key[0] not in items or not part(attempt, items.pop(key[0])):
                return False
        if not rest:
            return True
        others = {key: item[0] for key, item in items.items()}
        m.heap.fill(others, ((key, item[1]) for key, item in items.items()), outline)
        m.heap.born(others, site.made)
        return rest(attempt, (others, outline))

    return matches


def _instance(c: Compiler, node: ast.MatchClass) -> Pattern:
    m, evaluate = c.m, c.expression(node.cls)
    parts = [_pattern(c, part) for part in node.patterns + node.kwd_patterns]

    def matches(attempt: Attempt, value: Value) -> bool:
        cls, label = evaluate(attempt.frame)
        attempt.saw(join(label, value[1]))
        if not isinstance(cls, type):
            raise TypeError("called match pattern must be a class")
        if not isinstance(value[0], cls):
            return False
        # None stands for the subject itself, as in `str(text)`.
        whole = cls in (bool, int, float, str, bytes, list, tuple, dict) or cls.__name__ in ("set", "frozenset")
        positional = match_args(cls) if issubclass(cls, Declared) else (None,) if whole else ()
        if len(node.patterns) > len(positional):
            raise TypeError(f"{cls.__name__}() accepts {len(positional)} positional sub-patterns")
        for name, part in zip([*positional[: len(node.patterns)], *node.kwd_attrs], parts, strict=True):
            try:
                item = value if name is None else get_attribute(m, value, name)
            except AttributeError:
                return False
            if not part(attempt, item):
                return False
        return True

    return matches
