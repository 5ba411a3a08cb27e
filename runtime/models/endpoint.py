"""Where a model is served, the credentials that go with each request, and how to keep those out of errors."""

import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, unquote, urlsplit

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_AZURE_PATH = re.compile(r"/openai/(deployments/|v1)")
_SHORTEST_SECRET = 4


class Endpoint:
    def __init__(self, base_url: str, api_key: str, headers: Mapping[str, str]) -> None:
        url = urlsplit(base_url)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("`base_url` must look like http://localhost:8080/v1")
        if not _can_be_sent(api_key):
            raise ValueError("the API key holds characters that a request cannot carry")
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ValueError("`headers` has a name that a request cannot carry")
            if not (isinstance(value, str) and _can_be_sent(value.strip())):
                raise ValueError(f"the header `{name}` must be one line of ASCII text")

        self.api_key = api_key
        self.server = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"  # without any password
        self.is_loopback = url.hostname in ("localhost", "127.0.0.1", "::1")
        # Azure's portal gives the whole address of a deployment, with its query.
        self.url = f"{url.scheme}://{url.netloc}{url.path.rstrip('/').removesuffix('/chat/completions')}"
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        self.headers = {name.title(): value.strip() for name, value in headers.items()}
        is_azure = "api-version" in self.query or _AZURE_PATH.search(url.path)
        is_entra_token = api_key.startswith("eyJ")  # Azure takes those only as a bearer token
        if is_azure and api_key and not is_entra_token and "Authorization" not in self.headers:
            self.headers.setdefault("Api-Key", api_key)

        values = [*self.headers.values(), *(value for name, value in self.query.items() if name != "api-version")]
        values += [value.rpartition(" ")[2] for value in values]  # the token of "Bearer token"
        secrets = {api_key, unquote(url.password or ""), *(each for each in values if len(each) >= _SHORTEST_SECRET)}
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)

    def redact(self, text: str) -> str:
        for secret in self._secrets:
            text = re.sub("".join(map(_in_url, secret)), "***", text)
        return text


def _in_url(character: str) -> str:
    """A pattern for it as it stands, or escaped: servers quote the address that they were asked for."""
    escaped = "".join(f"%{byte:02x}" for byte in character.encode(errors="replace"))
    return f"(?:(?i:{escaped})|{'[ +]' if character == ' ' else re.escape(character)})"


def _can_be_sent(text: str) -> bool:
    return text.isascii() and text.isprintable()
