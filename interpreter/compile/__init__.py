"""Turns a checked plan into closures, one for each node, so that syntax is looked at only once.

Nothing here knows of labels: each closure is made from the monitor's operations. Each module registers the kinds of
node that it compiles.
"""

from bactrian.interpreter.compile import (
    calls,
    containers,
    deferral,
    definitions,
    exceptions,
    expressions,
    match,
    statements,
)
from bactrian.interpreter.compile.compiler import Compiler

__all__ = [
    "Compiler",
    "calls",
    "containers",
    "deferral",
    "definitions",
    "exceptions",
    "expressions",
    "match",
    "statements",
]
