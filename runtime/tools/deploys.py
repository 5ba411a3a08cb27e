"""Whether a run can go on with the tools that are deployed now. It depends only on those that its plans name.

The first release stored only a digest of each tool. If that differs, the change is not known, and the replay is the
test: the plan must pass its check, each call must bind the arguments that were judged, and no result may get a lower
label than it had.
"""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from bactrian.grammar import parse_plan
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.run import Environment, Plan
from bactrian.journal import kinds
from bactrian.journal.journal import Interrupted, Journal
from bactrian.tools.annotations import as_identifier
from bactrian.tools.interfaces import breaking_changes, interface
from bactrian.tools.registry import Toolbox


def interfaces(toolbox: Toolbox, plan: Plan) -> dict[str, kinds.Interface]:
    """By name, for the tools that a plan reads. One that it only overwrites with a variable is not among them."""
    called = {call.func: call.args for call in plan.scopes.calls}
    offered, by_position = plan.predefined, dict[str, int]()
    for node, variable in plan.scopes.variables.items():
        is_tool = variable.scope.parent is None and isinstance(offered.get(variable.name), ToolRef)
        if is_tool and variable.name in toolbox.tools and isinstance(node, ast.Name):
            if node in called and not any(isinstance(each, ast.Starred) for each in called[node]):
                by_position[variable.name] = max(by_position.get(variable.name, 0), len(called[node]))
            elif node in called or not variable.bindings:
                by_position[variable.name] = sys.maxsize
    return {toolbox.tools[name].name: interface(toolbox.tools[name], most) for name, most in by_position.items()}


class Deployment:
    """Today's tools, beside what one run's journal says of them."""

    def __init__(self, toolbox: Toolbox, journal: Journal) -> None:
        self._journal = journal
        self._tools = {tool.name: tool for tool in toolbox.tools.values()}
        self._digests = journal.header.get("tools", {})
        self._plans = [event.values for event in journal.every(kinds.PLAN) if event.details["ok"]]
        self._recorded = [each for plan in self._plans for each in plan.get("interfaces", {}).items()]
        self.changed = toolbox.changed_since(self._digests)
        """The tools that are gone, or whose parameters or types are not those that the run began with."""
        self.unproven = self.changed.intersection(self._named_without_interface()) if self.changed else set()
        """Those of them that it uses, and of which it holds only the digest."""

    def _named_without_interface(self) -> Iterator[str]:
        for plan in self._plans:
            if "interfaces" not in plan:
                with suppress(PlanSyntaxError):
                    names = [node for node in ast.walk(parse_plan(plan["source"] or "")) if isinstance(node, ast.Name)]
                    free = {node.id for node in names} - {node.id for node in names if isinstance(node.ctx, ast.Store)}
                    yield from (name for name in self._digests if as_identifier(name) in free)
        yield from {event.details["tool"] for event in self._journal.every(kinds.DECISION)} - dict(
            self._recorded
        ).keys()

    def require_compatible(self) -> None:
        for name in sorted(self.unproven.union(dict(self._recorded)) - self._tools.keys()):
            raise self._journal.mismatch(f"the tool `{name}` is missing")
        for name, old in self._recorded:
            if changes := "; ".join(breaking_changes(old, self._tools[name])):
                raise self.incompatible(name, changes)

    def incompatible(self, tool: str, change: str) -> Interrupted:
        return self._journal.mismatch(f"the tool `{tool}` has other parameters or types than when it began: {change}")

    def was_idempotent(self, tool: str) -> bool:
        """A tool that has since become so cannot know an attempt that it made before."""
        return all(old["idempotent"] for name, old in self._recorded if name == tool)

    def for_replay(self, environment: Environment) -> Environment:
        """A tool that has acted in this run still writes to the world, whatever the policy now calls it."""
        started = [event.details for event in self._journal.every(kinds.START)]
        acted = {as_identifier(each["tool"]) for each in started if "attempt" in each}
        names = {
            name: replace(each, has_effects=True) if name in acted and isinstance(each, ToolRef) else each
            for name, each in environment.names.items()
        }
        # The check may have let a field pass for the sake of a tool that the plan does not use.
        return replace(environment, names=names, attributes=environment.attributes if self.unproven else ("*",))
