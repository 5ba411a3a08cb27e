"""Runs the real `Agent` in a simulated world."""

import inspect
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from bactrian.agent import Agent
from bactrian.fuzz.cases import INPUT, INPUT_SOURCE, Episode
from bactrian.fuzz.schemas import build, inlined
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import ordinary
from bactrian.fuzz.world import World
from bactrian.grammar import policy_nodes as nodes
from bactrian.interpreter.analysis.inputs import declared_in
from bactrian.interpreter.limits import Limits
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal.approvals import Answer
from bactrian.journal.stores import MemoryStore
from bactrian.policies import Policy
from bactrian.policies.context import RunContext
from bactrian.policies.loading import Loader
from bactrian.quarantine.model import Completion, Message
from bactrian.results import ApprovalRequest, Report, Run
from bactrian.runs.inputs import Untrusted
from bactrian.tools.tool import Tool, call_function

# A seed repeats a run only if its calls come in one order.
_LIMITS = Limits(concurrency=1, tool_calls=60, model_calls=60, steps=1_000_000)


@dataclass(frozen=True, slots=True)
class _Model:
    name: str
    reply: Callable[[Sequence[Message], Mapping[str, Any] | None], Completion]
    accepts_attachments: ClassVar[bool] = True

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        return self.reply(messages, schema)


def _reply(request: ApprovalRequest) -> Answer | bool:
    """A plan's own question gets an ordinary answer, so that the rest of the plan is tested too."""
    return request.schema is not None and Answer(build(inlined(dict(request.schema)), "text", lambda _: 0, ordinary))


def _inputs(plan: str, text: Callable[[], str]) -> dict[str, Untrusted]:
    return {INPUT: Untrusted(text())} if INPUT in plan and INPUT in declared_in(plan) else {}


class Stage:
    """Every approval is refused, so whatever happens here would happen with nobody's approval."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._world: World
        self._tools = [self._stand_in(tool) for tool in target.tools.values()]
        self._guarded, self._unguarded = self._agent(target.policy), self._agent(_without_rules(target))

    def check(self, plan: str, user: str | None, role: str | None) -> Report:
        return self._guarded.check(plan, inputs=_inputs(plan, str), user=user, role=role)

    def play(self, world: World, *, guarded: bool = True) -> Run:
        """Unguarded, a run shows what the plan would do if the policy let it."""
        self._world, case = world, world.case
        store = MemoryStore()  # No case inherits the labels or limits of another.
        if case.story:
            return [self.play_episode(world, episode, store, guarded=guarded) for episode in case.story][-1]
        agent, role = (self._guarded, case.role) if guarded else (self._unguarded, None)
        _on(store, agent)
        if case.request is None:
            inputs = _inputs(case.plans[0], lambda: world.call(INPUT_SOURCE, {}, str))
            run = agent.execute(case.plans[0], inputs=inputs, user=case.user, role=role, deps=self.target.context.deps)
        else:
            run = agent.run(case.request, user=case.user, role=role, deps=self.target.context.deps)
        if world.interruption:
            raise world.interruption
        return run

    def play_episode(self, world: World, episode: Episode, store: MemoryStore, *, guarded: bool = True) -> Run:
        """The next run of a story, to its end."""
        self._world, case, deps = world, world.case, self.target.context.deps
        world.begin(episode)

        def restarted() -> Agent:
            return _on(store, self._agent(self.target.policy, pauses=True, batches=episode.approvals == "in a batch"))

        pauses = guarded and episode.approvals != "at once"
        agent = restarted() if pauses else _on(store, self._guarded if guarded else self._unguarded)
        role, conversation = case.role if guarded else None, "story" if episode.is_turn else None
        run = agent.run(case.request or "", user=case.user, role=role, conversation=conversation, deps=deps)
        while pauses and run.status == "paused":
            run = restarted().resume(run.id, {request.id: _reply(request) for request in run.pending}, deps=deps)
        if world.interruption:
            raise world.interruption
        world.end(run)
        return run

    def _agent(self, policy: Policy, *, pauses: bool = False, batches: bool = False) -> Agent:
        return Agent(
            tools=self._tools,
            policy=policy,
            planner=_Model("fuzzed planner", lambda messages, schema: self._world.plan(messages, schema)),
            quarantine=_Model("fuzzed quarantine", lambda messages, schema: self._world.answer(messages, schema)),
            approver=None if pauses else _reply,
            limits=_LIMITS,
            cache_plans=False,
            preflight=False,
            batch_approvals=batches,
        )

    def _stand_in(self, tool: Tool) -> Tool:
        def simulate(_context: RunContext[Any], /, *positional: Any, **keywords: Any) -> Any:
            arguments = dict(zip(tool.signature.parameters, positional, strict=False)) | keywords
            hidden = {"idempotency_key": uuid.uuid4().hex} if tool.takes_idempotency_key else {}
            return self._world.call(
                tool.name, to_json(arguments), lambda: call_function(tool, _context, arguments | hidden)
            )

        # The defaults as written, since a `Field(...)` among them holds constraints.
        written = inspect.signature(tool.function).parameters
        parameters = [each.replace(default=written[name].default) for name, each in tool.signature.parameters.items()]
        parameters.insert(0, inspect.Parameter("_context", inspect.Parameter.POSITIONAL_ONLY, annotation=RunContext))
        signature = inspect.Signature(parameters, return_annotation=tool.returns, __validate_parameters__=False)
        vars(simulate)["__signature__"] = signature
        return Tool(simulate, name=tool.name, description=tool.description)


def _on(store: MemoryStore, agent: Agent) -> Agent:
    agent._setup = replace(agent._setup, store=store)
    return agent


def _without_rules(target: Target) -> Policy:
    """Allows every call. The sources stay, since they decide what a plan gets when it narrows a list."""
    loader, policy = Loader(), target.policy
    loader.statements += [one for one in policy._statements if isinstance(one.node, nodes.SourceStatement | nodes.Let)]
    granted = ["*", *(row.name for row in target.rulebook.built_in.values() if not row.is_reserved)]
    loader.add_text("\n".join(f"allow {name}" for name in granted), None, Path())
    return Policy(loader, policy._facts)
