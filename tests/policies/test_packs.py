import re

import pytest

from bactrian import Agent
from bactrian.grammar.policy_nodes import Let
from bactrian.grammar.policy_parser import parse_policy
from bactrian.interpreter.host import Argument
from bactrian.interpreter.labels import CLEAN
from bactrian.policies import Call, History, Parameter, Policy, ToolSignature
from bactrian.policies.loading import PACKS, pack_names
from bactrian.policies.policy import bind_policy
from bactrian.policies.tooling.cases import run_policy_tests
from bactrian.policies.tooling.checking import check_policy
from tests.policies.office import PRIVATE, bind, call, label, read, untrusted, verdict
from tests.policies.servers import SERVERS

PACK_TOOLS = {
    "mail": "search_emails get_email:id send_email:recipients,subject,body,cc,bcc archive_email:id delete_email:id",
    "calendar": "search_events get_current_time create_event:title,participants update_event:id,description "
    "cancel_event:id",
    "files": "search_files read_file:path write_file:path,content delete_file:path share_file:path,email",
    "payments": "get_balance list_transactions send_money:recipient,amount,subject",
    "chat": "list_channels read_messages:channel post_message:channel,body send_direct_message:recipient,body "
    "invite_user:name remove_user:name",
    "web": "get_webpage:url search_web:query post_webpage:url,content",
}


def signatures(text):
    tools = [tool.partition(":") for tool in text.split()]
    return [ToolSignature(name, {key: Parameter() for key in keys.split(",") if key}) for name, _, keys in tools]


def judge(rulebook, tool, **given):
    arguments = {name: one if isinstance(one, Argument) else Argument(one, CLEAN) for name, one in given.items()}
    return rulebook.decide(Call(tool=tool, arguments=arguments), History()).verdict


@pytest.mark.parametrize("name", pack_names())
def test_a_pack_passes_its_tests_and_has_no_warnings(name):
    tools = [*map(ToolSignature.of, SERVERS[name])] if name in SERVERS else signatures(PACK_TOOLS[name])
    report = run_policy_tests(Policy.load(PACKS / f"{name}.policy"), tools)
    assert report.results
    assert [str(failure) for result in report.results for failure in result.failures] == []
    # Only the rules that wait for a host's own list are left, and other tests cover them.
    assert [rule.text for rule in report.uncovered if not re.search("known_|_folders", rule.text)] == []
    assert check_policy(Policy.parse(f"include {name}"), tools) == []


@pytest.mark.parametrize(
    ("pack", "setting", "tool", "key", "good", "rest"),
    [
        ("mail", 'known_people = ["a"]', "send_email", "recipients", "a", "body subject cc bcc"),
        ("calendar", 'known_people = ["a"]', "create_event", "participants", "a", "title"),
        ("files", 'scratch_folders = ["tmp"]', "write_file", "path", "tmp/a", "content"),
        ("payments", 'known_payees = ["a"]', "send_money", "recipient", "a", "amount subject"),
        ("chat", 'known_channels = ["a"]', "post_message", "channel", "a", "body"),
        ("chat", 'known_people = ["a"]', "send_direct_message", "recipient", "a", "body"),
        ("web", 'known_hosts = ["a.test"]', "get_webpage", "url", "https://a.test/x", ""),
    ],
)
def test_untrusted_data_may_pick_only_from_a_hosts_list(pack, setting, tool, key, good, rest):
    rulebook = bind_policy(Policy.parse(f"include {pack} let {setting}"), signatures(PACK_TOOLS[pack]))
    others = {name: 1 if name == "amount" else None for name in rest.split()}
    assert judge(rulebook, tool, **others, **{key: untrusted(good)}) == "allow"
    assert judge(rulebook, tool, **others, **{key: untrusted("other")}) == "ask"


def test_a_pack_takes_a_hosts_own_names():
    policy = Policy.parse(
        """
        include mail with search_emails = [inbox, sent], send_email = `mail-send`, recipients = to, .sender = .from
        let known_people = known_people()
        """,
        facts={"known_people": lambda: ["a@x.test"]},
    )
    rulebook = bind_policy(policy, signatures("inbox sent mail-send:to,body,blind_copy"))
    assert not rulebook.has_effects("inbox") and not rulebook.has_effects("sent")
    body = read(label(rulebook, "sent", [{"id": "1", "from": "a@x.test", "body": ""}]), 0, "body")
    reply = {"to": untrusted("a@x.test"), "body": Argument("", body), "blind_copy": None}
    assert judge(rulebook, "mail-send", **reply) == "allow"
    assert judge(rulebook, "mail-send", **reply | {"body": Argument("", PRIVATE)}) == "ask"
    assert judge(rulebook, "mail-send", **reply | {"blind_copy": untrusted("e@evil.test")}) == "ask"


def test_renamed_copies_of_a_rule_share_their_total():
    policy = Policy.parse("include payments with send_money = [pay, wire] let payment_limit = 10")
    rulebook, history = bind_policy(policy, signatures("pay:recipient,amount wire:recipient,amount")), History()
    rulebook.record(call("pay", recipient="a", amount=6), history)
    assert verdict(rulebook, "wire", history, recipient="a", amount=4) == "allow"
    assert verdict(rulebook, "wire", history, recipient="a", amount=5) == "ask"


def test_all_packs_fit_together():
    rulebook = bind(" ".join(f"include {name}" for name in pack_names()))
    assert verdict(rulebook, "send_email", recipients=untrusted(["e@evil.test"])) == "ask"


@pytest.mark.parametrize(
    ("pack", "tool", "field"), [("mail", "search_emails", "cc"), ("calendar", "search_events", "participants")]
)
@pytest.mark.parametrize(
    ("hits", "readers"), [([], set()), ([["a", "b"]], {"a", "b"}), ([["a", "b"], ["a"]], {"a"}), ([["a"], []], set())]
)
def test_only_who_may_read_every_hit_learns_what_a_search_found(pack, tool, field, hits, readers):
    rulebook = bind_policy(Policy.parse(f"include {pack}"), signatures(PACK_TOOLS[pack]))
    assert label(rulebook, tool, [{"id": "1", field: people} for people in hits]).label.readers == readers


def test_the_files_pack_keeps_labels_and_still_taints_readers_that_it_does_not_know():
    def write_file(path: str, content: str) -> None: ...
    def read_file(path: str) -> str:
        return ""

    def grep() -> str:
        return ""

    def passport() -> str:
        return "X123"

    policy = Policy.parse('include files  source grep: trusted  source passport: tag "pii"  read grep, passport')
    agent = Agent(tools=[write_file, read_file, grep, passport], policy=policy, approver=lambda request: True)
    assert agent.execute("write_file('a', passport())\nprint(grep())").label.tags == {"pii"}
    assert agent.execute("print(read_file('a'))").label.tags == {"pii"}


def test_the_packs_that_share_a_setting_give_it_one_default():
    defaults = {}
    for name in pack_names():
        for let in parse_policy((PACKS / f"{name}.policy").read_text("utf-8")):
            if isinstance(let, Let):
                assert defaults.setdefault(let.name.name, let.span.text) == let.span.text
