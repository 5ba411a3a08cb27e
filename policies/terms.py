"""The expressions of a policy that have a value, and the scope in which they are computed."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bactrian.interpreter.forecast.estimates import UNKNOWN, Estimate
from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import join_all
from bactrian.policies import signatures
from bactrian.policies.calls import History
from bactrian.policies.context import HostFunction, RunContext
from bactrian.policies.mentions import Mentions
from bactrian.policies.values import Unevaluable, comparable, exact, flatten, is_collection

Estimates = Mapping[str, Estimate]


@dataclass(slots=True)
class Scope:
    """The state of one decision."""

    slots: dict[str, Argument]
    history: History
    vouched: frozenset[Hashable] | set[Hashable] = frozenset()
    facts: dict[Hashable, Any] = field(default_factory=dict)
    part: Any = None
    """While a result is labelled, the part of it that `.field` starts from."""
    matched: dict[Hashable, bool] = field(default_factory=dict)
    matching_seconds: float = 0
    amended: Sequence[str] = ()
    _mentions: Mentions | None = None

    @property
    def mentions(self) -> Mentions:
        self._mentions = self._mentions or Mentions([text for turn in self.history.turns() for text in turn.requests])
        return self._mentions


@dataclass(frozen=True, slots=True)
class Piece(Argument):
    """As much of a value as has a label of its own."""

    vouched: bool = False


class Form(NamedTuple):
    """How a term is made, for analysis. Terms of equal forms have the same value in a decision."""

    word: str
    operands: tuple["Term", ...] = ()
    details: tuple[Any, ...] = ()


_OF_A_SOURCE = Form("source")
"""The terms that label results are not analysed."""


@dataclass(frozen=True, slots=True)
class Term:
    """An expression that has a value."""

    value: Callable[[Scope], Any]
    annotation: Any = Any
    slots: tuple[str, ...] = ()
    """The arguments and variables that it is made of."""
    outside: bool = False
    """Whether it depends on facts or on the run so far."""
    keys: Callable[[Scope], frozenset[Hashable] | set[Hashable]] | None = None
    """Its members, ready for `in`, where that is quicker than going through them."""
    fragile: bool = False
    """Whether computing it can fail."""
    constant: tuple[Any, ...] = ()
    """Holds its value, if that is the same for every call."""
    pieces: Callable[[Scope], list[Piece]] | None = None
    """Its value in parts that each have a label of their own, where it is an argument or a list as written."""
    name: str = ""
    """What an explanation calls it."""
    doubted: Callable[[Scope], set[Hashable]] = lambda scope: set()
    """The keys of members that it leaves out, because an outsider may have put them there."""
    form: Form = _OF_A_SOURCE

    def labelled_pieces(self, scope: Scope) -> list[Piece]:
        if self.pieces:
            return self.pieces(scope)
        return [Piece(self.value(scope), join_all(scope.slots[slot].label for slot in self.slots))]

    def known(self, estimates: Estimates) -> bool:
        return not self.outside and all(estimates[slot].value is not UNKNOWN for slot in self.slots)


def fetch(scope: Scope, name: str, function: HostFunction, arguments: tuple[Any, ...]) -> Any:
    """A fact, which is fetched once for each decision."""

    def compute() -> Any:
        history = scope.history
        context = history.context() if history.context else RunContext(user=history.user, role=history.role)
        value = function(context, *arguments)
        if is_collection(value) and not isinstance(value, Mapping):
            return sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
        return value

    key = (name, *map(exact, arguments))
    if key not in scope.facts:
        try:
            scope.facts[key] = scope.history.fetch_fact(name, arguments, compute)
        except Exception as error:
            raise Unevaluable(f"the fact `{name}` raised {type(error).__name__}") from error
    return scope.facts[key]


def constant_members(term: Term) -> list[Any] | None:
    """The members of a term that is the same for every call, or None."""
    return flatten(term.constant[0]) if term.constant else None


def constant(value: Any, annotation: Any) -> Term:
    keys = frozenset(map(comparable, flatten(value)))
    return Term(lambda scope: value, annotation, keys=lambda scope: keys, constant=(value,), form=Form("constant"))


def list_of(members: Sequence[Term]) -> Term:
    annotation = list_type(*(member.annotation for member in members))
    if all(member.constant for member in members):
        return constant([value for member in members for value in member.constant], annotation)
    return Term(
        lambda scope: [member.value(scope) for member in members],
        annotation,
        tuple(dict.fromkeys(slot for member in members for slot in member.slots)),
        outside=any(member.outside for member in members),
        fragile=any(member.fragile for member in members),
        pieces=lambda scope: [piece for member in members for piece in member.labelled_pieces(scope)],
        doubted=lambda scope: set().union(*(member.doubted(scope) for member in members)),
        form=Form("list", tuple(members)),
    )


def slot_term(slot: str, annotation: Any) -> Term:
    """An argument or a loop variable."""
    return Term(
        lambda scope: scope.slots[slot].value,
        annotation,
        (slot,),
        pieces=lambda scope: pieces_of(slot, scope),
        form=Form("slot"),
    )


def pieces_of(slot: str, scope: Scope) -> list[Piece]:
    """The members of a list, tuple or set, or else the whole value. A vouch is for the whole, or for one member."""

    def is_vouched(value: Any) -> bool:
        return bool(scope.vouched) and exact(value) in scope.vouched

    given = scope.slots[slot]
    if isinstance(given, Piece):
        return [given]
    value, whole = given.value, is_vouched(given.value)
    if not isinstance(value, list | tuple | set | frozenset) or not value:
        return [Piece(value, given.label, vouched=whole)]
    # Validation may have dropped or reordered members, and then their labels no longer line up.
    labels = given.members if isinstance(value, list | tuple) else None
    if not labels or len(labels) != len(value):
        labels = (given.label,) * len(value)
    return [Piece(one, label, vouched=whole or is_vouched(one)) for one, label in zip(value, labels, strict=True)]


def list_type(*members: Any) -> Any:
    return list[signatures.union(members)]  # type: ignore[misc]
