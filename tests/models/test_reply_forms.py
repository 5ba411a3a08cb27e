"""Other spellings of a cut-off reply, and of a secret."""

import json

import pytest

from bactrian.models.chat_completions import first_choice, hidden_status
from bactrian.models.endpoint import Endpoint


def reply(**reasons):
    return json.dumps({"choices": [{"message": {"content": "print(1)"}, **reasons}]})


@pytest.mark.parametrize(
    ("native", "finish"), [("MAX_TOKENS", "length"), ("max_output_tokens", "length"), ("STOP", "stop"), (None, "stop")]
)
def test_a_router_s_stop_does_not_hide_its_provider_s_limit(native, finish):
    assert first_choice(reply(finish_reason="stop", native_finish_reason=native))[1] == finish


@pytest.mark.parametrize(
    "reasons", [{"finish_reason": "ERROR"}, {"finish_reason": "stop", "native_finish_reason": "Abort"}]
)
def test_a_reply_that_broke_off_is_tried_again_in_either_case(reasons):
    assert hidden_status(reply(**reasons)) == 502


@pytest.mark.parametrize("quoted", ["ab+c d/==", "ab%2Bc+d%2F%3D%3D", "ab%2bc%20d/%3d%3d"])
def test_a_key_in_the_query_is_hidden_however_it_is_escaped(quoted):
    assert Endpoint("http://127.0.0.1/v1?code=ab%2Bc+d%2F%3D%3D", "", {}).redact(f"at {quoted}.") == "at ***."
