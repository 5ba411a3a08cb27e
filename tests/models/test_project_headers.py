import pytest

from bactrian.cli.flags import with_models
from bactrian.cli.loading import load_models
from bactrian.cli.project import read_project
from bactrian.grammar.errors import BactrianError
from bactrian.quarantine import Message
from tests.models.server import FakeServer


def project(folder, url, token):
    file = folder / "bactrian.toml"
    file.write_text(
        f'format = 1\n[model]\nname = "a"\nbase_url = "{url}"\ncached_input_price = 1\n'
        f'headers = {{ X-Token = "{token}" }}\n[quarantine_model]\nname = "b"\n'
    )
    return read_project(file)


def test_headers_go_to_the_files_server_and_no_other(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hush")
    with FakeServer("hi", path="/v1/chat/completions?api-version=1") as named, FakeServer("hi") as other:
        settings = project(tmp_path, f"{named.url}?api-version=1", "is ${TOKEN}")
        for model in (*load_models(settings), *load_models(with_models(settings, None, None, other.url))):
            model.complete([Message("user", "hello")])
    assert [each["X-Token"] for each in named.headers + other.headers] == ["is hush", "is hush", None, None]


@pytest.mark.parametrize(("token", "message"), [("hush", "looks like a secret"), ("${UNSET_TOKEN}", "is not set")])
def test_a_secret_header_must_come_from_the_environment(tmp_path, token, message):
    with pytest.raises(BactrianError, match=message):
        load_models(project(tmp_path, "http://127.0.0.1/v1", token))
