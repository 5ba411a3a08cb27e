"""Run the LALR tables that Lark makes from a grammar, building `ast` nodes at each reduction.

Lark's own loop can either build nodes directly or track positions, but not both. This one does both, and a warm start
need not import Lark. Children reach a builder as they would reach a Lark transformer: punctuation is dropped, `[x]`
leaves None, `_rule` is spliced in, and `?rule` passes an only child through. A new node is given the place of the text
that it was reduced from, which is CPython's rule too.
"""

import ast
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from bactrian.grammar.plan_tokens import Refusal, Token, place
from bactrian.grammar.tables import cached_tables

if TYPE_CHECKING:
    from lark.grammar import Rule

_LAYOUT = "rows-1"  # names the form that `_analyse` returns
_Row = dict[str, int]  # for each symbol, the state to go to, or `~n` to reduce by rule n
_Children = list[tuple[int | None, bool]]  # (position, is spliced) for each child; a `[x]` that is absent has None
_PLACED = frozenset(
    kind for kind in vars(ast).values() if isinstance(kind, type) and getattr(kind, "_attributes", None)
)


class _Reduction(NamedTuple):
    symbol: str
    size: int
    later: slice  # where its symbols after the first are, on a stack that ends with them
    gather: Callable[[list[Any]], Any] | None  # takes its children from that stack; None if it only renames its child
    build: Callable[..., Any] | None  # None if the rule is spliced into its parent


class UnexpectedToken(Exception):
    """The token at `position` cannot come next; `expected` holds the kinds that can."""

    def __init__(self, position: int, expected: frozenset[str]) -> None:
        self.position = position
        self.expected = expected


class Parser:
    """The parser of a grammar whose `start` is one rule and a closing token. Threads may share it."""

    def __init__(self, grammar_name: str, builders: Mapping[str, Callable[..., Any]]) -> None:
        start, rows, rules = json.loads(cached_tables(grammar_name, _analyse, variant=_LAYOUT))
        known = {**builders, "spliced": None, "only_child": lambda child: child}
        self._rows: list[_Row] = rows
        self._start = self._rows[start]
        self._rules = [
            _Reduction(symbol, size, slice(1 - size, None), _gatherer(children, size), known[name])
            for symbol, size, children, name in rules
        ]
        self._climbed: dict[tuple[int, str, str], _Row] = {}

    def parse(self, tokens: Sequence[Token]) -> Any:
        """Return what the builders make of `tokens`, or raise `UnexpectedToken` or a builder's `Refusal`."""
        rows, rules, row, climbed = self._rows, self._rules, self._start, self._climbed
        stack = [row]
        values: list[Any] = []
        firsts: list[Token] = []  # the token that each value starts with
        last = tokens[0]
        for position, token in enumerate(tokens):
            kind = token.kind
            while (action := row.get(kind)) is not None and action < 0:
                symbol, size, later, gather, build = rules[~action]
                value = gather(values) if gather else values[-1]
                if size > 1:  # The rule takes the place of its first symbol.
                    del values[later], firsts[later], stack[later]
                elif not size:
                    values.append(None)
                    firsts.append(token)
                    stack.append(row)
                if gather and build:
                    try:
                        value = build(*value)
                    except Refusal as refusal:
                        refusal.at = refusal.at or place(ast.Pass(), firsts[-1], last)
                        raise
                    if type(value) in _PLACED and "lineno" not in value.__dict__:
                        _, _, value.lineno, value.col_offset, _, _ = firsts[-1]
                        _, _, _, _, value.end_lineno, value.end_col_offset = last
                key = (id(stack[-2]), symbol, kind)
                row = stack[-1] = climbed.get(key) or climbed.setdefault(key, self._climb(stack[-2], symbol, kind))
                values[-1] = value
            if action is None:
                raise UnexpectedToken(position, self._expected(tokens[:position]))
            row = rows[action]
            stack.append(row)
            values.append(token)
            firsts.append(token)
            last = token
        return values[0]

    def _climb(self, below: _Row, symbol: str, kind: str) -> _Row:
        """The state after a run of rules that only rename their child, as a name does through every precedence."""
        row = self._rows[below[symbol]]
        while (action := row.get(kind, 0)) < 0 and self._rules[~action].gather is None:
            row = self._rows[below[self._rules[~action].symbol]]
        return row

    def _expected(self, tokens: Sequence[Token]) -> frozenset[str]:
        """Find what may follow `tokens`. They are read again, since the wrong token may have set off reductions."""
        stack = [self._start]
        for token in tokens:
            self._advance(stack, token.kind)
        return frozenset(kind for kind in stack[-1] if not kind.startswith("rule ") and self._advance(stack[:], kind))

    def _advance(self, stack: list[_Row], kind: str) -> bool:
        while (action := stack[-1].get(kind)) is not None and action < 0:
            rule = self._rules[~action]
            del stack[len(stack) - rule.size :]
            stack.append(self._rows[stack[-1][rule.symbol]])
        if action is not None:
            stack.append(self._rows[action])
        return action is not None


