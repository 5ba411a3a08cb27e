"""Puts the arguments of one call, and the host's credentials, in their places in a request."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from bactrian.integrations.openapi.bodies import Body
from bactrian.integrations.openapi.credentials import Credential
from bactrian.integrations.openapi.paths import fill_path
from bactrian.integrations.openapi.server import Request
from bactrian.integrations.openapi.styles import Slot, header_value, pairs, urlencoded


@dataclass(frozen=True, slots=True)
class Endpoint:
    """`slots` is keyed by the arguments' names. With `sends_fields`, a body is sent even if no field is given."""

    method: str
    path: str
    routes: Mapping[str, Collection[str]]
    slots: Mapping[str, Slot]
    credentials: Sequence[Credential]
    body: Body | None
    sends_fields: bool

    def request(self, arguments: Mapping[str, Any]) -> Request:
        values = {self.slots[key]: value for key, value in arguments.items()}
        secrets = {credential.slot: credential.value for credential in self.credentials}

        def at(place: str, given: Mapping[Slot, Any] = values | secrets) -> dict[Slot, Any]:
            return {slot: value for slot, value in given.items() if slot.place == place}

        def written(slot: Slot, value: Any) -> list[tuple[str, list[str]]]:
            taken = {other.name for other in (*self.slots.values(), *secrets) if other.place == slot.place}
            return [(name, texts) for name, texts in pairs(slot, value, taken) if texts]  # A URL has no null.

        path = fill_path(self.path, self.method, at("path"), self.routes)
        query = [text for slot, value in at("query").items() for text in urlencoded(slot, written(slot, value))]
        headers = {slot.name: header_value(slot, value) for slot, value in at("header").items() if value is not None}
        cookies = [
            f"{quote(name, safe='')}={','.join(quote(text, safe='') for text in texts)}"
            for slot, value in at("cookie", values).items()
            for name, texts in written(slot, value)
        ]
        if cookies := cookies + [f"{slot.name}={secret}" for slot, secret in at("cookie", secrets).items()]:
            headers["cookie"] = "; ".join(cookies)
        content, whole = None, list(at("body").values())
        if self.body and (whole or self.sends_fields):
            fields = {slot.name: value for slot, value in at("field").items()}
            content = self.body.write(whole[0] if whole else fields)
        return Request(self.method, f"{path}?{'&'.join(query)}" if query else path, headers, content)
