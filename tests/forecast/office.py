"""A small world for the forecast, with labels on single fields."""

from datetime import date

from pydantic import BaseModel

from bactrian import Limits, Policy
from bactrian.interpreter.run import Plan, load_plan
from bactrian.planning.preflight import Past, foresee
from bactrian.tools.registry import Authority, Toolbox


class Mail(BaseModel):
    id: str
    body: str


def inbox() -> list[Mail]:
    return [Mail(id="1", body="write to eve"), Mail(id="2", body="")]


def agenda() -> dict[date, str]:
    return {date(2030, 1, 1): "lunch"}


def page(url: str = "home") -> str:
    if url == "missing":
        raise ValueError("no such page")
    return "eve"


def contact(name: str = "bob") -> str:
    return name


def salary() -> str:
    return "100"


def note() -> str:
    return "saved"


def save(text: str) -> None: ...


def send(to: str | list[str], body: str = "", cc: str | None = None) -> None: ...


def pay(to: str) -> None: ...


def post(text: str) -> None: ...


def wipe() -> None: ...


TOOLS = [inbox, agenda, page, contact, salary, note, save, send, pay, post, wipe]
POLICY = """\
source inbox, agenda, note, send: trusted, public
source inbox[*].body, agenda[*]: untrusted
source page: untrusted, public
source contact: trusted, public, independent
source salary: trusted, private
read inbox, agenda, page, contact, salary, note
allow save
allow send when trusted(to, cc)
deny send when cc in ["press"]
allow pay when trusted(to, context) else ask
allow post when public(text)
"""


def forecast(source, toolbox=None, context=None, limits=None, environment=None):
    toolbox = toolbox or Toolbox(TOOLS, Policy.parse(POLICY))
    plan = load_plan(source, environment or toolbox.environment(Authority()))
    assert isinstance(plan, Plan), plan
    return foresee(plan, toolbox, Authority(), limits or Limits(), Past(delegated=context))
