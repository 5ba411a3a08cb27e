"""Adapters for outside systems, each behind an extra."""

from importlib.util import find_spec

__all__: list[str] = []


def require_extra(extra: str, *modules: str) -> None:
    """Raise an error that gives the install command, unless these top-level modules of an extra are installed."""
    for module in modules:
        if find_spec(module) is None:
            message = f"`{module}` is not installed; in a clone of Bactrian, run `pip install '.[{extra}]'`"
            raise ModuleNotFoundError(message, name=module)
