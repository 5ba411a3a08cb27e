"""A plan's side of a tool call: the labels that go out with it, and those that come back."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from bactrian.interpreter.analysis.places import Site
from bactrian.interpreter.errors import Halt, Untracked
from bactrian.interpreter.host import Argument, Reply, Request, ToolRef
from bactrian.interpreter.labels import Label, Value, join, join_all
from bactrian.interpreter.monitor.control_flow import Machine
from bactrian.interpreter.objects import raisable

_Result = TypeVar("_Result")


def call_tool(
    m: Machine, site: Site, tool: ToolRef, arguments: Sequence[Value], keywords: Mapping[str, Value], spread: Label
) -> Value:
    if tool not in site.callees:  # INVARIANT foreseen
        raise Untracked("this calls a tool by a route that labels cannot follow")
    concurrency = m.meter.limits.concurrency
    request = Request(
        tool=tool.name,
        positional=tuple(_argument(m, spread, value) for value in arguments),
        keywords={name: _argument(m, spread, value) for name, value in keywords.items()},
        spread=spread,
        context=m.full_context(),
        world=m.world.shape,
        line=site.line,
        may_overlap=concurrency > 1 and not m.guards,
        settle=m.backlog.settle,
        charge=m.meter.charge,
    )
    given = join_all([spread, *(argument.label for argument in (*request.positional, *request.keywords.values()))])
    m.guard(given)
    if tool.has_effects:
        m.backlog.settle()
        m.world.mark(join(given, request.context), None)
    m.backlog.make_room(max(concurrency, 1))
    reply = _in_host(m, lambda: m.host.call(request))
    if isinstance(reply, Reply):
        m.guard(reply.labels.label)
        return _receive(m, site, reply)
    printed, marks = len(m.output), m.printed.shape

    def finish() -> Value:
        try:
            return _receive(m, site, _in_host(m, reply))
        except (Exception, Halt) as error:
            m.failure, m.printed.shape, m.context = (error, site.node), marks, join(m.context, request.context)
            del m.output[printed:]
            raise

    return m.later(site, finish, abandon=reply)


def _in_host(m: Machine, work: Callable[[], _Result]) -> _Result:
    with m.meter.excused():
        return work()


def _receive(m: Machine, site: Site, reply: Reply) -> Value:
    m.world.mark(reply.wrote, None)
    if reply.error:
        raise raisable(reply.error)
    m.meter.admit(reply.size)
    m.heap.hold(reply.value, reply.size)
    m.heap.fill_tree(reply.value, reply.labels)
    m.heap.born_whole(reply.value, site.made, site.inner)
    return reply.value, reply.labels.label


def _argument(m: Machine, spread: Label, value: Value) -> Argument:
    target, reference = value
    label, size = m.heap.measure(target)
    m.heap.admit(size)
    reference, members = join(reference, spread), None
    if type(target) in (list, tuple):
        outline = join(reference, m.heap.outline(target))
        members = tuple(m.whole((item, join(outline, m.heap.slot(target, at)))) for at, item in enumerate(target))
    return Argument(target, join(reference, label), members)
