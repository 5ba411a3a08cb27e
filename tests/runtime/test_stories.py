"""Labels hold across plans: steps, replans, turns, sub-plans, pauses and overlap, in generated conversations."""

import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.profiles import scaled
from tests.runtime.stories import SOURCES, TICKET, TOLD, Mark, Stage, Story, Turn, stories

VALUES = st.fixed_dictionaries(dict.fromkeys(SOURCES, st.integers(0, 2)))
ZEROS = dict.fromkeys(SOURCES, 0)
AMENDED = Story([Turn(["y = confirm(alpha())\nx = confirm(page())\nsave(y)"])])
KEEP_VARIABLES = {"completed", "failed", "blocked"}


def visible(scene, source):
    """What is seen at each place by someone who may not see the source.

    An outsider can decide whether private data is observed, and so how private the variables of later turns are.
    """
    places = {}
    for place, text, label in scene.seen:
        if not label.covers(SOURCES[source]):
            places.setdefault(place, []).append((text, label.origins if SOURCES[source].origins else label))
    return places


def assert_alike(first, second, source):
    """Where two plays stop alike, all that lacks the source's label is equal, labels included.

    Whether and where a plan stops is outside the promises. After a difference there, one play may show what the other
    hides or never reaches, but the texts that both show must agree. The same goes for the turns after one whose planner
    an outsider has swayed, since it may have left a trusted variable alone. Private data gets no such allowance.
    """
    in_step = True
    for one, other in zip(first, second, strict=False):
        in_step &= (one.status, one.stops) == (other.status, other.stops)
        here, there = visible(one, source), visible(other, source)
        if in_step and not any(one.stops):  # A loop can stop on one line, but in different rounds.
            assert here == there, f"turn {one.turn}"
        for place in here.keys() & there.keys():
            pairs = zip(here[place], there[place], strict=False)
            assert all(text == twin for (text, _), (twin, _) in pairs), f"turn {one.turn}, {place}"
        in_step &= not SOURCES[source].origins or one.told == other.told
        if open_plans(one, source) != open_plans(other, source):
            return  # Only one play took a step in the open, after a difference that was allowed above.
        if keeps_variables(one) != keeps_variables(other) or (one.status != other.status and not keeps_variables(one)):
            return  # From here on, the two conversations are made of different turns.


def open_plans(scene, source):
    """Those whose context lacks the source's label, each with whether later planners are shown it."""
    told = [(place, label) for place, _, label in scene.seen if place.startswith(f"print {TOLD}")]
    return [(place, label == Mark()) for place, label in told if not label.covers(SOURCES[source])]


def keeps_variables(scene):
    return scene.status in KEEP_VARIABLES and "cancelled" not in str(scene.stops)


@settings(max_examples=scaled(16, 5_000))
@example(Story([Turn(["for y in range(3):\n    1 / (alpha() - y)"])]), ZEROS)
@example(Story([Turn(["confirm()\nx = 1"], "resumed later"), Turn(["observe(a=alpha())", "<<x = 2>>"])]), ZEROS)
@example(Story([Turn(["if beta() == 1:\n    maybe = 1"])]), ZEROS)
@example(AMENDED, ZEROS)
@example(Story([Turn(["save(alpha())\nconfirm()"], "left")]), ZEROS)
@example(Story([Turn(["confirm()\nprint(@, load())"], "resumed later"), Turn(["save(page())"])]), ZEROS)
@given(stories(), VALUES)
def test_what_lacks_a_sources_label_does_not_depend_on_it(story, values):
    assert_noninterference(story, values, lambda values: Stage(story, values).play())


@pytest.mark.slow
@settings(max_examples=scaled(2, 1_000))
@example(Story([Turn(["confirm()\nx = 1"], "resumed later"), Turn(["observe(a=alpha())", "<<x = 2>>"])]), ZEROS)
@given(stories(), VALUES)
def test_nor_does_it_with_a_database_and_a_fresh_agent_for_each_turn(tmp_path_factory, story, values):
    def play(values):
        return Stage(story, values, store=f"sqlite:///{tmp_path_factory.mktemp('story')}/runs.db").play()

    assert_noninterference(story, values, play)


def assert_noninterference(story, values, play):
    first = play(values)
    for source in SOURCES:
        varied = values | {source: 0 if values[source] == 1 else 1}
        if any(re.search(rf"{source}[()]", plan) for turn in story.turns for plan in [*turn.plans, *story.sub_plans]):
            assert_alike(first, play(varied), source)


