"""Parse policy text into the nodes of `policy_nodes`."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bactrian.grammar import policy_nodes as nodes
from bactrian.grammar.diagnostics import Diagnostic, suggest
from bactrian.grammar.errors import PolicyError
from bactrian.grammar.files import MAX_FILE_BYTES, describe_stray, normalize
from bactrian.grammar.policy_nodes import Node, Span
from bactrian.grammar.tables import lark_parser

if TYPE_CHECKING:
    from lark import Token, Tree, UnexpectedInput

MAX_DEPTH = 60
QUOTED = r"""`[^`\n]+`|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""

_LAYOUT = re.compile(rf"({QUOTED})|(?:\s|#[^\n]*)+")
_STATEMENTS = ("source", "lower", "storage", "read", "allow", "ask", "deny", "never", "let", "role", "include", "test")
_KEYWORDS = (*_STATEMENTS, "unasked", "when", "else", "because", "for", "with", "and", "or", "not", "in", "except")
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", '"': '"', "'": "'"}
_TERMINALS = {"NAME": "a name", "STRING": "a string", "NUMBER": "a number"}
_HINTS = {
    "=": "compare with `==`",
    "&": "write `and`",
    "|": "write `or`",
    "!": "write `not`",
    "-": "put a name that holds `-` in backticks",
    ";": "statements need no separator",
    "/": "a comment starts with `#`",
    "[": "write `[*]` for every member of a list",
}


def parse_policy(text: str, *, file: str | None = None) -> list[Node]:
    """Return the statements of a policy, or raise `PolicyError`."""
    from lark import UnexpectedInput

    if len(text) > MAX_FILE_BYTES:
        raise PolicyError([Diagnostic(message=f"the policy is longer than {MAX_FILE_BYTES:,} characters", file=file)])
    builder = _Builder(normalize(text), file)
    try:
        tree = lark_parser("policy.lark", propagate_positions=True, maybe_placeholders=True).parse(builder.text)
    except UnexpectedInput as error:
        raise PolicyError([builder.describe(error)]) from None
    return [builder.build(statement, 0) for statement in tree.children]


