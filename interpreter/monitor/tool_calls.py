"""A plan's side of a tool call: the labels that go out with it, and those that come back.

Each argument goes out with the join of every label inside it, and the call as a whole with the context. The host judges
the call by those, and labels the result.

The outside world is one more variable, which every effect writes and every tool may read: what a plan has sent, it may
get back. So an effect first joins its arguments and context into the world's label, and the host gives that label to
later results. Storage that the policy declares has such a variable to itself.

A read may still be under way when the plan goes on (see `futures.py`). An effect never starts until every call before
it has succeeded. If a read fails, `checkpoint` puts the variables and the output back as they were at that call.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.errors import Halt, Untracked
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.host import Argument, Postponed, Reply, Request, ToolRef
from bactrian.interpreter.labels import CLEAN, Label, LabelTree, Value, join, join_all
from bactrian.interpreter.monitor.capabilities import capability
from bactrian.interpreter.monitor.control_flow import Monitor
from bactrian.interpreter.monitor.native_calls import Caller
from bactrian.interpreter.monitor.saved_variables import mark_storage, storage_labels
from bactrian.interpreter.objects import raisable


def call_tool(
    m: Monitor,
    site: Site,
    tool: ToolRef,
    arguments: Sequence[Operand],
    keywords: Mapping[str, Operand],
    spread: Label,
    caller: Caller,
) -> Operand:
    if tool not in site.callees:  # INVARIANT foreseen
        raise Untracked("this calls a tool by a route that labels cannot follow")
    concurrency = m.meter.limits.concurrency
    request = Request(
        tool=tool.name,
        positional=tuple(_argument(m, spread, value) for value in arguments),
        keywords={name: _argument(m, spread, value) for name, value in keywords.items()},
        spread=spread,
        context=m.full_context(),
        branch=m.own_context(),
        world=m.world.shape,
        storage=storage_labels(m),
        line=site.line,
        may_overlap=concurrency > 1 and not m.guards,
        may_postpone=not m.guards,
        settle=m.backlog.settle,
        is_overtaken=m.backlog.has_failed,
        meter=m.meter,
        capability=partial(capability, m, site, caller),
    )
    given = join_all([spread, *(argument.label for argument in (*request.positional, *request.keywords.values()))])
    m.guard(given)
    if m.backlog.unknown:  # The host will make no more calls. It only takes note of them.
        with m.meter.excused():
            m.host.call(request)
        return m.backlog.unknown
    if tool.has_effects:
        m.backlog.settle()
        mark_storage(m, dict.fromkeys(tool.storage, request.context))
        if not tool.is_confined:
            m.world.mark(join(given, request.context))
    m.backlog.make_room(max(concurrency, 1))
    try:
        with m.meter.excused():
            answer = m.host.call(request)
    except (Exception, Halt):  # The host may have saved no label, and the arguments may be why nothing was written.
        mark_storage(m, dict.fromkeys(tool.storage, given))
        raise
    number = len(m.received)
    m.received.append(LabelTree(CLEAN))
    if isinstance(answer, Reply):
        m.guard(answer.labels.label)
        if tool.calls_back:
            m.taint(site.effects, answer.labels.label)
        return _receive(m, site, number, answer)

    def finish() -> Value:
        try:
            if isinstance(answer, Postponed):
                raise answer.halt
            with m.meter.excused():
                reply = answer()
            return _receive(m, site, number, reply)
        except (Exception, Halt) as error:
            m.failure = (error, site.node)
            raise

    if isinstance(answer, Postponed):
        return m.backlog.postpone(finish, checkpoint(m))
    return m.backlog.add(m.deferred(site, finish), checkpoint(m), abandon=answer)


def checkpoint(m: Monitor) -> Callable[[], None]:
    """What puts the variables and the output back as they are now. The backlog does the same for objects."""
    variables, finished, printed = list(m.globals), m.finished, m.printed.shape
    pieces, results = len(m.output), len(m.received)

    def rewind() -> None:
        m.globals[:], m.finished, m.printed.shape = variables, finished, printed
        del m.output[pieces:], m.received[results:]

    return rewind


def _receive(m: Monitor, site: Site, number: int, reply: Reply) -> Value:
    m.received[number] = reply.labels
    m.world.mark(reply.wrote)
    mark_storage(m, reply.storage)
    if reply.error:
        raise raisable(reply.error)
    m.heap.adopt(reply.value, reply.labels, reply.size, site)
    return reply.value, reply.labels.label


def _argument(m: Monitor, spread: Label, value: Operand) -> Argument:
    target, reference = value
    label, size = m.heap.measure(target)
    m.memory.admit(size)
    reference, members = join(reference, spread), None
    if type(target) in (list, tuple):
        outline = join(reference, m.heap.outline(target))
        parts = (m.whole((item, join(outline, m.heap.slot(target, at)))) for at, item in enumerate(target))
        members = (outline,) * len(target) if label is CLEAN else tuple(parts)
    return Argument(target, join(reference, label), members, partial(m.heap.tree, target, reference))
