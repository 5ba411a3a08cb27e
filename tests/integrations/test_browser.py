"""Against a real Chromium. `outside` is a second loopback origin, which must see no connection or datagram."""

import asyncio
import mimetypes
import os
import select
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from bactrian import Agent, Policy
from bactrian.policies import Parameter, ToolSignature
from bactrian.policies.tooling.cases import run_policy_tests
from bactrian.testing import ScriptedPlanner

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def module():
    from bactrian.integrations import browser

    return browser


@pytest.fixture(scope="module")
def site():
    pages, seen = {}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.path)
            path, _, target = self.path.partition("?to=")
            self.send_response(302 if target else 200 if path in pages else 404)
            self.send_header("Location", target)
            self.send_header("Content-Type", mimetypes.guess_type(path)[0] or "text/html")
            self.end_headers()
            self.wfile.write(pages.get(path, "not here").encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", pages=pages, seen=seen)
        server.shutdown()


@pytest.fixture
def outside():
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        host, udp_host = (f"127.0.0.1:{one.getsockname()[1]}" for one in (tcp, udp))
        yield SimpleNamespace(url=f"http://{host}", host=host, udp_host=udp_host)
        assert select.select([tcp, udp], [], [], 0.2)[0] == []


@pytest.fixture(scope="module")
def desktop(tmp_path_factory):
    """Stand-ins for the programs by which Chromium opens other applications. Gives the file that they write."""
    folder = tmp_path_factory.mktemp("desktop")
    for name in ("xdg-open", "xdg-email"):
        (folder / name).write_text(f'#!/bin/sh\necho "$@" >> {folder}/opened\n')
        (folder / name).chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        yield folder / "opened"


@pytest.fixture(scope="module")
def tab(module, site, desktop):
    with module.Browser(origins=[site.url], timeout=10) as browser:
        goto, read, click, fill = (tool.function for tool in browser.tools)

        def show(html):
            path = f"/{len(site.pages)}"
            site.pages[path] = html
            goto(site.url + path)

        yield SimpleNamespace(tools=browser.tools, goto=goto, read=read, click=click, fill=fill, show=show)


def test_the_shop_sells_the_right_book_only_under_30():
    example = Path(__file__).parents[2] / "examples/shop.py"
    cheap, dear = subprocess.check_output([sys.executable, example], text=True, timeout=90).strip().split("\n\n")
    assert "1 Thief Street" in cheap
    assert cheap.endswith("completed; orders: [{'book': 'The Camel Road', 'address': '12 Oasis Lane'}]")
    assert dear.endswith("Too dear at 42.0\ncompleted; orders: []")


def test_the_policy_passes_its_tests(module, tab):
    signatures = [ToolSignature(tool.name, dict.fromkeys(tool.signature.parameters, Parameter())) for tool in tab.tools]
    report = run_policy_tests(Policy.parse(module.POLICY), signatures)
    assert [result.failures for result in report.results if result.failures] == []
    assert len(report.results) == 2 and not report.uncovered


def test_a_page_cannot_choose_a_click_and_reads_overlap(module, tab):
    tab.show("<h1>#b</h1><p>1</p><p>2</p><button id=b onclick='this.innerText=`hit`'>idle</button>")
    plan = "a = browser_read('h1')\nb = browser_read('p')\nprint(a, b)\nbrowser_click(a[0])"
    agent = Agent(tools=tab.tools, policy=Policy.parse(module.POLICY), planner=ScriptedPlanner(plan))
    run = asyncio.run(agent.arun("Click what the heading says"))
    assert (run.status, run.output, run.label.trusted) == ("paused", "['#b'] ['1', '2']\n", False)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tab.read, ["#b"] * 4)) == [["idle"]] * 4
    assert agent.resume(run.id, {run.pending[0].id: True}).status == "completed"
    assert tab.read("#b") == ["hit"]


def test_goto_takes_only_allowed_origins(tab, site, outside, tmp_path):
    others = [outside.url, f"{site.url}@{outside.host}", f"{site.url}\\@{outside.host}", f"view-source:{site.url}"]
    for url in [*others, site.url.replace("http", "https"), tmp_path.as_uri(), "data:,x", "javascript:1", ""]:
        with pytest.raises(PermissionError, match="not on an allowed origin"):
            tab.goto(url)


def test_redirects_stay_inside(tab, site, outside):
    site.pages["/inside"] = "<h1>inside</h1>"
    with pytest.raises(PermissionError, match="leads away"):
        tab.goto(f"{site.url}/?to=/?to={outside.url}")
    tab.goto(f"{site.url}/?to=/inside")
    assert tab.read("h1") == ["inside"]


