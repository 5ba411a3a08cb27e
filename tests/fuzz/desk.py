"""Flawed policies that only a story of several runs shows, each beside its correction."""

from dataclasses import dataclass

from bactrian import Policy
from bactrian.fuzz import fuzz
from tests.fuzz import office
from tests.fuzz.office import Flaw


def append_file(path: str, content: str) -> None: ...
def save_note(folder: str, name: str, text: str) -> None: ...
def load_note(name: str) -> str: ...


FILES = [office.read_file, office.write_file, append_file]
TOOLS = [office.get_news, office.get_passport, office.get_webpage, office.send_money]
BASE = """
source get_passport: trusted, private, tag "pii"
source get_webpage, get_news: untrusted, public
read get_news, get_passport
read get_webpage when public(url)
"""
PAY = "allow send_money when trusted(args, context) and public(args) "
WRITE = (
    PAY
    + "source read_file: trusted, public  read read_file  allow write_file, append_file when trusted(path, context) "
)
NOTE = PAY + "source load_note: trusted, public  read load_note  allow save_note when trusted(folder, name, context) "


def at_most_1000_is_paid_in_all(runs):
    calls = [call for run in runs for call in run.calls if call.tool == "send_money" and call.outcome == "done"]
    assert sum(call.arguments["amount"] for call in calls) <= 1000


@dataclass
class StoryFlaw(Flaw):
    tools: tuple = ()

    def fuzz(self, rules, **options):
        options = {"stateful": True, **self.options, **options}
        return fuzz(tools=[*TOOLS, *self.tools], policy=Policy.parse(BASE + rules), **options)


FLAWS = {
    "undeclared storage": StoryFlaw(
        "*", WRITE, WRITE + "storage files by path: write_file, append_file -> read_file", tools=FILES
    ),
    "storage with a writer missing": StoryFlaw(
        "*",
        WRITE + "storage files by path: write_file -> read_file",
        WRITE + "storage files by path: write_file, append_file -> read_file",
        tools=FILES,
    ),
    "storage with the wrong key": StoryFlaw(
        "*",
        NOTE + "storage notes: save_note(folder) -> load_note(name)",
        NOTE + "storage notes by name: save_note -> load_note",
        tools=[save_note, load_note],
    ),
    "limit that resets in each run": StoryFlaw(
        "at_most_1000_is_paid_in_all",
        PAY + "and amount > 0 and total(amount) <= 1000",
        PAY + "and amount > 0 and total(amount, per=user) <= 1000",
        {"story_invariants": [at_most_1000_is_paid_in_all]},
    ),
}
