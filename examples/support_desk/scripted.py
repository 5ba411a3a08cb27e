"""Scripted stand-ins for the two models. They give the same replies to every request, and look at no photo."""

from collections.abc import Mapping, Sequence
from typing import Any

from bactrian.quarantine import Completion, Message
from bactrian.testing import ScriptedQuarantine

PLAN = """
orders = {order.id: order for order in my_orders()}
for order in orders.values():
    print(f"Order {order.id}: {order.item}")
chosen = orders[ask_user("Which order is this about?")]
if not extract("Does the photo show a damaged product?", photo, bool):
    raise ValueError("the photo shows no damage")
print("The photo shows damage, so I am asking a manager for your refund.")
final_answer(refund(chosen.id, chosen.cents))
"""


class OnePlan:
    name = "scripted planner"

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        return Completion(text=PLAN)


planner = OnePlan()
quarantine = ScriptedQuarantine(lambda text, schema: True)
