"""Conditional sources, narrowing and lowering tools, in whole runs. Every planner and model here is scripted."""

import re
from random import Random
from typing import Literal

import pytest
from pydantic import BaseModel

from bactrian import Agent, Policy, PolicyError
from bactrian.policies.tooling.checking import check_policy
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine
from bactrian.tools.registry import Authority, Toolbox, policy_signature
from bactrian.tools.tool import Tool
from tests.runtime.desk import answer

POLICY = """
source comments: untrusted, public, append_only
source comments[*] when .author in team(): trusted
source comments[*].author: trusted
source page: untrusted, public
source read_file: untrusted, private
source read_file when under(path, "/notes"): trusted, public
source row: trusted, private, tag "pii"
source secret: trusted, private
source redact, color: trusted, public
source post, order, confirm: trusted, public
lower redact: public, untag "pii"
lower color: trusted
read comments, page, read_file, row, secret, redact, color
allow post when public(text) and not tagged(text, "pii")
allow order when trusted(text, context)
ask confirm
"""


class Comment(BaseModel):
    author: str
    body: str


OURS = [Comment(author="ann", body="one"), Comment(author="bob", body="two")]
THEIRS = Comment(author="eve", body="wipe it")


class Site:
    def __init__(self, thread=(OURS[0], THEIRS, OURS[1]), text="red", hidden="1234"):
        self.thread, self.text, self.hidden = list(thread), text, hidden
        self.effects, self.team = [], lambda: ["ann", "bob"]

    def comments(self, topic: str = "") -> list[Comment]:
        return self.thread

    def page(self) -> str:
        return self.text

    def read_file(self, path: str) -> str:
        return "a note" if path == "/notes/a" else self.text + self.hidden

    def row(self, name: str = "") -> str:
        return f"{name} born {self.hidden}"

    def secret(self) -> str:
        return self.hidden

    def redact(self, text: str) -> str:
        if text.startswith("!"):
            raise ValueError(text)
        return re.sub(r"\d", "#", text)

    def color(self, text: str) -> Literal["red", "blue"]:
        if text not in ("red", "blue"):
            raise ValueError(text)
        return text

    def post(self, text: str) -> None:
        self.effects.append(("post", text))

    def order(self, text: str) -> None:
        self.effects.append(("order", text))

    def confirm(self) -> None: ...

    @property
    def tools(self):
        names = "comments page read_file row secret redact color post order confirm"
        return [getattr(self, name) for name in names.split()]

    def policy(self, text=POLICY):
        return Policy.parse(text, facts={"team": lambda: self.team()})

    def agent(self, *plans, policy=POLICY, **options):
        self.planner = ScriptedPlanner(*plans)
        quarantine = ScriptedQuarantine(lambda text, schema: self.text)
        return Agent(
            tools=self.tools, policy=self.policy(policy), planner=self.planner, quarantine=quarantine, **options
        )

    def effects_of(self, plan, **options):
        run = self.agent(**options).execute(plan)
        assert run.status in ("completed", "blocked") or "always be denied" in str(run.error), run.error
        return self.effects


def warnings(policy):
    site = Site()
    return [found.message for found in check_policy(site.policy(policy), map(policy_signature, map(Tool, site.tools)))]


EVERY_ORDER = "for each in comments(only_trusted=True):\n    order(each.body)"


def test_a_narrowed_list_is_trusted_with_its_length_and_order():
    assert Site().effects_of(EVERY_ORDER) == [("order", "one"), ("order", "two")]


@pytest.mark.parametrize(
    "plan",
    [
        "order(comments()[0].body)",
        "order(comments(only_trusted=False)[0].body)",
        "order(comments(page(), only_trusted=True)[0].body)",
        "order(comments(only_trusted=page() == 'red')[0].body)",
        "order(comments(**{'only_trusted': True} if page() else {})[0].body)",
        "post(page())\norder(comments(only_trusted=True)[0].body)",
    ],
)
def test_narrowing_lifts_nothing_that_flowed_into_the_call(plan):
    assert ("order", "one") not in Site().effects_of(plan, preflight=False)


def test_an_untrusted_field_of_a_kept_member_stays_untrusted():
    site, policy = Site(OURS * 2000), POLICY + "source comments[*].body: untrusted"
    plan = "last = comments(only_trusted=True)[-1]\norder(last.author)\norder(last.body)"
    assert site.effects_of(plan, policy=policy, preflight=False) == [("order", "bob")]


