"""Finer rules for the library functions that only move items, where the general rule would join all their labels.

A summary runs as a branch on the arguments whose types it names, and on its options (see `summary` in `calls.py`). So
those labels already guard it, taint its site and join its result. It returns None for a call that it does not cover,
and the general rule then applies. Whatever else such a choice looks at must be in the label of the result either way.
"""

from bactrian.interpreter.monitor.summaries import copies, iterators, mutators, ordering, selectors

__all__ = ["copies", "iterators", "mutators", "ordering", "selectors"]
