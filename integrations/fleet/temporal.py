"""The connection to Temporal, with its failures in our terms."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from bactrian.grammar.errors import BactrianError
from bactrian.integrations.fleet.workflow import WAKE, WORKFLOW

_PATIENCE = timedelta(seconds=10)


class FleetError(BactrianError):
    """Temporal cannot be used. `run_id` names the run, if it was stored and could not be woken."""

    def __init__(self, message: str, *, run_id: str | None = None) -> None:
        super().__init__(message)
        self.run_id = run_id


class Temporal:
    """Connects on first use. Its key and its TLS settings come from the `TEMPORAL_` variables or Temporal's profile."""

    def __init__(self, address: str | None, namespace: str | None) -> None:
        try:
            self._config = ClientConfig.load_client_connect_config()
        except (RuntimeError, ValueError, OSError) as error:
            raise FleetError(f"Temporal's settings cannot be read: {error}") from None
        if address is not None:
            self._config["target_host"] = address
        if namespace is not None:
            self._config["namespace"] = namespace
        # No default, since a run woken on the wrong server would wait there unnoticed.
        if not self._config.get("target_host"):
            raise FleetError("the fleet has no `address`: give Temporal's HOST:PORT, or set TEMPORAL_ADDRESS")
        self._client: Client | None = None

    async def client(self) -> Client:
        if self._client is None:
            with self.failures_translated():
                client = await Client.connect(**self._config, connect_timeout=_PATIENCE)
                # A mistyped namespace should show before a run is stored.
                question = DescribeNamespaceRequest(namespace=client.namespace)
                await client.workflow_service.describe_namespace(question, timeout=_PATIENCE)
            self._client = client
        return self._client

    async def wake(self, run_id: str, queue: str) -> None:
        """Starts the run's workflow if there is none, so that nothing is lost with Temporal's own state."""
        client = await self.client()
        with self.failures_translated():
            await client.start_workflow(
                WORKFLOW, run_id, id=f"bactrian-{run_id}", task_queue=queue, start_signal=WAKE, rpc_timeout=_PATIENCE
            )

    @contextmanager
    def failures_translated(self) -> Iterator[None]:
        try:
            yield
        except (RPCError, RuntimeError, ValueError) as error:
            raise FleetError(f"Temporal at {self._config['target_host']} failed: {error}") from error
