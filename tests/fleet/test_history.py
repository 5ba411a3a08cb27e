"""The workflow is at version 1. Every release must replay the history that the first one wrote."""

import asyncio
from pathlib import Path

import pytest

pytestmark = pytest.mark.fleet


def test_a_workflow_of_version_1_still_replays():
    """The history is that of a run which paused once. It is never to be made again: add another for a new version."""
    from temporalio.client import WorkflowHistory
    from temporalio.worker import Replayer

    from bactrian.integrations.fleet.workflow import RunWorkflow

    history = WorkflowHistory.from_json("old", Path(__file__).with_name("history-v1.json").read_text())
    assert asyncio.run(Replayer(workflows=[RunWorkflow]).replay_workflow(history)).replay_failure is None
