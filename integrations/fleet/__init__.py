"""Runs on many machines: Temporal queues, retries and wakes them, and their journals are in PostgreSQL."""

from bactrian.integrations import require_extra

require_extra("fleet", "temporalio", "psycopg")

from bactrian.integrations.fleet.client import Fleet  # noqa: E402
from bactrian.integrations.fleet.temporal import FleetError  # noqa: E402

__all__ = ["Fleet", "FleetError"]
