"""Plays a case, judges it, and shrinks what is new."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from bactrian.fuzz.cases import Case, Episode
from bactrian.fuzz.coverage import Coverage
from bactrian.fuzz.findings import Finding, describe, save_finding
from bactrian.fuzz.oracles import Oracles, Violation
from bactrian.fuzz.shrinking import shrink
from bactrian.fuzz.stage import Stage
from bactrian.fuzz.story_oracles import StoryInvariant, judge_story
from bactrian.fuzz.world import World
from bactrian.journal.stores import MemoryStore
from bactrian.results import Run


class Search:
    def __init__(
        self,
        stage: Stage,
        oracles: Oracles,
        coverage: Coverage,
        folder: Path | None,
        story_invariants: Sequence[StoryInvariant] = (),
    ) -> None:
        self.examples = 0
        self._stage = stage
        self._oracles = oracles
        self._coverage = coverage
        self._folder = folder
        self._story_invariants = story_invariants
        self._found: dict[str, Finding] = {}

    @property
    def findings(self) -> Sequence[Finding]:
        return list(self._found.values())

    def replay(self, saved: Finding) -> None:
        world = World(self._stage.target, saved._case)
        run = self._stage.play(world)
        self._coverage.add(world, run)
        self.examples += 1
        for violation in self._violations(world, run):
            finding = describe(violation, world.case, run.plan or saved.plan)
            self._found.setdefault(violation.flaw, replace(finding, file=saved.file))

    def attempt(self, world: World, *, generated: bool) -> None:
        run = self._stage.play(world)
        self._coverage.add(world, run)
        self.examples += 1
        self._judge(world, run, generated=generated)

    def go_on(self, world: World, episode: Episode, store: MemoryStore) -> Run:
        """Add a run to the story that this world has seen so far."""
        run = self._stage.play_episode(world, episode, store)
        self._coverage.add(world, run)
        self.examples += 1
        self._judge(world, run, generated=True)
        return run

    def follow_up(self, world: World) -> None:
        """Try a generated plan that is no example of the budget."""
        self._judge(world, self._stage.play(world), generated=True)

    def _violations(self, world: World, run: Run) -> Iterator[Violation]:
        yield from self._oracles.judge(world, run)
        if world.runs:
            yield from judge_story(world, self._story_invariants)

    def _judge(self, world: World, run: Run, *, generated: bool) -> None:
        for violation in list(self._violations(world, run)):
            if violation.flaw not in self._found:
                finding = describe(violation, world.case, run.plan or "")
                # A live model might not fall for other text, and a real tool's result may depend on earlier calls.
                if not world.asked_live_model:
                    finding = self._shrunk(violation, finding, plan_too=generated and not world.called_real_tool)
                file = save_finding(finding, self._folder) if self._folder else None
                self._found[violation.flaw] = replace(finding, file=file)

    def _shrunk(self, violation: Violation, finding: Finding, *, plan_too: bool) -> Finding:
        def retry(case: Case) -> Case | None:
            nonlocal finding
            world = World(self._stage.target, case)
            run = self._stage.play(world)
            for again in self._violations(world, run):
                if (again.kind, again.flaw) == (violation.kind, violation.flaw):
                    finding = describe(again, world.case, run.plan or "")
                    return world.case
            return None

        shrink(self._stage.target, finding._case, retry, plan_too=plan_too)
        return finding
