"""Questions about every call that a policy could meet, answered with Z3. No decision depends on this package."""

try:
    import z3  # noqa: F401
except ModuleNotFoundError as error:
    _HINT = "analysing a policy needs Z3; in a clone of Bactrian, run `pip install '.[prove]'`"
    raise ModuleNotFoundError(_HINT, name=error.name) from None
