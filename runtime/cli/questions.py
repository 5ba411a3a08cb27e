"""Shows a person a call that waits for them, and takes their answer."""

import json
from contextlib import suppress
from typing import Any

from bactrian.cli import terminal
from bactrian.cli.errors import SetupError
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal.approvals import Vouch
from bactrian.policies.built_in import reserved
from bactrian.results import ApprovalRequest


def show_request(request: ApprovalRequest, *, err: bool = True) -> None:
    """Nothing is cut, since an approval covers all of it. `repr` keeps a value from forging another line."""
    call = f"`{request.tool}` (line {request.line})"
    if request.in_doubt:
        terminal.write(("!!! IN DOUBT !!!", "alarm"), (f" {call} MAY ALREADY HAVE HAPPENED", "bad"), err=err)
    else:
        terminal.write(("Approval needed", "doubt"), f" for {call}", err=err)
    for name, value in request.arguments.items():
        if name == _endorsable(request):
            terminal.write("    ", (f"{name}, in full:", "strong"), err=err)
            terminal.quote(value, margin="    > ", err=err)
        else:
            terminal.write("    ", (f"{name} = ", "strong"), repr(to_json(value)), err=err)
    if request.in_doubt:
        warning = "It began, and its end was not seen. Find out whether it took effect before you answer."
        terminal.write("  ", (warning, "bad"), err=err)
    else:
        terminal.write("  ", ("Why", "strong"), err=err)
        terminal.quote(request.reason, margin="    ", err=err)


def decide(request: ApprovalRequest) -> bool | Vouch:
    """Anything but an answer on offer is a no."""
    if request.in_doubt:
        return terminal.ask("Make this call ONCE MORE? Type `again` to do so:") == "again"
    values = _vouchable(request)
    question = f"Allow this call of `{request.tool}`?"
    if endorsable := _endorsable(request):
        terminal.note("y: the text stays untrusted.  e: endorse it; all of it then counts as your own words.")
        answer = terminal.ask(f"{question} [y/e/N]")
        if answer in ("e", "endorse"):
            return Vouch(request.arguments[endorsable])
    elif values:
        terminal.note("y: this call only.  v: also vouch for one of its values, for the rest of the run.")
        answer = terminal.ask(f"{question} [y/v/N]")
        if answer in ("v", "vouch"):
            return _choose(values) or decide(request)
    else:
        return terminal.confirm(question)
    return answer in ("y", "yes")


def _choose(values: list[tuple[str, Any]]) -> Vouch | None:
    numbered = {str(number): each for number, each in enumerate(values, 1)}
    for number, (name, value) in numbered.items():
        terminal.write((f"{number:>4}  ", "strong"), f"{name} = {value!r}", err=True)
    chosen = numbered.get(terminal.ask("Which value do you trust? [number, or Enter to go back]"))
    return Vouch(chosen[1]) if chosen else None


def _vouchable(request: ApprovalRequest) -> list[tuple[str, Any]]:
    values: list[tuple[str, Any]] = []
    for name, argument in request.arguments.items():
        if isinstance(plain := to_json(argument), list):
            values += [(f"{name}[{index}]", member) for index, member in enumerate(plain)]
        elif plain is not None:
            values.append((name, plain))
    return values


def typed_vouch(request: ApprovalRequest, text: str) -> Vouch:
    """`text` is one of the call's values, as it is or as JSON."""
    values = [*(value for _, value in _vouchable(request)), *map(to_json, request.arguments.values())]
    readings = [text]
    with suppress(ValueError, RecursionError):
        readings.append(json.loads(text))
    for reading in readings:
        if any(type(value) is type(reading) and value == reading for value in values):
            return Vouch(reading)
    raise SetupError(f"{text!r} is not a value of this call", "vouch for a whole argument, or for one member of a list")


def _endorsable(request: ApprovalRequest) -> str | None:
    return row.endorsable if (row := reserved(request.tool)) else None