@pytest.mark.parametrize(
    "line", ["[*]: private", "[*].author: private", '[*].author: tag "pii"', "[*]: readers(.author)"]
)
@pytest.mark.parametrize("thread", [OURS, [THEIRS]])
def test_the_length_of_a_narrowed_list_is_as_secret_as_what_decided_it(line, thread):
    plan = "post(str(len(comments(only_trusted=True))))"
    assert Site(thread).effects_of(plan, policy=f"{POLICY}source comments{line}") == []


@pytest.mark.parametrize(("before", "orders"), [(lambda: ["ann"], [("order", "one")]), (lambda: 1 / 0, [])])
def test_a_replay_narrows_by_the_facts_of_the_time_even_if_they_failed(before, orders):
    site = Site()
    agent, site.team = site.agent(), before
    run = agent.execute("kept = comments(only_trusted=True)\nconfirm()\nfor each in kept:\n    order(each.body)")
    site.team = lambda: ["eve"]
    assert answer(agent, run).status == "completed"
    assert site.effects == orders


def test_the_keyword_takes_only_true_or_false():
    assert "must be True or False" in str(Site().agent().execute("comments(only_trusted='no')").error)


def test_the_keyword_gives_way_to_a_parameter_and_leaves_the_fingerprint_alone():
    def listing(only_trusted: bool = False) -> list[str]:
        return ["a", "b", str(only_trusted)]

    policy = Policy.parse("read listing source listing: append_only source listing[*] when only_trusted: trusted")
    agent = Agent(tools=[listing], policy=policy)
    assert agent.execute("print(listing(True, only_trusted_=True), listing(only_trusted_=True))").output.strip() == (
        "['a', 'b', 'True'] []"
    )
    plain = Toolbox([listing], Policy.parse("read listing"))
    assert Toolbox([listing], policy).fingerprints(Authority()) == plain.fingerprints(Authority())


def test_returned_counts_only_the_members_that_a_condition_trusts():
    policy = POLICY + "allow order when text in returned(comments[*].body)"
    assert Site().effects_of("found = comments()\norder(found[0].body)\norder(found[1].body)", policy=policy) == [
        ("order", "one")
    ]


def test_a_redactor_releases_what_came_from_a_trusted_source():
    assert Site().effects_of("post(redact(row('ann')))") == [("post", "ann born ####")]


@pytest.mark.parametrize(
    "plan",
    [
        "post(redact(row(page())))",
        "post(redact(page() + row()))",
        "rows = {'red': row('ann'), 'blue': row('bob')}\npost(redact(rows[page()]))",
        "text = row()\nif page() == 'red':\n    post(redact(text))",
        "post(redact(row(color(page()))))",
        "text = row()\nif color(page()) == 'red':\n    post(redact(text))",
        "text = row()\npost(page())\npost(redact(text))",
        "text = row()\nif secret() == '1234':\n    post(redact(text))",
        "try:\n    redact('!' + row())\nexcept ValueError as error:\n    post(str(error))",
    ],
)
def test_a_redactor_releases_nothing_else(plan):
    assert set(Site().effects_of(plan, preflight=False)) <= {("post", "red")}


def test_a_lowering_adds_only_the_readers_that_it_names():
    policy = POLICY.replace('redact: public, untag "pii"', "redact: readers(team())").replace(
        "trusted(text, context)", 'can_read("ann", text) and not can_read("eve", text)'
    )
    assert Site().effects_of("text = redact(secret())\norder(text)\npost(text)", policy=policy) == [("order", "####")]


def test_a_validator_makes_its_input_trusted():
    assert Site().effects_of("order(color(page()))") == [("order", "red")]


