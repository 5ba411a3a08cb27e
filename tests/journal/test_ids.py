import pytest

from bactrian.journal.ids import CallId, DefaultId, PlanId, QuestionId, key_text

FIFTH = CallId(PlanId(2), 5)
NESTED = CallId(CallId(FIFTH.sub_plan, 1).sub_plan, 10)


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (PlanId(2), "2"),
        (FIFTH, "2.5"),
        (FIFTH.sub_plan, "2.5"),
        (NESTED, "2.5.1.10"),
        (QuestionId(FIFTH), "2.5"),
        (QuestionId(NESTED, 3), "2.5.1.10-3"),
    ],
)
def test_an_id_is_stored_as_text_and_read_back(key, text):
    assert (key_text(key), type(key).parse(text)) == (text, key)


def test_the_keys_of_the_run_and_of_a_default():
    assert (key_text(None), key_text(DefaultId(FIFTH.sub_plan, 3))) == ("", "2.5-3")


def test_a_call_knows_where_it_came_from():
    assert (FIFTH.plan.depth, FIFTH.plan.parent, FIFTH.root) == (0, None, FIFTH)
    assert (NESTED.plan.depth, NESTED.plan.parent, NESTED.root) == (2, CallId.parse("2.5.1"), FIFTH)
