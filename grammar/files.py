"""Read plans and policies as editors save them, and name the characters that word processors slip in."""

import codecs
import os
import unicodedata
from pathlib import Path

from bactrian.grammar.diagnostics import Diagnostic
from bactrian.grammar.errors import SourceError

MAX_FILE_BYTES = 2_000_000

# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_PLAIN_FORMS = {
    "\N{MINUS SIGN}": "-",
    "\N{MULTIPLICATION SIGN}": "*",
    "\N{DIVISION SIGN}": "/",
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{NOT EQUAL TO}": "!=",
}


def read_source(path: str | os.PathLike[str]) -> str:
    """Return a file's text, with `\\n` line ends and no byte order mark, or raise `SourceError`."""
    file = os.fspath(path)
    try:
        with Path(file).open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        reason = (getattr(error, "strerror", None) or str(error)).lower()
        raise SourceError([Diagnostic(message=f"cannot read the file: {reason}", file=file)]) from None
    return decode_source(data, file=file)


def decode_source(data: bytes, *, file: str | None = None) -> str:
    """Do as `read_source` does, for bytes that came from elsewhere."""
    if len(data) > MAX_FILE_BYTES:
        raise SourceError([Diagnostic(message=f"the file is larger than {MAX_FILE_BYTES:,} bytes", file=file)])
    encoding = _encoding(data)
    try:
        text = normalize(data.decode(encoding))
    except UnicodeDecodeError as error:
        before = normalize(data[: error.start].decode(encoding, errors="replace"))
        problem = Diagnostic(
            message=f"the file is not valid {encoding.upper()} text (byte 0x{data[error.start]:02x})",
            line=before.count("\n") + 1,
            column=len(before) - before.rfind("\n"),
            help="save it as UTF-8",
            file=file,
        )
        raise SourceError([problem]) from None
    if "\0" in text:
        raise SourceError([Diagnostic(message="the file is binary, not text", help="save it as UTF-8", file=file)])
    return text


def normalize(text: str) -> str:
    """Drop a byte order mark, and make every line end `\\n`."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def describe_stray(character: str) -> tuple[str, str]:
    """Return the message and the help for a character that has no meaning outside a string."""
    code = f"U+{ord(character):04X}"
    name = unicodedata.name(character, "").lower()
    category = unicodedata.category(character)
    if "quotation mark" in name and not character.isascii():
        straight = "'" if "single" in name else '"'
        return f"curly quote `{character}` ({code})", f"use the straight quote {straight} instead"
    if category == "Zs":
        kind = "non-breaking space" if "no-break" in name else name
        return f"{kind} ({code})", "use an ordinary space instead"
    if not character.isprintable():
        return f"invisible character {code}" + (f" ({name})" if name else ""), "delete it"
    if character.isascii():
        return f"unexpected character `{character}`", "delete it, or put it inside a string"
    plain = "-" if category == "Pd" else _PLAIN_FORMS.get(character, unicodedata.normalize("NFKC", character))
    help = f"write `{plain}` instead" if plain.isascii() else "delete it, or put it inside a string"
    return f"unexpected character `{character}` ({code}, {name})", help


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    # Source text is mostly ASCII, which in UTF-16 leaves every other byte zero.
    even, odd = data[0::2].count(0), data[1::2].count(0)
    if max(even, odd) * 8 > len(data):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
