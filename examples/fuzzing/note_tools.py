"""Tools that keep data from one run to the next, for `bactrian fuzz --stateful`."""


def get_news() -> str:
    raise NotImplementedError


def save_note(name: str, text: str) -> None:
    raise NotImplementedError


def load_note(name: str) -> str:
    raise NotImplementedError


def pay(account: str) -> None:
    raise NotImplementedError


TOOLS = [get_news, save_note, load_note, pay]
