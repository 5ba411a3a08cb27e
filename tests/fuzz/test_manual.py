import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/fuzzing/test_policy.py"


def test_the_manual_shows_the_example():
    shown = (ROOT / "docs/fuzzing.md").read_text("utf-8").partition("```python\n")[2].partition("```")[0]
    assert shown and EXAMPLE.read_text("utf-8").endswith(shown)


@pytest.mark.slow
def test_the_example_passes_in_its_folder(tmp_path):
    folder = shutil.copytree(EXAMPLE.parent, tmp_path / "example")
    (folder / "conftest.py").write_text("from bactrian.fuzz import campaign\ncampaign._DEFAULT_EXAMPLES = 30\n")
    # -P keeps the folder off the path, as the `pytest` command does.
    finished = subprocess.run([sys.executable, "-Pm", "pytest"], cwd=folder, capture_output=True, text=True)
    assert "1 passed" in finished.stdout, finished.stdout
