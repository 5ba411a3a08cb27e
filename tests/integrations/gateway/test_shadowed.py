"""A shadow policy judges the client's tools. The planner is scripted."""

import pytest

from bactrian import Policy
from bactrian.testing import ScriptedPlanner
from tests.integrations.gateway.office import POLICY, Chat, connect, make_app

pytestmark = pytest.mark.slow


def test_a_shadow_may_name_a_tool_that_the_client_lacks():
    events, shadow = [], Policy.parse(POLICY + "deny pay when amount > 5\nallow fax")
    app = make_app(planner=ScriptedPlanner("pay(6)\npay(5)"), shadow_policy=shadow, on_event=events.append)
    assert Chat(connect(app)).say("Pay").give("ok").give("ok").text == "Done."
    assert [(each.key, each.details["new"]["verdict"]) for each in events if each.kind == "shadow"] == [("1.1", "deny")]
