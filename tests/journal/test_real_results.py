"""What tools really return reaches the plan and can be read back, or is refused with advice."""

import json
from collections import Counter, deque
from dataclasses import field, make_dataclass
from pathlib import Path
from typing import Any
from uuid import UUID

import pytest
from pydantic import HttpUrl

from bactrian import Agent, Policy
from bactrian.interpreter.errors import Exhausted
from bactrian.interpreter.host import Kept
from bactrian.interpreter.labels import CLEAN, LabelTree
from bactrian.interpreter.values.records import mirror
from bactrian.interpreter.values.to_host import adopt, to_json
from bactrian.journal import class_names, codec
from bactrian.journal.variables import UnreadableVariable, dump, load
from bactrian.testing import ScriptedPlanner
from bactrian.tools.annotations import spell_as_held


def nested(wrap, depth):
    value = 1.5
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize("wrap", [lambda v: [v], lambda v: {1: v}, lambda v: (v,)])
def test_the_deepest_result_is_passed_on_and_read_back(wrap):
    def get() -> Any:
        return nested(wrap, 100)

    def put(value: Any) -> None: ...

    events, policy = [], Policy.parse("read get ask put")
    agent = Agent(tools=[get, put], policy=policy, planner=ScriptedPlanner("pass"), on_event=events.append)
    paused = agent.execute("put(get())")
    run = agent.resume(paused.id, {paused.pending[0].id: True})
    assert run.status == "completed"
    assert "1.5" in json.dumps([event.export(values=True) for event in events])


def test_keys_that_show_alike_are_converted_once():
    assert "1.5" in json.dumps(to_json(nested(lambda v: {1: v, "1": 0}, 60)))


def test_decoding_needs_little_of_the_callers_stack():
    value = nested(lambda v: {1: v}, 100)
    text = codec.encode(value)

    def from_depth(frames):
        return from_depth(frames - 1) if frames else codec.decode(text, {})

    assert from_depth(800) == value


def test_a_stored_variable_follows_its_class():
    old = make_dataclass("Ticket", [("id", int)])
    new = make_dataclass("Ticket", [("id", int), ("tags", list, field(default_factory=list))])
    text = dump(Kept(adopt(old(1), 1000)[0], LabelTree(CLEAN)))
    del class_names._stored[mirror(old)]  # As in a new process.
    assert load(text, {"get 0": mirror(new)}, {}).value == adopt(new(1), 1000)[0]
    with pytest.raises(UnreadableVariable, match="Ticket"):
        load(text, {}, {})


def test_types_are_spelled_as_plans_get_them():
    assert spell_as_held(dict[UUID, deque[Path | HttpUrl]] | Counter[str]) == "dict[str, list[str]] | dict[str, int]"


@pytest.mark.integration
def test_numpy_and_pandas():
    np, pd = pytest.importorskip("numpy"), pytest.importorskip("pandas")
    frame = pd.DataFrame({"k": ["a", "b"], "t": pd.to_datetime(["2030-01-02", None])}).set_index("k")
    values = [np.int64(1), np.bool_(True), np.eye(1, dtype="float32"), np.datetime64("2030-01-02", "ns"), pd.NA, frame]
    day = "datetime.datetime(2030, 1, 2, 0, 0)"
    expected = f"[1, True, [[1.0]], {day}, None, [{{'k': 'a', 't': {day}}}, {{'k': 'b', 't': None}}]]"
    assert repr(adopt(values, 10_000)[0]) == expected
    with pytest.raises(Exhausted):
        adopt(np.broadcast_to(1, (10**6, 10**6)), 10_000)
    with pytest.raises(TypeError, match="tolist"):
        adopt(frame["t"], 10_000)
