"""A run's settled output, as its journal has it.

Pieces are numbered through the whole run. An `output` event holds some of them, and a pause or the end holds all so
far. So events may overlap, and whoever reads them in order skips the pieces that it has had.
"""

from collections.abc import Sequence
from dataclasses import replace

from bactrian.interpreter.labels import join_all
from bactrian.interpreter.printing import Piece
from bactrian.journal import kinds
from bactrian.journal.events import Event
from bactrian.journal.records import label_fields, recorded_label
from bactrian.results import Run


def output_fields(start: int, pieces: Sequence[Piece]) -> kinds.OutputValues:
    labels = {label: number for number, label in enumerate(dict.fromkeys(label for _, label in pieces))}
    return {
        "start": start,
        "texts": [text for text, _ in pieces],
        "text_labels": [labels[label] for _, label in pieces],
        "labels": list(map(label_fields, labels)),
    }


def pieces_after(count: int, event: Event) -> list[Piece]:
    """What an event adds to the run's first `count` pieces."""
    if event.kind not in (kinds.OUTPUT, kinds.PAUSE, kinds.END):
        return []
    values = event.values
    labels, known = list(map(recorded_label, values["labels"])), count - values.get("start", 0)
    return [(text, labels[at]) for text, at in zip(values["texts"][known:], values["text_labels"][known:], strict=True)]


def settled_output(events: Sequence[Event]) -> list[Piece]:
    last_ending = next((at for at in reversed(range(len(events))) if kinds.is_ending(events[at])), 0)
    pieces: list[Piece] = []
    for event in events[last_ending:]:
        pieces += pieces_after(len(pieces), event)
    return pieces


def with_output(run: Run, settled: Sequence[Piece]) -> Run:
    """INVARIANT settled: a run that is cut short before it has printed something again does not take it back."""
    if not (missing := settled[len(run.pieces) :]):
        return run
    return replace(run, pieces=(*run.pieces, *missing), label=join_all([run.label, *{label for _, label in missing}]))
