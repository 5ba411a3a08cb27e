"""`requested`, `linked` and `matches`: the conditions that accept a value for what it is, whoever wrote it.

Each judges the members of its first term one by one. Where they do not all agree, or one cannot be judged, it gives
its `doubt`, so a list gets past neither an `allow` with one bad member nor a `deny` with one harmless member.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from time import thread_time
from typing import Any, ClassVar

import regex

from bactrian.policies.conditions import Outcomes, Test
from bactrian.policies.links import Links
from bactrian.policies.terms import Estimates, Scope
from bactrian.policies.values import Unevaluable, flatten

_MATCHING_SECONDS = 1.0
"""For all the patterns of one decision."""


@dataclass(frozen=True, slots=True)
class ValueTest(Test):
    takes_vouch: ClassVar[bool] = True

    @property
    def wording(self) -> str:
        """What is said of a member that passes, after "is" or "is not"."""
        raise NotImplementedError

    def accepts(self, member: Any, scope: Scope) -> bool | None:
        """None when it cannot be told."""
        raise NotImplementedError

    def answers(self, scope: Scope) -> Iterator[tuple[Any, bool | None]]:
        for piece in self.terms[0].labelled_pieces(scope):
            vouched = piece.vouched and self.takes_vouch and not self.doubt
            yield from ((member, vouched or self.accepts(member, scope)) for member in flatten(piece.value))

    def holds(self, scope: Scope) -> bool:
        answers = {answer for _, answer in self.answers(scope)}
        return answers == {True} or (self.doubt and not answers <= {False})

    def foresee(self, estimates: Estimates, scope: Scope) -> Outcomes:
        """A forecast knows neither the user's messages nor the results to come."""
        term = self.terms[0]
        try:
            if term.known(estimates):
                return {True, False} if flatten(term.value(scope)) else {False}
        except Exception:
            return {None}
        return {True, False, None} if self.can_fail() else {True, False}


@dataclass(frozen=True, slots=True)
class Requested(ValueTest):
    of_hosts: bool
    """Whether the members are known to be hosts."""

    @property
    def wording(self) -> str:
        return "named in the user's messages"

    def accepts(self, member: Any, scope: Scope) -> bool | None:
        return scope.mentions.has_host(member) if self.of_hosts else scope.mentions.has(member)


@dataclass(frozen=True, slots=True)
class Linked(ValueTest):
    tools: tuple[str, ...]

    @property
    def wording(self) -> str:
        return f"a link in a public result of {' or '.join(f'`{tool}`' for tool in self.tools) or 'any tool'}"

    def accepts(self, member: Any, scope: Scope) -> bool | None:
        if not isinstance(member, str):
            return None
        answers = {scope.history.links.get(tool, Links()).has(member) for tool in self.tools}
        return True in answers or (None if None in answers else False)


@dataclass(frozen=True, slots=True)
class Pattern:
    """Whether `.` matches a line break is easy to overlook, so a text matches only if it does either way."""

    readings: tuple["regex.Pattern[str]", ...]

    @classmethod
    def parse(cls, text: str) -> "Pattern":
        """Raises `ValueError`, which says what is wrong."""
        try:
            return cls(tuple(regex.compile(text, regex.ASCII | flag) for flag in (0, regex.DOTALL)))
        except (regex.error, OverflowError, RecursionError, KeyError) as error:
            raise ValueError(str(error)) from error

    def matches(self, text: str, scope: Scope) -> bool | None:
        answers = {_in_time(reading, text, scope) for reading in self.readings[: 2 if "\n" in text else 1]}
        return answers.pop() if len(answers) == 1 else None


@dataclass(frozen=True, slots=True)
class Matches(ValueTest):
    takes_vouch: ClassVar[bool] = False
    patterns: tuple[Pattern, ...]

    @property
    def wording(self) -> str:
        return f"of the form that `{self.span.text}` looks for"

    def accepts(self, member: Any, scope: Scope) -> bool | None:
        if not isinstance(member, str):
            return None
        answers = {pattern.matches(member, scope) for pattern in self.patterns}
        return True in answers or (None if None in answers else False)

    def foresee(self, estimates: Estimates, scope: Scope) -> Outcomes:
        return Test.foresee(self, estimates, scope)

    def can_fail(self) -> bool:
        return True


def _in_time(pattern: "regex.Pattern[str]", text: str, scope: Scope) -> bool:
    # An explanation judges the call again, and must meet the same answers.
    if (pattern, text) not in scope.matched:
        started = thread_time()
        try:
            if scope.matching_seconds >= _MATCHING_SECONDS:
                raise TimeoutError
            found = pattern.fullmatch(text, timeout=_MATCHING_SECONDS - scope.matching_seconds)
        except TimeoutError:
            raise Unevaluable("a pattern took too long to match") from None
        finally:
            scope.matching_seconds += thread_time() - started
        scope.matched[pattern, text] = found is not None
    return scope.matched[pattern, text]
