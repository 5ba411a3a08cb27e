"""Images and PDFs reach the quarantined model as attachments, and no other bytes pass for text."""

import json
from base64 import b64encode
from dataclasses import asdict, dataclass

import pytest

from bactrian import OpenAIModel
from bactrian.quarantine import Completion, InputTooLong, Message, ModelError, extract
from bactrian.testing import ScriptedQuarantine
from tests.models.server import FakeServer, completion, error

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 40
PDF = b"%PDF-1.4\nall of it ASCII\n%%EOF"
ANSWER = json.dumps({"answer": "the lid", "found": True})


@dataclass
class Mail:
    body: str
    files: list[bytes]


def echo():
    return ScriptedQuarantine(lambda text, schema: text)


def served(server):
    return OpenAIModel("eyes", base_url=server.url, api_key="")


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (PNG, "image/png"),
        (b"\xff\xd8\xff\xe0\0\x10JFIF", "image/jpeg"),
        (b"GIF89a\x01\0\x01\0", "image/gif"),
        (b"RIFF\n\0\0\0WEBPVP8L", "image/webp"),
        (PDF, "application/pdf"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_known_by_its_content(data, kind):
    model = ScriptedQuarantine(lambda text, schema, attachments: attachments[0].media_type)
    assert extract(model, "What?", data) == kind
    assert [each.data for each in model.attachments] == [data]


def test_each_attachment_is_referred_to_in_its_place_and_sent_once():
    model = echo()
    text = extract(model, "What?", {"mail": Mail("see", [PNG, PDF]), "again": PNG})
    assert '{"body": "see", "files": ["[attachment 1]", "[attachment 2]"]}, "again": "[attachment 1]"' in text
    assert [each.data for each in model.attachments] == [PNG, PDF]


@pytest.mark.parametrize("text", ["café\r\n", "GIF89a is a format", ""])
def test_bytes_that_are_text_are_read_as_text(text):
    assert extract(echo(), "What?", text.encode()) == f"What?\n\n{text}"


@pytest.mark.parametrize(
    ("data", "place"),
    [
        (b"caf\xe9", "data"),
        ("text".encode("utf-16-le"), "data"),
        ([Mail("see", [PNG, b"PK\x03\x04"])], "data[0]['files'][1]"),
        ({(b"\xff",): 1}, "data[0][0][0]"),
    ],
)
def test_other_bytes_are_refused_by_their_place(data, place):
    with pytest.raises(ValueError, match=r"\.decode\(\)") as raised:
        extract(echo(), "What?", data)
    assert f"`{place}`" in str(raised.value)


def test_attachments_have_limits_of_their_own():
    assert extract(echo(), "What?", PNG + bytes(5_000_000)) == "What?\n\n[attachment 1]"
    for data in (PNG + bytes(20_000_000), [PNG + bytes(n) for n in range(21)]):
        with pytest.raises(InputTooLong, match="the limit is 20 of 20,000,000 bytes"):
            extract(echo(), "What?", data)


def test_a_server_gets_content_parts_on_every_try():
    replies = error(400, "response_format is not supported"), "no JSON", completion(ANSWER, tokens=(600, 5))
    with FakeServer(*replies) as server:
        assert extract(served(server), "What?", [PNG, PDF]) == "the lid"
    image, file = (
        f"data:{kind};base64,{b64encode(data).decode()}"
        for kind, data in [("image/png", PNG), ("application/pdf", PDF)]
    )
    assert len(server.requests) == 3
    for request in server.requests:
        *parts, question = request["messages"][1]["content"]
        assert parts == [
            {"type": "text", "text": "[attachment 1]"},
            {"type": "image_url", "image_url": {"url": image}},
            {"type": "text", "text": "[attachment 2]"},
            {"type": "file", "file": {"filename": "attachment-2.pdf", "file_data": file}},
        ]
        assert '["[attachment 1]","[attachment 2]"]' in question["text"]


@pytest.mark.parametrize(
    "refusal",
    [error(500, "image input is not supported"), error(400, "schema: content must be a string"), error(422, "no")],
)
def test_a_server_that_refuses_the_parts_is_asked_once(refusal):
    with FakeServer(refusal) as server, pytest.raises(ModelError, match=r"`eyes` .* an image or a PDF.*`quarantine`"):
        extract(served(server), "What?", PNG)
    assert len(server.requests) == 1


@pytest.mark.parametrize("base", [object, OpenAIModel])
def test_a_model_written_for_text_is_never_sent_an_attachment(base):
    class Plain(base):
        name = "plain"

        def __init__(self):
            pass

        def complete(self, messages, *, schema=None):
            return Completion(text=ANSWER)

    assert extract(Plain(), "What?", b"text") == "the lid"
    with pytest.raises(ModelError, match="`plain` reads only text"):
        extract(Plain(), "What?", [PNG])
    assert asdict(Message("user", "hi")) == {"role": "user", "content": "hi"}
