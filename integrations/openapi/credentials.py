"""The host's credentials: where each goes in a request, and which of them an operation gets."""

import re
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bactrian.integrations.openapi.document import Unsupported, object_at
from bactrian.integrations.openapi.styles import Slot, header_value
from bactrian.tools.schemas import SchemaError, member

Secret = str | tuple[str, str]
_AUTHORIZATION = Slot("header", "authorization")


@dataclass(frozen=True, slots=True)
class Credential:
    slot: Slot
    value: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)


class Credentials:
    def __init__(self, document: Mapping[str, Any], given: Mapping[str, Secret]) -> None:
        self._document = document
        declared = member(member(document, "components", dict), "securitySchemes", dict)
        self._by_name = {
            name: _credential(
                name,
                object_at(declared[name], document) if name in declared else _implied(name, secret, declared),
                secret,
            )
            for name, secret in given.items()
        }
        self._undeclared = [each for name, each in self._by_name.items() if name not in declared]
        self.secrets = [secret for each in self._by_name.values() for secret in each.secrets]
        self.places = {(each.slot.place, each.slot.name.lower()) for each in self._by_name.values()}
        if len({each.slot for each in self._undeclared}) < len(self._undeclared):
            raise ValueError("two `credentials` go to the same place; name each by its own, as in `header:X-Api-Key`")

    def for_operation(self, operation: Mapping[str, Any]) -> list[Credential]:
        """The first alternative that the host can meet, and none only if there is no other."""
        if operation.get("security") == []:
            return []
        listed = member(operation if "security" in operation else self._document, "security", list)
        alternatives = sorted((object_at(each, self._document) for each in listed), key=lambda schemes: not schemes)
        for schemes in alternatives or [{}]:
            if schemes.keys() <= self._by_name.keys():
                return list(dict.fromkeys([*self._undeclared, *(self._by_name[name] for name in schemes)]))
        raise Unsupported(f"it needs `credentials` for {list(alternatives[0])}")


def _implied(name: str, secret: Secret, declared: Mapping[str, Any]) -> dict[str, Any]:
    """The scheme of a credential that the document does not declare."""
    if found := re.fullmatch(r"(header|query|cookie):([\w.-]+)", name, re.ASCII):
        return {"type": "apiKey", "in": found[1], "name": found[2]}
    if declared or not name.isidentifier():
        raise ValueError(
            f"the document has no security scheme `{name}`; it has {sorted(declared)}. "
            "To send a key elsewhere, name its place, as in `header:X-Api-Key` or `query:key`"
        )
    return {"type": "http", "scheme": "basic" if isinstance(secret, tuple) else "bearer"}


def _credential(name: str, scheme: dict[str, Any], given: Secret) -> Credential:
    kind = member(scheme, "scheme", str).lower() if scheme.get("type") == "http" else scheme.get("type")
    if kind == "basic":
        if not (isinstance(given, tuple) and list(map(type, given)) == [str, str]):
            raise ValueError(f"the credential for `{name}` must be a tuple of a user and a password")
        token = b64encode(":".join(given).encode()).decode()
        # Some services take a key as the user, with no password.
        return Credential(_AUTHORIZATION, f"Basic {token}", (token, given[1] or given[0]))
    if not isinstance(given, str) or not (secret := header_value(Slot("header", name), given)):
        raise ValueError(f"the credential for `{name}` must be text that is not empty")
    if kind in ("bearer", "oauth2", "openIdConnect"):
        return Credential(_AUTHORIZATION, f"Bearer {secret}", (secret,))
    if kind == "apiKey" and scheme.get("in") in ("header", "query", "cookie"):
        key = member(scheme, "name", str)
        slot = Slot(scheme["in"], key.lower() if scheme["in"] == "header" else key)
        return Credential(slot, secret, (secret, secret.rpartition(" ")[2]))  # It may be given as `Token abc`.
    raise SchemaError(f"the kind of security scheme `{name}` is not supported")
