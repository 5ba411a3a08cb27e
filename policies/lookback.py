"""The words that look at earlier calls: `count`, `after`, `total`, `returned` and the tools of `linked`.

Each notes in `Definitions` what a run must remember for it. Within a run that is kept in the `History`. Across runs,
sums come from the ledger, and results from the histories of the conversation's earlier turns.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.policy_nodes import Node, Steps
from bactrian.policies.calls import History, Turns
from bactrian.policies.definitions import Definitions, fail, follow
from bactrian.policies.ledger import DURATION_HELP, Measure, Per, seconds
from bactrian.policies.signatures import describe, kinds, member_type
from bactrian.policies.terms import Form, Scope, Term, list_type
from bactrian.policies.values import Unevaluable, amount

SCOPES: dict[str, Per] = {"user": "user", "conversation": "conversation"}
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


class Period(NamedTuple):
    """How far back a word looks."""

    per: Per | None
    """None for this run."""
    within: int | None

    @classmethod
    def read(cls, node: nodes.Apply, options: Mapping[str, Node]) -> "Period":
        per: Per | None = None
        within = None
        if written := options.get("within"):
            per, within = "user", seconds(written.value if isinstance(written, nodes.Constant) else None)
            if within is None:
                fail(written, f"`{written.span.text}` is not a duration", DURATION_HELP)
        if written := options.get("per"):
            function = node.function.name
            choices = [*SCOPES] if function in ("total", "count") else ["conversation"]
            if not isinstance(written, nodes.Name) or written.name not in choices:
                help = "write " + " or ".join(f"`per={choice}`" for choice in choices)
                fail(written, f"`{function}` cannot be per `{written.span.text}`", help)
            per = SCOPES[written.name]
        return cls(per, within)

    @property
    def wording(self) -> str:
        whose = {None: "in this run", "user": "for this user", "conversation": "in this conversation"}[self.per]
        if self.within is None:
            return whose
        unit, length = next((unit, length) for unit, length in _UNITS.items() if self.within % length == 0)
        return f"{whose} in the last {unit if self.within == length else f'{self.within // length} {unit}s'}"


@dataclass(slots=True)
class Lookback:
    """Makes the terms for one rule on one tool."""

    known: Definitions
    tool: str
    peers: tuple[str, ...]
    """The tools of the same rule, which share its totals and counts."""
    pack: bool
    uses_results: bool = False

    def count(self, given: Sequence[Node], period: Period) -> Term:
        tools = self._tools(given) if given else self.peers
        this, earlier = int(self.tool in tools), self._sum(tools, (), period)
        name = f"The number of calls {period.wording}"
        return Term(
            lambda scope: this + int(earlier(scope.history)),
            int,
            outside=True,
            fragile=bool(period.per),
            name=name,
            form=Form("count", (), (tools, period)),
        )

    def after(self, given: Sequence[Node], period: Period) -> Term:
        tools = self._tools(given)
        earlier = self._sum(tools, (), period)

        def after(scope: Scope) -> bool:
            # The ledger lacks the turns that ran before the policy had this rule.
            turns = _turns(scope.history, period)
            return any(turn.calls[tool] for turn in turns for tool in tools) or earlier(scope.history) > 0

        return Term(after, bool, outside=True, fragile=bool(period.per), form=Form("after", (), (tools, period)))

    def total(self, node: Node, term: Term, period: Period) -> Term:
        base, steps = (node.base, node.steps) if isinstance(node, nodes.Path) else (node, ())
        if not isinstance(base, nodes.Name) or term.slots != (base.name,):
            fail(node, "`total` needs an argument, or a field of one")
        if not kinds(member_type(term.annotation)) <= {"number", "any"}:
            fail(node, f"`total` needs a number, but `{node.span.text}` is {describe(term.annotation)}")
        path = (base.name, *steps)
        self.known.totals.setdefault(self.tool, set()).add(path)
        earlier = self._sum(self.peers, path, period)

        def total(scope: Scope) -> Decimal | None:
            value = term.value(scope)
            return None if value is None else earlier(scope.history) + amount(value)

        name = f"The total of `{node.span.text}` {period.wording}"
        return Term(
            total,
            float,
            term.slots,
            outside=True,
            fragile=True,
            name=name,
            form=Form("total", (term,), (self.peers, period, path)),
        )

    def returned(self, given: Sequence[Node], period: Period, widen: bool | None) -> Term:
        """`widen` says whether values that an outsider may have put there count. If None, they leave no answer."""
        places, types = [], []
        for node in given:
            base, steps = (node.base, node.steps) if isinstance(node, nodes.Path) else (node, ())
            for tool in self.known.matching(base or node, lenient=self.pack):
                types.append(Any if self.pack else follow(node, self.known.tools[tool].returns, steps))
                places.append((tool, steps))
                self.known.returned[tool, steps] = node
        self.uses_results = True

        def doubted(scope: Scope) -> set[Hashable]:
            turns = _turns(scope.history, period)
            return set().union(*(turn.echoed.get(place, ()) for turn in turns for place in places))

        def keys(scope: Scope) -> set[Hashable]:
            turns = _turns(scope.history, period)
            groups = [turn.returned.get(place, set()) for turn in turns for place in places]
            sure = groups[0] if len(groups) == 1 else set().union(*groups)
            if widen is False:
                return sure
            every = sure | doubted(scope)
            if widen is None and every != sure:
                raise Unevaluable("untrusted data may have shaped what was returned")
            return every

        return Term(
            lambda scope: sorted(keys(scope), key=repr),
            list_type(*types),
            outside=True,
            keys=keys,
            fragile=widen is None,
            doubted=doubted,
            form=Form("returned", (), (tuple(places), period, widen)),
        )

    def linking(self, given: Sequence[Node]) -> tuple[str, ...]:
        """The tools whose results `linked` looks in."""
        for node in given:
            for tool in self._tools([node]):
                if tool in self.known.built_in:
                    fail(node, f"`{tool}` is not a source of links", "name the tool that fetched the text")
                self.known.linked[tool] = node
        self.uses_results = True
        return self._tools(given)

    def _tools(self, given: Iterable[Node]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(tool for node in given for tool in self.known.matching(node, lenient=self.pack)))

    def _sum(self, tools: Sequence[str], path: Steps, period: Period) -> Callable[[History], Decimal | int]:
        """Over the earlier calls of some tools: the amounts at `path`, or with no path, one for each."""
        per, within = period
        if per is None and path:
            return lambda history: sum(history.totals.get((tool, path), 0) for tool in tools)
        if per is None:
            return lambda history: sum(history.calls[tool] for tool in tools)
        measures = [Measure(tool, path) for tool in tools]
        self.known.ledger_readers.add(self.tool)
        for measure in measures:
            self.known.measures.setdefault(measure.tool, set()).add((per, measure))
        return lambda history: sum(measure.read(history.ledger, per, within) for measure in measures)


def _turns(history: History, period: Period) -> list[Turns]:
    return list(history.turns()) if period.per else [history]
