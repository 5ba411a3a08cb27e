"""Calling things: a plan's functions, tools, and the library.

Which function is called is a branch on the callee's label. In `(pay if secret else skip)()`, the chosen function runs
in a secret context, and afterwards all that either of them could have written is secret, as is the result.

A call of the plan's own function adds no label by itself. Each argument keeps its label in the new frame, and the body
runs in the caller's context. A `return` under a branch decides whether the rest of the body runs. So its label goes to
the result, and to all that the function could write; the caller's context is then as it was before.

A call of the library takes the general rule of `native_calls.py`, unless the entry has a summary that covers it. A
summary is a finer rule for a function that only moves items about, such as `list.append`. A method is called with its
receiver as the first argument, and both kinds of rule treat that argument as deciding which function runs.
"""

import inspect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from bactrian.interpreter import library
from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.errors import Exhausted, Untracked
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.host import ToolRef
from bactrian.interpreter.labels import CLEAN, Label, join
from bactrian.interpreter.library.entry import Entry, Method, Reads
from bactrian.interpreter.monitor.control_flow import Monitor, raised
from bactrian.interpreter.monitor.iteration import generated, new_iterator, pack, suspended
from bactrian.interpreter.monitor.native_calls import NO_KEYWORDS, Caller, Keywords, native_call
from bactrian.interpreter.monitor.tool_calls import call_tool
from bactrian.interpreter.monitor.variables import new_frame
from bactrian.interpreter.objects import NOTHING, Code, Frame, Function, Jump, Walk

_CALLS_PER_STACK = 12
_STACK_BYTES = 30_000
_Finer = TypeVar("_Finer", bound=Callable[..., Operand | None])

Rule = Callable[[Monitor, Site, Entry, Sequence[Operand], Keywords, Label, Caller], Operand]
"""A way to call an entry of the library. `native_call` is the general one."""


@dataclass(frozen=True, slots=True)
class Summary:
    summarise: Callable[..., Operand | None]
    counts: range
    types: tuple[Any, ...]
    options: Collection[str]
    keywords: Collection[str] | None

    def rule(
        self,
        m: Monitor,
        site: Site,
        entry: Entry,
        arguments: Sequence[Operand],
        keywords: Keywords,
        spread: Label,
        caller: Caller,
    ) -> Operand:
        choice = CLEAN if spread is CLEAN and len(arguments) in self.counts else None
        for wanted, (target, label) in zip(self.types, arguments if choice else ()):  # noqa: B905
            if not (choice and isinstance(target, wanted)):
                return native_call(m, site, entry, arguments, keywords, spread, caller)
            choice = label if choice is CLEAN else join(choice, label)
        for name in keywords:
            if choice and name in self.options:
                choice = join(choice, m.whole(keywords[name]))
            elif self.keywords is not None and name not in self.keywords:
                choice = None
        result = None
        if choice is CLEAN:
            result = self.summarise(m, site, entry, *arguments, **keywords)
        elif choice:
            outer = m.enter(choice)
            result = m.conclude(outer, site, choice, self.summarise(m, site, entry, *arguments, **keywords))
        return result or native_call(m, site, entry, arguments, keywords, spread, caller)


SUMMARIES: dict[str, Summary] = {}


def summary(
    names: str,
    counts: range,
    *types: Any,
    options: Collection[str] = (),
    keywords: Collection[str] | None = (),
) -> Callable[[_Finer], _Finer]:
    """Give some entries a finer rule than the general one; `summaries/__init__.py` says how such a rule must behave.

    It covers the calls with that many positional arguments, the first of them of these `types`, and no other keywords
    than the `options` and `keywords` (None for any). It runs as a branch on the typed arguments and the options.
    """

    def register(summarise: _Finer) -> _Finer:
        SUMMARIES.update(dict.fromkeys(names.split(", "), Summary(summarise, counts, types, options, keywords)))
        return summarise

    return register


def rule_for(entry: Entry) -> Rule:
    return _print if entry.prints else SUMMARIES[entry.name].rule if entry.name in SUMMARIES else native_call


