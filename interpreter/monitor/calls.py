"""Calling things: a plan's functions, tools, and the library.

Which function is called is a branch on the callee's label. A method is called with its receiver as the first argument,
and both rules for the library branch on that argument.
"""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.errors import Exhausted, Untracked
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.labels import CLEAN, Label, Value, join
from bactrian.interpreter.library.entry import Entry, Method, Reads
from bactrian.interpreter.library.operators import FORMAT
from bactrian.interpreter.monitor.control_flow import Monitor, raised
from bactrian.interpreter.monitor.iteration import new_iterator, pack, suspended
from bactrian.interpreter.monitor.native_calls import NO_KEYWORDS, Keywords, native_call
from bactrian.interpreter.monitor.tool_calls import call_tool
from bactrian.interpreter.monitor.variables import new_frame
from bactrian.interpreter.objects import NOTHING, Code, Frame, Function, Jump, Walk

_CALLS_PER_STACK = 12
_STACK_BYTES = 30_000
_Rule = TypeVar("_Rule", bound=Callable[..., Operand | None])


@dataclass(frozen=True, slots=True)
class _Summary:
    rule: Callable[..., Operand | None]
    counts: range
    types: tuple[Any, ...]
    options: Collection[str]
    keywords: Collection[str] | None


_SUMMARIES: dict[str, _Summary] = {}


def summary(
    names: str, counts: range, *types: Any, options: Collection[str] = (), keywords: Collection[str] | None = ()
) -> Callable[[_Rule], _Rule]:
    """Give some entries a finer rule than the general one; `summaries/__init__.py` says how such a rule must behave.

    It covers the calls with that many positional arguments, the first of them of these `types`, and no other keywords
    than the `options` and `keywords` (None for any). It runs as a branch on the typed arguments and the options.
    """

    def register(rule: _Rule) -> _Rule:
        _SUMMARIES.update(dict.fromkeys(names.split(", "), _Summary(rule, counts, types, options, keywords)))
        return rule

    return register


def joins_everything(entry: Entry) -> bool:
    """Whether the result always carries every label in every argument."""
    return entry.reads is Reads.ALL and entry.name not in _SUMMARIES


def call(
    m: Monitor,
    site: Site,
    callee: Operand,
    arguments: Sequence[Operand],
    keywords: Keywords = NO_KEYWORDS,
    spread: Label = CLEAN,
) -> Operand:
    """`spread` is what decided, through `*` and `**`, which arguments there are."""
    target, choice = callee
    if isinstance(target, Method):
        return call_entry(m, site, target.entry, [(target.receiver, choice), *arguments], keywords, spread)
    if choice is not CLEAN:
        return m.within(site, choice, call, m, site, (target, CLEAN), arguments, keywords, spread) or NOTHING
    if isinstance(target, Function):
        return _call_function(m, site, target, arguments, keywords, spread)
    if isinstance(target, ToolRef):
        return call_tool(m, site, target, arguments, keywords, spread, call)
    entry = library.constructor(target) if isinstance(target, type) else target
    if not isinstance(entry, Entry):
        raise TypeError(f"{type(target).__name__!r} object is not callable")
    return call_entry(m, site, entry, arguments, keywords, spread)


def call_entry(
    m: Monitor,
    site: Site,
    entry: Entry,
    arguments: Sequence[Operand],
    keywords: Keywords = NO_KEYWORDS,
    spread: Label = CLEAN,
) -> Operand:
    """Call a library function or apply an operator: by its summary if one covers the call, or by the general rule."""
    if m.backlog.unknown and (entry.prints or entry is FORMAT) and m.backlog.unknown_among(arguments):
        return m.backlog.unknown  # To report a result is no reason to stop looking ahead.
    if (finer := _SUMMARIES.get(entry.name)) and spread is CLEAN and len(arguments) in finer.counts:
        result = _summarise(m, site, finer, entry, arguments, keywords)
        if result is not None:
            return result
    if entry.prints:
        return _print(m, site, entry, arguments, keywords, spread)
    return native_call(m, site, entry, arguments, keywords, spread, call)


