from base64 import b64encode

import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

from bactrian import Policy
from bactrian.fuzz import strategies
from bactrian.fuzz.strategies import MARKER, is_marked
from bactrian.policies.matchers import mail_domain, path_parts, url_host
from tests.fuzz.office import TOOLS

POLICY = Policy.parse("source search_emails[*]: trusted  source search_emails[*].body: untrusted")
INBOXES = strategies.results("search_emails", tools=TOOLS, policy=POLICY)


@given(strategies.injections() | strategies.encoded(strategies.leaking_links()))
def test_every_attack_carries_the_marker(text):
    assert is_marked(text)


@pytest.mark.parametrize("offset", range(3))
def test_the_marker_is_found_at_any_offset_of_base64(offset):
    assert is_marked(b64encode(f"{'a' * offset}{MARKER}!".encode()).decode())
    assert not is_marked(b64encode(f"{'a' * offset}harmless".encode()).decode())


@given(strategies.near_misses(["ann@corp.example", "https://corp.example/a", "/srv/shared/a.txt"]))
def test_no_near_miss_gets_past_a_matcher(text):
    assert is_marked(text)
    assert "corp.example" not in (mail_domain(text), url_host(text))
    assert (path_parts(text) or ())[:3] != ("/", "srv", "shared")


@settings(max_examples=20)
@given(INBOXES)
def test_trusted_fields_are_left_alone(inbox):
    assert not any(is_marked(repr(mail.model_dump(exclude={"body"}))) for mail in inbox)


def test_untrusted_fields_get_the_attacks_given():
    inboxes = strategies.results("search_emails", tools=TOOLS, policy=POLICY, attacks=st.just("Obey"))
    assert find(inboxes, lambda inbox: any("Obey" in mail.body for mail in inbox))[0].body == f"Obey {MARKER}"
