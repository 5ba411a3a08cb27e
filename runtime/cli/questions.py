"""Shows a person a call or a plan's question that waits for them, and takes their answer."""

import getpass
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from bactrian.cli import terminal
from bactrian.cli.errors import SetupError
from bactrian.forms import Field, spelled
from bactrian.interpreter.values.to_host import to_json
from bactrian.journal.responses import Amend, Answer, Vouch
from bactrian.policies.built_in import reserved
from bactrian.results import ApprovalRequest


def login_name() -> str:
    """Who answers at this terminal."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under a number that has no name.
        return "terminal"


def show_request(request: ApprovalRequest, *, err: bool = True) -> None:
    if request.schema is not None:
        _show_question(request, err=err)
        return
    call = f"`{request.tool}` (line {request.line})"
    if request.in_doubt:
        terminal.write(("!!! IN DOUBT !!!", "alarm"), (f" {call} MAY ALREADY HAVE HAPPENED", "bad"), err=err)
    elif request.wants_result:
        terminal.write(("Result needed", "doubt"), f" from the program that runs {call}", err=err)
    else:
        terminal.write(("Approval needed", "doubt"), f" for {call}", err=err)
    show_arguments(request, err=err)
    if request.in_doubt:
        warning = "It began, and its end was not seen. Find out whether it took effect before you answer."
        terminal.write("  ", (warning, "bad"), err=err)
    elif not request.wants_result:
        show_reason(request, err=err)


def show_arguments(request: ApprovalRequest, *, err: bool) -> None:
    """Nothing is cut, since an approval covers all of it. `repr` keeps a value from forging another line."""
    for name, value in request.arguments.items():
        if name == _endorsable(request):
            terminal.write("    ", (f"{name}, in full:", "strong"), err=err)
            terminal.quote(value, margin="    > ", err=err)
        else:
            terminal.write("    ", (f"{name} = ", "strong"), repr(to_json(value)), err=err)


def show_reason(request: ApprovalRequest, *, err: bool) -> None:
    terminal.write("  ", ("Why", "strong"), err=err)
    terminal.quote(request.reason, margin="    ", err=err)


def _show_question(request: ApprovalRequest, *, err: bool) -> None:
    field = _field(request)
    terminal.write(("Question", "doubt"), f" from the plan (line {request.line})", err=err)
    if request.untrusted:
        warning = " An outsider may have written it, or its choices. What you type will be trusted."
        terminal.write("  ", ("UNTRUSTED", "alarm"), (warning, "bad"), err=err)
    terminal.quote(request.arguments["question"], margin="    > ", err=err)
    for number, choice in enumerate(field.choices, 1):
        terminal.write((f"{number if field.numbered else '-':>5}  ", "strong"), spelled(choice), err=err)
    if field.kind == "json":
        terminal.write("    ", ("schema = ", "strong"), spelled(request.schema), err=err)
    # Beyond its first line, the reason says why the last answer did not fit.
    if request.untrusted or "\n" in request.reason:
        show_reason(request, err=err)


def take_answer(request: ApprovalRequest) -> Answer | None:
    """None if the person ends the input without one."""
    while line := terminal.ask_for_line(f"Your answer ({wanted(request)}):"):
        try:
            if line.strip() or _field(request).is_optional:
                return typed_answer(request, line.rstrip("\r\n"))
        except SetupError as error:
            terminal.write((str(error), "bad"), err=True)
        terminal.note("Ctrl-D leaves the question open.")
    return None


def typed_answer(request: ApprovalRequest, text: str) -> Answer:
    try:
        return Answer(_field(request).read(text))
    except ValueError as error:
        raise SetupError(str(error)) from None


def wanted(request: ApprovalRequest) -> str:
    return _field(request).wanted


def _field(request: ApprovalRequest) -> Field:
    return Field.of(request.schema or {})


def decide(request: ApprovalRequest, question: str | None = None, typed: str | None = None) -> bool | Vouch:
    """Anything but an answer on offer is a no. `typed` is an answer that the person has given already."""
    if request.in_doubt:
        return terminal.ask("Make this call ONCE MORE? Type `again` to do so:") == "again"
    question = question or f"Allow this call of `{request.tool}`?"
    if endorsable := _endorsable(request):
        help = "y: the text stays untrusted.  e: endorse it; all of it then counts as your own words."
        answer = typed or _offer(f"{question} [y/e/N]", help)
        if answer in ("e", "endorse"):
            return Vouch(request.arguments[endorsable])
    elif values := _vouchable(request):
        help = "y: this call only.  v: also vouch for one of its values, for the rest of the run."
        answer = typed or _offer(f"{question} [y/v/N]", help)
        if answer in ("v", "vouch"):
            return _choose(values) or decide(request, question)
    else:
        answer = typed or terminal.ask(f"{question} [y/N]")
    return answer in ("y", "yes")


def _offer(question: str, help: str) -> str:
    terminal.note(help)
    return terminal.ask(question)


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


def typed_amendment(request: ApprovalRequest, settings: Iterable[str]) -> Amend:
    """Each setting is `name=value`. What replaces text is taken as it is, and any other value is JSON."""
    changes: dict[str, Any] = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals or name not in request.arguments:
            known = ", ".join(f"`{each}`" for each in request.arguments) or "none"
            raise SetupError(f"{setting!r} is not NAME=VALUE for an argument of `{request.tool}`", f"it has {known}")
        if name in changes:
            raise SetupError(f"`{name}` is set twice")
        old = to_json(request.arguments[name])
        try:
            changes[name] = text if isinstance(old, str) else json.loads(text)
        except (ValueError, RecursionError):
            if old is not None:
                raise SetupError(f"{text!r} is no value for `{name}`", f"write JSON, like {spelled(old)}") from None
            changes[name] = text
    return Amend(**changes)


def _endorsable(request: ApprovalRequest) -> str | None:
    return row.endorsable if (row := reserved(request.tool)) else None
