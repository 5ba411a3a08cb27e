"""Fills in the `${...}` of a configuration file, as VS Code, Cursor and Claude write them."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from getpass import getpass
from pathlib import Path
from typing import Any

_REFERENCE = re.compile(
    r"\$\{(?:(?P<kind>[a-zA-Z]+):(?=\w))?(?P<name>(?(kind)[^}:]+|(?:\w+|/)))(?::-(?P<default>[^}]*))?\}"
)


def has_terminal() -> bool:
    """Whether a person can be asked something."""
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))


class Variables:
    def __init__(self, workspace: Path, inputs: Mapping[str, Mapping[str, Any]], warn: Callable[[str], None]) -> None:
        self.secrets: set[str] = set()
        """What came from the environment or from a person."""
        self._inputs, self._warn = inputs, warn
        self._answers: dict[str, str] = {}
        self._predefined = {
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def expand(self, text: str) -> str:
        return _REFERENCE.sub(self._value, text)

    def _value(self, reference: re.Match[str]) -> str:
        kind, name, default = reference.group("kind", "name", "default")
        if kind is None and name in self._predefined:
            return self._predefined[name]
        if kind == "input":
            if name not in self._answers:
                self._answers[name] = self._input(name)
            value = self._answers[name]
        elif kind not in (None, "env"):
            self._warn(f"`${{{kind}:...}}` is not a variable that Bactrian knows, and is passed on as it is written")
            return reference[0]
        elif name in os.environ:
            value = os.environ[name]
        elif default is not None:
            return str(default)
        else:
            raise ValueError(f"the environment variable `{name}` is not set")
        self.secrets.add(value)
        return value

    def _input(self, name: str) -> str:
        variable, declared = "BACTRIAN_INPUT_" + re.sub(r"\W", "_", name).upper(), self._inputs.get(name, {})
        if variable in os.environ:
            return os.environ[variable]
        if has_terminal() and (typed := getpass(f"{declared.get('description', name)!r:.200}: ")):
            return typed
        if "default" in declared:
            return str(declared["default"])
        raise ValueError(f"the input `{name}` has no value; type it at a terminal, or set `{variable}`")
