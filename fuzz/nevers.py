"""Finds a call that breaks a `never` statement.

The case is played again under a policy in which each `never` is a rule: `deny`, or `ask` if it says `unasked`. The two
runs are alike until such a rule decides a call, and the statement is broken if the real policy was more lenient there.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

from bactrian.fuzz.stage import Stage
from bactrian.fuzz.target import Target
from bactrian.fuzz.world import World
from bactrian.grammar import policy_nodes as nodes
from bactrian.policies import Policy, Rule
from bactrian.policies.loading import Loader, Statement
from bactrian.results import Run, ToolCall


class Nevers:
    def __init__(self, target: Target) -> None:
        statements, loader = target.policy._statements, Loader()
        spans = [one.node.span for one in statements if isinstance(one.node, nodes.NeverStatement)]
        self.statements = [Rule(text=span.text, file=span.file, line=span.line) for span in spans]
        if spans:
            loader.statements += map(_as_rule, statements)
            enforcing = copy(target)
            enforcing.policy = Policy(loader, target.policy._facts)
            self._stage = Stage(enforcing)

    def broken(self, world: World, run: Run) -> Iterator[tuple[Rule, ToolCall]]:
        if not self.statements:
            return
        enforced = self._stage.play(World(world.target, world.case))
        for call, twin in zip(run.calls, enforced.calls, strict=False):
            if call.tool == twin.tool and call.decision.verdict != twin.decision.verdict:
                yield from ((rule, call) for rule in self.statements if rule == twin.decision.rule)
                return


def _as_rule(statement: Statement) -> Statement:
    if not isinstance(never := statement.node, nodes.NeverStatement):
        return statement
    # A bare `ask` would also offer approval for what is denied.
    condition = never.condition or nodes.Constant(span=never.span, value=True)
    rule = nodes.RuleStatement(
        span=never.span,
        verb="ask" if never.unasked else "deny",
        tools=never.tools,
        roles=never.roles,
        condition=condition,
        else_ask=False,
        because=never.because,
    )
    return replace(statement, node=rule)
