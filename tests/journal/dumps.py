"""Stores that earlier releases wrote, kept beside this file as SQL."""

import sqlite3
from contextlib import closing
from pathlib import Path


def restore(name, folder):
    """The URL of a new SQLite file in `folder` that holds this dump."""
    with closing(sqlite3.connect(folder / "old.db")) as connection:
        connection.executescript(Path(__file__).with_name(name).read_text())
    return f"sqlite:///{folder}/old.db"
