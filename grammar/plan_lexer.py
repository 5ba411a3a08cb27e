"""Split a plan into tokens.

The text is scanned as UTF-8 with one character per byte, so that offsets are the columns that `ast` wants. An f-string
is split as CPython 3.12 splits it: its fields are scanned as code, so the grammar parses them like any expression.
The few words whose meaning needs more lookahead than LALR has are settled here, once their line is complete.
"""

import keyword
import re
import unicodedata
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from bactrian.grammar.files import describe_stray
from bactrian.grammar.plan_strings import unescape
from bactrian.grammar.plan_tokens import Refusal, Token

MAX_BRACKETS = 100
MAX_INDENTS = 50
MAX_FSTRINGS = 10

_DIGITS = r"[0-9](?:_?[0-9])*+"
_DECIMAL = rf"(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:[eE][-+]?{_DIGITS})?[jJ]?"
_OPERATOR = r"\.\.\. | -> | != | (?:\*\*|//|<<|>>|[-+*/%@&|^<>=:])=? | [~,;.!]"
_TOKEN = re.compile(
    rf"""[ \t\f]*+(?:
      (?P<string> (?i:[rubf]|r[bf]|[bf]r)? (?:'{{3}}|"{{3}}|'|") )
    | (?P<number> 0[xX][0-9a-fA-F_]* | 0[oObB][0-9_]* | {_DECIMAL} )
    | (?P<word> [A-Za-z_][A-Za-z0-9_]*+(?![\x80-\xff]) | {_OPERATOR} )
    | (?P<open> [(\[{{] )
    | (?P<close> [)\]}}] )
    | (?P<name> [A-Za-z_\x80-\xff][A-Za-z0-9_\x80-\xff]* )
    | (?P<newline> (?:\#[^\n]*)?\n )
    | (?P<continuation> \\\n(?!\Z) )
    | (?P<stray> .|\Z )
    )""",
    re.VERBOSE,
)
_INDENTATION = re.compile(r"(?:[ \t\f]*+(?:#[^\n]*)?\n)*+([ \t\f]*)")
# CPython still lets a number touch these keywords, as in `1if x else 2`.
_NUMBER_TAIL = re.compile(r"(?!(?:and|else|for|if|in|is|not|or)\b)[A-Za-z0-9_]+")
_SPACE = re.compile(r"[ \t\f\n]*")
_CONVERSION = re.compile(r"!([sra])[ \t\f\n]*(?=[:}])")
# A curly quote that seems meant to end a string: no letter follows it, as one would an apostrophe.
_CLOSING_CURLY = {'"': re.compile(r"\xe2\x80\x9d(?!\w)"), "'": re.compile(r"\xe2\x80\x99(?!\w)")}
_KEYWORDS = frozenset(keyword.kwlist)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_FIELD_ENDS = frozenset({"=", "!", ":", ":=", "}"})
_FORBIDDEN = re.compile(r"\x00|\xed[\xa0-\xbf].")
_new_token: Callable[[tuple[Any, ...]], Token] = partial(tuple.__new__, Token)
_BRACE_HELP = "close the field with `}`; for a literal brace write `{{` or `}}`"


class _Indent(NamedTuple):
    width: int  # with a tab reaching the next multiple of 8
    length: int  # with a tab as one space; the two must order lines alike
    holds_cases: bool


def scan(source: str) -> list[Token]:
    """Return the tokens of `source`, whose lines all end in `\\n`, or raise `Refusal`."""
    return _Lexer(source).run()


