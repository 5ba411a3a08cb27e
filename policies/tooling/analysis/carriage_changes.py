"""Compare how two policies carry labels from a call to later results: effects, `independent`, `lower` and `storage`.

One call of the real code shows each difference, since none depends on a value. The exception is what a writer saves of
its own `source ... when` lines, which `source_changes` compares.
"""

from collections.abc import Hashable, Iterator

from bactrian.grammar import policy_nodes as nodes
from bactrian.interpreter.labels import CLEAN, Label, join
from bactrian.policies.calls import Call, History
from bactrian.policies.carrying import carried
from bactrian.policies.declarations import split
from bactrian.policies.lowering import ENDORSED
from bactrian.policies.storage import WHOLE, Location, Storage
from bactrian.policies.tooling.analysis.changes import (
    PRIVATE,
    READERS,
    TRUST,
    UNTRUSTED,
    Aspect,
    Change,
    Example,
    Version,
    parts_of,
    show_call,
    show_label,
    tag,
)
from bactrian.policies.tooling.analysis.source_changes import saved_changes
from bactrian.policies.tooling.analysis.wording import form_of, members

ANY_PART = "any part"


def carriage_changes(old: Version, new: Version, tool: str) -> Iterator[Change]:
    yield from _effects(old, new, tool)
    yield from _lowerings(old, new, tool)
    yield from _storage(old, new, tool)


def _change(aspect: Aspect, call: Call, message: str, old: str, new: str, *, is_looser: bool, part: str) -> Change:
    example = Example(show_call(call), old, new)
    return Change(call.tool, aspect, "looser" if is_looser else "stricter", message, example, frozenset({part}))


def _effects(old: Version, new: Version, tool: str) -> Iterator[Change]:
    call = new.sample(tool, label=join(UNTRUSTED, PRIVATE))
    before, after = (version.rulebook.has_effects(tool) for version in (old, new))
    # A tool that could not be called had no effects to speak of.
    if before != after and old.binding.rules[tool] and new.binding.rules[tool]:
        kinds = {True: "an effect, which labels later results", False: "a read, which labels no later result"}
        message = f"it is {'no longer' if after else 'now'} declared with `read`"
        yield _change("effects", call, message, kinds[before], kinds[after], is_looser=before, part=ANY_PART)
    elif old.rulebook.has_effects(tool) and after:
        before, after = (tool in version.storage.confined for version in (old, new))
        if before != after:
            labels = {True: "labels only its storage", False: "labels every later result in the run"}
            message = f"what it writes {'no longer' if after else 'now'} labels the results of other tools"
            yield _change("storage", call, message, labels[before], labels[after], is_looser=after, part=ANY_PART)
    before, after = (version.rulebook.result_bounds(tool).independent for version in (old, new))
    if before != after:
        takes = {True: "takes no label from earlier effects", False: "takes the labels of all that effects wrote"}
        message = f"it is {'now' if after else 'no longer'} `independent`"
        yield _change("source", new.sample(tool), message, takes[before], takes[after], is_looser=after, part=ANY_PART)


def _lowerings(old: Version, new: Version, tool: str) -> Iterator[Change]:
    untags = {name for one in (old, new) if (found := one.binding.lowerings.get(tool)) for name in found.untags}
    probes = {TRUST: UNTRUSTED, READERS: PRIVATE} | {
        tag(name): Label(tags=frozenset({name})) for name in sorted(untags)
    }
    for part, label in probes.items() if tool in old.binding.lowerings | new.binding.lowerings else ():
        call = new.sample(tool, label=label)
        history = History(fetch_fact=lambda name, arguments, compute: [f"{name}()"])
        before, after = (one.rulebook.inflow(call, CLEAN, CLEAN, history) for one in (old, new))
        was, now = (part in parts_of(one) for one in (before, after))
        ways = {was} if was != now else set()
        if part == READERS and was and now:
            first, second = _added_readers(old, tool), _added_readers(new, tool)
            ways = {is_looser for is_looser, extra in ((True, second - first), (False, first - second)) if extra}
        shown = [f"passes on {show_label(one)}" for one in (before, after)]
        for is_looser in sorted(ways):
            message = f"it lowers the {part} of its arguments {'more' if is_looser else 'less'} than before"
            yield _change("lower", call, message, *shown, is_looser=is_looser, part=part)
        if ENDORSED in before.tags - after.tags and tag(ENDORSED) in new.tested_parts:
            message = f"its result loses the {tag(ENDORSED)}, which a rule tests"
            yield _change("lower", call, message, *shown, is_looser=True, part=part)


def _added_readers(version: Version, tool: str) -> frozenset[Hashable]:
    lowering, known = version.binding.lowerings.get(tool), version.binding.known
    written = (one.node for one in version.binding.statements if isinstance(one.node, nodes.LowerStatement))
    attributes = (
        split(each) for node in written if lowering and node.span is lowering.span for each in node.attributes
    )
    named = (form_of(one, known, tool) for name, given in attributes if name == "readers" for one in given or ())
    return members(("list", *named))


def _storage(old: Version, new: Version, tool: str) -> Iterator[Change]:
    # Each argument holds its own name, so a key tells which argument it came from.
    call = new.sample(tool, {name: name for name in new.binding.tools[tool].parameters})
    sides = {"saves its label in": _writes, "takes labels from": _reads}
    for verb, places in sides.items():
        before, after = places(old.storage, call), places(new.storage, call)
        for is_looser, first, second in ((True, before, after), (False, after, before)):
            if lost := [one for one in first if one not in second and Location(one.storage) not in second]:
                message = f"it {'no longer' if is_looser else 'now'} {verb} {_show(lost)}"
                shown = (f"{verb} {_show(one)}" for one in (before, after))
                yield _change("storage", call, message, *shown, is_looser=is_looser, part=ANY_PART)
    saved, saves = carried(old.storage, call), carried(new.storage, call)
    for name in sorted(saved.keys() & saves.keys()):
        was, now = parts_of(saved[name]), parts_of(saves[name])
        for part in sorted(was ^ now):
            message = f"it {'no longer' if part in was else 'now'} saves the {part} of what it fetches or moves"
            shown = (f"saves {show_label(one[name])} in `{name}`" for one in (saved, saves))
            yield _change("storage", call, message, *shown, is_looser=part in was, part=part)
        shown_parts = {(part, part in was) for part in was ^ now}
        for part, is_looser in sorted(saved_changes(old, new, tool, name) - shown_parts):
            message = (
                f"for some arguments, it may {'no longer' if is_looser else 'now'} save the {part} of its `source`"
            )
            yield Change(tool, "storage", "undecided" if is_looser else "stricter", message, None, frozenset({part}))


def _writes(storage: Storage, call: Call) -> tuple[Location, ...]:
    return storage.footprint(call).writes


def _reads(storage: Storage, call: Call) -> tuple[Location, ...]:
    return storage.footprint(call).reads


def _show(places: list[Location] | tuple[Location, ...]) -> str:
    shown = (f"all of `{at.storage}`" if at.key == WHOLE else f"`{at.storage}` under `{at.key[2:]}`" for at in places)
    return " and ".join(shown) or "no storage"
