"""`--untrusted`, which gives a run a file or stdin."""

from pathlib import Path

import pytest


def test_text_comes_from_stdin_and_an_image_from_a_file(bactrian):
    Path("a.png").write_bytes(b"\x89PNG")
    line = "exec plan.py NOTES --untrusted text=- --untrusted photo=a.png --input n=2"
    assert "hihi b'\\x89PNG'" in bactrian(line, plan="print(text * n, photo)", input="hi").stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--untrusted x", "is not NAME=FILE"),
        ("--untrusted x=gone.txt", "cannot read gone.txt"),
        ("--untrusted x=- --untrusted y=-", "only one input"),
        ("--untrusted x=- --input x=1", "given twice"),
        ("--untrusted x=-", "not UTF-8"),
    ],
)
def test_a_wrong_input_is_named(bactrian, options, message):
    result = bactrian(f"exec plan.py NOTES {options}", plan="print(x)", input=b"\xff")
    assert (result.exit_code, message in result.stderr) == (2, True)
