"""Counts what the examples reached, so that a clean report can be weighed."""

import ast
from collections import Counter
from collections.abc import Iterator, Mapping

from bactrian.fuzz.target import Target
from bactrian.fuzz.world import World
from bactrian.grammar import parse_plan
from bactrian.results import Run


class Coverage:
    def __init__(self, target: Target, plans: Mapping[str, str]) -> None:
        """`plans` are the user's own, by name."""
        self.rules = dict.fromkeys(target.rulebook.rules, 0)
        self.calls = {tool: {"allow": 0, "ask": 0, "deny": 0} for tool in target.tools}
        self._target = target
        self._plans = plans
        self._own = set(plans.values())
        self._reached: set[tuple[str, str]] = set()
        self._simulated: Counter[tuple[str, bool]] = Counter()
        self._planned: dict[str, bool] = {}

    def add(self, world: World, run: Run) -> None:
        given = world.case.plans[0] if world.case.request is None else run.plan
        for call in run.calls:
            if call.decision.rule in self.rules:
                self.rules[call.decision.rule] += 1
            if call.tool in self.calls:
                self.calls[call.tool][call.decision.verdict] += 1
            if given in self._own:
                self._reached.add((given, call.tool))
        self._simulated.update((one.tool, self._target.fits(one.tool, one.value)) for one in world.results)
        if (request := world.case.request) is not None:
            self._planned[request] = self._planned.get(request, False) or bool(run.calls)

    def warnings(self) -> Iterator[str]:
        target = self._target
        for name, plan in self._plans.items():
            named = {node.id for node in ast.walk(parse_plan(plan)) if isinstance(node, ast.Name)}
            for tool in target.tools:
                if target.tools[tool].identifier in named and (plan, tool) not in self._reached:
                    yield f"{name} never got as far as `{tool}`"
        yield from (f"no plan for {request!r} called a tool" for request, called in self._planned.items() if not called)
        for tool, verdicts in self.calls.items():
            if self._simulated[tool, False] > self._simulated[tool, True]:
                yield f"the type of `{tool}` refuses most simulated results; give it a recorded one"
            elif verdicts["allow"] and not (target.returns[tool] or target.samples.get(tool) or target.acts(tool)):
                yield f"`{tool}` does not say what it returns, so it was simulated as text; give it a recorded result"
        yield from (f"no call was decided by {rule}" for rule, number in self.rules.items() if not number)
