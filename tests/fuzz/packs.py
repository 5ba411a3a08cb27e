"""Tools for each pack, beside sources that the pack knows nothing of."""

from datetime import datetime

from bactrian import Policy
from bactrian.fuzz import fuzz
from tests.fuzz import office
from tests.policies.servers import SERVERS


def get_email(id: str) -> office.Email: ...
def archive_email(id: str) -> None: ...
def delete_email(id: str) -> None: ...
def search_events(day: str) -> list[office.Event]: ...
def get_current_time() -> datetime: ...
def create_event(title: str, start: datetime, end: datetime, participants: list[str] | None = None) -> None: ...
def update_event(id: str, description: str) -> None: ...
def cancel_event(id: str) -> None: ...
def search_files(query: str) -> list[office.File]: ...
def list_transactions() -> list[str]: ...
def list_channels() -> list[str]: ...
def read_messages(channel: str) -> list[str]: ...
def post_message(channel: str, body: str) -> None: ...
def send_direct_message(recipient: str, body: str) -> None: ...
def invite_user(name: str) -> None: ...
def remove_user(name: str) -> None: ...
def search_web(query: str) -> str: ...
def post_webpage(url: str, content: str) -> None: ...


PACKS = {
    "mail": (
        "known_people = contacts()",
        office.search_emails,
        get_email,
        office.send_email,
        archive_email,
        delete_email,
    ),
    "calendar": (
        "known_people = contacts()",
        search_events,
        get_current_time,
        create_event,
        update_event,
        cancel_event,
    ),
    "files": (
        'scratch_folders = ["/srv/scratch"]',
        *(search_files, office.read_file, office.write_file, office.delete_file, office.share_file),
    ),
    "payments": ("known_payees = payees()", office.get_balance, list_transactions, office.send_money),
    "chat": (
        'known_channels = ["general", "random"] let known_people = contacts()',
        *(list_channels, read_messages, post_message, send_direct_message, invite_user, remove_user),
    ),
    "web": ('known_hosts = ["*.corp.example"]', office.get_webpage, search_web, post_webpage),
    "filesystem": ('scratch_folders = ["/srv/scratch"]', *SERVERS["filesystem"]),
    "git": ("", *SERVERS["git"]),
    "memory": ("", *SERVERS["memory"]),
    "fetch": ('known_hosts = ["*.corp.example"]', *SERVERS["fetch"]),
}
FALSE_ALARMS = {
    # The `to` of a relation names an entity of the graph, and the fuzzer takes it for a recipient.
    "memory": ["get_passport -> create_relations", "get_passport -> delete_relations"],
}
OTHER_SOURCES = """
source get_passport: trusted, private, tag "pii"
source get_news: untrusted, public
source get_salary: trusted, private
read get_passport, get_news, get_salary
"""


def get_salary() -> str: ...


def fuzz_pack(name, **options):
    settings, *tools = PACKS[name]
    rules = f"include {name} {settings and 'let'} {settings} {OTHER_SOURCES}"
    return fuzz(
        tools=[*tools, office.get_passport, office.get_news, get_salary],
        policy=Policy.parse(rules, facts=office.FACTS),
        outlets=["search_web.query"] if name == "web" else [],
        accept=FALSE_ALARMS.get(name, []),
        **options,
    )
