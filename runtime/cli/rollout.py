"""`policy replay`, `runs shadow` and `runs rules`: what stored runs say of a policy."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from bactrian.cli import documents, options, terminal
from bactrian.cli.display import toned
from bactrian.cli.documents import Document
from bactrian.cli.errors import SetupError
from bactrian.cli.flags import read_settings
from bactrian.cli.loading import described_host
from bactrian.cli.stored import open_runs
from bactrian.grammar.diagnostics import counted
from bactrian.journal import kinds
from bactrian.journal.errors import StoreError
from bactrian.journal.ids import QuestionId
from bactrian.journal.journal import Journal
from bactrian.journal.store_protocol import Store
from bactrian.planning.prompts import PlannerPrompt
from bactrian.policies import Rule
from bactrian.policies.ledger import seconds
from bactrian.runs.candidate import Candidate, differs
from bactrian.runs.candidate_state import oldest_first
from bactrian.state.run_state import Setup
from bactrian.tools.registry import Toolbox

_Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="Only runs begun since a date, or in the last 90m, 24h or 7d.")
]
_Limit = Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the newest so many runs.")]
_ENDS = ("approved", "amended", "refused", "expired", "unanswered")


class _Selection:
    """The journals that the options name, oldest first."""

    def __init__(self, store: Store, since: str | None, limit: int | None) -> None:
        start = "" if since is None else _moment(since)
        self._store = store
        self.ids = [run.id for run in oldest_first(store) if not run.created or run.created >= start][-(limit or 0) :]
        self.unreadable: list[Document] = []

    def rows(self, read: Callable[[Journal], Iterable[Document]]) -> list[Document]:
        found: list[Document] = []
        for run_id in self.ids:
            try:
                found += list(read(Journal.read(self._store, run_id)))
            except StoreError as error:
                self.unreadable.append({"run": run_id, "problem": str(error)})
        return found

    def conclude(self, tally: str) -> None:
        for each in self.unreadable:
            terminal.write(f"{each['run']}  ", ("not read", "doubt"), f": {each['problem']}")
        unread = f"; {counted(len(self.unreadable), 'run')} could not be read" if self.unreadable else ""
        terminal.write((f"{counted(len(self.ids), 'run')}: {tally}{unread}", "strong"))


def _moment(text: str) -> str:
    try:
        age = seconds(text)
        moment = datetime.now(UTC) - timedelta(seconds=age) if age else datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SetupError(f"`--since {text}` is not a time", "write a date such as 2026-03-01, or 24h or 7d") from None
    return moment.isoformat(timespec="microseconds")


def replay_policy(
    context: typer.Context,
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The candidate policy.")],
    since: _Since = None,
    limit: _Limit = None,
    config: options.Config = None,
    tools: options.Tools = None,
    mcp: options.Mcp = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """List the stored calls that a candidate policy would have judged otherwise."""
    settings, runs = read_settings(context), open_runs(context)
    selection = _Selection(runs, since, limit)
    host = described_host(settings)
    with terminal.stdout_reserved():
        toolbox = Toolbox(host.tools, host.policy(new))
        candidate = Candidate(Setup(toolbox=toolbox, prompt=PlannerPrompt(None), store=runs, limits=settings.limits))
        rows = selection.rows(
            lambda journal: (
                {"run": journal.run_id, "call": str(key), **each} for key, each in candidate.compare(journal)
            )
        )
    changed, unjudged = _sorted_out(rows)
    same = len(rows) - len(changed) - len(unjudged)
    ok = not (changed or unjudged or selection.unreadable)
    if as_json:
        totals = {"runs": len(selection.ids), "calls": len(rows), "unchanged": same}
        documents.write(ok=ok, **totals, changed=changed, unjudged=unjudged, unreadable=selection.unreadable)
    else:
        show_comparisons([*changed, *unjudged])
        selection.conclude(f"{_tally(changed, unjudged)}, {same} unchanged")
    raise typer.Exit(0 if ok else 1)


def list_shadowed(
    context: typer.Context,
    since: _Since = None,
    limit: _Limit = None,
    config: options.Config = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """List the calls that a shadow policy judged otherwise."""
    selection = _Selection(open_runs(context), since, limit)
    changed, unjudged = _sorted_out(selection.rows(shadowed))
    if as_json:
        documents.write(runs=len(selection.ids), changed=changed, unjudged=unjudged, unreadable=selection.unreadable)
    else:
        show_comparisons([*changed, *unjudged])
        selection.conclude(_tally(changed, unjudged))


def shadowed(journal: Journal) -> list[Document]:
    return [{"run": journal.run_id, "call": each.key, **each.details} for each in journal.every(kinds.SHADOW)]


def _sorted_out(rows: list[Document]) -> tuple[list[Document], list[Document]]:
    """Those that differ, and the others that could not be judged."""
    changed = [row for row in rows if differs(row)]
    return changed, [row for row in rows if row["problem"] and not differs(row)]


def _tally(changed: list[Document], unjudged: list[Document]) -> str:
    moves = Counter(f"{row['old']['verdict']} to {row['new']['verdict']}" for row in changed)
    detail = f" ({', '.join(f'{number} {move}' for move, number in moves.most_common())})" if moves else ""
    return f"{counted(len(changed), 'call')} judged otherwise{detail}, {len(unjudged)} not judged"


def show_comparisons(rows: Iterable[Document]) -> None:
    for row in rows:
        place = f"{row['run']}  line {row['line']}  {row['tool']}{', as amended' if row['amended'] else ''}  "
        if not differs(row):
            terminal.write(place, ("not judged", "doubt"), f": {row['problem']}")
            continue
        terminal.write(place, toned(row["old"]["verdict"]), " -> ", toned(row["new"]["verdict"]))
        for side in ("old", "new"):
            terminal.write((f"    {side}: ", "faint"), _named(row[side]["rule"]))
        if row["problem"]:
            terminal.write(("    uncertain: ", "doubt"), row["problem"])


def _named(rule: Document | None) -> str:
    return str(Rule(**rule)) if rule else "no rule"


def rank_rules(
    context: typer.Context,
    since: _Since = None,
    limit: _Limit = None,
    config: options.Config = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Rank rules by how often they ask, with what people then answer."""
    selection = _Selection(open_runs(context), since, limit)
    rules: dict[str | None, Document] = {}
    for each in selection.rows(_questions):
        # A rule is known by its text, since editing a policy moves its lines.
        row = rules.setdefault(each["rule"] and each["rule"]["text"], dict.fromkeys(("asked", *_ENDS), 0))
        row |= {"rule": each["rule"], "asked": row["asked"] + 1, each["end"]: row[each["end"]] + 1}
    ranked = sorted(rules.values(), key=lambda row: (-row["asked"], -row["approved"]))
    if as_json:
        documents.write(runs=len(selection.ids), rules=ranked, unreadable=selection.unreadable)
        return
    if ranked:
        terminal.write(("  ".join(("asked", *_ENDS, "rule")), "faint"))
    for row in ranked:
        terminal.write(*(f"{row[name]:>{len(name)}}  " for name in ("asked", *_ENDS)), _named(row["rule"]))
    selection.conclude(counted(sum(row["asked"] for row in ranked), "question"))


def _questions(journal: Journal) -> Iterator[Document]:
    """Each approval that was asked for, once, with the rule that asked and how it ended."""
    rules: dict[str, Document | None] = {}
    questions: dict[tuple[str, int], Document] = {}
    latest: dict[str, Document] = {}
    for event in journal.events:
        if kinds.DECISION.matches(event) or kinds.PREVIEW.matches(event):
            rules[event.key] = event.details["rule"]
        elif kinds.ASK.matches(event) and not QuestionId.parse(event.key).attempt:
            asked = {"rule": rules.get(event.key), "end": "unanswered"}
            latest[event.key] = questions[event.key, event.details.get("revision", 0)] = asked
        elif kinds.ANSWER.matches(event) and event.key in latest:
            said = "amended" if "amended" in event.details else event.details["answer"]
            latest[event.key]["end"] = "approved" if said == "granted" else said
    return iter(questions.values())
