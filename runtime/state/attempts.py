"""Which effects a planner may be about to repeat.

A planner's work is a series of attempts: a failure begins a new one, and a step goes on with the same. The run's own
planner has such a series, and so has each sub-planner while its `delegate` is under way. An effect belongs to every
attempt that is under way when it is made, so calls inside lent functions and nested sub-plans count too.

An effect of an earlier attempt can stand for one equal call of each later attempt. It no longer can once a plan that
made or reused it has ended with `observe`: the planner has gone on from that result, so it may want a new one.

Any other call may repeat an effect if it equals an earlier one, or if its tool is in question. For the run's own
planner, which is blind, that is every tool that earlier attempts used. A sub-planner reads its errors and observations,
so for it that is only a tool with which a failed plan made an effect.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bactrian.journal.ids import CallId


@dataclass(frozen=True, slots=True)
class Effect:
    key: CallId
    tool: str
    is_done: bool


@dataclass(slots=True)
class _Series:
    """Positions are in the run's list of effects."""

    began: int
    plan_began: int
    earlier: list[Effect] | None = None
    """The effects of its earlier attempts; None during the first."""
    earlier_keys: frozenset[CallId] = frozenset()
    tools: frozenset[str] = frozenset()
    """Those that are in question."""
    unclaimed: set[CallId] = field(default_factory=set)


class Attempts:
    def __init__(self) -> None:
        self._effects: list[Effect] = []
        """In the order in which they were made or reused."""
        self._series = [_Series(0, 0)]
        self._observed: set[CallId] = set()
        self.done = 0
        """How many of those effects succeeded."""

    @contextmanager
    def delegated(self) -> Iterator[None]:
        self._series.append(_Series(len(self._effects), len(self._effects)))
        try:
            yield
        finally:
            self._series.pop()

    def add(self, effect: Effect) -> None:
        self._effects.append(effect)
        self.done += effect.is_done
        for series in self._series:
            series.unclaimed.discard(effect.key)

    def step(self) -> None:
        """The innermost planner's plan has ended with `observe`."""
        series = self._series[-1]
        self._observed.update(effect.key for effect in self._effects[series.plan_began :])
        series.plan_began = len(self._effects)

    def retry(self) -> None:
        """The innermost planner's plan has failed."""
        series = self._series[-1]
        series.earlier = self._effects[series.began :]
        unseen = (effect for effect in self._effects[series.plan_began :] if effect.is_done)
        series.tools |= {effect.tool for effect in (series.earlier if series is self._series[0] else unseen)}
        series.earlier_keys = frozenset(effect.key for effect in series.earlier)
        series.unclaimed = set(series.earlier_keys)
        series.plan_began = len(self._effects)

    def earlier_effects(self) -> frozenset[str] | None:
        """The tools with which earlier attempts made an effect; None if there were no such attempts."""
        earlier = [series.earlier for series in self._series if series.earlier is not None]
        return frozenset(each.tool for effects in earlier for each in effects if each.is_done) if earlier else None

    def may_repeat(self, tool: str, equal: Collection[CallId]) -> bool:
        """`equal` are the effects that were made with the same values as this call's."""
        retried = (series for series in self._series if series.earlier)
        return any(tool in series.tools or not series.earlier_keys.isdisjoint(equal) for series in retried)

    def reusable(self, keys: Iterable[CallId]) -> CallId | None:
        """The first of these effects that can stand for a call made now."""
        if not any(series.unclaimed for series in self._series):  # Then a long run of equal calls costs nothing.
            return None
        unclaimed = (key for key in keys if any(key in series.unclaimed for series in self._series))
        return next((key for key in unclaimed if key not in self._observed), None)
