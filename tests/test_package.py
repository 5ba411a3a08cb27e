import subprocess
import sys

import bactrian

PUBLIC = """
    Agent ApprovalRequest BactrianError Decision Diagnostic Event ForeseenCall Label Limits OpenAIModel PlanSyntaxError
    Policy PolicyError Report Run StoreError Tool ToolCall ToolDefinitionError Usage Vouch
"""
OPTIONAL = """
    agentdojo agents autogen_core crewai hypothesis langchain_core langgraph mcp openai opentelemetry playwright
    psycopg sqlalchemy temporalio xllamacpp
"""


def test_the_public_names_are_these():
    assert sorted(bactrian.__all__) == PUBLIC.split()
    assert [getattr(bactrian, name).__name__ for name in PUBLIC.split()] == PUBLIC.split()


def test_running_a_plan_loads_no_sdk_and_no_extra():
    program = (
        "import sys\nfrom bactrian import *\n"
        "assert Agent(tools=[], policy=Policy.parse('')).execute('print(1)').output == '1\\n'\nprint(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert set(loaded) & set(OPTIONAL.split()) == set()
