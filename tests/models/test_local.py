from datetime import date

import pytest
from pydantic import BaseModel

from bactrian.models import local_model
from bactrian.quarantine import ModelError, extract


@pytest.mark.parametrize("spec", ["local:", "locale", "big-model"])
def test_a_bad_spec_shows_the_forms(spec):
    with pytest.raises(ModelError, match="local:<GGUF path>"):
        local_model(spec)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setattr("bactrian.models.local.find_spec", lambda name: None)
    with pytest.raises(ModelError, match=r"pip install '\.\[local\]'"):
        local_model()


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
