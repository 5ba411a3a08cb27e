"""Labels hold across plans: replans, turns, sub-plans, pauses and overlap, in generated conversations."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.profiles import scaled
from tests.runtime.stories import SOURCES, Stage, Story, Turn, stories

VALUES = st.fixed_dictionaries(dict.fromkeys(SOURCES, st.integers(0, 2)))
ZEROS = dict.fromkeys(SOURCES, 0)
KEEP_VARIABLES = {"completed", "failed", "blocked"}


def visible(scene, source):
    """What is seen at each place by someone who may not see the source."""
    places = {}
    for place, text, label in scene.seen:
        if not label.covers(SOURCES[source]):
            places.setdefault(place, []).append((text, label))
    return places


def assert_alike(first, second, source):
    """Where two plays stop alike, all that lacks the source's label is equal, labels included.

    Whether and where a plan stops is outside the promises. After a difference there, one play may show what the other
    hides or never reaches, but what both show must still agree.
    """
    in_step = True
    for one, other in zip(first, second, strict=False):
        in_step &= (one.status, one.stops) == (other.status, other.stops)
        here, there = visible(one, source), visible(other, source)
        if in_step and not any(one.stops):  # A loop can stop on one line, but in different rounds.
            assert here == there, f"turn {one.turn}"
        for place in here.keys() & there.keys():
            assert all(a == b for a, b in zip(here[place], there[place], strict=False)), f"turn {one.turn}, {place}"
        if keeps_variables(one) != keeps_variables(other) or (one.status != other.status and not keeps_variables(one)):
            return  # From here on, the two conversations are made of different turns.


def keeps_variables(scene):
    return scene.status in KEEP_VARIABLES and "cancelled" not in str(scene.stops)


@settings(max_examples=scaled(25, 5_000))
@example(Story([Turn(["for y in range(3):\n    1 / (alpha() - y)"])]), ZEROS)
@example(Story([Turn(["if beta() == 1:\n    maybe = 1"])]), ZEROS)
@example(Story([Turn(["save(alpha())\nconfirm()"], "left")]), ZEROS)
@example(Story([Turn(["confirm()\nprint(@, load())"], "resumed later"), Turn(["save(page())"])]), ZEROS)
@given(stories(), VALUES)
def test_what_lacks_a_sources_label_does_not_depend_on_it(story, values):
    first = Stage(story, values).play()
    for source in SOURCES:
        varied = values | {source: 0 if values[source] == 1 else 1}
        if any(f"{source}()" in plan for turn in story.turns for plan in [*turn.plans, *story.sub_plans]):
            assert_alike(first, Stage(story, varied).play(), source)


@settings(max_examples=scaled(4, 1_000))
@example(Story([Turn(["x = alpha()\nsave(page())\nconfirm()\n1 / x", "y = load()\nconfirm()"])]), ZEROS)
@given(stories(stops=["confirm()", "confirm()", "1 / 0", "forbidden()"], fates=["resumed"]), VALUES)
def test_pausing_and_resuming_elsewhere_changes_no_value_and_no_label(tmp_path_factory, story, values):
    store = f"sqlite:///{tmp_path_factory.mktemp('story')}/runs.db"
    assert Stage(story, values, store=store).play() == Stage(story, values, approver=lambda request: True).play()


@settings(max_examples=scaled(20, 3_000))
@example(Story([Turn(["fetch(1)\nx += 1\nitems.append(1)"])]), ZEROS)
@given(stories(stops=["confirm()", "1 / 0", "forbidden()", "'a' * 10**10"]), VALUES)
def test_overlap_changes_no_value_and_no_label(story, values):
    assert Stage(story, values).play() == Stage(story, values, concurrency=1).play()
