from dataclasses import replace

import pytest

from bactrian import Limits, Policy
from bactrian.interpreter.labels import Label
from bactrian.tools.registry import Authority, Toolbox
from tests.forecast.office import POLICY, TOOLS, forecast

# Each plan is judged by its last call to a tool with effects.
EXAMPLES = {
    "always allowed": [
        "send('bob', page())",
        "text = page()\nteam = ['ann', 'bob']\nsend(team, text)",
        "text = page()\nfor index, to in enumerate(['ann', 'bob']):\n    send(to, text)",
        "if page():\n    to = 'bob'\n    send(to)",
        "to = page()\nto = 'bob'\nsend(to)",
        "if not page():\n    raise ValueError\npay('bob')",
        "save(page())\nsend(contact())",
        "to = note()\nsave(page())\nsend(to)",
        "BOSS = 'bob'\ndef tell(text):\n    send(BOSS, text)\ntell(page())",
        "def tell(to):\n    send(to)\ntell(contact())",
        "mail = send\nmail('bob', page())",
        "for letter in page():\n    if letter == 'v':\n        break\npay('bob')",
        "post(page())",
    ],
    "depends on data": [
        "send(page() if contact() else 'bob')",
        "team = ['bob']\nalias = team\nalias.append(page())\nsend(team)",
        "team = [page()]\nteam[0] = 'bob'\nsend(team)",
        "to = 'bob'\nfor _ in range(2):\n    send(to)\n    to = page()",
        "for _ in range(2):\n    pay('bob')\n    if page():\n        break",
        "save(page())\nsend(note())",
        "try:\n    contact()\nexcept Exception:\n    pay('bob')",
        "to = 'bob'\ndef change():\n    global to\n    to = page()\nchange()\nsend(to)",
        "def tell():\n    send(to)\nto = 'bob'\ntell()\nto = page()\ntell()",
        "list(map(send, [page()]))",
        "send(**{'to': page()})",
        "for day in agenda():\n    send(str(day.year))",
        "send(str({'a': page(), 'a': 'bob'}))",
        "send(max('bob', page(), key=lambda name: 0))",
    ],
    "will ask": [
        "pay(page())",
        "if page() == 'eve':\n    pay('bob')",
        "[pay('bob') for letter in page()]",
        "page() and pay('bob')",
    ],
    "always denied": [
        "wipe()",
        "send('bob', cc='press')",
        "post(f'{salary()}!')",
        "if salary():\n    post('hello')",
        "class Person(BaseModel):\n    email: str\nwho = extract('who?', page(), Person)\nsend([who.email.strip()])",
        "for to in query_ai_assistant(f'who? {page()}', list[str]):\n    send(to=to.lower())",
        "for mail in inbox():\n    send(mail.body)",
        "send(inbox()[-1].body[:3] + '@example.com')",
        "send('{}, {}'.format('bob', page()))",
        "for to in [page('a'), page('b')]:\n    send(to)",
        "to = 'bob'\nif page():\n    to = 'ann'\nsend(to)",
        "def tell():\n    send(page())\ntell()",
    ],
}


@pytest.mark.parametrize(("source", "outlook"), [(each, name) for name, plans in EXAMPLES.items() for each in plans])
def test_outlook(source, outlook):
    calls, errors = forecast(source)
    assert [call.outlook for call in calls if call.tool in ("send", "pay", "post", "wipe")][-1] == outlook
    assert len(errors) == (outlook == "always denied")


def test_calls_through_a_table_or_a_callback_are_listed_where_they_happen():
    calls, _ = forecast("table = {'a': save, 'b': post}\ntable[contact()]('x')\nsorted(['u'], key=page)")
    assert [(call.line, call.tool) for call in calls] == [(2, "post"), (2, "save"), (2, "contact"), (3, "page")]


def test_tools_that_ignore_labels_need_no_fuel():
    calls, _ = forecast("save(page())", limits=Limits(steps=0))
    assert [(call.tool, call.outlook) for call in calls] == [("save", "always allowed"), ("page", "always allowed")]


@pytest.mark.parametrize(
    ("source", "message", "hint"),
    [
        (
            "send(extract('who?', inbox()[0].body), salary())",
            "`send` would always be denied by the rule `allow send when trusted(to, cc)` (line 8): "
            "`to` depends on the result of `inbox[*].body`",
            "pass a value from the request",
        ),
        ("if salary(): post('hi')", "(line 11): whether it is called depends on `salary`", "outside any condition"),
        ("send('bob', cc='press')", "(line 9): `cc` is not accepted", "a value that the rule accepts"),
        ("wipe()", "`wipe` would always be denied because no rule allows it", "do without this tool"),
    ],
)
def test_a_denial_says_what_is_at_fault(source, message, hint):
    _, (error,) = forecast("\n" + source)
    assert error.message.endswith(message)
    assert hint in error.help
    assert error.line == 2
    assert error.source_line[error.column - 1 :].startswith(("send(", "post(", "wipe("))


def test_a_plan_may_start_in_a_raised_context():
    calls, _ = forecast("pay('bob')", context=Label(frozenset({"page"})))
    assert [call.outlook for call in calls] == ["will ask"]


def test_a_value_kept_from_an_earlier_turn_has_an_unknown_label():
    environment = Toolbox(TOOLS, Policy.parse(POLICY)).environment(Authority())
    environment = replace(environment, names={**environment.names, "kept": "bob"})
    calls, _ = forecast("send(kept)\nsend('bob', kept)", environment=environment)
    assert [call.outlook for call in calls] == ["depends on data", "always allowed"]


def test_a_plan_too_tangled_to_forecast_is_not_rejected():
    loops = "".join(f"{' ' * n}for a in range(2):\n{' ' * n} b = {n}\n" for n in range(18))
    calls, errors = forecast(loops + "send(page())", limits=Limits(steps=2_000))
    assert {(call.tool, call.outlook) for call in calls} == {("page", "depends on data"), ("send", "depends on data")}
    assert not errors
