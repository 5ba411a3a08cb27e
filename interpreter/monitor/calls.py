"""Calling things: a plan's functions, tools, and the library."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.errors import Exhausted, Untracked
from bactrian.interpreter.futures import raised
from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.library.entry import Entry, Method
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.monitor.iteration import new_iterator, pack, suspended
from bactrian.interpreter.monitor.native_calls import run_entry
from bactrian.interpreter.monitor.tool_calls import call_tool
from bactrian.interpreter.objects import NOTHING, Code, Frame, Function, PlanIterator, Walk
from bactrian.interpreter.values.records import Declared, Record, Row, builds_fieldwise, field_names, match_args

_CALLS_PER_STACK = 12
_STACK_BYTES = 30_000


def call(
    m: Machine,
    site: Site,
    callee: Value,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
    spread: Label = CLEAN,
) -> Value:
    """`spread` is what decided, through `*` and `**`, which arguments there are."""
    target, choice = callee
    if choice is not CLEAN:
        # The choice of callee is a branch, between all that this site could call.
        outer = m.enter(choice)
        result = call(m, site, (target, CLEAN), arguments, keywords, spread)
        m.context = outer
        m.taint(site.effects, choice)
        return raised(result, choice)
    if isinstance(target, Function):
        return _call_function(m, site, target, arguments, keywords, spread)
    if isinstance(target, Entry):
        return call_entry(m, site, target, arguments, keywords, spread)
    if isinstance(target, Method):
        return call_entry(m, site, target.entry, [(target.receiver, CLEAN), *arguments], keywords, spread)
    if isinstance(target, ToolRef):
        return call_tool(m, site, target, arguments, keywords, spread)
    if isinstance(target, type) and (entry := library.constructor(target)):
        if spread is CLEAN and issubclass(target, Declared) and (issubclass(target, Row) or builds_fieldwise(target)):
            return _build_record(m, site, target, entry, arguments, keywords)
        return call_entry(m, site, entry, arguments, keywords, spread)
    raise TypeError(f"{type(target).__name__!r} object is not callable")


def call_entry(
    m: Machine, site: Site, entry: Entry, arguments: Sequence[Value], keywords: Mapping[str, Value], spread: Label
) -> Value:
    precise = m.precise.get(entry.name)
    if precise and spread is CLEAN and (result := precise(m, site, arguments, keywords)):
        if site.effects and not entry.mutates:
            m.taint(site.effects, result[1])
        return result  # type: ignore[no-any-return]
    if entry.name == "print":
        return _print(m, site, entry, arguments, keywords, spread)
    return run_entry(m, site, entry, arguments, keywords, spread, call)


def _print(
    m: Machine, site: Site, entry: Entry, arguments: Sequence[Value], keywords: Mapping[str, Value], spread: Label
) -> Value:
    """Each argument of a plain `print` becomes a piece of output with its own label."""
    if len(arguments) < 2 or keywords:
        pieces = [run_entry(m, site, entry, arguments, keywords, spread)]
    else:
        *lines, last = (run_entry(m, site, entry, [argument], keywords, spread) for argument in arguments)
        pieces = [*((line[:-1] + " ", label) for line, label in lines), last]
    context = m.full_context()
    for text, label in pieces:
        m.heap.hold(text, 120 + len(text))
        m.output.append((text, join(label, context)))
    return NOTHING


def _build_record(
    m: Machine, site: Site, cls: type[Declared], entry: Entry, arguments: Sequence[Value], keywords: Mapping[str, Value]
) -> Value:
    """Each field takes the label of its own argument only."""
    record, label = run_entry(m, site, entry, arguments, keywords)
    given = dict(zip(match_args(cls), arguments, strict=False)) | dict(keywords)
    if not set(given) <= set(field_names(cls)) or site.effects:
        return record, label
    if isinstance(record, Row):
        labels = [m.whole(given.get(name, NOTHING)) for name in field_names(cls)]
        m.heap.fill_items(record, labels, CLEAN)
        return record, CLEAN
    kept = {name for name, (target, _) in given.items() if isinstance(target, Record) and vars(record)[name] is target}
    m.heap.fill(record, ((name, value[1] if name in kept else m.whole(value)) for name, value in given.items()), CLEAN)
    return record, CLEAN


def _call_function(
    m: Machine, site: Site, function: Function, arguments: Sequence[Value], keywords: Mapping[str, Value], spread: Label
) -> Value:
    code = function.code
    if code.node not in site.callees:  # INVARIANT foreseen
        raise Untracked("this calls a function by a route that labels cannot follow")
    frame = code.blank_frame.copy()
    frame[0] = function.outer
    if code.plain_slots is not None and len(arguments) == len(code.plain_slots) and not keywords and spread is CLEAN:
        for slot, argument in zip(code.plain_slots, arguments):  # noqa: B905
            frame[slot] = argument
    else:
        _bind(m, function, frame, arguments, keywords, spread)
    for slot, place in code.shared:
        frame[slot + 1] = place.cohort()
    m.meter.spend(10 + (len(frame) >> 1))
    if code.generator_place is not None:
        return _start_generator(m, code, frame), CLEAN
    context, pending = m.context, m.pending
    m.pending = CLEAN
    m.depth += 1
    if m.depth > m.meter.limits.depth:
        raise Exhausted("depth", "the plan's functions call each other too deeply")
    result = code.body(frame) if m.depth % _CALLS_PER_STACK else m.stacks.resume(m.stacks.new(lambda: code.body(frame)))
    m.depth -= 1
    early, m.context, m.pending = m.pending, context, pending
    if result is None:
        result = NOTHING
    if early is CLEAN:
        return result  # type: ignore[no-any-return]
    m.taint(code.effects, early)
    return raised(result, early)


def _bind(
    m: Machine,
    function: Function,
    frame: Frame,
    arguments: Sequence[Value],
    keywords: Mapping[str, Value],
    spread: Label,
) -> None:
    code = function.code
    m.guard(spread)
    m.meter.spend(40 + 8 * len(code.slots))
    try:
        bound = code.signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise TypeError(f"{code.name}() {error}") from None
    for name, parameter in code.signature.parameters.items():
        if parameter.kind is inspect.Parameter.VAR_POSITIONAL:
            value = pack(m, bound.get(name, ()), spread)
        elif parameter.kind is inspect.Parameter.VAR_KEYWORD:
            extra: dict[str, Value] = bound.get(name, {})
            value = {key: item[0] for key, item in extra.items()}, spread
            m.heap.fill(value[0], ((key, item[1]) for key, item in extra.items()), spread)
            m.heap.born(value[0], code.collectors[name].made)
        else:
            target, label = bound[name] if name in bound else function.defaults[name]
            value = target, join(label, spread)
        frame[code.slots[name]] = value


def _start_generator(m: Machine, code: Code, frame: Frame) -> PlanIterator:
    def run() -> None:
        code.body(frame)

    def resume() -> Any:
        depth = m.depth
        if depth >= m.meter.limits.depth:
            raise Exhausted("depth", "the plan's generators are nested too deeply")
        m.depth += 1
        item = m.stacks.resume(stack)
        m.depth = depth
        return item

    assert code.generator_place
    stack, walk = m.stacks.new(run), Walk()
    walk.items = suspended(m, walk, resume)
    m.heap.hold(walk, _STACK_BYTES)
    return new_iterator(m, code.generator_place, "generator", walk)
