import ast
import dataclasses
import inspect
import re
import sys
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bactrian.grammar import parse_plan
from bactrian.grammar.errors import PlanSyntaxError
from bactrian.grammar.plan_parser import MAX_CHARACTERS
from tests.grammar.oracle import NEWER_FSTRINGS, SNIPPETS, cpython_tree, dump, refusal

# Python that plans do without: the type syntax of 3.12, a third level of format fields, a leading backslash.
DEPARTURES = re.compile("without `type`|type parameters|nested too deeply|start with a backslash")


def words(source):
    return re.findall(r"\w+|\s+|.", source)


VOCABULARY = [*"\\\f\r\t\n\0{}:!='\"#(),*“\xa0\ud800", *sorted({word for text in SNIPPETS for word in words(text)})]


@st.composite
def mutated_source(draw):
    parts = words(draw(st.sampled_from([*SNIPPETS, *NEWER_FSTRINGS])))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(parts)))
        added = draw(st.lists(st.sampled_from(VOCABULARY) | st.characters(), max_size=1))
        parts[start : start + draw(st.integers(0, 2))] = added
    return "".join(parts)


@pytest.mark.parametrize("source", SNIPPETS)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_tree_and_its_places_are_cpythons(source, line_end):
    assert dump(parse_plan("\ufeff" + source.replace("\n", line_end))) == dump(cpython_tree(source))


@pytest.mark.parametrize("module", [dataclasses, textwrap])
def test_a_module_of_the_standard_library_gives_cpythons_tree(module):
    source = inspect.getsource(module)
    assert dump(parse_plan(source)) == dump(cpython_tree(source))


@pytest.mark.parametrize(("newer", "older"), NEWER_FSTRINGS.items())
def test_the_fstrings_of_python_3_12_parse_on_every_version(newer, older):
    assert ast.dump(parse_plan(newer)) == ast.dump(cpython_tree(older))


def test_names_in_an_fstring_have_their_true_place():
    (name,) = [node for node in ast.walk(parse_plan("f'''é\n {who}'''")) if isinstance(node, ast.Name)]
    assert (name.lineno, name.col_offset, name.end_col_offset) == (2, 2, 5)


@given(st.lists(mutated_source(), min_size=5, max_size=5))
def test_mutated_source_gives_cpythons_tree_or_a_diagnostic(sources):
    for source in sources:
        expected = cpython_tree(source.removeprefix("\ufeff"))
        try:
            tree = parse_plan(source)
        except PlanSyntaxError as error:
            assert expected is None or DEPARTURES.search(str(error))
            assert error.diagnostics[0].line >= 1
            assert str(error).replace("\n", "").encode()
            continue
        if expected is not None:
            assert dump(tree) == dump(expected)
        else:
            assert sys.version_info < (3, 12)
            assert any(isinstance(node, ast.FormattedValue) for node in ast.walk(tree))


