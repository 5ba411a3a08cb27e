"""Explain a token that the grammar did not expect, so that the plan's writer can repair it."""

import keyword
from collections.abc import Sequence

from bactrian.grammar.plan_tokens import Refusal, Token

_NOUNS = {
    "_NEWLINE": "end of line",
    "_DEDENT": "end of block",
    "_END": "end of plan",
    "STRING": "string",
    "FSTRING_START": "string",
    "NUMBER": "number",
    "NAME": "name",
}
_OPERAND_STARTS = frozenset({"NAME", "NUMBER", "STRING", "FSTRING_START", "{", "True", "False", "None", "lambda"})
_LINE_BREAKS = frozenset({"_NEWLINE", "_INDENT", "_DEDENT"})
# Habits from other languages, as the token before the error and the token itself.
_HABITS = {
    ("&", "&"): "write `and`",
    ("|", "|"): "write `or`",
    ("==", "="): "write `==`",
    ("!=", "="): "write `!=`",
    ("<", ">"): "write `!=`",
    ("=", ">"): "write `>=` to compare, or `lambda x: ...` for a function",
    ("else", "if"): "write `elif`",
    ("+", "_NEWLINE"): "write `+= 1` to count; to go on in the next line, put the expression in parentheses",
}
_BY_TOKEN = {
    "!": "write `not`",
    "//": "a comment starts with `#`",
    ":=": "put the assignment in parentheses, or write `=`",
    "elif": "line it up with its `if`",
    "else": "line it up with its `if`, `for`, `while` or `try`",
    "except": "line it up with its `try`",
    "finally": "line it up with its `try`",
    "for": "a comprehension has one element before `for`, and brackets of its own",
}
_BY_FIRST_WORD = {
    "print": "write `print(...)`",
    "type": "write `Name = ...`, without `type`",
    "function": "define a function with `def name(...):`",
    "case": "`case` belongs in the block of a `match`",
    "match": "write `match value:`, and its cases in an indented block",
    **dict.fromkeys(("let", "var", "const"), "assign without a declaration: `name = value`"),
}


def explain(tokens: Sequence[Token], position: int, expected: frozenset[str]) -> Refusal:
    """Say what is wrong with the token at `position`, where the grammar wanted one of the kinds `expected`."""
    token = tokens[position]
    upcoming = next((later for later in tokens[position:] if later.text), token)
    if token.kind == "_INDENT":
        return Refusal("unexpected indentation", at=upcoming, help="line this up with the statement before it")
    if expected == {"_INDENT"}:
        message = f"expected an indented block after line {tokens[position - 1].lineno}"
        return Refusal(message, at=upcoming, help="indent the body, or write `pass` if there is none")
    if expected == {"except", "finally"}:
        return Refusal("expected `except` or `finally`", at=upcoming, help="a `try` block needs one of them")
    if token.kind == "_NEWLINE" and ":" in expected and "_NEWLINE" not in expected:
        return Refusal("expected `:`", at=token, help="end this line with a colon")
    if word := _keyword_used_as_name(tokens, position, expected):
        help = f'choose another name; to pass an argument with this name, write `**{{"{word.text}": value}}`'
        return Refusal(f"`{word.text}` is a keyword, so it cannot be a name", at=word, help=help)
    found = _NOUNS.get(token.kind) if token.kind != "NAME" else f"name `{token.text[:40]}`"
    return Refusal(f"unexpected {found or f'`{token.text}`'}", at=token, help=_advice(tokens, position, expected))


def _keyword_used_as_name(tokens: Sequence[Token], position: int, expected: frozenset[str]) -> Token | None:
    token, before = tokens[position], tokens[position - 1]
    if keyword.iskeyword(token.kind) and "NAME" in expected:
        return token if "NUMBER" not in expected or tokens[position + 1].kind == "=" else None
    return before if token.kind == "=" and keyword.iskeyword(before.kind) else None


def _advice(tokens: Sequence[Token], position: int, expected: frozenset[str]) -> str | None:
    token, before = tokens[position], tokens[position - 1]
    start = next((index for index in range(position, 0, -1) if tokens[index - 1].kind in _LINE_BREAKS), 0)
    first = tokens[start]
    if habit := _HABITS.get((before.kind, token.kind)):
        return habit
    if position == start + 1 and first.text in _BY_FIRST_WORD:
        return _BY_FIRST_WORD[first.text]
    if first.kind == "except" and token.kind == ",":
        return "put the exception types in parentheses"
    if token.kind == "," and "for" in expected and ")" in expected:
        return "beside other arguments, a generator expression needs parentheses of its own"
    if first.kind in ("def", "class") and token.kind == "[" and position == start + 2:
        return "leave out the type parameters"
    if "else" in expected and "or" in expected:
        return "a conditional expression needs `else`: `a if test else b`"
    if token.kind == "=" and "==" in expected:
        return "to compare, write `==`; in a dict, write `key: value`"
    if token.kind in _BY_TOKEN:
        return _BY_TOKEN[token.kind]
    if "_FORMAT" in expected:
        return "an f-string field holds one expression; for literal braces write `{{` and `}}`"
    if token.kind in _OPERAND_STARTS and "+" in expected:
        if "_NEWLINE" in expected:
            return "an operator or a line break is missing; prose belongs in a `#` comment"
        return "a comma or an operator is missing before this"
    return _expectation(expected)


def _expectation(expected: frozenset[str]) -> str | None:
    if "_CASE" in expected:
        return "the block of a `match` holds only `case` clauses"
    if "NUMBER" in expected:
        wanted = "a statement" if "pass" in expected else "an expression" if "~" in expected else "a pattern"
        return f"expected {wanted}"
    # After an operand every operator may follow, so only what would end the expression is worth naming.
    kinds = expected & {")", "]", "}", ",", ":", "_NEWLINE"} if "+" in expected else expected
    names = sorted(_NOUNS.get(kind, f"`{kind}`") for kind in kinds if kind in _NOUNS or not kind.isupper())
    return f"expected {' or '.join(names)}" if names else None
