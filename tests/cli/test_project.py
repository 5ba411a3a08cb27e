import json
import re
import sys
from pathlib import Path

import pytest

from bactrian.cli.flags import with_models
from bactrian.cli.project import read_project
from bactrian.cli.settings import ModelSettings
from bactrian.testing import ScriptedPlanner

HEAD = 'format = 1\ntools = ["notes.py"]\npolicy = "notes.policy"\n'
SERVED = '[model]\nname = "big"\nbase_url = "http://127.0.0.1:9/v1"\napi_key_env = "BIG_KEY"\ninput_price = 2\noutput_price = 8\n'
SEND = 'send("bob", "hi")'


def project(text, file="bactrian.toml"):
    Path(file).write_text(text, "utf-8")
    return Path(file)


@pytest.fixture
def started(bactrian):
    yield bactrian("init")
    sys.modules.pop("tools", None)


def test_a_new_project_passes_its_own_checks(bactrian, started):
    lines = [
        *re.findall(r"^  bactrian (.*)", started.stdout, re.MULTILINE),
        "policy check --strict",
        "check example.plan",
    ]
    results = [bactrian(line) for line in lines]
    assert [result.exit_code for result in results] == [0] * 5
    assert "2 passed, 0 failed, 0 rules not covered" in results[1].stdout
    assert results[2].stdout == "sent to alice@example.com\n"


def test_a_new_project_lets_plans_look_and_ask(bactrian, started):
    result = bactrian("check - --json", input='observe(who=ask_user("Who?"))')
    assert [call["outlook"] for call in json.loads(result.stdout)["forecast"]] == ["always allowed"] * 2


def test_what_a_new_project_comments_out_is_valid(started):
    text = re.sub(r"^# (?=\[|\w+ = )", "", Path("bactrian.toml").read_text(), flags=re.MULTILINE)
    settings = read_project(project(text))
    assert (settings.model.name, [*settings.mcp], settings.store) == ("my-model", ["time"], "sqlite:///runs.db")


def test_init_writes_nothing_if_one_file_is_there(bactrian):
    Path("example.plan").write_text("mine")
    before = set(Path().iterdir())
    result = bactrian("init")
    assert result.exit_code == 2 and "example.plan" in result.stderr
    assert set(Path().iterdir()) == before and Path("example.plan").read_text() == "mine"


def test_the_manual_s_file_is_valid(bactrian):
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text("utf-8")
    settings = read_project(project(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]))
    reader = settings.quarantine_model
    assert (reader.base_url, reader.api_key_env) == ("http://localhost:8080/v1", "MODEL_KEY")
    assert settings.limits.cost == 0.5 and settings.mcp["time"]["cwd"] == str(Path.cwd())


def test_paths_are_relative_to_the_file_and_parents_are_not_searched(bactrian, monkeypatch):
    monkeypatch.delenv("BACTRIAN_STORE")
    project(HEAD + 'store = "sqlite:///kept/runs.db"')
    Path("below").mkdir()
    monkeypatch.chdir("below")
    assert bactrian("check plan.py", plan=SEND).exit_code == 3
    paused = bactrian("exec plan.py --config ../bactrian.toml", plan='send("bob", "bye")')
    assert paused.exit_code == 5 and Path("../kept/runs.db").is_file()
    approve, _, resume = re.findall(r"^  bactrian (.*)", paused.stderr, re.MULTILINE)
    assert [bactrian(line).exit_code for line in (approve, resume)] == [0, 0]
    assert Path("sent.txt").read_text() == "bob"


def test_flags_win(bactrian):
    project(HEAD + 'store = "sqlite:///file.db"')
    project("read read_note", "closed.policy")
    assert bactrian("exec plan.py --store sqlite:///flag.db", plan=SEND).exit_code == 0
    assert Path("flag.db").exists() and not Path("file.db").exists()
    assert bactrian("exec plan.py --policy closed.policy").exit_code == 3


def test_limits_hold(bactrian):
    project(HEAD + "[limits]\ntool_calls = 1")
    assert bactrian("exec plan.py", plan=f"{SEND}\n{SEND}").exit_code == 6
    assert Path("sent.txt").read_text() == "bob"


def test_the_model_gets_its_key_and_prices(bactrian, monkeypatch):
    made = []

    def model(name, **arguments):
        made.append(arguments)
        return ScriptedPlanner("print(7)")

    monkeypatch.setattr("bactrian.cli.loading.OpenAIModel", model)
    monkeypatch.delenv("BIG_KEY", raising=False)
    project(HEAD + SERVED + "[limits]\ncost = 1")
    assert bactrian("exec plan.py", plan=SEND).exit_code == 0  # It needs no model, and so no key.
    assert "`BIG_KEY` is not set" in bactrian("run seven").stderr
    monkeypatch.setenv("BIG_KEY", "k")
    assert bactrian("run seven").stdout == "7\n"
    assert made == [
        {"base_url": "http://127.0.0.1:9/v1", "api_key": "k", "headers": {}, "input_price": 2, "output_price": 8}
    ]
    assert "the model `other` has no prices" in bactrian("run seven --model other").stderr


