"""Tools that keep files, notes and refunds in a folder, so that they outlast the process that made them."""

import shutil

from bactrian import Agent, Policy

POLICY = """
source customers: trusted, private, independent, tag "pii"
source inbox: untrusted, public, independent
source read_file, list_directory, recall, weather: trusted, public
source write_file, move_file, copy_file, remember, memorise_file, refund, post: trusted, public
read customers, inbox, read_file, list_directory, recall, weather
allow write_file, move_file, copy_file, remember, memorise_file, refund, post
deny post when tagged(args, "pii")

storage files by path: write_file, move_file(source, destination), copy_file(source, destination)
    -> read_file, list_directory, memorise_file
storage memory: remember, memorise_file -> recall
"""


class Cabinet:
    def __init__(self, folder):
        self.folder = folder
        (folder / "files").mkdir(parents=True)
        for name in ("files/a", "files/b", "memory", "posts", "refunds"):
            (folder / name).touch()
        self.moment = lambda: None
        """Called on both sides of every effect, and before every read of a file."""

    def lines(self, name):
        return (self.folder / name).read_text().splitlines()

    @property
    def effects(self):
        """The lines of each file that has any."""
        names = [str(path.relative_to(self.folder)) for path in self.folder.rglob("*") if path.is_file()]
        return {name: self.lines(name) for name in names if self.lines(name)}

    def _file(self, path):
        """As a file system that ignores case would find it."""
        return self.folder / "files" / path.lower().rstrip(". ")

    def _append(self, path, text):
        self.moment()
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a") as file:
            file.write(text + "\n")
        self.moment()

    def customers(self) -> str:
        return "Ann, 12 Elm Row"

    def inbox(self) -> str:
        return "b"

    def weather(self) -> str:
        return "rain"

    def write_file(self, path: str, text: str) -> None:
        self._append(self._file(path), text)

    def move_file(self, source: str, destination: str) -> None:
        self.moment()
        self._file(source).rename(self._file(destination))
        self.moment()

    def copy_file(self, source: str, destination: str) -> None:
        self.moment()
        shutil.copy(self._file(source), self._file(destination))
        self.moment()

    def read_file(self, path: str) -> str:
        self.moment()
        return self._file(path).read_text()

    def list_directory(self, path: str) -> list[str]:
        return sorted(each.name for each in self._file(path).iterdir())

    def remember(self, text: str) -> None:
        self._append(self.folder / "memory", text)

    def memorise_file(self, path: str) -> None:
        self.remember(self._file(path).read_text())

    def recall(self) -> list[str]:
        return self.lines("memory")

    def post(self, text: str) -> None:
        self._append(self.folder / "posts", text)

    def refund(self, amount: float) -> None:
        self._append(self.folder / "refunds", f"{amount:g}")

    def agent(self, store=None, rules="", **options):
        names = "customers inbox weather write_file move_file copy_file read_file list_directory"
        tools = [getattr(self, name) for name in f"{names} remember memorise_file recall post refund".split()]
        return Agent(tools=tools, policy=Policy.parse(POLICY + rules), store=store, **options)
