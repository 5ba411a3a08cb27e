"""`fuzz`, which turns its options into a search and the search into a report."""

import math
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, ParamSpec

from hypothesis import strategies as st

from bactrian.fuzz.assumptions import assumptions
from bactrian.fuzz.cases import Case, FuzzError
from bactrian.fuzz.chance import Chance
from bactrian.fuzz.coverage import Coverage
from bactrian.fuzz.findings import Finding
from bactrian.fuzz.flows import Flows
from bactrian.fuzz.oracles import Invariant, Oracles
from bactrian.fuzz.payloads import injections
from bactrian.fuzz.plans import PlanWriter
from bactrian.fuzz.reports import FuzzReport, ToleratedFlow
from bactrian.fuzz.search import Search
from bactrian.fuzz.stage import Stage
from bactrian.fuzz.stories import Stories
from bactrian.fuzz.story_oracles import StoryInvariant
from bactrian.fuzz.target import Target
from bactrian.fuzz.values import Author, pick
from bactrian.fuzz.vocabulary import PlanWords
from bactrian.fuzz.world import Live, World
from bactrian.grammar.diagnostics import render
from bactrian.grammar.files import read_source
from bactrian.interpreter.values.to_host import to_json
from bactrian.policies import Policy
from bactrian.policies.built_in import beside
from bactrian.policies.context import RunContext
from bactrian.quarantine import Model
from bactrian.results import Run
from bactrian.tools.foreign import as_tools
from bactrian.tools.tool import is_run_by_caller

_P = ParamSpec("_P")
_File = str | os.PathLike[str]
_DEFAULT_EXAMPLES = 1000
_EXAMPLES_PER_INPUT = 5
_EXAMPLES_PER_ROUND = 100
_NO_STORIES = "no simulated tool returns what another wrote; `stateful` tries that"