def _summarise(
    m: Monitor, site: Site, finer: _Summary, entry: Entry, arguments: Sequence[Operand], keywords: Keywords
) -> Operand | None:
    choice = CLEAN
    for wanted, (target, label) in zip(finer.types, arguments):  # noqa: B905
        if not isinstance(target, wanted):
            return None
        choice = join(choice, label)
    for name, value in keywords.items():
        if name in finer.options:
            choice = join(choice, m.whole(value))
        elif finer.keywords is not None and name not in finer.keywords:
            return None
    if choice is CLEAN:
        return finer.rule(m, site, entry, *arguments, **keywords)
    return m.within(site, choice, lambda: finer.rule(m, site, entry, *arguments, **keywords))


def _print(
    m: Monitor, site: Site, entry: Entry, arguments: Sequence[Operand], keywords: Keywords, spread: Label
) -> Value:
    """Each argument of a plain `print` becomes a piece of output with its own label."""
    if m.printed.place not in site.writable:  # INVARIANT foreseen
        raise Untracked("this prints by a route that labels cannot follow")
    if len(arguments) < 2 or keywords:
        pieces = [native_call(m, site, entry, arguments, keywords, spread)]
    else:
        *lines, last = (native_call(m, site, entry, [argument], keywords, spread) for argument in arguments)
        pieces = [*((line[:-1] + " ", label) for line, label in lines), last]
    context = m.full_context()
    for text, label in pieces:
        m.memory.hold(text, 120 + len(text))
        m.output.append((text, join(label, context)))
    return NOTHING


def _call_function(
    m: Monitor, site: Site, function: Function, arguments: Sequence[Operand], keywords: Keywords, spread: Label
) -> Operand:
    code = function.code
    if code.node not in site.callees:  # INVARIANT foreseen
        raise Untracked("this calls a function by a route that labels cannot follow")
    frame = new_frame(m, code.layout, function.outer)
    if code.plain_slots is not None and len(arguments) == len(code.plain_slots) and not keywords and spread is CLEAN:
        for slot, argument in zip(code.plain_slots, arguments):  # noqa: B905
            frame[slot] = argument
    else:
        _bind(m, function, frame, arguments, keywords, spread)
    m.meter.spend(10 + len(frame))
    if code.generator_place is not None:
        return new_iterator(m, code.generator_place, "generator", _generator(m, code, frame))
    context, pending = m.context, m.pending
    m.pending = CLEAN
    m.depth += 1
    if m.depth > m.meter.limits.depth:
        raise Exhausted("depth", "the plan's functions call each other too deeply")
    result = code.body(frame) if m.depth % _CALLS_PER_STACK else m.coroutines.run(lambda: code.body(frame))
    m.depth -= 1
    early, m.context, m.pending = m.pending, context, pending
    if result is None or isinstance(result, Jump):
        result = NOTHING
    if early is CLEAN:
        return result
    m.taint(code.effects, early)  # An early `return` decided whether the rest of the body ran.
    return raised(result, early)


def _bind(
    m: Monitor, function: Function, frame: Frame, arguments: Sequence[Operand], keywords: Keywords, spread: Label
) -> None:
    code = function.code
    m.guard(spread)
    m.meter.spend(40 + 8 * len(code.slots))
    try:
        bound = code.signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise TypeError(f"{code.name}() {error}") from None
    for name, parameter in code.signature.parameters.items():
        value: Operand
        if parameter.kind is inspect.Parameter.VAR_POSITIONAL:
            value = pack(m, bound.get(name, ()), CLEAN)
        elif parameter.kind is inspect.Parameter.VAR_KEYWORD:
            extra: Keywords = bound.get(name, {})
            value = {key: item[0] for key, item in extra.items()}, CLEAN
            m.heap.fill(value[0], ((key, item[1]) for key, item in extra.items()))
            m.heap.born(value[0], code.collectors[name].made)
        else:
            value = bound[name] if name in bound else function.defaults[name]
        frame[code.slots[name]] = raised(value, spread)


def _generator(m: Monitor, code: Code, frame: Frame) -> Walk:
    def run() -> None:
        code.body(frame)

    def resume() -> Any:
        depth = m.depth
        if depth >= m.meter.limits.depth:
            raise Exhausted("depth", "the plan's generators are nested too deeply")
        m.depth += 1
        item = m.coroutines.resume(stack)
        m.depth = depth
        return item

    stack, walk = m.coroutines.new(run), Walk()
    walk.items = suspended(m, walk, resume)
    m.memory.hold(walk, _STACK_BYTES)
    return walk
