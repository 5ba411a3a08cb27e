"""Lists all that programs may rely on: `python -m tests.surface > tests/surface.txt`.

Names are read from the source, so that no extra need be installed.
"""

import ast
import os
import re
from pathlib import Path

import typer

import bactrian
from bactrian.cli import app, project

PACKAGE = Path(bactrian.__file__).parent
MODULES = """
    api fuzz fuzz.strategies grammar models quarantine streams testing updates integrations.agentdojo
    integrations.autogen integrations.anthropic integrations.browser integrations.crewai integrations.fleet integrations.gateway
    integrations.langchain
    integrations.langgraph integrations.mcp integrations.mcp.server integrations.openai_agents integrations.openapi
    integrations.otel integrations.pydantic_ai integrations.sandbox
"""
TABLES = {
    "model": project.ModelTable,
    "mcp.NAME": project.ServerTable,
    "fleet": project.FleetTable,
    "gateway": project.GatewayTable,
    "gateway.users.NAME": project.UserTable,
}
_MADE_BY_US = ("Policy", "Stream")
_SHARED_BASES = ("RunReader",)


def statements(module):
    path = PACKAGE.joinpath(*module.split("."))
    return ast.parse((path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_text("utf-8")).body


def exported(module):
    return next(
        ast.literal_eval(each.value) for each in statements(module) if ast.unparse(each).startswith("__all__ =")
    )


def definition(module, name):
    for statement in statements(module):
        if getattr(statement, "name", None) == name:
            for base in getattr(statement, "bases", ()):
                if ast.unparse(base) in _SHARED_BASES:
                    statement.body += definition(module, base.id).body
            return statement
        if isinstance(statement, ast.ImportFrom) and name in [alias.name for alias in statement.names]:
            origin = statement.module.removeprefix("bactrian.")
            return None if origin == module else definition(origin, name)
    return None


def signature(function):
    for parameter in ast.walk(function.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None
    return f"({re.sub(r'^(self|cls)(, |$)', '', ast.unparse(function.args))})"


def describe(name, node):
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        is_property = any("property" in ast.unparse(each) for each in node.decorator_list)
        yield name if is_property else name + signature(node)
    elif isinstance(node, ast.ClassDef):
        members = {ast.unparse(each.target) if isinstance(each, ast.AnnAssign) else getattr(each, "name", "_"): each for each in node.body}  # fmt: skip
        yield from describe(name, None if name in _MADE_BY_US else members.get("__init__"))
        assigned = re.findall(r"self\.(\w+)(?::[^=\n]+)? = ", ast.unparse(members.get("__init__", ast.Pass())))
        for member, part in (dict.fromkeys(assigned) | members).items():
            if not member.startswith("_"):
                yield from describe(f"    .{member}", part)
    else:
        yield name


def commands(command, words):
    parameters = [each.opts[0] if each.param_type_name == "option" else each.metavar for each in command.params]
    yield " ".join([*words, *parameters])
    for name in sorted(command.list_commands(None)) if hasattr(command, "list_commands") else ():
        yield from commands(command.get_command(None, name), [*words, name])


def surface():
    for module in MODULES.split():
        yield f"\n# bactrian.{module}".removesuffix(".api")
        for name in exported(module):
            yield from describe(name, definition(module, name))
    yield "\n# Commands"
    yield from commands(typer.main.get_command(app), ["bactrian"])
    yield "\n# bactrian.toml"
    yield " ".join(project.ProjectFile.__annotations__)
    for name, table in TABLES.items():
        yield f"[{name}] {' '.join(table.__annotations__)}"
    yield "\n# Environment"
    files = [Path(folder, name) for folder, _, names in os.walk(PACKAGE, followlinks=True) for name in names]
    sources = " ".join(path.read_text("utf-8") for path in files if path.suffix == ".py")
    yield from sorted(set(re.findall(r'"(BACTRIAN_\w+)"', sources)))


if __name__ == "__main__":
    print("\n".join(surface()).lstrip())
