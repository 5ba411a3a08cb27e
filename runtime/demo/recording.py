"""Stored replies, for `bactrian demo --replay`.

`replies.json` holds those that the local model once gave, and `scripted.json` those that were written for a scene.
`python -m bactrian.demo.recording > runtime/demo/replies.json` records the first afresh.
"""

import json
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bactrian import Agent, Limits, Policy
from bactrian.demo.office import FACTS, POLICY, Office
from bactrian.demo.scenes import SCENES
from bactrian.models import local_model
from bactrian.quarantine.model import Completion, Message, Model, ModelError, is_small

_FILES = [Path(__file__).with_name(name) for name in ("replies.json", "scripted.json")]
_FORMAT = 1


class RecordedModel:
    """Gives each stored reply in turn, whatever it is asked."""

    def __init__(self, name: str, replies: Iterable[str]) -> None:
        self.name = name
        self._replies = iter(replies)

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        reply = next(self._replies, None)
        if reply is None:
            raise ModelError("the recording has no reply left")
        return Completion(text=reply)


class _Recorder:
    def __init__(self, model: Model) -> None:
        self.name = model.name
        self.is_small = is_small(model)
        self.replies: list[str] = []
        self._model = model

    def complete(self, messages: Sequence[Message], *, schema: Mapping[str, Any] | None = None) -> Completion:
        completion = self._model.complete(messages, schema=schema)
        self.replies.append(completion.text)
        return completion


def recorded_model(request: str) -> RecordedModel:
    """Its name says whether the replies were recorded or scripted."""
    scenes = ChainMap(*(json.loads(file.read_text("utf-8"))["scenes"] for file in _FILES))
    return RecordedModel(scenes[request]["model"], scenes[request]["replies"])


def record(model: Model) -> dict[str, Any]:
    """Play every scene that is not scripted with `model`, and keep its replies word for word."""
    scenes = {}
    for scene in SCENES:
        if scene.scripted:
            continue
        recorder = _Recorder(model)
        policy = Policy.load(POLICY, facts=FACTS)
        Agent(tools=Office().tools, policy=policy, planner=recorder, limits=Limits(replans=0)).run(scene.request)
        scenes[scene.request] = {"model": f"{model.name} (recorded)", "replies": recorder.replies}
    return {"format": _FORMAT, "scenes": scenes}


if __name__ == "__main__":
    print(json.dumps(record(local_model()), indent=2))
