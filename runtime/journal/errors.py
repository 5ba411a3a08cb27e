"""How a store can fail."""

from bactrian.grammar.errors import BactrianError


class StoreError(BactrianError):
    """A store cannot be used, or does not hold what it should."""


class Busy(StoreError):
    """Another process or thread has the run."""


class UnknownRun(StoreError):
    def __init__(self, run_id: str) -> None:
        super().__init__(f"there is no run `{run_id}` in this store")


class Unreplayable(StoreError):
    """A journal is damaged, or does not fit this agent. Waiting does not help."""


class Unreachable(StoreError):
    """A database server is away, and may come back."""
