"""A throw-away PostgreSQL cluster on loopback, for `uv run --extra postgres pytest -m postgres`.

`initdb` is looked for in `BACTRIAN_POSTGRES_BIN`, or else on the `PATH` and under `/usr/lib/postgresql`.
"""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path


def find_programs():
    named, on_path = os.environ.get("BACTRIAN_POSTGRES_BIN"), shutil.which("initdb")
    folders = [Path(named)] if named else sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    if on_path and not named:
        folders.insert(0, Path(on_path).resolve().parent)
    for folder in folders:
        if (folder / "initdb").exists():
            return folder
    raise RuntimeError("PostgreSQL's `initdb` was not found; install the server, or set BACTRIAN_POSTGRES_BIN")


class Cluster:
    def __init__(self):
        self._programs = find_programs()
        self._folder = Path(tempfile.mkdtemp(prefix="bactrian-postgres-"))
        self._password = secrets.token_hex(16)
        (self._folder / "password").write_text(self._password)
        self._account = {}
        if os.geteuid() == 0:  # The server refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self._folder, self._folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]

    def __enter__(self):
        self._run("initdb", "-U", "tests", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N")
        self.start()
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self._folder)

    @property
    def pid(self):
        return int((self._folder / "data/postmaster.pid").read_text().split()[0])

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, timeout=120, **self._account)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        # Only processes are killed here, never the machine, so nothing need reach the disk.
        options = f"-h 127.0.0.1 -p {self._port} -c unix_socket_directories= -c fsync=off -c max_connections=200"
        self._run("pg_ctl", "start", "--wait", "-l", "log", "-o", options)

    def stop(self):
        """Without a checkpoint, as in a crash."""
        self._run("pg_ctl", "stop", "--wait", "-m", "immediate")

    def new_store(self):
        """The URL of an empty schema, which is far quicker to make than a database."""
        import psycopg

        url, name = f"postgresql://tests:{self._password}@127.0.0.1:{self._port}/postgres", f"s{secrets.token_hex(4)}"
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{url}?options=-csearch_path%3D{name}"