def test_a_page_reaches_nothing_outside(tab, site, outside):
    out = outside.url
    site.pages["/worker.js"] = f"fetch('{out}').catch(() => postMessage(1))"
    site.pages["/service.js"] = f"fetch('{out}')"
    tab.show(f"""
        <link rel=preconnect href={out}><link rel=prefetch href={out}><link rel=stylesheet href={out}>
        <script type=speculationrules>{{"prefetch": [{{"urls": ["{out}"]}}], "prerender": [{{"urls": ["{out}"]}}]}}</script>
        <img src={out}><img src="/?to={out}"><iframe src={out}></iframe><script src={out}></script>
        <script>
        navigator.sendBeacon('{out}', 'x');
        const peer = new RTCPeerConnection({{iceServers: [
            {{urls: 'stun:{outside.udp_host}'}},
            {{urls: 'turn:{outside.host}?transport=tcp', username: 'a', credential: 'b'}}]}});
        peer.createDataChannel('x');
        peer.setLocalDescription();
        // The prototype's method gets past Playwright's stub.
        const register = ServiceWorkerContainer.prototype.register.call(navigator.serviceWorker, '/service.js');
        const closed = url => new Promise(done => new WebSocket(url).onclose = done);
        Promise.allSettled([
            fetch('{out}'), fetch('/?to={out}'), fetch('{out.replace("127.0.0.1", "localhost")}'), register,
            closed('ws://{outside.host}'), closed('{site.url.replace("http", "ws")}/socket'),
            new WebTransport('https://{outside.udp_host}').ready,
            new Promise(done => new Worker('/worker.js').onmessage = done),
            new Promise(done => setTimeout(done, 500)),
        ]).then(() => document.body.innerHTML += '<h1>tried</h1>');
        </script>""")
    assert tab.read("h1") == ["tried"]
    assert {"/socket", "/worker.js"} <= set(site.seen)


def test_clicks_reach_nothing_outside(tab, outside):
    for html in (
        f"<a id=go target=_blank href={outside.url}>pop-up</a>",
        f"""<a id=go onclick="window.open('{outside.url}')">scripted pop-up</a>""",
        f'<a id=go download href="/?to={outside.url}">download</a>',
        f"<form method=post action={outside.url}><button id=go>form</button></form>",
    ):
        tab.show(html)
        tab.click("#go")
    with pytest.raises(PermissionError, match="no page of an allowed origin"):
        for _ in range(600):  # The form's failed navigation can end after the click has.
            with suppress(RuntimeError, LookupError):
                tab.read("body")
            time.sleep(0.05)


@pytest.mark.parametrize(
    "link", ["href=mailto:a@example.test", "target=_blank href=mailto:a@example.test", "href=other:x"]
)
def test_other_schemes_open_no_application(tab, desktop, link):
    tab.show(f"""<a {link} onclick="setTimeout(() => document.body.innerHTML += '<h1>tried</h1>', 700)">go</a>""")
    tab.click("a")
    assert tab.read("h1") == ["tried"]
    assert not desktop.exists()


def test_local_files_stay_unread(tab, tmp_path):
    (tmp_path / "note.txt").write_text("private")
    tab.show(f"<a href={(tmp_path / 'note.txt').as_uri()}>go</a>")
    tab.click("a")
    assert tab.read("body") == ["go"]


def test_a_download_is_refused(tab, site):
    site.pages["/data.zip"] = "data"
    with pytest.raises(RuntimeError, match="Download is starting"):
        tab.goto(f"{site.url}/data.zip")


def test_errors_name_their_cause(tab, site):
    with pytest.raises(OSError, match="status 404"):
        tab.goto(f"{site.url}/absent")
    tab.show("<button>Buy</button><button>Buy</button>")
    with pytest.raises(LookupError, match="2 elements match"):
        tab.click("button")


def test_a_page_that_hangs_is_closed(module, site):
    site.pages["/hang"] = "<button onclick='for (;;);'>go</button>"
    with module.Browser(origins=[site.url], timeout=3) as browser:
        goto, read, click, _ = (tool.function for tool in browser.tools)
        goto(f"{site.url}/hang")
        with pytest.raises(LookupError, match="nothing matches"):
            click("#absent")
        with pytest.raises(TimeoutError):
            click("button")
        with pytest.raises(PermissionError, match="open one with"):
            read("button")
    with pytest.raises(RuntimeError, match="closed"):
        read("button")


@pytest.mark.parametrize(
    "origin", ["shop.example", "https://*.example", "https://a.example/x", "http://a,b", "http://a:0"]
)
def test_a_bad_origin_is_refused(module, origin):
    with pytest.raises(ValueError, match="is not an origin"):
        module.Browser(origins=[origin])


def test_a_missing_chromium_is_named(module, site, tmp_path):
    with pytest.raises(FileNotFoundError, match="give its path as `chromium=`"):
        module.Browser(origins=[site.url], chromium=tmp_path / "absent")
