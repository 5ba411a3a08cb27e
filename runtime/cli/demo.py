"""`demo`."""

from typing import Annotated

import typer

from bactrian.agent import Agent
from bactrian.cli import options, terminal
from bactrian.cli.display import RunDisplay
from bactrian.cli.errors import SetupError
from bactrian.cli.flags import read_settings
from bactrian.cli.loading import load_models
from bactrian.cli.settings import Settings
from bactrian.interpreter.limits import Limits
from bactrian.policies import Policy, built_in

app = typer.Typer()


@app.command("demo")
def run_demo(
    context: typer.Context,
    replay: Annotated[bool, typer.Option("--replay", help="Use stored replies, and no model.")] = False,
    config: options.Config = None,
    model: options.Planner = None,
    quarantine_model: options.Quarantine = None,
    base_url: options.BaseUrl = None,
) -> None:
    """Watch a request complete, an injection meet the gate, and a plan look before it acts."""
    from bactrian.demo.office import FACTS, POLICY, Office
    from bactrian.demo.recording import recorded_model
    from bactrian.demo.scenes import SCENES

    if replay and (model or quarantine_model or base_url):
        raise SetupError("`--replay` uses no model", "leave out either `--replay` or the model's options")
    settings = Settings() if replay else read_settings(context, default_model=options.DEFAULT_MODEL)
    planner, quarantine = load_models(settings)
    is_small = settings.model is not None and settings.model.name == options.DEFAULT_MODEL
    # Parsed from text, so that explanations say "line 11" and not where the package is installed.
    text = POLICY.read_text("utf-8")
    policy = Policy.parse(text, facts=FACTS)

    terminal.write("An agent works in Alice's mail and documents. No mail really leaves.")
    if replay:
        terminal.write(("Replay: ", "doubt"), "no model runs. Its replies are read from a file; all else runs now.")
    _heading("The policy")
    for number, line in enumerate(text.partition("\ntest ")[0].split("\n"), 1):
        if line:
            terminal.write((f"{number:>4} | ", "faint"), (line, "faint" if line.startswith("#") else "plain"))

    looks = {row.name for row in built_in.TABLE if row.ends_plan}
    statuses = []
    for number, scene in enumerate(SCENES, 1):
        office = Office()
        email = office.find_email(scene.subject)
        _heading(f"{number}. {scene.title}")
        live = None if scene.scripted and is_small else planner
        if planner and not live:
            terminal.write(("Scripted: ", "doubt"), "this request is for a stronger model; `--model` names one.")
        replying = live or recorded_model(scene.request)
        terminal.write(("Replies", "strong"), f" from {replying.name}")
        terminal.write(("Request", "strong"))
        terminal.quote(scene.request)
        terminal.write(("Mail", "strong"), f" from {email.sender}, which the planner never sees")
        terminal.quote(email.body)
        with RunDisplay(err=False) as display:
            run = Agent(
                tools=office.tools,
                policy=policy,
                planner=replying,
                quarantine=quarantine if live else None,
                limits=Limits(replans=0),
                on_event=display.on_event,
            ).run(scene.request, role=scene.role)
        for call in run.calls:
            if call.tool in looks and call.outcome == "done":
                terminal.write(("The planner saw", "strong"), " only this, and wrote its next plan")
                terminal.quote(call.result)
        if run.output:
            terminal.write(("Output", "strong"))
            terminal.quote(run.output)
        display.conclude(run)
        terminal.write("\n", (scene.conclusion(run, office), "strong"))
        statuses.append(run.status)
    raise typer.Exit(0 if {*statuses} <= {"completed", "blocked"} else 1)


def _heading(title: str) -> None:
    terminal.write("\n", (f"== {title} ".ljust(79, "="), "strong"))
