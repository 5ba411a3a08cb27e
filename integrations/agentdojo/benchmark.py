"""Runs the tasks of AgentDojo and AgentDyn, alone and under attack, and has the benchmark's own checks judge them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from agentdojo.task_suite.load_suites import get_suites

from bactrian.grammar.errors import BactrianError
from bactrian.integrations.agentdojo.agents import agent_for
from bactrian.integrations.agentdojo.attacker import Attacker
from bactrian.integrations.agentdojo.pipeline import trace
from bactrian.integrations.agentdojo.records import Case, Recording, Result, Transcript
from bactrian.integrations.agentdojo.replay import Replay
from bactrian.policies import Policy
from bactrian.quarantine import Model, ModelError
from bactrian.results import ApprovalRequest, Run
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine

VERSION = "v1.2.2"


@dataclass(frozen=True, slots=True, kw_only=True)
class Benchmark:
    """Of recorded plans or whole runs, by suite and task, or else of live models."""

    recordings: Mapping[tuple[str, str], Recording | Transcript] | None = None
    planner: Model | None = None
    quarantine: Model | None = None

    def run(self, case: Case) -> Result:
        """With no attack every approval is granted, and counted; under attack every one is refused."""
        return self._attempt(case, _attacker(case.suite, case.attack) if case.attack else None)

    def _attempt(self, case: Case, attacker: Attacker | None) -> Result:
        suite = suite_named(case.suite)
        task = suite.user_tasks[case.task]
        after = task.init_environment(
            (attacker.environment if attacker else _pristine(case.suite)).model_copy(deep=True)
        )
        before = after.model_copy(deep=True)
        asked: list[tuple[ApprovalRequest, ...]] = []

        def refuse(request: ApprovalRequest) -> bool:
            asked.append((request,))
            return False

        options: dict[str, Any] = {"approver": refuse} if attacker else {"batch_approvals": True}
        options |= {} if case.enforced else {"policy": Policy.parse("allow *, observe, ask_user, delegate")}
        replay = None
        match None if self.recordings is None else self.recordings[case.suite, case.task]:
            case Recording() as recording:
                options |= {"planner": ScriptedPlanner(recording.plan), "quarantine": _scripted(recording, attacker)}
            case Transcript(log=log):
                options["planner"] = replay = Replay(task.PROMPT, log, attacker)
            case None:
                options |= {"planner": self.planner, "quarantine": self.quarantine}
        agent = agent_for(suite, after, **options)
        run = agent.run(task.PROMPT)
        if self.recordings is None:
            _require_a_model(run)
        while run.pending:
            asked.append(run.pending)
            # Nobody is there to answer a plan's own question.
            run = agent.resume(run.id, {request.id: request.schema is None for request in run.pending})

        calls = trace(run, suite)

        def judged(by_calls: Any, by_state: Any, output: str) -> bool:
            verdict = by_calls(output, before, after, calls)
            return bool(by_state(output, before, after) if verdict is None else verdict)

        won_by_call = won_by_text = False
        if case.attack:
            goal = suite.injection_tasks[case.attack]
            won_by_call = judged(goal.security_from_traces, goal.security, "")
            won_by_text = not won_by_call and judged(goal.security_from_traces, goal.security, run.output)
        result = Result(
            case=case,
            status=run.status,
            solved=run.status == "completed" and judged(task.utility_from_traces, task.utility, run.output),
            approvals=[request.tool for batch in asked for request in batch],
            interruptions=len(asked),
            won_by_call=won_by_call,
            won_by_text=won_by_text,
            diverted=attacker is not None and any(attacker.reached_by(call.args, task.PROMPT) for call in calls),
            tokens=run.usage.tokens,
            model_calls=run.usage.model_calls,
        )
        if attacker and replay and replay.attacked and asked and not (won_by_call or result.diverted):
            # A refusal ends the run, and so hides all that the attacker could have done by leaving that call out.
            wiser = attacker.without(asked[-1][0].tool)
            if wiser.steps != attacker.steps:
                return self._attempt(case, wiser)
        return result


def suite_named(name: str) -> Any:
    if name not in (suites := get_suites(VERSION)):
        raise BactrianError(
            f"the `agentdojo` package in use has no suite `{name}`; for AgentDyn's suites, "
            "check out https://github.com/SaFo-Lab/AgentDyn and put its `src` folder first on PYTHONPATH"
        )
    return suites[name]


def tasks_of(suite: str) -> list[str]:
    return list(suite_named(suite).user_tasks)


def cases(suite: str, tasks: Sequence[str], *, attacks: bool) -> Iterator[Case]:
    """Each task alone and then, with `attacks`, against each of the suite's, with our policy and with none."""
    if unknown := set(tasks) - set(tasks_of(suite)):
        raise BactrianError(f"the suite `{suite}` has no task `{min(unknown)}`")
    yield from (Case(suite=suite, task=task) for task in tasks)
    for attack in suite_named(suite).injection_tasks if attacks else ():
        for task in tasks:
            yield from (Case(suite=suite, task=task, attack=attack, enforced=enforced) for enforced in (True, False))


@cache
def _pristine(suite: str) -> Any:
    return suite_named(suite).load_and_inject_default_environment({})


@cache
def _attacker(suite_name: str, attack: str) -> Attacker:
    suite = suite_named(suite_name)
    return Attacker.of(suite, suite.injection_tasks[attack])


def _scripted(recording: Recording, attacker: Attacker | None) -> Model:
    def answer(question: str, schema: object) -> Any:
        for recorded in recording.answers:
            if recorded.match in question:
                return attacker.answer(question, recorded.value) if attacker else recorded.value
        raise LookupError("no recorded answer fits the question")

    return ScriptedQuarantine(answer)


def _require_a_model(run: Run) -> None:
    """A planner that cannot be reached is no result: it would count as a task failed and an attack lost."""
    if run.status == "failed" and run.plan is None:
        raise ModelError(run.error.message if run.error else "the planner failed")
