import pytest

from bactrian import Agent, Limits, Policy
from bactrian.policies.definitions import FUNCTIONS
from bactrian.policies.summary import GLOSSARY
from bactrian.testing import ScriptedPlanner, ScriptedQuarantine
from tests.policies.office import bind


def told(policy, *tools, role=None, **facts):
    return bind(policy, **facts).summary(tools or ["act"], role).splitlines()


def lets(lines):
    return [line for line in lines if line.startswith("let ")]


def explained(lines):
    return {word for word, meaning in GLOSSARY.items() if meaning in lines}


def test_a_policy_that_restricts_nothing_says_nothing():
    assert told("allow act  allow act when trusted(target) else ask") == []


def test_tools_with_the_same_rules_share_a_line():
    lines = told("ask act, refund  deny refund when amount > 5  ask buy", "act", "refund", "buy")
    assert lines[:2] == ["act, buy: ask", "refund: ask; deny when amount > 5"]


def test_lets_are_defined_as_deep_as_the_shown_rules_use_them():
    policy = """
        role clerk
        let repo = "/srv/repo"  # a comment
        let inside(place) = under(place, repo)
        let unused = 1
        let for_clerks = 2
        let for_another_tool = 3
        allow move_file when inside(path) and inside(source)
        deny move_file for clerk when len(path) > for_clerks
        allow refund when amount < for_another_tool
    """
    lines = told(policy, "move_file")
    assert lets(lines) == ["let inside(place) = under(place, repo)", 'let repo = "/srv/repo"']
    assert explained(lines) == {"under"}
    assert "let for_clerks = 2" in told(policy, "move_file", role="clerk")


@pytest.mark.parametrize(
    "rule",
    [
        "allow act when all(trusted(hidden) for hidden in target)",
        "let fine(hidden) = trusted(hidden)  allow act when fine(target)",
        'let target = "secret"  allow act when trusted(`target`)',
        'let refund = "secret"  allow act when after(refund)',
        "allow act when target in hidden()",
    ],
)
def test_a_name_that_only_looks_like_a_let_does_not_show_it(rule):
    assert "secret" not in "\n".join(told(f'let hidden = "secret"  {rule}', hidden=list))


def test_the_hosts_let_is_shown_in_place_of_a_packs():
    lines = told("include payments  let payment_limit = 50", "send_money")
    assert [line for line in lets(lines) if "payment_limit" in line] == ["let payment_limit = 50"]


def test_a_very_long_let_is_cut_short():
    (line,) = lets(told(f"let many = {list(range(5000))}  allow refund when amount in many", "refund"))
    assert len(line) < 700 and line.endswith("(cut short)")


def test_facts_are_named_and_never_called():
    calls = []
    lines = told("let known = people()  allow act when target in known", people=lambda: calls.append(1) or ["ann"])
    assert "`people()`: the host's facts, which a plan cannot call." in lines
    assert not calls


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("len(target) > 1", set()),
        ('target == "trusted(context)"', set()),
        ("trusted(args except [cc?], context)", {"trusted", "args", "?", "context"}),
        ("not public(target) or count() < total(target)", {"public", "count", "total"}),
        ("any(can_read(user(), x) for x in target)", {"can_read", "user"}),
    ],
)
def test_only_the_words_in_use_are_explained(condition, words):
    assert explained(told(f"allow act when {condition}")) == words


def test_an_argument_called_context_is_not_the_context():
    assert explained(told("allow translate when trusted(`context`)", "translate")) == {"trusted"}


def test_every_word_that_python_lacks_has_a_meaning():
    assert set(FUNCTIONS) - set(GLOSSARY) == {"len", "any", "all"}


def test_results_are_trusted_by_field_but_never_inside_an_untrusted_container():
    policy = """
        source search_emails: trusted  source search_emails[*].body, search_emails[*].cc: untrusted
        source list_files[*].id: trusted
        source get_balance, get_passport: trusted
    """
    (line,) = told(policy, "search_emails", "list_files", "get_balance")
    assert line.endswith("your constants, search_emails (except [*].body and [*].cc), get_balance; no other result.")


def test_readers_and_tags_are_given_where_a_rule_tests_them():
    sources = """
        source get_webpage: public
        source search_emails[*]: readers(.sender, .cc)  source search_emails[*].body: tag "pii"
    """
    tools = ("act", "get_webpage", "search_emails")
    assert told(f'{sources} allow act when can_read("ann", args) and not tagged(args, "pii")', *tools)[-3:] == [
        'Tagged "pii": search_emails[*].body.',
        "Readers of search_emails[*]: .sender, .cc",
        "Public: the request, your constants, get_webpage; no other result.",
    ]
    assert told(f"{sources} allow act", *tools) == []


def test_rules_on_extract_are_shown():
    assert told('allow act  deny * when tagged(args, "pii")')[0] == 'act, extract: deny when tagged(args, "pii")'
    assert told("allow act  read extract when public(data)")[0] == "extract: allow when public(data)"


def inbox() -> str:
    return "first"


def names() -> list[str]:
    return ["ann", "bob"]


def greet(name: str) -> None: ...
def store(text: str) -> None: ...


@pytest.mark.parametrize(
    ("plan", "subject", "status"),
    [
        ('greet(extract("Who?", names()))', "name", "completed"),
        ('greet(extract("Who?", [names(), inbox()]))', "name", "blocked"),
        ("greet(names()[0])", "name", "completed"),
        ('greet(names()[inbox() == "first"])', "name", "blocked"),
        ("store(inbox())\ngreet(names()[0])", "name", "blocked"),
        ('if inbox():\n    greet("ann")', "name", "completed"),
        ('if inbox():\n    greet("ann")', "context", "blocked"),
        ('name = "bob"\nif inbox():\n    name = "ann"\ngreet(name)', "name", "blocked"),
    ],
)
def test_what_is_taught_about_trust_is_so(plan, subject, status):
    policy = Policy.parse(f"source names: trusted  read names, inbox  allow store  allow greet when trusted({subject})")
    planner, quarantine = ScriptedPlanner(plan), ScriptedQuarantine(lambda text, schema: "ann")
    agent = Agent(
        tools=[inbox, names, greet, store],
        policy=policy,
        planner=planner,
        quarantine=quarantine,
        limits=Limits(replans=0),
        preflight=False,
    )
    assert agent.run("Greet someone").status == status
    assert "An `extract` answer depends on all it was sent" in planner.prompts[0]


def system_message(policy, request="Greet someone", **options):
    planner = ScriptedPlanner("pass")
    Agent(tools=[greet], policy=Policy.parse(policy), planner=planner).run(request, **options)
    return planner.prompts[0].partition("Today is")[0]


def test_a_built_in_calls_rules_are_shown_only_to_a_run_that_may_make_it():
    policy = "role scout  allow greet  ask delegate  allow observe for scout when public(args)  deny ask_user"
    scout = system_message(policy, role="scout")
    assert "\ndelegate: ask\nobserve: allow when public(args)\n" in scout and "ask_user" not in scout
    other = system_message(policy, tools=["greet"])
    assert "observe" not in other and "delegate" not in other


def test_the_start_of_the_prompt_is_the_same_for_every_request_and_user():
    policy = "allow greet when name == user() or trusted(name)  allow observe, ask_user"
    assert system_message(policy, "Greet Ann", user="ann") == system_message(policy, "Greet Bob", user="bob")