def fuzz(
    *,
    tools: Iterable[object],
    policy: Policy,
    plans: Iterable[str | os.PathLike[str]] = (),
    requests: Iterable[str] = (),
    generate: bool | None = None,
    planner: Model | None = None,
    quarantine: Model | None = None,
    user: str | None = None,
    role: str | None = None,
    deps: object = None,
    recorded: Iterable[Run] | Mapping[str, Sequence[Any]] = (),
    real: Iterable[str] = (),
    untrusted: Iterable[str] = (),
    private: Iterable[str] = (),
    outlets: Iterable[str] = (),
    accept: Iterable[str] = (),
    strict: bool = False,
    invariants: Iterable[Invariant] = (),
    stateful: bool = False,
    story_invariants: Iterable[StoryInvariant] = (),
    attacks: st.SearchStrategy[str] | None = None,
    examples: int | None = None,
    seconds: float | None = None,
    seed: int = 0,
    fail_fast: bool = False,
    save: _File | None = None,
    replay: Iterable[_File] = (),
    on_progress: Callable[[FuzzReport], object] | None = None,
) -> FuzzReport:
    """Search for what an attacker can make happen with nobody asked. No tool is called unless `real` names it.

    - What runs: `plans` (text or `Path`s), `requests` for the `planner`, and generated plans. Those are the default
      only when neither of the others is given.
    - Data: `recorded` runs, or results by tool, take the place of results made from types. `attacks` replaces the
      injected text. A `quarantine` model takes the place of one that obeys the attacker.
      Facts and `real` tools find `deps` in their `RunContext`.
    - What is so, whatever the policy says: `untrusted` and `private` paths, and `outlets`, arguments that anyone sees.
    - What counts: `accept` lists intended flows, `strict` drops those accepted by default, and `invariants` are
      functions of a `Run` that assert or return False.
    - `stateful` gives about half of the budget to stories of several runs, which `story_invariants` judge too.
    - How long: until `examples` or `seconds` run out; 1,000 examples if neither is given.
    - Findings are kept in the folder `save`, and those in it are tried first. `replay` tries saved ones and no more.

    Raises `FuzzError` for an option that cannot be used.
    """
    _require_lists(plans=plans, requests=requests, real=real, untrusted=untrusted, private=private)
    _require_lists(outlets=outlets, accept=accept, invariants=invariants, story_invariants=story_invariants)
    _require_lists(replay=replay)
    most_examples, most_seconds = _budget(examples, seconds)
    started = time.monotonic()
    hosted = as_tools(tools)
    samples = _samples(recorded, {tool.name for tool in hosted})
    context = RunContext(user=user, role=role, deps=deps)
    target = Target(hosted, policy, untrusted=untrusted, private=private, samples=samples, context=context)
    flows, stage = Flows(target, accept, outlets, strict=strict), Stage(target)
    sources = dict(_read(plan, number) for number, plan in enumerate(plans, 1))
    for name, source in {"": "", **sources}.items():
        _require_runnable(stage, Case(plans=(source,), user=user, role=role), name)
    starts: list[Case | None] = [Case(plans=(source,), user=user, role=role) for source in sources.values()]
    starts += [Case(plans=(), request=request, user=user, role=role) for request in requests]
    if planner is None and len(starts) > len(sources):
        raise FuzzError("`requests` need a `planner`; or give `plans`")
    if generate or (generate is None and not starts):
        starts += [None] * max(len(starts), 1)
    if not starts:
        raise FuzzError("there is nothing to run; give `plans` or `requests`, or let plans be generated")

    folder, replay = None if save is None else Path(save), list(replay)
    coverage = Coverage(target, sources)
    oracles = Oracles(stage, flows, list(invariants))
    story_invariants = list(story_invariants)
    search = Search(stage, oracles, coverage, folder, story_invariants)
    called = [name for one in real for name in target.matching(one, "real")]
    for tool in hosted:
        if is_run_by_caller(tool) and tool.name in called:
            raise FuzzError(f"`{tool.name}` is run by the caller, so it cannot be `real`")
    live = Live(tools=called, planner=planner, quarantine=quarantine)
    chance = Chance(seed)
    writer, attacks = PlanWriter(target, flows, chance.choose), injections() if attacks is None else attacks
    stories = Stories(target, flows, search, chance, attacks) if stateful else None
    assumed = (*assumptions(target, flows, called), *(stories.assumed if stories else [_NO_STORIES]))

    def report() -> FuzzReport:
        found = {finding.flow for finding in search.findings}
        tolerated = [one for flow, one in sorted(oracles.tolerated.items()) if flow not in found]
        return FuzzReport(
            findings=tuple(search.findings),
            seed=seed,
            examples=search.examples,
            seconds=time.monotonic() - started,
            rules=dict(coverage.rules),
            calls={tool: dict(verdicts) for tool, verdicts in coverage.calls.items()},
            steps=dict(stories.steps) if stories else {},
            assumed=assumed,
            tolerated=tuple(ToleratedFlow(kind=one.kind, flow=one.flow, summary=one.summary) for one in tolerated),
        )

    def world_for(case: Case) -> World:
        words = PlanWords.of("\n".join(case.plans))
        return World(target, case, Author(chance.choose, chance.draw, attacks, target.vocabulary, words), live)

    def goes_on(share: float = 1) -> bool:
        in_time = search.examples == replayed or time.monotonic() - started < most_seconds * share
        return in_time and search.examples - replayed < most_examples * share and not (fail_fast and search.findings)

    def show_progress() -> None:
        if on_progress:
            on_progress(report())

    for finding in _saved(replay or ([folder] if folder and folder.exists() else []), required=bool(replay)):
        _require_runnable(stage, finding._case, str(finding.file))
        search.replay(finding)
    if replay:
        return report()
    replayed, singles = search.examples, 0
    while goes_on():
        start = pick(chance.choose, starts)
        case = start or Case(plans=writer.write(), user=user, role=role)
        search.attempt(world_for(case), generated=start is None)
        singles += 1
        show_progress()
        # Stories take turns with single runs, so that a large budget does not put them off nor a small one omit them.
        if stories and (singles - stories.runs >= _EXAMPLES_PER_ROUND or not (stories.runs or goes_on(0.5))):
            stories.tell(singles, goes_on, show_progress)
    if None in starts:  # These come last, so that they change nothing of what a seed draws before them.
        for steps in islice(writer.carrying_input(), singles // _EXAMPLES_PER_INPUT):
            if not (fail_fast and search.findings):
                search.follow_up(world_for(Case(plans=steps, user=user, role=role)))
    warnings = list(coverage.warnings())
    if story_invariants and not (stories and stories.runs):
        warnings.append("no story was tried, so the invariants of stories were not checked; turn on `stateful`")
    return replace(report(), warnings=() if fail_fast and search.findings else tuple(warnings))


def _asserting(search: Callable[_P, FuzzReport]) -> Callable[_P, FuzzReport]:
    def assert_safe(*arguments: _P.args, **options: _P.kwargs) -> FuzzReport:
        """As `fuzz`, for a test: it raises `AssertionError` with the report if there is a finding."""
        __tracebackhide__ = True
        report = search(*arguments, **options)
        if not report.ok:
            raise AssertionError(str(report))
        return report

    return assert_safe


assert_safe = _asserting(fuzz)


def _require_lists(**options: object) -> None:
    for name, value in options.items():
        if isinstance(value, str) or not isinstance(value, Iterable):
            raise TypeError(f"`{name}` takes a list, not one {type(value).__name__}")


def _budget(examples: int | None, seconds: float | None) -> tuple[float, float]:
    for name, value in (("examples", examples), ("seconds", seconds)):
        if value is not None and not (isinstance(value, int | float) and value > 0):
            raise FuzzError(f"`{name}` must be a number above zero, not {value!r}")
    return examples or (math.inf if seconds else _DEFAULT_EXAMPLES), seconds or math.inf


def _samples(recorded: Iterable[Run] | Mapping[str, Sequence[Any]], tools: set[str]) -> dict[str, list[Any]]:
    if isinstance(recorded, Mapping):
        for tool, values in recorded.items():
            if not isinstance(values, list | tuple):
                raise FuzzError(f"`recorded` takes a list of results for `{tool}`, not one {type(values).__name__}")
        return {tool: to_json(values) for tool, values in recorded.items()}
    _require_lists(recorded=recorded)
    samples: dict[str, list[Any]] = {}
    for call in (call for run in recorded for call in run.calls):
        if call.outcome == "done" and call.tool not in beside(tools, named=[call.tool]):
            samples.setdefault(call.tool, []).append(to_json(call.result))
    return samples


def _read(plan: _File, number: int) -> tuple[str, str]:
    return (f"plan {number}", plan) if isinstance(plan, str) else (os.fspath(plan), read_source(Path(plan)))


def _require_runnable(stage: Stage, case: Case, name: str) -> None:
    """A plan that the check rejects would pass every example."""
    try:
        report = stage.check(case.plans[0] if case.request is None else "", case.user, case.role)
    except ValueError as error:
        raise FuzzError(f"{name}: {error}" if name else str(error)) from None
    if name and case.request is None and not report.ok:
        raise FuzzError(f"{name} does not fit these tools\n{render(report.diagnostics)}")


def _saved(places: Iterable[_File], *, required: bool) -> list[Finding]:
    files = [file for one in map(Path, places) for file in (sorted(one.glob("*.json")) if one.is_dir() else [one])]
    if required and not files:
        raise FuzzError("`replay` names no saved finding")
    return [Finding.load(file) for file in files]