def entry_of(m: Monitor, callee: object) -> Entry | None:
    """The entry that calling this runs, if it is a function or a class of the library's."""
    if isinstance(callee, type):
        return m.constructors.get(callee) or m.constructors.setdefault(callee, library.constructor(callee))
    return callee if type(callee) is Entry else None


def joins_everything(entry: Entry) -> bool:
    """Whether the result always carries every label in every argument."""
    return entry.reads is Reads.ALL and entry.name not in SUMMARIES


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
    if type(target) is Method:
        return call_entry(m, site, target.entry, [(target.receiver, choice), *arguments], keywords, spread)
    if choice is not CLEAN:
        outer = m.enter(choice)
        return m.conclude(outer, site, choice, call(m, site, (target, CLEAN), arguments, keywords, spread)) or NOTHING
    if type(target) is Function:
        return call_function(m, site, target, arguments, keywords, spread)
    if isinstance(target, ToolRef):
        return call_tool(m, site, target, arguments, keywords, spread, call)
    if (entry := entry_of(m, target)) is None:
        raise TypeError(f"{type(target).__name__!r} object is not callable")
    return rule_for(entry)(m, site, entry, arguments, keywords, spread, call)


def call_entry(
    m: Monitor,
    site: Site,
    entry: Entry,
    arguments: Sequence[Operand],
    keywords: Keywords = NO_KEYWORDS,
    spread: Label = CLEAN,
) -> Operand:
    """Call a library function or apply an operator: by its summary if one covers the call, or by the general rule."""
    return rule_for(entry)(m, site, entry, arguments, keywords, spread, call)


def _print(
    m: Monitor,
    site: Site,
    entry: Entry,
    arguments: Sequence[Operand],
    keywords: Keywords,
    spread: Label,
    caller: Caller,
) -> Operand:
    """Each argument of a plain `print` becomes a piece of output with its own label."""
    if m.backlog.unknown and m.backlog.unknown_among(arguments):
        return m.backlog.unknown  # To report a result is no reason to stop looking ahead.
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


def call_function(
    m: Monitor,
    site: Site,
    function: Function,
    arguments: Sequence[Operand],
    keywords: Keywords = NO_KEYWORDS,
    spread: Label = CLEAN,
) -> Operand:
    code, meter = function.code, m.meter
    if code.node not in site.callees:  # INVARIANT foreseen
        raise Untracked("this calls a function by a route that labels cannot follow")
    frame = new_frame(m, code.layout, function.outer)
    if len(arguments) == code.arity and not keywords and spread is CLEAN:
        frame[: code.arity] = arguments
    else:
        _bind(m, function, frame, arguments, keywords, spread)
    meter.fuel -= 10 + len(frame)
    if meter.fuel < 0:
        meter.check()
    if code.generator_place is not None:
        return new_iterator(m, code.generator_place, "generator", _generator(m, code, frame))
    context, pending = m.context, m.pending
    m.pending = CLEAN
    m.depth += 1
    if m.depth > meter.limits.depth:
        raise Exhausted("depth", "the plan's functions call each other too deeply")
    result = code.body(frame) if m.depth % _CALLS_PER_STACK else m.coroutines.run(partial(code.body, frame))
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
    m.meter.spend(10 + 8 * len(code.slots) + 16 * len(keywords))
    given, positions = [*arguments, *keywords.values()], code.positions(len(arguments), keywords)
    for name, slot in code.slots.items():
        value: Operand
        if name not in code.collectors:
            value = given[positions[name]] if name in positions else function.defaults[name]
        elif code.signature.parameters[name].kind is inspect.Parameter.VAR_POSITIONAL:
            value = pack(m, [given[at] for at in positions.get(name, ())], CLEAN)
        else:
            extra = {key: given[at] for key, at in positions.get(name, {}).items()}
            value = {key: item[0] for key, item in extra.items()}, CLEAN
            m.heap.fill(value[0], ((key, item[1]) for key, item in extra.items()))
            m.heap.born(value[0], code.collectors[name].made)
        frame[slot] = raised(value, spread)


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
    walk.items = generated(suspended(m, walk, resume))
    m.memory.hold(walk, _STACK_BYTES)
    return walk
