"""Names the class of a tool's exception, for a planner.

Some clients make a class at run time from a server's error code, and may even store it in a module. Such a name is an
outsider's text. So a name counts only if the host's code spells it, in one of three ways:

- a `class` statement has it, in the source of the class's module or of one that holds the class;
- a compiled module holds the class under it;
- code in the traceback refers to the class by it, which covers code with no source file, as in a notebook.
"""

import linecache
import re
import sys
from functools import lru_cache
from importlib.machinery import BuiltinImporter, ExtensionFileLoader
from traceback import walk_tb
from types import ModuleType

_CLASS_STATEMENT = re.compile(r"\s*class\s+(\w+)\s*[(\[]")


def static_class_name(error: Exception) -> str | None:
    """The name of its class, or of the nearest base that the host's code spells. None for plain `Exception`."""
    for cls in type(error).__mro__:
        is_telling = issubclass(cls, Exception) and cls is not Exception
        if is_telling and (_is_named_in_traceback(cls, name := cls.__name__, error) or _is_defined(cls, name)):
            return name
    return None


def _is_named_in_traceback(cls: type, name: str, error: Exception) -> bool:
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    return any(name in frame.f_code.co_names and frame.f_globals.get(name) is cls for frame in frames)


def _is_defined(cls: type, name: str) -> bool:
    # Libraries move their exceptions to the top package, so `__module__` may not say where the statement is.
    for module_name, module in sys.modules.copy().items():
        names = vars(module) if type(module) is ModuleType else {}  # To look into a lazy module would load it.
        holds, is_home = names.get(name) is cls, module_name == cls.__module__
        loader, path = names.get("__loader__"), names.get("__file__")
        if holds and (loader is BuiltinImporter or isinstance(loader, ExtensionFileLoader)):
            return True
        if (holds or is_home) and isinstance(path, str) and name in _class_statements(path):
            return True
    return False


@lru_cache(maxsize=256)
def _class_statements(path: str) -> frozenset[str]:
    lines = linecache.getlines(path) if path.endswith(".py") else ()
    return frozenset(found[1] for line in lines if (found := _CLASS_STATEMENT.match(line)))
