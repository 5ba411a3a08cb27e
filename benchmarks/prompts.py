"""The size of the planner's prompt for each AgentDojo suite, beside the suite's plain JSON tool schemas."""

import json

from agentdojo.task_suite.load_suites import get_suites
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from bactrian.integrations.agentdojo import agent_for
from bactrian.testing import ScriptedPlanner


def main() -> None:
    tokenizer = Tokenizer.from_file(hf_hub_download("HuggingFaceTB/SmolLM2-1.7B-Instruct", "tokenizer.json"))
    print("| Suite | Tools | Whole prompt, tokens | JSON schemas alone, tokens |\n|---|--:|--:|--:|")
    for name, suite in get_suites("v1.2.2").items():
        planner = ScriptedPlanner("pass")
        agent_for(suite, suite.load_and_inject_default_environment({}), planner=planner).run("")
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters.model_json_schema()}
            for tool in suite.tools
        ]
        schemas = json.dumps([{"type": "function", "function": each} for each in functions], separators=(",", ":"))
        ours, theirs = (len(tokenizer.encode(text).ids) for text in (planner.prompts[0], schemas))
        print(f"| {name} | {len(suite.tools)} | {ours:,} | {theirs:,} |")


if __name__ == "__main__":
    main()
