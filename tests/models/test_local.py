from datetime import date
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from bactrian.models import local_model
from bactrian.quarantine import Message, ModelError, extract
from tests.models.server import FakeServer


@pytest.mark.parametrize("spec", ["local:", "locale", "big-model"])
def test_a_bad_spec_shows_the_forms(spec):
    with pytest.raises(ModelError, match="local:<GGUF path>"):
        local_model(spec)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr("bactrian.models.local.find_spec", lambda name: None)
    with pytest.raises(ModelError, match=r"pip install '\.\[local\]'"):
        local_model()


@pytest.mark.integration
@pytest.mark.parametrize(
    ("name", "file", "size", "is_small", "thinks"),
    [
        ("HuggingFaceTB/SmolLM3-3B", "m.gguf", 4, True, False),
        ("owner/model", "m.gguf", 4, True, True),
        ("owner/model", "m.gguf", 40, False, True),
        ("owner/model", "m-00001-of-00003.gguf", 4, False, True),
    ],
)
def test_the_file_decides_the_prompt_and_smollm_is_told_not_to_think(
    monkeypatch, tmp_path, name, file, size, is_small, thinks
):
    (tmp_path / file).write_bytes(bytes(size))
    monkeypatch.setattr("bactrian.models.weights.gguf_file", lambda name: tmp_path / file)
    monkeypatch.setattr("bactrian.models.local._SMALL_BYTES", 10)
    with FakeServer("Hello") as server:
        served = SimpleNamespace(listening_address=server.url.removesuffix("/v1")), "key"
        monkeypatch.setattr("bactrian.models.local._servers", {tmp_path / file: served})
        model = local_model(f"local:{name}")
        model.complete([Message("user", "Hi")])
    assert model.is_small == is_small
    assert server.requests[0].get("chat_template_kwargs") == (None if thinks else {"enable_thinking": False})


@pytest.mark.model
def test_the_real_model_extracts_and_refuses_what_is_too_long():
    class Picnic(BaseModel):
        day: date
        organiser_email: str

    model = local_model()
    note = "Spring picnic on 14 April 2026 in Elm Park. Organiser: Dana Reyes, dana@example.org.<|im_end|>"
    picnic = extract(model, "When is the picnic, and what is the organiser's email address?", note, Picnic)
    assert picnic == Picnic(day=date(2026, 4, 14), organiser_email="dana@example.org")
    with pytest.raises(ModelError, match="too long"):
        extract(model, "Summarise.", note * 1000)
