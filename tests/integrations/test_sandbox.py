import runpy
import socket
from pathlib import Path

import pytest

from bactrian import Agent, Policy
from bactrian.integrations.sandbox import Sandbox, SandboxResult, SandboxUnavailable

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def sandbox():
    return Sandbox(memory=128 << 20, processes=4, scratch=1 << 20, output=10_000)


def test_a_command_gets_its_files_and_reports_its_exit(sandbox):
    assert sandbox.run_command("cat a.txt; echo no >/dev/stderr; exit 3", {"a.txt": "é"}) == SandboxResult(
        3, "é", "no\n"
    )


def test_a_server_of_the_host_is_out_of_reach(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
        result = sandbox.run_python(f"import socket; socket.create_connection({server.getsockname()})")
    assert "ConnectionRefusedError" in result.stderr


def test_the_hosts_files_and_environment_are_hidden(sandbox, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "swordfish")
    result = sandbox.run_command(f"env; cat /proc/1/environ; test -e '{__file__}'")
    assert result.exit_code == 1 and "HOME=/scratch" in result.stdout and "swordfish" not in result.stdout


def test_nothing_is_left_for_the_next_call(sandbox):
    each = "for folder in /scratch /tmp /dev/shm /dev /; do {} $folder/note && echo $folder; done"
    assert sandbox.run_command(each.format("touch")).stdout.split() == ["/scratch", "/tmp", "/dev/shm"]
    assert sandbox.run_command(each.format("test -e")).stdout == ""


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("bytearray(200 << 20)", "MemoryError"),
        ("import subprocess\nfor _ in range(8): subprocess.Popen(['sleep', '5'])", "BlockingIOError"),
        ("for name in 'abc': open(name, 'wb').write(bytes(600_000))", "No space left"),
    ],
)
def test_memory_processes_and_scratch_are_capped(sandbox, code, error):
    assert error in sandbox.run_python(code).stderr


def test_output_is_capped(sandbox):
    with pytest.raises(ValueError, match="more than 10,000 bytes"):
        sandbox.run_command("yes")


@pytest.mark.parametrize("command", ["sleep 20", "exec >&- 2>&-; sleep 20"])
def test_time_is_capped(command):
    with pytest.raises(TimeoutError, match="more than 1 seconds"):
        Sandbox(seconds=1).run_command(command)


@pytest.mark.parametrize("files", [{"../a": ""}, {"/tmp/a": ""}, {"": ""}, {"a": "x" * (2 << 20)}])
def test_bad_files_are_refused(sandbox, files):
    with pytest.raises(ValueError, match=r"cannot name a file|larger than"):
        sandbox.run_command("true", files)


def test_it_refuses_without_a_working_sandbox(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxUnavailable, match="apt install bubblewrap"):
        Sandbox()
    monkeypatch.setattr("shutil.which", lambda name: "/bin/false")
    with pytest.raises(SandboxUnavailable, match="could not be set up"):
        Sandbox()


@pytest.mark.parametrize(
    ("arguments", "trusted"),
    [("'echo a'", True), ("page()", False), ("'true', {'a': page()}", False), ("'true', {page(): ''}", False)],
)
def test_the_result_carries_the_labels_of_every_input(sandbox, arguments, trusted):
    def page() -> str:
        return "true"

    policy = Policy.parse("source run_command: trusted, public, independent\nread page, run_command")
    run = Agent(tools=[page, sandbox.run_command], policy=policy).execute(f"print(run_command({arguments}).exit_code)")
    assert (run.output, run.label.trusted) == ("0\n", trusted)


def test_the_example(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/sandboxed_code.py"))
    assert capsys.readouterr().out == "42 untrusted\n"
