import json
import os
import sys

import pytest

from bactrian.grammar import tables

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX owners and modes")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "user_cache_path", lambda *_, **__: tmp_path / "cache")
    return tmp_path / "cache" / "tables"


def load(built, variant="test"):
    """The cached tables; `built` if they had to be made afresh."""
    return json.loads(tables.cached_tables("plan.lark", lambda grammar: built, variant=variant))


def test_tables_are_built_once_for_each_variant(folder):
    assert [load("first"), load("second"), load("third", variant="other")] == ["first", "first", "third"]
    assert len(list(folder.iterdir())) == 2


def test_another_release_of_lark_builds_its_own(folder, monkeypatch):
    load("first")
    monkeypatch.setattr(tables, "_lark_release", lambda: b"next")
    assert load("second") == "second"


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-2], lambda data: data.replace(b"st", b"m")])
def test_a_damaged_cache_is_replaced(folder, damage):
    load("first")
    (file,) = folder.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [load("second"), load("third")] == ["second", "second"]


@posix_only
def test_the_cache_is_private_and_distrusted_once_it_is_not(folder):
    load("first")
    (file,) = folder.iterdir()
    assert (folder.stat().st_mode & 0o077, file.stat().st_mode & 0o077) == (0, 0)
    file.chmod(0o666)
    assert load("second") == "second"


@posix_only
def test_a_cache_that_another_user_owns_is_not_read(folder, monkeypatch):
    load("first")
    someone_else = os.getuid() + 1
    monkeypatch.setattr(os, "getuid", lambda: someone_else)
    assert load("second") == "second"


def test_a_cache_that_cannot_be_written_costs_only_a_rebuild(folder):
    folder.parent.write_text("a file, where a folder should be")
    assert [load("first"), load("second")] == ["first", "second"]


def test_a_parser_from_the_cache_is_the_one_that_was_built(folder):
    built, cached = (tables.lark_parser.__wrapped__("policy.lark") for _ in range(2))
    source = "allow send when trusted(to)\n"
    assert cached.parse(source) == built.parse(source)
    assert "send" in cached.parse(source).pretty()
