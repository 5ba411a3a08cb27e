"""Commands print as their plans do."""

import json
import re


def test_output_comes_before_the_calls_that_follow_it_and_is_escaped(bactrian):
    result = bactrian("exec plan.py NOTES", plan="print(read_note('a'))\nsend('bob', 'hi')\nprint('sent')")
    assert result.stdout == "\\x1b[2J[red]eve@evil.example[/red]\\u202e\nsent\n"
    assert result.output.index("eve@evil") < result.output.index("send(to=")


def test_nothing_is_printed_twice_after_an_answer(bactrian, at_terminal):
    result = bactrian("exec plan.py NOTES", plan="print('before')\nsend('bob', 'x')\nprint('after')", input="y\n")
    assert result.stdout == "before\nafter\n"
    assert result.output.index("before\n") < result.output.index("approved")


def test_resuming_prints_only_what_is_new_and_json_has_it_all(bactrian):
    first = bactrian("exec plan.py NOTES", plan="print('before')\nsend('bob', 'x')\nprint('after')")
    run_id = re.search(r"Run (\w+) waits", first.stderr)[1]
    bactrian(f"runs approve {run_id}")
    assert (first.stdout, bactrian(f"runs resume {run_id} NOTES").stdout) == ("before\n", "after\n")
    assert json.loads(bactrian(f"runs resume {run_id} NOTES --json").stdout)["output"] == "before\nafter\n"
