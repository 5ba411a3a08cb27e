"""Reading and assigning variables.

An assignment just moves a value, since the end of a branch marks the variables that it could have assigned. A shared
variable, which code in another frame assigns, cannot be found that way. It has a place, and is marked like an object.
"""

from operator import itemgetter

from bactrian.interpreter.analysis.places import Place
from bactrian.interpreter.errors import Untracked
from bactrian.interpreter.futures import Operand
from bactrian.interpreter.monitor.control_flow import Monitor, raised
from bactrian.interpreter.objects import DROPPED, UNBOUND, Assignment, Expression, Frame, Layout


def new_frame(m: Monitor, layout: Layout, parent: Frame) -> Frame:
    frame = Frame(layout.blank)
    frame.parent = parent
    if layout.shared:
        frame.cohorts = {index: m.heap.cohort(place) for index, place in layout.shared}
    return frame


def value_of(home: Frame, index: int, *, shared: bool) -> Operand:
    return raised(home[index], home.cohorts[index].shape) if shared else home[index]


def read_variable(m: Monitor, hops: int, index: int, *, shared: bool, unbound: NameError | None) -> Expression:
    """`unbound` is the error for a variable with no value, or None if it surely has one."""
    if unbound is None and not shared and hops < 2:
        return (lambda frame: frame.parent[index]) if hops else itemgetter(index)

    def read(frame: Frame) -> Operand:
        home = frame.up(hops) if hops else frame
        value = value_of(home, index, shared=True) if shared else home[index]
        if unbound:
            if m.guards:
                m.guard(value[1])
            if type(value) is tuple and value[0] is UNBOUND:
                raise type(unbound)(*unbound.args)
            if type(value) is tuple and value[0] is DROPPED:  # No label says what decided that, so it is not catchable.
                raise Untracked(
                    "this variable held something that an earlier plan could not hand on, such as an iterator"
                )
        return value

    return read


def assign_variable(m: Monitor, hops: int, index: int, place: Place | None) -> Assignment:
    """`place` is given for a shared variable."""

    def assign_here(frame: Frame, value: Operand) -> None:
        frame[index] = value

    def assign(frame: Frame, value: Operand) -> None:
        home = frame.up(hops)
        home[index] = value
        if place:
            home.cohorts[index] = m.heap.cohort(place)

    return assign if hops or place else assign_here
