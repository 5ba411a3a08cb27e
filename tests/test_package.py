import subprocess
import sys
from pathlib import Path

import bactrian
from tests.surface import surface

OPTIONAL = """
    agentdojo agents autogen_core crewai hypothesis langchain_core langgraph mcp openai opentelemetry playwright
    psycopg sqlalchemy temporalio xllamacpp
"""


def test_the_public_surface_is_the_one_listed():
    """A line may be added to the list. After a release, none may be removed or changed."""
    assert "\n".join(surface()).strip() == Path(__file__).with_name("surface.txt").read_text().strip()
    assert [getattr(bactrian, name).__name__ for name in bactrian.__all__] == bactrian.__all__


def test_running_a_plan_loads_no_sdk_and_no_extra():
    program = (
        "import sys\nfrom bactrian import *\n"
        "assert Agent(tools=[], policy=Policy.parse('')).execute('print(1)').output == '1\\n'\nprint(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert set(loaded) & set(OPTIONAL.split()) == set()