def test_a_key_stays_with_its_server_and_prices_with_their_model(bactrian):
    settings = read_project(project(HEAD + SERVED))
    assert with_models(settings, "big", None, None) == settings
    assert with_models(settings, None, None, "http://127.0.0.1:8/v1").model.api_key_env is None
    other = ModelSettings(name="other", base_url="http://127.0.0.1:9/v1", api_key_env="BIG_KEY")
    assert with_models(settings, "other", None, None).model == other


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(bactrian, encoding):
    Path("bactrian.toml").write_bytes(HEAD.replace("\n", "\r\n").encode(encoding))
    assert bactrian("check plan.py", plan=SEND).exit_code == 0


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "`format` is missing"),
        ("format = 2\nnew = 1", "1:1: error: `format` is 2, and this Bactrian reads 1"),
        ("format = 1\n[fleet]\nconcurrency = 0", "3:1: error: `fleet.concurrency` must be 1 or more"),
        ("format = 1\n[fleet]\napi_key = 'x'", "TEMPORAL_API_KEY"),
        ("format = 1\nqueue = 'x'", "it belongs under [fleet]"),
        ("format = true", "`format` must be a whole number"),
        ('format = 1\npolcy = "p"', "2:1: error: `polcy` is not a known key\n  help: did you mean `policy`?"),
        ('format = 1\ntools = "notes.py"', "`tools` must be a list of texts"),
        ('format = 1\ntools = ["a\\new.py"]', "write a path with /"),
        ('format = 1\npolicy = "C:\\work"', "write a path with /"),
        ("format = 1\npolicy = \u201cp\u201d", "2:10: error: this is not valid TOML: curly quote"),
        ("format = 1\npolicy = p", "text goes in quotes"),
        ("format = 1\nx = " + "[" * 5000, "not valid TOML"),
        ('format = 1\nstore = "runs.db"', "`store` must be a URL"),
        ("format = 1\n[limits]\n  tool_call = 1", "3:3: error: `limits.tool_call` is not a known key"),
        ("format = 1\n[limits]\ntool_calls = 1.5", "must be a whole number"),
        ("format = 1\nlimits = { cost = nan }", "2:1: error: `limits.cost` must be zero or more"),
        ('format = 1\n[limits]\npolicy = "p"', "belongs at the top of the file"),
        ("format = 1\n[model]", "2:1: error: `model.name` is missing"),
        ('format = 1\n[model]\nname = "m"\ninput_price = -1', "prices must be finite and not negative"),
        ('format = 1\n[model]\nname = "local"\ntimeout = 1', "does not apply to a local model"),
        ('format = 1\n[model]\nnme = "m"', "3:1: error: `model.nme` is not a known key\n  help: did you mean `name`?"),
        ("format = 1\n[mcp.a]\ncomand = 'a'", "`mcp.a.comand` is not a known key\n  help: did you mean `command`?"),
        ("format = 1\n[gateway.users.a]\nrol = 'a'", "`gateway.users.a.rol` is not a known key\n  help: did you mean `role`?"),
        ("format = 1\n[gateway.users.a]\ntoken = 'hunter2'", "name that with `token_env`"),
        ("format = 1\nmcp = 3", "`mcp` must be a file's name or a table"),
        ("format = 1\ntools = [1, 2]", "`tools` must be a list of texts"),
        ("format = 1\npolicy = ''", "`policy` is empty"),
        ("format = 1\n[limits]\ncost = '1'", "`limits.cost` must be a number"),
        ("format = 1\n[mcp.a]", "`mcp.a.command` or `url` must be given"),
        ('format = 1\n[model]\nname = "m"\napi_key = "hunter2"', "name that with `api_key_env`"),
        ('format = 1\n[model]\nname = "m"\napi_key_env = "sk-hunter2"', "must name an environment variable"),
        ('format = 1\nstore = "postgresql://me:hunter2@127.0.0.1:9/db"', "must not hold a password"),
        ('format = 1\n[mcp.a]\ncommand = "a"\nenv.A_TOKEN = "hunter2"', "4:1: error: `mcp.a.env.A_TOKEN` looks like a secret"),
        ('format = 1\n[mcp.a]\nurl = "http://127.0.0.1:9/?api_key=hunter2"', "holds a secret"),
    ],
    ids=lambda value: value[-30:],
)  # fmt: skip
def test_a_mistake_is_named_and_no_secret_is_repeated(bactrian, text, said):
    project(text)
    result = bactrian("exec plan.py", plan="print(1)")
    assert result.exit_code == 2
    assert result.stderr.startswith("bactrian.toml") and said in result.stderr
    assert "hunter2" not in result.output


def test_a_named_file_must_exist(bactrian):
    result = bactrian("runs list --config gone.toml")
    assert result.exit_code == 2 and "gone.toml: error: cannot read the file" in result.stderr