@pytest.mark.parametrize(
    ("source", "underlined", "message", "help"),
    [
        ("x = “hi”", "“", "curly quote `“` (U+201C)", 'straight quote "'),
        ("x = f(\u2018a\u2019)", "\u2018", "curly quote", "straight quote '"),
        ('x = "hi”', "”", "curly quote", 'straight quote "'),
        ('x = f"hi {a}”', "”", "curly quote", 'straight quote "'),
        ("x =\xa01", "\xa0", "non-breaking space", "ordinary space"),
        ("é\u200b = 1", "\u200b", "invisible character U+200B", "delete it"),
        ("x = a \u2013 b", "\u2013", "en dash", "write `-`"),
        ("x = '\0'", "\0", "invisible character", "delete it"),
        ("```python\nx = 1\n```", "`", "backtick", "without Markdown"),
        ("Here is the plan", "plan", "unexpected name `plan`", "`#` comment"),
        ("x = 'one\ntwo'", "'", "never closed", "triple quotes"),
        ("f(1,\n  2", "(", "`(` is never closed", "`)`"),
        ("f([1)", ")", "does not match the `[` on line 1", "`]`"),
        ("f(1))", ")", "closes nothing", "delete it"),
        ("f(a b)", "b", "unexpected name", "comma"),
        ("if x\n    y", "", "expected `:`", "colon"),
        ("if x:\ny", "y", "indented block after line 1", "`pass`"),
        ("x\n  y", "y", "unexpected indentation", "line this up"),
        ("if x:\n    y\n  z", "  ", "does not match any outer block", "four spaces"),
        ("if x:\n\ty\n        z", "        ", "mixes tabs and spaces", "four spaces"),
        ("if x = 1: y", "=", "unexpected `=`", "`==`"),
        ("if a && b: c", "&", "unexpected `&`", "`and`"),
        ("if !a: b", "!", "unexpected `!`", "`not`"),
        ("if a: b\nelse if c: d", "if", "unexpected `if`", "`elif`"),
        ("x = a if b", "", "end of line", "needs `else`"),
        ("try: a\nb", "b", "expected `except` or `finally`", "needs one"),
        ("try: a\nexcept A, B: b", ",", "unexpected `,`", "parentheses"),
        ("print 'a'", "'a'", "unexpected string", "`print(...)`"),
        ("const x = 1", "x", "unexpected name", "without a declaration"),
        ("// note", "//", "unexpected `//`", "`#`"),
        ("send(from='a')", "from", "`from` is a keyword", '**{"from": value}'),
        ("f(a=1, b)", "b", "positional argument follows", "by name"),
        ("f(x for x in y, 1)", ",", "unexpected `,`", "parentheses of its own"),
        ("f() = 1", "f()", "cannot assign to a function call", "a target is"),
        ("del *a", "*", "unexpected `*`", "an expression"),
        ("def f(a=1, b): pass", "b", "without a default", "move it"),
        ("def f(*): pass", "*", "bare `*`", "delete"),
        ("date(2024, 05, 1)", "05", "cannot start with 0", "drop the zero"),
        ("2nd = 1", "2nd", "invalid number", "cannot start with a digit"),
        (r"'C:\Users'", r"'C:\Users'", r"invalid escape `\U`", "raw string"),
        ("b'é'", "b'é'", "only ASCII", "encode"),
        ("b'a' 'b'", "b'a' 'b'", "cannot be joined", "prefix"),
        ("f'{a'", "{", "never closed", "close the field"),
        ("f'a}'", "}", "single `}`", "`}}`"),
        ("f'{}'", "{", "field is empty", "`{{`"),
        ("f'{a!x}'", "!", "invalid conversion", "`!r`"),
        (r'f"{a[\"k\"]}"', "\\", "unexpected backslash", "do not escape"),
        ("match x:\n    case 1 + 2: pass", "1 + 2", "arithmetic", "guard"),
    ],
)
def test_what_cpython_refuses_is_refused_with_a_way_to_repair_it(source, underlined, message, help):
    assert cpython_tree(source) is None
    found = refusal(source)
    assert found.source_line[found.column - 1 : found.end_column - 1] == underlined
    assert message in found.message
    assert help in found.help


TOO_MUCH = {
    "the limit is 200,000": "#" * (MAX_CHARACTERS + 1),
    "brackets are nested": "[" * 50_000 + "]" * 50_000,
    "blocks are nested": "".join(" " * depth + "if x:\n" for depth in range(200)),
    "f-strings are nested": "f'{" * 10_000 + "}'" * 10_000,
    "too many digits": "1" * 100_000,
}


@pytest.mark.parametrize("message", TOO_MUCH)
def test_source_past_a_limit_is_refused(message):
    assert message in refusal(TOO_MUCH[message]).message


@pytest.mark.parametrize(
    ("start", "link", "end"),
    [
        *(("", link, "x") for link in ("-", "not ", "x+", "x**", "x.", "lambda:", "lambda a=1:", "x if x else ")),
        *(("x", link, "") for link in ("()", "[0]")),
        ("if x: x\n", "elif x: x\n", ""),
    ],
)
def test_a_chain_without_brackets_is_refused_once_it_is_too_deep(start, link, end):
    assert parse_plan(start + link * 90 + end).body
    found = refusal(start + link * 2_000 + end)
    assert "nested more than 100 levels" in found.message
    assert found.line >= 1


@pytest.mark.parametrize("form", ["{0}{1}x", "a = 1\nb = 2; ({0}\n{1}x)", "a = 1\n@{0}{1}x\ndef f(): pass\nb = 2"])
def test_depth_is_limited_however_few_tokens_it_takes(form):
    parse_plan(form.format("-" * 45, "-" * 45))
    with pytest.raises(PlanSyntaxError, match="nested more than 100 levels"):
        parse_plan(form.format("-" * 50, "-" * 49))
