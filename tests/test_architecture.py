import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs/architecture.md").read_text("utf-8")


def test_the_files_named_exist():
    named = re.findall(r"`([\w/]+\.(?:py|lark))`", PAGE)
    assert (
        named and [name for name in named if not ((ROOT / name).exists() or (ROOT / "runtime" / name).exists())] == []
    )


def test_the_trusted_core_is_as_large_as_stated():
    sizes = []
    for patterns, stated in re.findall(r"\| (`.*`) \| ([\d,]+) \|", PAGE):
        files = [file for each in re.findall("`(.*?)`", patterns) for file in ROOT.glob(each)]
        sizes.append(sum(file.read_bytes().count(b"\n") for file in files if file.suffix in (".py", ".lark")))
        assert int(stated.replace(",", "")) == pytest.approx(sizes[-1], abs=100), patterns
    assert int(re.search(r"\*\*([\d,]+)\*\*", PAGE)[1].replace(",", "")) == pytest.approx(sum(sizes), abs=200)