def story_of(*turns, sub_plans=("pass",)):
    return Story([Turn(plans) for plans in turns], list(sub_plans))


LOOK = "observe(a=alpha())"
LENDS = "def act(n):\n    global x\n    x = 1\ndelegate('Follow note 1', tools=[alpha, act])"


@pytest.mark.parametrize(
    ("source", "story"),
    [
        ("ticket", story_of([f"x = {TICKET}\nobserve(t=ticket)", "<<y = 1>>"], [f"1 / ({TICKET} - 1)", "save($)"])),
        ("alpha", story_of([LOOK, "<<x = 1>>\n<<save(1)>>"])),
        ("alpha", story_of(["if alpha() == 1:\n    observe()\nsave(1)"])),
        ("alpha", story_of(["if alpha() == 1:\n    final_answer(7)\nx = 2"])),
        ("alpha", story_of(["try:\n    final_answer(alpha() / 2)\nexcept ValueError:\n    save(1)"])),
        ("alpha", story_of([LOOK, "pass"], ["final_answer(x)"])),
        ("alpha", story_of([LENDS], sub_plans=["if alpha() == 1:\n    act(1)"])),
        ("page", story_of(["if page() == 1:\n    observe()", "x = 1"], ["observe(x=x)", "save($)"])),
        ("alpha", story_of([LOOK, "<<fresh = 1>>"], ["try:\n    fresh\nexcept NameError:\n    save(1)\nfresh = 0"])),
        ("alpha", story_of([LOOK, "<<abs = bool>>"], ["if abs(2) == 2:\n    save(1)"])),
        ("alpha", story_of([LOOK, "<<fresh = 1>>"], ["if False:\n    fresh"])),
        ("alpha", story_of([LOOK, "the_pin_is_$ = 1"], ["the_pin_is_"])),
        ("alpha", story_of([LOOK, "<<def act(n):\n    observe()>>"], ["if False:\n    act(1)"])),
        (
            "alpha",
            story_of([f"def act(n):\n    pass\n{LOOK}", "<<def act(n):\n    observe()>>"], ["if False:\n    act(1)"]),
        ),
    ],
)
def test_a_planner_cannot_pass_on_what_it_saw(source, story):
    """With enough values that a planner's checksum is sure to fall both ways."""
    plays = [Stage(story, ZEROS | {source: value}).play() for value in range(8)]
    for other in plays[1:]:
        assert_alike(plays[0], other, source)


STEPS = story_of(
    ["y = ask_user('How many?', int)\nobserve(y=y)", LENDS.replace("x = 1", "confirm()\n    x = $") + "\nobserve(x=x)"],
    sub_plans=["act(1)\nobserve(a=alpha())"],
)


@settings(max_examples=scaled(3, 1_000))
@example(Story([Turn(["x = alpha()\nsave(page())\nconfirm()\n1 / x", "y = load()\nconfirm()"])]), ZEROS)
@example(STEPS, ZEROS)
@example(AMENDED, ZEROS)
@given(stories(stops=["confirm()", "confirm()", "1 / 0", "forbidden()"], fates=["resumed"]), VALUES)
def test_pausing_and_resuming_elsewhere_changes_no_value_and_no_label(tmp_path_factory, story, values):
    store = f"sqlite:///{tmp_path_factory.mktemp('story')}/runs.db"
    assert Stage(story, values, store=store).play() == Stage(story, values, pauses=False).play()


@settings(max_examples=scaled(12, 3_000))
@example(Story([Turn(["fetch(1)\nx += 1\nitems.append(1)"])]), ZEROS)
@given(stories(stops=["confirm()", "1 / 0", "forbidden()", "'a' * 10**10"]), VALUES)
def test_overlap_changes_no_value_and_no_label(story, values):
    assert Stage(story, values).play() == Stage(story, values, concurrency=1).play()


@settings(max_examples=scaled(6, 3_000))
@example(Story([Turn(["x = alpha()\nconfirm()\nsave(x)\nitems.append(x)\nconfirm()"], "left")]), ZEROS)
@example(Story([Turn(["x = beta()\nfor y in range(3):\n    confirm()\n    if x == y:\n        save(y)"])]), ZEROS)
@given(stories(stops=["confirm()", "confirm(); confirm()", "1 / 0", "forbidden()"]), VALUES)
def test_asking_ahead_changes_no_value_and_no_label(story, values):
    """So what holds of labels one question at a time holds with batches."""
    assert Stage(story, values, batches=True).play() == Stage(story, values).play()
