import ast
import pickle

import pytest

from bactrian.grammar.diagnostics import Diagnostic, diagnostic_at, render, suggest, visible
from bactrian.grammar.errors import PlanSyntaxError


def about_last_value(source, **options):
    return diagnostic_at(ast.parse(source).body[-1].value, source, "wrong", **options)


def test_a_diagnostic_shows_place_text_caret_and_help():
    assert str(about_last_value("a = 1\nb = oops", help="mend it")).split("\n") == [
        "line 2, column 5: error: wrong",
        "  2 | b = oops",
        "    |     ^^^^",
        "  help: mend it",
    ]


def test_a_file_or_no_place_changes_the_heading():
    assert str(Diagnostic(message="m", file="a.plan", line=2, column=3, severity="warning")) == "a.plan:2:3: warning: m"
    assert str(diagnostic_at(ast.Pass(), "x", "m")) == "error: m"


def test_columns_count_characters_and_the_caret_counts_cells():
    found = about_last_value("名前 =\toops")
    assert (found.column, found.end_column) == (6, 10)
    assert str(found).split("\n")[1:] == ["  1 | 名前 =    oops", "    |           ^^^^"]


def test_lines_are_split_as_python_splits_them():
    assert about_last_value("a = '\u2028\f'\r\nb = oops").source_line == "b = oops"


def test_a_node_of_several_lines_is_underlined_on_its_first():
    assert str(about_last_value("x = f(1,\n 2)")).endswith("x = f(1,\n    |     ^^^^")


def test_a_long_line_is_cut_around_the_place():
    _, text, caret = str(about_last_value(f"{'a' * 5000} = oops  # {'b' * 5000}")).split("\n")
    assert len(text) < 200
    assert text.index("oops") == caret.index("^^^^")


@pytest.mark.parametrize("character", "\x1b\r\x00\x9b\u202e\u200b\u2028\u3164\ud800", ids=ascii)
def test_what_a_terminal_would_obey_or_hide_is_escaped_in_every_part(character):
    shown = str(Diagnostic(message=character, help=character, file=character, line=1, source_line=f"a{character}"))
    assert character not in shown
    assert shown.count(ascii(character)[1:-1]) == 4


def test_ordinary_text_stays_as_it_is():
    assert visible("é 名前\t\n") == "é 名前\t\n"


def test_only_the_first_diagnostics_are_shown():
    assert render((Diagnostic(message=str(n)) for n in range(5)), limit=2) == "error: 0\nerror: 1\n... and 3 more"


def test_the_nearest_name_is_suggested():
    assert suggest("SendEmial", ["send_email", "search"]) == "did you mean `send_email`?"
    assert suggest("zebra", ["send_email", "zebra"]) is None


def test_an_error_can_cross_processes():
    assert str(pickle.loads(pickle.dumps(PlanSyntaxError([Diagnostic(message="m")])))) == "error: m"