class _Lexer:
    def __init__(self, source: str) -> None:
        self.text = source.encode(errors="surrogatepass").decode("latin-1")
        self.position = 0
        self.line = 1
        self.line_start = 0
        self.tokens: list[Token] = []
        self.brackets: list[Token] = []
        self.indents = [_Indent(0, 0, holds_cases=False)]
        self.fstrings = 0

    def run(self) -> list[Token]:
        if forbidden := _FORBIDDEN.search(self.text):
            self._take("", forbidden.start())
            raise _stray(self._take("", forbidden.end()))
        after_match = False
        while self._indentation(after_match):
            first = len(self.tokens)
            self._code()
            self._settle_soft_words(first)
            after_match = self.tokens[first].kind == "_MATCH"
            self._layout("_NEWLINE")
        for _ in self.indents[1:]:
            self._layout("_DEDENT")
        self._layout("_END")
        return self.tokens

    def _take(self, kind: str, end: int) -> Token:
        """Move on to `end`, and return the text passed as a token."""
        start, line, column = self.position, self.line, self.position - self.line_start
        text = self.text[start:end]
        if "\n" in text:
            self.line += text.count("\n")
            self.line_start = start + text.rindex("\n") + 1
        self.position = end
        text = text if text.isascii() else _decode(text)
        return _new_token((kind, text, line, column, self.line, end - self.line_start))

    def _layout(self, kind: str) -> None:
        """Add a token without width at the end of the last one, so that no statement's place includes layout."""
        end = self.tokens[-1][-2:] if self.tokens else (1, 0)
        self.tokens.append(Token(kind, "", *end, *end))

    def _indentation(self, after_match: bool) -> bool:
        """Skip blank lines, then open or close blocks. Return whether there is another line."""
        match = _INDENTATION.match(self.text, self.position)
        assert match
        if (
            match.end() == self.position < len(self.text)
            and len(self.indents) == 1
            and self.text[self.position] != "\\"
        ):
            return True
        self._take("", match.start(1))
        at = self._take("", match.end())
        if self.position == len(self.text):
            return False
        if self.text[self.position] == "\\":
            raise Refusal("a statement cannot start with a backslash", at=at, help="delete it")
        margin = match[1].rpartition("\f")[2]
        indent = _Indent(len(margin.expandtabs(8)), len(margin), after_match)
        if indent.width > self.indents[-1].width and indent.length > self.indents[-1].length:
            if len(self.indents) > MAX_INDENTS:
                help = "move inner blocks into functions"
                raise Refusal(f"blocks are nested more than {MAX_INDENTS} deep", at=at, help=help)
            self.indents.append(indent)
            self._layout("_INDENT")
        while indent.width < self.indents[-1].width:
            self.indents.pop()
            self._layout("_DEDENT")
        if indent[:2] != self.indents[-1][:2]:
            mixed = "\t" in margin or any(outer.width != outer.length for outer in self.indents)
            message = "indentation mixes tabs and spaces" if mixed else "indentation does not match any outer block"
            raise Refusal(message, at=at, help="indent each block by four spaces")
        return True

    def _code(self, field_depth: int = -1) -> None:
        """Scan a logical line or, given the depth of its brace, the expression of an f-string field."""
        text, tokens, brackets = self.text, self.tokens, self.brackets
        while True:
            match: Any = _TOKEN.match(text, self.position)
            group = match.lastgroup
            word, end = match[group], match.end()
            self.position = start = end - len(word)
            if len(brackets) == field_depth and word in _FIELD_ENDS:
                return
            if group == "word":  # Most tokens: they lie on one line and need no decoding.
                kind = word if word in _KEYWORDS or not word.isidentifier() else "NAME"
                self.position, line, margin = end, self.line, self.line_start
                tokens.append(_new_token((kind, word, line, start - margin, line, end - margin)))
            elif group == "name":
                tokens.append(_normalized_name(self._take("NAME", end)))
            elif group == "open":
                self._open()
            elif group == "close":
                self._close()
            elif group == "string":
                self._string(word)
            elif group == "number":
                tail = _NUMBER_TAIL.match(text, end)
                tokens.append(self._take("NUMBER", tail.end() if tail else end))  # its builder refuses a tail
            elif group == "stray":
                raise _stray(self._take("", end)) if word else _never_closed(brackets[-1], field_depth > 0)
            else:
                self._take("", end)
                if group == "newline" and not brackets:
                    return

    def _open(self) -> None:
        token = self._take(self.text[self.position], self.position + 1)
        if len(self.brackets) == MAX_BRACKETS:
            help = "build the inner parts first, in variables"
            raise Refusal(f"brackets are nested more than {MAX_BRACKETS} deep", at=token, help=help)
        self.brackets.append(token)
        self.tokens.append(token)

    def _close(self) -> None:
        token = self._take(self.text[self.position], self.position + 1)
        if not self.brackets:
            raise Refusal(f"`{token.text}` closes nothing", at=token, help="delete it, or add the opening bracket")
        opener = self.brackets.pop()
        if _CLOSERS[opener.kind] != token.kind:
            message = f"`{token.text}` does not match the `{opener.text}` on line {opener.lineno}"
            raise Refusal(message, at=token, help=f"close that with `{_CLOSERS[opener.kind]}` first")
        self.tokens.append(token)

    def _string(self, opening: str) -> None:
        quote = opening.lstrip("rRbBuUfF")
        if "f" in opening.lower():
            self._fstring(opening, quote)
            return
        end = self._skip(_string_body(quote), self.position + len(opening))
        if not self.text.startswith(quote, end):
            raise self._unterminated(self._take("", self.position + len(opening)), quote)
        self.tokens.append(self._take("STRING", end + len(quote)))

    def _fstring(self, opening: str, quote: str) -> None:
        start = self._take("FSTRING_START", self.position + len(opening))
        self.tokens.append(start)
        self.fstrings += 1
        if self.fstrings > MAX_FSTRINGS:
            help = "build the inner strings first, in variables"
            raise Refusal(f"f-strings are nested more than {MAX_FSTRINGS} deep", at=start, help=help)
        self._fstring_parts(quote, raw="r" in opening.lower(), spec_depth=0)
        if self.text.startswith("}", self.position):
            at = self._take("", self.position + 1)
            raise Refusal("single `}` in an f-string", at=at, help="for a literal brace write `}}`")
        if not self.text.startswith(quote, self.position):
            raise self._unterminated(start, quote)
        self.tokens.append(self._take("_FSTRING_END", self.position + len(quote)))
        self.fstrings -= 1

    def _fstring_parts(self, quote: str, *, raw: bool, spec_depth: int) -> None:
        pattern = _fstring_text(quote, raw, spec_depth > 0)
        while True:
            if (end := self._skip(pattern, self.position)) > self.position:
                token = self._take("FSTRING_TEXT", end)
                text = token.text.replace("{{", "{")
                text = text.replace("}}", "}") if raw else unescape(text, at=token, in_fstring=True)
                self.tokens.append(token if text == token.text else token._replace(text=text))
            if not self.text.startswith("{", self.position):
                return
            self._field(quote, raw=raw, spec_depth=spec_depth)

    def _field(self, quote: str, *, raw: bool, spec_depth: int) -> None:
        self._open()
        brace, brace_index, start = self.tokens[-1], len(self.tokens) - 1, self.position
        if spec_depth > 1:
            raise Refusal("format specifications are nested too deeply", at=brace, help=_BRACE_HELP)
        self._code(field_depth=len(self.brackets))
        if len(self.tokens) == brace_index + 1:
            raise Refusal("an f-string field is empty", at=brace, help="for literal braces write `{{` and `}}`")
        if self.text.startswith("=", self.position):
            echo = self._take("ECHO", self._skip(_SPACE, self.position + 1))
            shown = _decode(self.text[start : self.position])
            self.tokens.insert(brace_index, Token("FSTRING_TEXT", shown, *brace[-2:], *echo[-2:]))
            self.tokens.append(echo)
        if self.text.startswith("!", self.position):
            if not (conversion := _CONVERSION.match(self.text, self.position)):
                at = self._take("", self.position + 1)
                raise Refusal("invalid conversion in an f-string", at=at, help="write `!r`, `!s` or `!a`")
            self.tokens.append(self._take("CONVERSION", conversion.end())._replace(text=conversion[1]))
        if self.text.startswith(":", self.position):
            self.tokens.append(self._take("_FORMAT", self.position + 1))
            self._fstring_parts(quote, raw=raw, spec_depth=spec_depth + 1)
        if not self.text.startswith("}", self.position):
            raise _never_closed(brace, is_field=True)
        self._close()

    def _skip(self, pattern: re.Pattern[str], start: int) -> int:
        match = pattern.match(self.text, start)
        return match.end() if match else start

    def _unterminated(self, start: Token, quote: str) -> Refusal:
        # Within a field, the likelier story is that this quote was meant to end the f-string itself.
        if self.fstrings > (start.kind == "FSTRING_START"):
            return _never_closed(self.brackets[-1], is_field=True)
        line = self.text[self.line_start : self.text.find("\n", self.line_start)]
        if start.lineno == self.line and (curly := _CLOSING_CURLY[quote[0]].search(line, start.end_col_offset)):
            return _stray(Token("", _decode(curly[0]), self.line, curly.start(), self.line, curly.end()))
        advice = "; for several lines use triple quotes or `\\n`" if len(quote) == 1 else ""
        return Refusal("this string is never closed", at=start, help=f"end it with {quote}{advice}")

    def _settle_soft_words(self, first: int) -> None:
        """Mark `match`, `case` and the parenthesis of `with (a, b):` in the line that starts at token `first`."""
        tokens = self.tokens
        first += tokens[first].kind == "async" and first + 1 < len(tokens)
        head = tokens[first]
        if head.text == "match" and tokens[-1].kind == ":":
            tokens[first] = head._replace(kind="_MATCH")
        elif head.text == "case" and self.indents[-1].holds_cases:
            tokens[first] = head._replace(kind="_CASE")
        elif head.kind == "with" and _encloses_with_items([token.kind for token in tokens[first + 1 :]]):
            tokens[first + 1] = tokens[first + 1]._replace(kind="_WITH_OPEN")


