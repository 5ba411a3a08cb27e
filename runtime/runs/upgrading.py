"""Builds a conversation's snapshot from its journals, when it has none or that is damaged.

A turn of an earlier release stored no variables. It names as its parent the turn that it began from, and is replayed
from there, once. If that fails, the variables that it may have changed are lost, and the conversation goes on.
"""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace

from bactrian.grammar import parse_plan
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.interpreter.analysis.resolve import Scopes
from bactrian.journal import kinds
from bactrian.journal.ids import FIRST_PLAN
from bactrian.journal.journal import Journal
from bactrian.journal.store_protocol import Store
from bactrian.planning.plans import was_redrafted
from bactrian.runs.archive import Archive
from bactrian.runs.settling import Bounds, changes_of, read_turn, settle
from bactrian.runs.snapshots import Changes, Snapshot, added_since, extended, joined
from bactrian.state.claims import old_claims

Replay = Callable[[Journal, Archive, Snapshot], Changes | None]
"""Gives None for a turn that no longer goes as it did."""
_EVERY_ROW = 2**31 - 1


def turns_of(store: Store, name: str) -> Iterator[tuple[str, Journal | None]]:
    for run in sorted(store.runs(conversation=name, limit=_EVERY_ROW), key=lambda run: run.created):
        yield run.id, read_turn(store, run.id)


def rebuild(store: Store, archive: Archive, bounds: Bounds, user: str | None, replay: Replay) -> Snapshot:
    head, empty = Snapshot(user=user), Snapshot(user=user).text()
    after: dict[str | None, str] = {}
    """For each replayed turn, the snapshot that it and its ancestors left."""
    waiting: dict[str, tuple[int, Snapshot]] = {}
    overlapping: list[tuple[int, Journal]] = []
    for run_id, turn in _parents_first(dict(turns_of(store, archive.name))):
        recall = turn and turn.find(kinds.RECALL)
        parent = turn.header.get("parent") if turn else None
        base, number = Snapshot.parse(after.get(parent, empty)), recall.values["number"] if recall else head.clock
        if turn and not recall and not turn.every(kinds.PLAN):
            after[run_id] = base.text()  # It never began.
        elif turn and not turn.ended:
            head.clock = max(head.clock, number) + 1
            if recall:
                head.open[run_id] = number, recall.values["snapshot"]
            else:
                waiting[run_id] = number, base
        else:
            changes = changes_of(turn) if recall or not turn else _replayed(turn, archive, base, replay)
            if turn is None:  # Its parent is not known.
                base = Snapshot.parse(head.text())
            for snapshot in (head, base):
                settle(archive, bounds, snapshot, number, turn, changes)
            after[run_id] = base.text()
        if waiting and turn and not recall:
            overlapping.append((number, turn))
    store.slots.put(archive.name, old_claims(overlapping))
    # The journals do not say when each turn was settled, so an open turn is taken to have missed every write.
    written = added_since(head.writes, 0)
    for run_id, (number, base) in waiting.items():
        base.unfinished, base.open = joined(base.unfinished, written), dict(head.open)
        head.open[run_id] = number, archive.add(base.text())
    return replace(head, writes=extended([], head.clock, written), unreported=head.lost)


def _parents_first(turns: dict[str, Journal | None]) -> Iterator[tuple[str, Journal | None]]:
    """The clocks of two machines may disagree on the order."""
    for run_id in list(turns):
        line: list[tuple[str, Journal | None]] = []
        ancestor: str | None = run_id
        while ancestor is not None and ancestor in turns:
            line.append((ancestor, turn := turns.pop(ancestor)))
            ancestor = turn.header.get("parent") if turn else None
        yield from reversed(line)


def _replayed(turn: Journal, archive: Archive, base: Snapshot, replay: Replay) -> Changes:
    ending = turn.find(kinds.END)
    if not (ending and ending.details["replayable"]) or turn.first.values["user"] != base.user:
        return Changes()
    return replay(turn, archive, base) or Changes(lost=_may_have_changed(turn, base))


def _may_have_changed(turn: Journal, base: Snapshot) -> list[str]:
    """By its first plan alone, since the names in a later one may have been chosen by data."""
    plan = turn.find(kinds.PLAN, FIRST_PLAN)
    if not plan or not plan.details["ok"] or was_redrafted(turn, FIRST_PLAN):
        return []
    try:
        tree = parse_plan(plan.values["source"] or "")
    except PlanSyntaxError:
        return []
    owners = (node.value for node in ast.walk(tree) if isinstance(node, ast.Attribute | ast.Subscript))
    reached = {node.id for node in owners if isinstance(node, ast.Name)} & set(base.told)
    return [name for name, each in Scopes(tree).module.variables.items() if each.bindings or name in reached]
