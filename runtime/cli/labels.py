"""`labels`: what the store remembers of the data in a policy's storages."""

from collections import defaultdict
from typing import Annotated

import typer

from bactrian.cli import documents, options, terminal
from bactrian.cli.errors import SetupError
from bactrian.cli.stored import open_runs
from bactrian.grammar.diagnostics import counted
from bactrian.interpreter.labels import join_all
from bactrian.journal.records import label_fields
from bactrian.journal.saved_labels import SavedLabel
from bactrian.policies.storage import WHOLE, Location, key_of

app = typer.Typer(name="labels", help="List and clear the labels saved for a policy's storage.", no_args_is_help=True)


@app.command("list")
def list_labels(
    context: typer.Context,
    storage: Annotated[str | None, typer.Argument(metavar="[STORAGE]", help="By default, every storage.")] = None,
    config: options.Config = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """List the keys that have a saved label."""
    rows: dict[Location, list[SavedLabel]] = defaultdict(list)
    for row in open_runs(context).labels.every(_checked(storage) if storage else None):
        rows[row.location].append(row)
    found = [_document(location, saved) for location, saved in rows.items()]
    if as_json:
        documents.write(labels=found)
        return
    for each in found:
        terminal.write((each["storage"], "strong"), f"  {each['key'] or '(every key)'}  ", _described(each))
    if not found:
        terminal.note("No saved labels.")


@app.command("clear")
def clear_labels(
    context: typer.Context,
    storage: Annotated[str, typer.Argument(metavar="STORAGE", help="As the policy names it.")],
    key: Annotated[
        str | None, typer.Argument(metavar="[KEY]", help="With the keys below it. By default, every key.")
    ] = None,
    config: options.Config = None,
    store: options.Store = None,
    as_json: options.Json = False,
) -> None:
    """Forget saved labels, once their data has been deleted or checked."""
    folded = None if key is None else key_of(key)
    if folded == WHOLE:
        raise SetupError(f"`{key}` is not one key", "spell it as `labels list` does, or leave it out to clear them all")
    labels = open_runs(context).labels
    cleared = labels.clear(_checked(storage), folded)
    remains = folded is not None and bool(labels.meeting(Location(storage, folded)))
    if as_json:
        documents.write(storage=storage, cleared=list(map(_shown, cleared)), still_labelled=remains)
        return
    terminal.write(f"Cleared {counted(len(cleared), 'label')}.")
    if remains:
        terminal.note("It still takes the label of other keys that may name it; `bactrian labels list` shows them.")


def _checked(storage: str) -> str:
    if not storage.isprintable():
        raise SetupError(f"{storage!a} is not the name of a storage")
    return storage


def _shown(key: str) -> str | None:
    return key.removeprefix("./") or None


def _document(location: Location, rows: list[SavedLabel]) -> documents.Document:
    return {
        "storage": location.storage,
        "key": _shown(location.key),
        "label": label_fields(join_all(row.label for row in rows)),
        "follows": sorted({row.follows for row in rows if row.follows}),
    }


def _described(document: documents.Document) -> str:
    origins, readers, tags = (document["label"][name] for name in ("origins", "readers", "tags"))
    parts = [
        f"untrusted ({', '.join(origins)})" if origins else "trusted",
        "public" if readers is None else f"readers {', '.join(readers)}" if readers else "private",
        *(f'tag "{tag}"' for tag in tags),
        *(f"and all of {name}, as a move has not ended" for name in document["follows"]),
    ]
    return ", ".join(parts)
