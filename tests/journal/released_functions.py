"""The conversations in `released-functions.sql`. Their planners were scripted.

The dump was made with the release itself, and is never to be made again. In a checkout of commit 9a515f5:

    python path/to/this/file.py > released-functions.sql
"""

import sqlite3
import tempfile
from contextlib import closing

from bactrian import Agent, Limits, Policy
from bactrian.testing import ScriptedPlanner

CAUGHT = "def f(): pass\ntry:\n    delegate('Go', tools=[{}])\nexcept TypeError as error:\n    confirm(str(error))"
TURNS = {
    "def": ["def format(x): return 'mine'", "confirm(format(1))"],
    "lent": [CAUGHT.format("f")],
    "wording": [CAUGHT.format("1")],
}


def confirm(text: str) -> None: ...


def agent(store, *plans):
    policy, limits = Policy.parse("ask confirm\nallow delegate"), Limits(approval_seconds=100 * 365 * 86_400)
    return Agent(tools=[confirm], policy=policy, planner=ScriptedPlanner(*plans), store=store, limits=limits)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for name, plans in TURNS.items():
            for plan in plans:
                agent(f"sqlite:///{folder}/runs.db", plan).run(name, conversation=name)
        with closing(sqlite3.connect(f"{folder}/runs.db")) as database:
            print("\n".join(database.iterdump()))
