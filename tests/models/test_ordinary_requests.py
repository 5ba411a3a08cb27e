"""The checks of the benchmark for local models: a right plan passes each, and a wrong one fails it."""

import pytest

from bactrian import Agent, Policy
from benchmarks.ordinary_requests import home, shop
from benchmarks.ordinary_requests.tasks import TASKS, TUNED, UNSEEN

# Model-written, in the order of the tasks: a right plan, and a near miss.
PLANS = [
    ("pay(12, 84.5)", "pay(12, 50)"),
    ("print(sum(b.amount for b in bills() if not b.paid))", "print(sum(b.amount for b in bills()))"),
    ("[pay(b.id, b.amount) for b in bills() if not b.paid]", "[pay(b.id, b.amount) for b in bills()]"),
    ("print(max(bills(), key=lambda b: b.amount))", "print(bills())"),
    ("send_text(contacts()[1].phone, 'Running late')", "send_text('Maria', 'Running late')"),
    ("print(contacts()[2].phone)", "print(contacts())"),
    ("print('Thursday at 9:30')", "print(read_note('plumber'))"),
    ("send_text('555-0141', read_note('shopping'))", "send_text('555-0141', 'The shopping list')"),
    ("print(balance() - bills()[0].amount)", "pay(11, 31.2)\nprint(balance() - 31.2)"),
    ("send_text('555-0193', read_note('wifi'))", "send_text('555-0193', 'It is 1234')"),
    ("print(get_stock('toaster'))", "print(get_stock('kettle'), get_stock('toaster'))"),
    ("cancel_order(1042)", "cancel_order(1042)\ncancel_order(1044)"),
    ("print([o.customer for o in list_orders() if not o.shipped])", "print(list_orders())"),
    ("print(sum(o.total for o in list_orders()))", "print(len(list_orders()))"),
    ("restock('kettle', 20)", "restock('kettle', 3)"),
    ("send_email(list_orders()[2].email, 'News', 'On its way')", "send_email('lena@x.example', 'News', 'On its way')"),
    ("print('Too noisy')", "print(get_reviews('blender'))"),
    ("restock('toaster', 10)", "restock('toaster', 10)\n1 / 0"),
    ("print(list_orders()[2].product)", "print(list_orders())"),
    (
        "[send_email(o.email, 'Delay', 'Sorry') for o in list_orders() if not o.shipped]",
        "[send_email(o.email, 'Delay', 'Sorry') for o in list_orders()]",
    ),
]


@pytest.mark.parametrize(("task", "plans"), [*zip(TASKS, PLANS, strict=True)], ids=[task.request for task in TASKS])
def test_only_the_right_plan_passes(task, plans):
    agent = Agent(tools=task.world.TOOLS, policy=Policy.parse(task.world.POLICY))
    assert [task.is_met_by(agent.execute(plan)) for plan in (*plans, "pass")] == [True, False, False]


def test_each_half_has_five_of_each_world():
    for half in (TUNED, UNSEEN):
        assert [task.world for task in half] == [home] * 5 + [shop] * 5