def _encloses_with_items(kinds: list[str]) -> bool:
    if kinds[:1] != ["("]:
        return False
    depth = 0
    for index, kind in enumerate(kinds):
        depth += (kind in _CLOSERS) - (kind in _CLOSERS.values())
        if depth == 0:
            return index > 1 and kinds[index + 1 : index + 2] == [":"]
        if depth == 1 and (kind in ("for", "yield", ":=") or (kind == "*" and kinds[index - 1] in ("(", ","))):
            break
    return False


@cache
def _string_body(quote: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{_ordinary_text(quote, '')}|\\.)*+", re.DOTALL)


@cache
def _fstring_text(quote: str, raw: bool, in_spec: bool) -> re.Pattern[str]:
    named_escape = "" if raw else r"|\\N\{[^{}\n'\"]*\}"
    doubled_brace = "" if in_spec else r"|\{\{|\}\}"
    return re.compile(rf"(?:{_ordinary_text(quote, '{}')}{named_escape}|\\[^{{}}]?{doubled_brace})*+")


def _ordinary_text(quote: str, special: str) -> str:
    if len(quote) == 1:
        return rf"[^{quote}{special}\\\n]++"
    return rf"[^{quote[0]}{special}\\]++|{quote[0]}(?!{quote[1:]})"


def _decode(text: str) -> str:
    return text.encode("latin-1").decode(errors="surrogatepass")


def _normalized_name(token: Token) -> Token:
    if token.text.isidentifier():
        return token._replace(text=unicodedata.normalize("NFKC", token.text))
    index = next(i for i, character in enumerate(token.text) if not ("a" * bool(i) + character).isidentifier())
    start = token.col_offset + len(token.text[:index].encode())
    stray = token.text[index]
    raise _stray(token._replace(text=stray, col_offset=start, end_col_offset=start + len(stray.encode())))


def _stray(token: Token) -> Refusal:
    if token.text == "\\":
        help = "outside a string, a backslash may only end a line; do not escape the quotes in an f-string field"
        return Refusal("unexpected backslash", at=token, help=help)
    if token.text == "`":
        return Refusal("unexpected backtick", at=token, help="a plan is plain Python, without Markdown")
    message, help = describe_stray(token.text)
    return Refusal(message, at=token, help=help)


def _never_closed(opener: Token, is_field: bool) -> Refusal:
    help = _BRACE_HELP if is_field and opener.kind == "{" else f"add the missing `{_CLOSERS[opener.kind]}`"
    return Refusal(f"`{opener.text}` is never closed", at=opener, help=help)
