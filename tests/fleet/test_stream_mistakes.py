"""A client's stream raises at the call for what it can tell by itself."""

import pytest

pytestmark = pytest.mark.fleet


def test_a_stream_refuses_a_wrong_argument_at_the_call(site):
    for options in ({"conversation": "a\nb"}, {"inputs": {"print": 1}}, {"key": ""}, {"plan": "1"}, {"usr": "ann"}):
        with pytest.raises((TypeError, ValueError), match=r"conversation's name|be named|empty|not both|usr"):
            site.fleet.stream("Pay", **options)
    with pytest.raises(ValueError, match="`by`"):
        site.fleet.stream_resume("run", by=" ")
