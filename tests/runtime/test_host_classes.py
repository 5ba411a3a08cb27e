"""Only a name that the host's code spells may stand for a tool's exception."""

import importlib
import json
import sqlite3
import sys
from pathlib import Path

import pydantic
import pytest

from bactrian.gate.host_classes import static_class_name

CODE = "Said" + "ByTheServer"


class ShopError(Exception):
    pass


class Retryable:
    pass


def raised_by(work):
    with pytest.raises(Exception) as raised:
        work()
    return raised.value


def test_a_class_statement_counts_wherever_it_stands():
    class OutOfStock(ShopError):
        pass

    assert [static_class_name(cls()) for cls in (ShopError, OutOfStock)] == ["ShopError", "OutOfStock"]


@pytest.mark.parametrize(
    ("work", "name"),
    [
        (lambda: Path(__file__, "below").read_text(), "NotADirectoryError"),
        (lambda: json.loads(""), "JSONDecodeError"),
        (lambda: sqlite3.connect(":memory:").execute("no"), "OperationalError"),
        (lambda: pydantic.TypeAdapter(int).validate_python("x"), "ValidationError"),
    ],
)
def test_so_do_the_classes_of_libraries(work, name):
    assert static_class_name(raised_by(work)) == name


def test_a_class_may_be_moved_to_its_package(tmp_path, monkeypatch):
    (tmp_path / "moved_errors.py").write_text("class Gone(Exception):\n    __module__ = 'json'\n")
    monkeypatch.syspath_prepend(tmp_path)
    error = importlib.import_module("moved_errors").Gone()
    assert static_class_name(error) == "Gone"
    del sys.modules["moved_errors"]


def test_code_with_no_file_counts_if_it_raises_the_class_by_name():
    assert static_class_name(raised_by(lambda: exec("class Typed(Exception): pass\nraise Typed", {}))) == "Typed"


@pytest.mark.parametrize("module", [__name__, "builtins", "json", "nowhere"])
@pytest.mark.parametrize(
    ("bases", "name"), [((ShopError,), "ShopError"), ((Retryable, KeyError), "KeyError"), ((Exception,), None)]
)
def test_a_class_made_at_run_time_gives_way_to_its_nearest_static_base(bases, name, module, monkeypatch):
    made = type(CODE, bases, {"__module__": module})
    monkeypatch.setitem(globals(), CODE, made)

    def fail():
        raise type(f"{CODE}Again", (made,), {})

    assert static_class_name(raised_by(fail)) == name


def test_so_does_one_that_was_renamed():
    class Renamed(ShopError):
        pass

    Renamed.__name__ = CODE
    assert static_class_name(Renamed()) == "ShopError"