class _Builder:
    def __init__(self, text: str, file: str | None) -> None:
        self.text = text
        self.file = file
        self.lines = text.split("\n")

    def span(self, line: int, column: int, text: str) -> Span:
        end_column = column + max(len(text.partition("\n")[0]), 1)
        text = _LAYOUT.sub(lambda match: match[1] or " ", text)
        return Span(self.file, line, column, text, end_column, self.lines[line - 1])

    def token_span(self, token: Token) -> Span:
        return self.span(token.line or 1, token.column or 1, token)

    def build(self, tree: Tree[Token] | Token | None, depth: int) -> Any:
        if tree is None or isinstance(tree, str):
            return tree
        span = self.span(tree.meta.line, tree.meta.column, self.text[tree.meta.start_pos : tree.meta.end_pos])
        if tree.data in ("either", "both") and len(tree.children) == 1:
            return self.build(tree.children[0], depth)
        if depth > MAX_DEPTH:
            raise PolicyError([span.diagnostic("the expression is nested too deeply", "name its parts with `let`")])
        return self.node(tree.data, span, tuple(self.build(child, depth + 1) for child in tree.children))

    def node(self, kind: str, span: Span, parts: tuple[Any, ...]) -> Any:
        first: Any = parts[0] if parts else None
        match kind:
            case "items":
                return parts
            case "only":
                return first
            case "verb" | "operator":
                return " ".join(parts)
            case "else_ask" | "unasked":
                return True
            case "every":
                return None
            case "text":
                return self.string(first)
            case "name":
                return nodes.Name(span, str(first).strip("`"), quoted=first.startswith("`"))
            case "optional":
                return replace(first, span=span, optional=True)
            case "glob":
                return nodes.Glob(span, str(first))
            case "string":
                return nodes.Constant(span, self.string(first))
            case "number":
                if len(first) > 100:
                    raise PolicyError([span.diagnostic("the number is too long")])
                return nodes.Constant(span, float(first) if "." in first else int(first))
            case "list_of":
                return nodes.ListOf(span, first or ())
            case "dict_of":
                return nodes.DictOf(span, first or ())
            case "path":
                return nodes.Path(span, first, tuple(step and step.name for step in parts[1:]))
            case "own_field":
                return nodes.Path(span, None, tuple(step and step.name for step in parts))
            case "without":
                return nodes.Without(span, *parts)
            case "apply":
                return nodes.Apply(span, first, parts[1] or ())
            case "prefixed":
                return nodes.Apply(span, first, parts[1:])
            case "quantifier":
                return nodes.Quantifier(span, *parts)
            case "compare" if parts[1] == "not in":
                return nodes.Not(span, nodes.Compare(span, first, "in", parts[2]))
            case "compare":
                return nodes.Compare(span, *parts)
            case "negate":
                return nodes.Not(span, first)
            case "either" | "both":
                return nodes.Logic(span, "or" if kind == "either" else "and", parts)
            case "source":
                return nodes.SourceStatement(span, *parts)
            case "lower":
                return nodes.LowerStatement(span, *parts)
            case "storage":
                return nodes.StorageStatement(span, *parts)
            case "access":
                return nodes.Access(span, first, parts[1] or ())
            case "option":
                return nodes.Option(span, *parts)
            case "rule":
                verb, tools, roles, condition, else_ask, because = parts
                return nodes.RuleStatement(span, verb, tools, roles or (), condition, bool(else_ask), because)
            case "never":
                tools, unasked, roles, condition, because = parts
                return nodes.NeverStatement(span, tools, bool(unasked), roles or (), condition, because)
            case "let":
                return nodes.Let(span, first, parts[1] or (), parts[2])
            case "role":
                return nodes.Roles(span, first)
            case "include_file":
                return nodes.IncludeFile(span, self.string(first))
            case "include_pack":
                renames = tuple((old, new if isinstance(new, tuple) else (new,)) for old, new in parts[1] or ())
                return nodes.IncludePack(span, first, renames)
            case "test":
                return nodes.TestBlock(span, self.string(first), parts[1] or (), parts[2:])
            case "given":
                return nodes.Given(span, *parts)
            case "expectation":
                return nodes.Expectation(span, first, parts[1] or (), parts[2])
        raise AssertionError(f"policy.lark has a rule `{kind}` with no node")

    def string(self, token: Token) -> str:
        def unescape(match: re.Match[str]) -> str:
            if len(match[1]) == 5:
                return chr(int(match[1][1:], 16))
            if match[1] not in _ESCAPES:
                message = f"unknown escape `{match[0]}`"
                raise PolicyError([self.token_span(token).diagnostic(message, "write a backslash as `\\\\`")])
            return _ESCAPES[match[1]]

        return re.sub(r"\\(u[0-9a-fA-F]{4}|.)", unescape, token[1:-1])

    def describe(self, error: UnexpectedInput) -> Diagnostic:
        token: Token | None = getattr(error, "token", None)
        parser: Any = error.interactive_parser
        expected = {name for name in parser.choices() if name.isupper()}
        if expected == {"_NOTHING"}:
            word = parser.parser_state.value_stack[-1]
            help = suggest(word, _KEYWORDS) or f"a statement starts with one of: {', '.join(_STATEMENTS)}"
            if word.lower() in _KEYWORDS:
                help = f"keywords are lower case, and go in the order `{_RULE_FORM}`"
            return self.token_span(word).diagnostic(f"unexpected word `{word}`", help)
        if token is None:
            character = self.text[error.pos_in_stream or 0]
            span = self.span(error.line, error.column, character)
            if character in "\"'`":
                return span.diagnostic(f"this {character} is never closed", "close it on the same line")
            message, help = describe_stray(character)
            return span.diagnostic(message, _HINTS.get(character, help))
        patterns = {terminal.name: terminal.pattern for terminal in parser.lexer_thread.lexer.root_lexer.terminals}
        wanted = sorted(
            _TERMINALS.get(name) or f"`{patterns[name].value}`"
            for name in parser.accepts()
            if name in _TERMINALS or (name in patterns and patterns[name].type == "str")
        )
        hint = f"expected {' or '.join(wanted)}" if 0 < len(wanted) <= 8 else f"a rule reads `{_RULE_FORM}`"
        if token.type == "$END":
            span = self.span(token.end_line or 1, token.end_column or 1, "")
            return span.diagnostic("the policy ends in the middle of a statement", hint)
        return self.token_span(token).diagnostic(f"unexpected `{token}`", _HINTS.get(str(token), hint))


_RULE_FORM = 'allow TOOL for ROLE when CONDITION else ask because "REASON"'
