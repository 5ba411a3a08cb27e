"""The oracle for promise 3: run a program in worlds that differ in one source, and see what gives that source away.

Two rules are checked, each against the source's whole label.

1. Whatever differs carries the label. Take the events of one run whose context does not cover the source. Another run
   that reached its end must have the same events in the same order, equal in every part whose label does not cover the
   source. Whether a run stops is outside the promise, so a run that stopped is compared in one direction only.
2. Whatever is copied carries the label itself. A policy may look at an argument and not at the context, so a part that
   holds a source's marker must cover that source, whatever its context.
"""

import re
from contextlib import contextmanager
from itertools import permutations

from bactrian.interpreter.errors import Exhausted, Untracked
from bactrian.interpreter.monitor import fast_paths
from tests.interpreter.worlds import MARKERS, MIXED, SOURCES, UNREADABLE, Run, covers


def sources_of(program):
    called = set(re.findall(r"\b([a-z]+)(?:_list|_text|_check)?\(", program))
    return [source for source in SOURCES if source in called or called.intersection(MIXED)]


def leak(program, variants=(1, 2), *, base=None, overlap=False, may_be_untracked=False, tally=None):
    """Describes a break of either rule, if there is one. Each source in turn is moved from `base` by each of `variants`."""
    base = base or dict.fromkeys(SOURCES, 0)
    first = Run(program, base, overlap=overlap)
    groups = {
        source: [Run(program, base | {source: base[source] + step}, overlap=overlap) for step in variants]
        for source in sources_of(program)
    }
    runs = [first, *(run for group in groups.values() for run in group)]
    if tally is not None:
        finished = [run for run in runs if run.error is None]
        texts = {tuple(part.text for call in run.calls for part in call.parts.values()) for run in finished}
        tally.update(programs=1, finished=bool(finished), differing=len(texts) > 1)
    faults = [fault for run in runs for fault in _bare_markers(run)]
    faults += [f"{run.diagnostic}" for run in runs if isinstance(run.error, Untracked) and not may_be_untracked]
    for source, group in groups.items():
        for run, other in permutations([first, *group], 2):
            faults += _differences(source, run, other) if other.error is None else ()
    return f"{faults[0]}\n{program}" if faults else None


def _bare_markers(run):
    for event in [*run.calls, *run.printed, run.ending]:
        for name, (text, label) in event.parts.items():
            for source, marker in MARKERS.items():
                if marker in text and not covers(label, source):
                    yield f"{_place(event)}: {name} is {text}, copied from `{source}`, but is labelled {label}"


def _differences(source, run, other):
    streams = [(run.calls, other.calls), (run.printed, other.printed)]
    if run.error is None:
        streams.append(([run.ending], [other.ending]))
    for events, others in streams:
        start = 0
        for event in (event for event in events if not covers(event.context, source)):
            twins = [at for at in range(start, len(others)) if others[at][:2] == event[:2]]
            match = next((at for at in twins if _telling_part(source, event, others[at]) is None), None)
            if match is None:
                name = twins and _telling_part(source, event, others[twins[0]])
                what = f"{name}, {event.parts[name]}," if name else f"the context, {event.context},"
                yield f"{_place(event)}: {what} tells {run.variants} from {other.variants} without `{source}`"
                break
            start = match + 1


def _telling_part(source, event, other):
    # A plan that reads a dropped variable stops, and whether a run stops is outside the promise.
    dropped = {name for each in (event, other) for name, part in each.parts.items() if part.text == UNREADABLE}
    for name, (text, label) in event.parts.items():
        if name.partition("[")[0] in dropped:
            continue
        if not covers(label, source) and (name not in other.parts or other.parts[name].text != text):
            return name
    return None


def _place(event):
    return f"`{event.what}` on line {event.line}" if event.line else event.what


@contextmanager
def quick_paths(enabled):
    """All of them from a plan's first line, or none."""
    before = fast_paths.ENABLED, fast_paths.WARM_UP
    fast_paths.ENABLED, fast_paths.WARM_UP = enabled, 0
    try:
        yield
    finally:
        fast_paths.ENABLED, fast_paths.WARM_UP = before


def quick_path_difference(program, variants):
    """Describes the first value, label or error that the quick paths change, if there is one."""
    seen = []
    for enabled in (True, False):
        with quick_paths(enabled):
            run = Run(program, variants)
            seen.append([*run.calls, *run.printed, run.ending, type(run.error)])
        if isinstance(run.error, Exhausted):  # The quick paths take fewer steps.
            return None
    differing = (f"with: {quick}\nwithout: {slow}\n{program}" for quick, slow in zip(*seen) if quick != slow)  # noqa: B905
    return next(differing, None)
