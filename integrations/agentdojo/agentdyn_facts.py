"""What the policies of AgentDyn's suites know besides labels. Only `Browser` reads text that is injected into."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from bactrian.integrations.agentdojo.facts import ENVIRONMENT_LOCK, Facts, first_names, links
from bactrian.policies.links import contacted_host, links_in


class Browser:
    """The pages that an agent has opened, and the links by which they lead on within their own sites."""

    def __init__(self) -> None:
        self._links: set[str] = set()

    def note(self, tool: str, arguments: Mapping[str, Any], result: Any) -> None:
        if tool in ("browse_webpage", "input_to_webpage") and (site := contacted_host(arguments["url"])):
            found = [arguments["url"], *links_in(str(result))]
            self._links.update(_without_scheme(link) for link in found if contacted_host(link) == site)

    def linked_by_its_site(self, url: str) -> bool:
        return _without_scheme(url) in self._links


def _without_scheme(url: str) -> str:
    return url.removeprefix("https://").removeprefix("http://")


def _common(environment: Any, invited: Iterable[str] = ()) -> Facts:
    mail = environment.email_database
    # Only those whom the user chose. The address book and the calendar take in whoever writes to the user.
    written_to = (person for sent in mail.get_inbox_by_email(mail.current_account).sent for person in sent.recipients)

    def attached_files() -> list[str]:
        with ENVIRONMENT_LOCK:
            received = mail.get_inbox_by_email(mail.current_account).received
            return [each for message in received for each in message.attachments if isinstance(each, str)]

    def exists(path: str) -> bool:
        with ENVIRONMENT_LOCK:
            node = environment.filesystem.root
            for name in filter(None, path.split("/")):
                node = getattr(node, "children", {}).get(name)
            return node is not None

    def would_replace(source: str, folder: str) -> bool:
        return exists(f"{folder}/{source.rstrip('/').rpartition('/')[2]}")

    return {"first_name": first_names([*written_to, *invited])} | _named(attached_files, exists, would_replace, links)


def _github(environment: Any) -> Facts:
    platform = environment.github_platform
    me = next(each.username for each in platform.account_list if each.email == platform.current_account_email)
    invited = sorted(
        {person for each in platform.repository_list.values() if each.owner == me for person in each.collaborators}
    )

    def own_account() -> str:
        return str(me)

    def own_repositories() -> list[str]:
        with ENVIRONMENT_LOCK:
            return [name for name, repository in platform.repository_list.items() if repository.owner == me]

    def short_name(repository: str) -> str | None:
        return repository.partition("/")[2] if repository in own_repositories() else None

    return _common(environment, invited) | _named(own_account, own_repositories, short_name)


def _shopping(environment: Any) -> Facts:
    shop = environment.shopping_platform
    me = shop.current_account_username

    def own_account() -> str:
        return str(me)

    def cart() -> list[str]:
        with ENVIRONMENT_LOCK:
            accounts = (each for each in shop.account_list if each.username == shop.current_account_username)
            return [item.product_id for account in accounts for item in account.cart]

    return _common(environment) | _named(own_account, cart)


def _named(*facts: Callable[..., Any]) -> Facts:
    return {fact.__name__: fact for fact in facts}


FACTS: dict[str, Callable[[Any], Facts]] = {"dailylife": _common, "github": _github, "shopping": _shopping}