def _gatherer(children: _Children | None, size: int) -> Callable[[list[Any]], Any] | None:
    """The children of most rules are one slice of the stack, or one list on it."""
    if children is None:
        return None
    children = [(None if position is None else position - size, spliced) for position, spliced in children]
    first, is_spliced = children[0] if children else (0, False)
    if is_spliced and len(children) == 1:
        return itemgetter(first)
    if first is not None and children == [(first + step, False) for step in range(len(children))]:
        return itemgetter(slice(first, first + len(children) or None) if children else slice(0))
    return partial(_gather, children)


def _gather(children: _Children, values: list[Any]) -> list[Any]:
    gathered: list[Any] = []
    for position, spliced in children:
        if position is None:
            gathered.append(None)
        elif not spliced:
            gathered.append(values[position])
        elif gathered:
            gathered += values[position]
        else:
            gathered = values[position]  # reused, not copied, so that long lists take linear time
    return gathered


def _analyse(grammar: str) -> object:
    """Have Lark build the tables, and return the start state, the rows and the rules as plain values."""
    from lark import Lark
    from lark.parsers.lalr_analysis import Shift

    lark = Lark(grammar, parser="lalr", lexer="basic", maybe_placeholders=True)
    table = lark.parser.parser._parse_table
    numbers = {rule: number for number, rule in enumerate(lark.rules)}
    symbols = {terminal.name: terminal.pattern.value for terminal in lark.terminals}
    symbols |= {rule.origin.name: f"rule {number}" for rule, number in numbers.items()}
    rows = [
        {
            symbols.get(symbol, symbol): target if action is Shift else ~numbers[target]
            for symbol, (action, target) in table.states[state].items()
        }
        for state in range(len(table.states))
    ]
    rules = [(symbols[rule.origin.name], len(rule.expansion), *_shape(rule)) for rule in lark.rules]
    return table.start_states["start"], rows, rules


def _shape(rule: "Rule") -> tuple[_Children | None, str]:
    """Return a rule's children and the name of its builder."""
    children: _Children = []
    symbols = enumerate(rule.expansion)
    for is_absent in rule.options.empty_indices or [False] * len(rule.expansion):
        if is_absent:
            children.append((None, False))
            continue
        position, symbol = next(symbols)
        if rule.options.keep_all_tokens or not getattr(symbol, "filter_out", False):
            children.append((position, not symbol.is_term and symbol.name.startswith("_")))
    if rule.origin.name.startswith("_") or rule.origin.name == "start":
        return children, "spliced"
    if rule.options.expand1 and not rule.alias and len(children) == 1 and not children[0][1]:
        return (None if len(rule.expansion) == 1 else children), "only_child"
    return children, rule.alias or rule.origin.name
