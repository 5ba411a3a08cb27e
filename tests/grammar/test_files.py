import pytest

from bactrian.grammar.errors import SourceError
from bactrian.grammar.files import MAX_FILE_BYTES, decode_source, describe_stray, read_source

TEXT = "x = 'é名'\n\ty = 2"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_file_loads_as_editors_save_it(tmp_path, encoding, line_end):
    path = tmp_path / "a.plan"
    path.write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    assert read_source(path) == TEXT


def test_an_empty_file_is_empty_text():
    assert decode_source(b"") == ""


def test_a_byte_that_is_not_text_is_named_with_its_place():
    with pytest.raises(SourceError, match=r"a\.plan:2:6: error: the file is not valid UTF-8 text \(byte 0xe9\)"):
        decode_source("x = 1\r\ny = 'é'".encode("latin-1"), file="a.plan")


@pytest.mark.parametrize(("filler", "size", "message"), [(b"\0", 64, "binary"), (b"#", MAX_FILE_BYTES + 1, "larger")])
def test_a_binary_or_oversized_file_is_refused(tmp_path, filler, size, message):
    (tmp_path / "a.plan").write_bytes(filler * size)
    with pytest.raises(SourceError, match=message):
        read_source(tmp_path / "a.plan")


@pytest.mark.parametrize("name", ["absent.plan", ".", "a\0b"], ids=ascii)
def test_a_path_that_cannot_be_read_is_named(tmp_path, name):
    with pytest.raises(SourceError, match="cannot read the file") as caught:
        read_source(tmp_path / name)
    assert caught.value.diagnostics[0].file == str(tmp_path / name)


@pytest.mark.parametrize(("character", "plain"), [("≤", "<="), ("\uff08", "("), ("—", "-"), ("…", "...")])
def test_a_typographic_character_is_given_its_plain_form(character, plain):
    message, help = describe_stray(character)
    assert f"U+{ord(character):04X}" in message
    assert help == f"write `{plain}` instead"
