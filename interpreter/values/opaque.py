"""The bases of objects that the interpreter need not look inside."""


class Opaque:
    """Never changes, and shares nothing that can change with a plan: a pattern, a match, a field's options."""

    __slots__ = ()

    @property
    def weight(self) -> int:
        """About how many bytes printing or comparing it would read."""
        return 64


class Callee:
    """A function, method or tool. Only the evaluator can call it, so no library function can do so unseen."""

    __slots__ = ()