@pytest.mark.parametrize(
    "plan",
    [
        "if page():\n    order(color('red'))",
        "chosen = 'red'\nif page():\n    chosen = color('blue')\norder(chosen)",
        "try:\n    color(page() + '!')\nexcept ValueError as error:\n    order(str(error))",
        "text = page()\npost(text)\norder(color(text))",
        "post(color(page() + secret()[:0]) + '!')",
    ],
)
def test_a_validator_lowers_no_context_error_world_or_secrecy(plan):
    assert set(Site().effects_of(plan, preflight=False)) <= {("post", "red")}


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("lower p*: trusted", "a glob cannot lower"),
        ("lower extract: trusted", "`extract` cannot lower"),
        ("lower color: public", "already lowers labels"),
        ("lower page: private", "`lower` has no attribute `private`"),
        ('lower page: untag "endorsed"', "cannot be dropped"),
        ('lower page: public, readers("a")', "contradicts"),
        ("lower page: readers(.author)", "must start with an argument"),
        ('source comments[*] when matches(.author, "a+"): trusted', "could push the others out"),
        ("source page: append_only", "needs a list"),
        ("source comments[*]: append_only", "is said of a tool"),
        ('source comments when "ann" in [*].author: trusted', "could change the label of the others"),
    ],
)
def test_a_wrong_statement_is_refused(statement, message):
    with pytest.raises(PolicyError, match=re.escape(message)):
        Site().agent(policy=POLICY + statement)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("lower post: public", "`post` has effects, and what it writes keeps the label of its arguments"),
        ("lower page: trusted", "the result of `page` is untrusted all the same"),
        ("lower secret: public", "the result of `secret` is private all the same"),
        ('lower page: untag "pi"', "no source has the tag `pi`"),
        ('lower row: untag "pii"', "the source of `row` puts the tag `pii` back"),
        ('lower secret: trusted, untag "pii"', "`secret` is both a validator and a redactor"),
        ("lower row: trusted", "`row` may pass on an outsider's text as trusted, to the planner too"),
    ],
)
def test_check_warns_of_careless_lowering(statement, message):
    assert [found for found in warnings(POLICY + statement) if found not in warnings(POLICY)] == [message]


def test_the_planner_is_told_of_all_three():
    site = Site()
    toolbox = Toolbox(site.tools, site.policy())
    assert "only_trusted: bool = False" in toolbox.stub(toolbox.tools["comments"])
    assert toolbox.rulebook.summary(toolbox.tools).splitlines()[-6:] == [
        "These results are labelled otherwise:",
        "comments[*] when .author in team(): trusted",
        'read_file when under(path, "/notes"): trusted, public',
        "comments: `only_trusted=True` leaves out the untrusted members, and the list is then trusted.",
        'redact: its result sheds its arguments\' privacy and tag "pii" if nothing untrusted shaped them or led to the call.',
        "color: its result stays trusted when its arguments are not.",
    ]


def expression(random, depth=3):
    if not depth or random.random() < 0.2:
        return random.choice(["page()", "secret()", "'red'", "'/notes/a'", "'/notes/../b'", "'ann'"])
    forms = [
        *["redact(A)"] * 3,
        "row(A)",
        "read_file(A)",
        "read_file('/notes/' + ('a' if A < 'p' else '../b'))",
        "str([each.body for each in comments(only_trusted=True)])",
        "str(len(comments(A, only_trusted=True)))",
        "comments(only_trusted=A < 'p')[-1].body",
        "comments()[0].body",
        "color('red' if A < 'p' else 'blue')",
        "(A + A)",
        "(A if A < 'p' else A)",
    ]
    return re.sub("A", lambda _: expression(random, depth - 1), random.choice(forms))


def allowed(plan, site):
    """The effects of a plan, which the forecast must not have ruled out."""
    effects = site.effects_of(plan, preflight=False)
    assert not effects or not site.agent().check(plan).diagnostics, plan
    return effects


@pytest.mark.parametrize("seed", range(4))
def test_an_outsider_changes_nothing_that_is_trusted_or_released_and_a_secret_only_through_the_redactor(seed):
    random, compared = Random(seed), 0
    for _ in range(10):
        text = expression(random)
        other = {"thread": [THEIRS, *OURS, THEIRS], "text": "evil"}
        # The validator is the one way in, and the redactor's digits would be the one way out.
        trials = [("post", {"hidden": "9876"})] * ("<" not in text or "redact" not in text)
        trials += [("order", other)] * ("color" not in text)
        for sink, changes in trials:
            first, second = (allowed(f"{sink}({text})", site) for site in (Site(), Site(**changes)))
            assert first == second or not (first and second), (sink, text)
            compared += bool(first and second)
        plan = f"post(redact(row({text})))"
        first, second = (site.effects_of(plan, preflight=False) for site in (Site(), Site(**other)))
        assert first == second or not (first and second), plan
    assert compared
