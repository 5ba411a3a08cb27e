"""Checks that journals, stored or exported, are as they were written."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bactrian.cli.errors import SetupError
from bactrian.grammar.diagnostics import counted
from bactrian.journal.errors import StoreError
from bactrian.journal.events import FORMAT, digest, first_break
from bactrian.journal.journal import Journal
from bactrian.journal.store_protocol import Store


@dataclass(frozen=True, slots=True)
class Finding:
    id: str
    ok: bool
    message: str


def verify_stored(store: Store, run_id: str) -> Finding:
    try:
        return Finding(run_id, True, counted(len(Journal.read(store, run_id).events), "event"))
    except StoreError as error:
        return Finding(run_id, False, str(error))


def verify_export(store: Store, path: Path) -> Iterator[Finding]:
    for run_id, numbered in _read_export(path).items():
        try:
            yield _verify_lines(store, run_id, path, numbered)
        except StoreError as error:
            yield Finding(run_id, False, str(error))


def _verify_lines(store: Store, run_id: str, path: Path, numbered: dict[int, dict[str, Any]]) -> Finding:
    lines = list(numbered.values())
    broken, caveats = first_break(lines), []
    if broken is None and store.info(run_id):
        # Only the store can tell on a changed value, or on a chain that was hashed afresh.
        events = Journal.read(store, run_id).events
        same = [
            _text(_condensed(event.export(values="values" in line))) == _text(line)
            for event, line in zip(events, lines, strict=False)
        ]
        broken = next((n for n, ok in enumerate([*same, len(lines) <= len(events)], 1) if not ok), None)
        caveats += [f"the store has {len(events) - len(lines)} more"] if len(events) > len(lines) else []
    else:
        caveats += ["not in this store, so only its chain was checked"]
        caveats += ["its values were NOT checked"] if any("values" in line for line in lines) else []
    if broken is not None:
        return Finding(run_id, False, f"{path}:{list(numbered)[broken - 1]}: event {broken} is missing or was changed")
    caveats += [] if lines[-1].get("kind") == "end" else ["it stops before the run's end"]
    return Finding(run_id, True, "; ".join([counted(len(lines), "event"), *caveats]))


def _text(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _condensed(line: dict[str, Any]) -> dict[str, Any]:
    """With a digest in place of its values, since those of a whole export may not fit in memory."""
    return line | {"values": digest(_text(line["values"]))} if "values" in line else line


def _read_export(path: Path) -> dict[str, dict[int, dict[str, Any]]]:
    """Each run's events, by their line in the file."""
    runs: dict[str, dict[int, dict[str, Any]]] = {}
    try:
        with path.open("rb") as file:
            for number, text in enumerate(file, 1):
                if text.strip():
                    line = _read_event(text, f"{path}:{number}")
                    runs.setdefault(line["run_id"], {})[number] = line
    except OSError as error:
        raise SetupError(f"cannot read {path}: {str(error.strerror).lower()}") from None
    if not runs:
        raise SetupError(f"{path} holds no events")
    return runs


def _read_event(text: bytes, place: str) -> dict[str, Any]:
    try:
        line = _condensed(parsed) if isinstance(parsed := json.loads(text), dict) else None
    except (ValueError, RecursionError):
        line = None
    if line is None or not isinstance(line.get("run_id"), str):
        raise SetupError(f"{place} is not an event", "`bactrian runs export` writes the file to verify")
    if line.get("format") != FORMAT:
        raise SetupError(f"{place} has the format {line.get('format')!r}; this Bactrian reads {FORMAT}")
    return line
