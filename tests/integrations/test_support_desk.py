"""examples/support_desk, as a process of its own and over HTTP. Its models are scripted."""

import base64
import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx2
import pytest

pytestmark = pytest.mark.integration

EXAMPLE = Path(__file__).parents[2] / "examples/support_desk"
COMPLAINT = {"message": "Refund this", "photo": base64.b64encode((EXAMPLE / "kettle.png").read_bytes()).decode()}


def eventually(look):
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(httpx2.ConnectError):
            if found := look():
                return found
        time.sleep(0.05)
    pytest.fail("the service never got there")


def events(response):
    assert response.headers["content-type"].startswith("text/event-stream")
    return (json.loads(line.removeprefix("data: ")) for line in response.iter_lines() if line)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Desk:
    def __init__(self, data):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.data = data
        self.env = os.environ | {"DESK_DATA": str(data), "DESK_PORT": str(port), "DESK_MODEL": "", "no_proxy": "*"}
        self.http = httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60)

    def start(self):
        self.process = subprocess.Popen([sys.executable, EXAMPLE / "app.py"], env=self.env)
        eventually(lambda: self.process.poll() is not None or self.http.get("/runs"))
        assert self.process.poll() is None

    def kill(self):
        self.process.kill()
        self.process.wait()

    def get(self, token, path):
        return self.http.get(path, headers=bearer(token))

    def post(self, token, run, action, **body):
        body = {"request": run["pending"][0]["id"], **body}
        return self.http.post(f"/runs/{run['id']}/{action}", headers=bearer(token), json=body)

    def complain(self, token, **more):
        return list(events(self.http.post("/runs", headers=bearer(token), json=COMPLAINT | more)))[-1]

    def answer(self, token, run, order):
        return list(events(self.post(token, run, "answer", value=order)))[-1]

    def rows(self, database, sql="SELECT order_id, customer, cents FROM refunds"):
        with closing(sqlite3.connect(self.data / f"{database}.db")) as connection:
            return connection.execute(sql).fetchall()


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    try:
        desk.start()
        yield desk
    finally:
        desk.kill()
        desk.http.close()


def assert_hidden(desk, run, *strangers):
    before = desk.get("acme-meg", f"/runs/{run['id']}").json()
    for token in strangers:
        replies = [
            desk.get(token, f"/runs/{run['id']}"),
            desk.post(token, run, "answer", value="1"),
            desk.post(token, run, "approve"),
            desk.post(token, run, "refuse", reason="no"),
        ]
        assert {(each.status_code, each.text) for each in replies} == {(404, desk.get(token, "/runs/none").text)}
        assert run["id"] not in desk.get(token, "/runs").text + desk.get(token, "/runs?status=paused").text
    assert desk.get("acme-meg", f"/runs/{run['id']}").json() == before


def test_refunds_land_once_and_in_their_own_tenant(desk):
    # While the shop's database is locked, the run cannot get past its first call. The client leaves then.
    with closing(sqlite3.connect(desk.data / "acme.db")) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        body = COMPLAINT | {"conversation": "help"}
        with desk.http.stream("POST", "/runs", headers=bearer("acme-ann"), json=body) as response:
            path = f"/runs/{next(events(response))['run_id']}"
        assert desk.get("acme-ann", path).json()["status"] == "running"
    [asking] = eventually(lambda: desk.get("acme-ann", "/runs?status=paused").json())
    assert asking["pending"][0]["arguments"]["question"] == "Which order is this about?"
    assert_hidden(desk, asking, "globex-ann", "globex-max", "acme-bob")
    assert desk.get("nobody", path).status_code == 401
    assert desk.post("acme-meg", asking, "answer", value="2").status_code == 403
    assert desk.post("acme-meg", asking, "approve").status_code == 409

    *updates, waiting = events(desk.post("acme-ann", asking, "answer", value="1"))
    assert asking["output"] + "".join(each.get("text", "") for each in updates) == waiting["output"]
    assert waiting["pending"][0]["arguments"] == {"order": "1", "cents": 4000}

    desk.kill()
    desk.start()
    assert_hidden(desk, waiting, "globex-ann", "globex-max", "acme-bob")
    assert desk.post("acme-ann", waiting, "approve").status_code == 403
    assert desk.post("acme-ann", waiting, "answer", value=True).status_code == 409
    assert desk.rows("acme") == []

    done = desk.post("acme-meg", waiting, "approve", cents=3000).json()
    assert (done["status"], done["receipt"]) == ("completed", {"order": "1", "cents": 3000})
    assert desk.post("acme-meg", waiting, "approve").status_code == 409
    assert desk.get("acme-ann", path).json() == done
    assert [(each["outcome"], each["by"]) for each in done["refunds"]] == [("done", "acme/meg")]
    assert (desk.rows("acme"), desk.rows("globex")) == ([("1", "acme/ann", 3000)], [])

    # The other tenant has the same names for its customer, its order and its conversation.
    other = desk.answer("globex-ann", desk.complain("globex-ann", conversation="help"), "1")
    assert "lamp" in other["output"] and "kettle" not in other["output"]
    body = COMPLAINT | {"conversation": "acme/ann/help"}
    assert desk.http.post("/runs", headers=bearer("globex-ann"), json=body).status_code == 422
    assert desk.post("acme-meg", other, "approve").status_code == 404
    assert desk.post("globex-max", other | {"pending": waiting["pending"]}, "approve").status_code == 409
    assert desk.post("globex-max", other, "approve").json()["receipt"] == {"order": "1", "cents": 9000}

    toaster = desk.answer("acme-ann", desk.complain("acme-ann"), "2")
    refused = desk.post("acme-meg", toaster, "refuse", reason="That is a kettle.").json()
    assert (refused["status"], refused["receipt"]) == ("blocked", None)
    assert refused["refunds"] == [{"outcome": "refused", "by": "acme/meg", "reason": "That is a kettle."}]

    toaster = desk.answer("acme-ann", desk.complain("acme-ann"), "2")
    too_much = desk.post("acme-meg", toaster, "approve", cents=2501).json()
    assert (too_much["status"], too_much["refunds"][0]["outcome"]) == ("blocked", "denied")
    assert (desk.rows("acme"), desk.rows("globex")) == ([("1", "acme/ann", 3000)], [("1", "globex/ann", 9000)])

    # Two runs for one order both pass the policy while the database takes no writes. Only one of them pays.
    twins = [desk.answer("acme-ann", desk.complain("acme-ann"), "2") for _ in range(2)]
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(desk.data / "acme.db")) as lock:
        lock.execute("BEGIN IMMEDIATE")
        replies = [pool.submit(desk.post, "acme-meg", each, "approve") for each in twins]
        for each in twins:
            eventually(lambda run=each: "in doubt" in desk.get("acme-meg", f"/runs/{run['id']}").text)
    assert [each.result().json()["status"] for each in replies].count("completed") == 1
    assert desk.rows("acme") == [("1", "acme/ann", 3000), ("2", "acme/ann", 2500)]


def test_the_commands_of_the_readme(desk):
    script = "".join(re.findall(r"```sh\n(.*?)```", (EXAMPLE / "README.md").read_text("utf-8"), re.DOTALL))
    env = desk.env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    shown = subprocess.run(["bash", "-ec", script], cwd=EXAMPLE, env=env, capture_output=True, text=True, check=True)
    *_, own, stranger, done = shown.stdout.splitlines()
    assert "only a manager" in own and "no such run" in stranger
    assert '"by":"acme/meg"' in done and '"receipt":{"order":"1","cents":3000}' in done
