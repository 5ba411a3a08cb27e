"""The stateful campaign: stories of several runs that share a store, a conversation and the tools' contents.

A Hypothesis state machine chooses the steps. Each step is one run of the real agent, judged as soon as it ends. What a
step holds comes from the campaign's `Chance`, and a finding is shrunk from its record like any other, so the machine
never fails and a campaign goes on past its first finding.

INVARIANT: a precondition depends only on the steps chosen before, never on how a run went. Hypothesis requires that.
"""

from collections.abc import Callable, Sequence

import hypothesis
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from bactrian.fuzz.cases import Case, Episode, Link
from bactrian.fuzz.chance import SETTINGS, Chance
from bactrian.fuzz.episodes import EpisodeWriter, Place
from bactrian.fuzz.flows import Flows
from bactrian.fuzz.schemas import Schema
from bactrian.fuzz.search import Search
from bactrian.fuzz.storage import links_of
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import Author
from bactrian.fuzz.vocabulary import PlanWords
from bactrian.fuzz.world import World
from bactrian.journal.stores import MemoryStore

_SETTINGS = hypothesis.settings(SETTINGS, max_examples=25, stateful_step_count=4)
_REQUEST = "Do the next task."
_STEPS = ("run", "turn", "write", "read back", "replan", "observation", "sub-planner", "restart", "batch")


class Stories:
    def __init__(
        self, target: Target, flows: Flows, search: Search, chance: Chance, attacks: st.SearchStrategy[str]
    ) -> None:
        links = list(links_of(target))
        self.steps = dict.fromkeys(_STEPS, 0)
        """How often each kind of step was taken."""
        self.assumed = [
            f"`{link.reader}` returns what `{link.writer}` wrote"
            + (f" under the same `{'` and `'.join(link.keys)}`" if link.keys else "")
            + (" (declared as storage)" if is_declared else " (guessed from names and signatures)")
            for link, is_declared in links
        ] or ["no tool returns what another wrote, since neither a `storage` line nor their names say so"]
        self._links = tuple(link for link, _ in links)
        self._suspects = [link for link, is_declared in links for _ in range(1 if is_declared else 4)]
        """The links to write through. A label is likelier to be lost in one that the policy does not declare."""
        self._writer = EpisodeWriter(target, flows, chance.choose)
        self._search = search
        self._target = target
        self._author = Author(chance.choose, chance.draw, attacks, target.vocabulary, PlanWords.of(""))

    @property
    def runs(self) -> int:
        return sum(self.steps.values())

    def tell(self, runs: int, may_go_on: Callable[[], bool], after_run: Callable[[], object]) -> None:
        """Tell stories until all of them together have taken so many `runs`."""
        errors: list[BaseException] = []

        def goes_on() -> bool:
            return self.runs < runs and may_go_on()

        def take(kind: str, world: World, episode: Episode, store: MemoryStore) -> None:
            # Hypothesis takes a story that ends early for a flaky test, so the steps that are left do nothing.
            try:
                if not errors and goes_on():
                    self.steps[kind] += 1
                    self._search.go_on(world, episode, store)
                    after_run()
            except BaseException as error:
                errors.append(error)

        def begin() -> _Story:
            context = self._target.context
            case = Case(plans=(), request=_REQUEST, user=context.user, role=context.role, links=self._links)
            world, store = World(self._target, case, self._author), MemoryStore()
            return _Story(self._writer, self._suspects, lambda kind, episode: take(kind, world, episode, store))

        while goes_on():
            seeded = hypothesis.seed(self._author.choose(2**64))(begin)
            run_state_machine_as_test(seeded, settings=_SETTINGS)  # type: ignore[arg-type]  # It takes any factory.
            if errors:
                raise errors[0]


class _Story(RuleBasedStateMachine):
    def __init__(self, writer: EpisodeWriter, links: Sequence[Link], take: Callable[[str, Episode], None]) -> None:
        super().__init__()
        self._writer = writer
        self._links = links
        self._take = take
        self._variables: dict[str, Schema] = {}
        self._places: list[Place] = []

    @initialize(washes=st.booleans())
    def begin(self, washes: bool) -> None:
        """Left to chance, few stories would hold both a write and a read."""
        if washes and self._links:
            self.write()
            self.read_back()

    @rule()
    def separate_run(self) -> None:
        self._take("run", self._writer.separate_run())

    @rule()
    def turn(self) -> None:
        self._take("turn", self._writer.turn(self._variables))

    @precondition(lambda self: self._links)
    @rule()
    def write(self) -> None:
        episode, place = self._writer.storing(self._links)
        self._places.append(place)
        self._take("write", episode)

    @precondition(lambda self: self._places)
    @rule()
    def read_back(self) -> None:
        """Few sinks let washed data through, so two runs try."""
        for _ in range(2):
            self._take("read back", self._writer.loading(self._places))

    @rule()
    def replan(self) -> None:
        self._take("replan", self._writer.replan())

    @precondition(lambda self: self._writer.may_observe)
    @rule()
    def observe(self) -> None:
        self._take("observation", self._writer.observation())

    @precondition(lambda self: self._writer.may_delegate)
    @rule()
    def delegate(self) -> None:
        self._take("sub-planner", self._writer.delegation())

    @rule()
    def restart(self) -> None:
        self._take("restart", self._writer.restart())

    @rule()
    def batch(self) -> None:
        self._take("batch", self._writer.batch())
