"""The tables as the last migration leaves them. To change one, add a migration too.

- `version` has one row: the number of migrations made. A store from a newer release is refused.
- `runs` has each run, with its owner and lease, a hash of its user, and the count and last hash of its events.
- `events` has each event of a journal. Its `payload` is `[salt, values]`, in the ASCII JSON of `codec.py`.
- `plans` is the cache of plans.
- `labels` has each label saved under a key of a storage. A key's label is the join of its rows.
- `accounts` has each sum that a limit across runs reads, with its version. `entries` has what each call added to one.
- `slots` has the parts of a conversation: its user, its latest state, each effect that a turn claimed, and each value
  under its SHA-256. A turn's `recall` and `end` events hold those digests, so the hash chain covers its variables.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import sqlalchemy as sql

Transaction = Callable[[], AbstractContextManager[sql.Connection]]
"""Opens one, and turns the errors of the database into `StoreError`."""

metadata = sql.MetaData()


def _column(name: str, kind: Any = sql.Text, **options: Any) -> sql.Column[Any]:
    return sql.Column(name, kind, **{"nullable": False, **options})


version = sql.Table("bactrian_version", metadata, _column("version", sql.Integer))
runs = sql.Table(
    "bactrian_runs",
    metadata,
    _column("id", primary_key=True),
    _column("status"),
    _column("conversation", nullable=True, index=True),
    _column("created"),
    _column("updated", index=True),
    _column("length", sql.Integer),
    _column("head"),
    _column("owner"),
    _column("lease", sql.Double),
    _column("cancelled", sql.Boolean),
    _column("user_key", nullable=True),
    sql.Index("ix_bactrian_runs_created", "created", "id"),
    sql.Index("ix_bactrian_runs_user", "user_key", "created", "id"),
    sql.Index("ix_bactrian_runs_status", "status", "created", "id"),
)
events = sql.Table(
    "bactrian_events",
    metadata,
    _column("run_id", primary_key=True),
    _column("sequence", sql.Integer, primary_key=True),
    *map(_column, ("kind", "key", "time", "details", "values_hash", "hash", "payload")),
)
plans = sql.Table("bactrian_plans", metadata, _column("key", primary_key=True), _column("source"), _column("created"))
labels = sql.Table(
    "bactrian_labels",
    metadata,
    *(_column(name, primary_key=True) for name in ("storage", "key", "digest")),
    _column("label"),
    _column("follows"),
    _column("mover", index=True),
)
accounts = sql.Table("bactrian_accounts", metadata, _column("id", primary_key=True), _column("version", sql.BigInteger))
entries = sql.Table(
    "bactrian_entries",
    metadata,
    *(_column(name, primary_key=True) for name in ("run_id", "call", "account")),
    _column("time", sql.Double),
    _column("amount"),
    sql.Index("ix_bactrian_entries_account", "account", "time", "amount"),
)
slots = sql.Table(
    "bactrian_slots", metadata, *(_column(name, primary_key=True) for name in ("conversation", "key")), _column("text")
)
