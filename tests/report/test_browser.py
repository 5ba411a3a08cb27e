import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from bactrian.report import render_report
from tests.report.runs import everywhere, hostile_text

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    assert shutil.which("chromium"), "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def listener():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.heard.append(self.path)
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.origin = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def visit(browser, folder, html, **options):
    (folder / "page.html").write_text(html, "utf-8")
    page = browser.new_page(**options)
    page.goto((folder / "page.html").as_uri())
    return page


@pytest.mark.parametrize("bypass_csp", [False, True], ids=["as it is", "escaping alone"])
def test_hostile_values_run_no_script_and_cause_no_request(browser, listener, tmp_path, bypass_csp):
    page = visit(
        browser, tmp_path, render_report(everywhere(tmp_path, hostile_text(listener.origin))), bypass_csp=bypass_csp
    )
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert "<script>window.hit=1</script>" in page.inner_text("#calls")
    assert page.locator("script, img, link, meta[http-equiv=refresh]").count() == 0
    assert (page.evaluate("window.hit"), listener.heard) == (None, [])


@pytest.mark.parametrize(("bypass_csp", "expected"), [(False, (None, [])), (True, (1, ["/i"]))])
def test_the_content_policy_would_stop_markup_that_got_through(browser, listener, tmp_path, bypass_csp, expected):
    planted = f"<main><script>window.hit=1</script><img src={listener.origin}/i>"
    html = render_report(everywhere(tmp_path, "hello")).replace("<main>", planted)
    page = visit(browser, tmp_path, html, bypass_csp=bypass_csp)
    assert (page.evaluate("window.hit"), listener.heard) == expected


def test_the_page_is_styled_fits_a_phone_and_a_card_opens_its_call(browser, tmp_path):
    page = visit(
        browser, tmp_path, render_report(everywhere(tmp_path, "w" * 500)), viewport={"width": 400, "height": 800}
    )
    assert (
        page.locator(".arrow.untrusted .line").first.evaluate("line => getComputedStyle(line).strokeDasharray")
        != "none"
    )
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    call = page.locator("[id='call-1.1']")
    assert not call.is_visible()
    page.locator(".card[href='#call-1.1']").click()
    call.wait_for(state="visible", timeout=5000)


def test_the_example_takes_a_small_picture(tmp_path):
    example = Path(__file__).parents[2] / "docs/draw_report.py"
    subprocess.run([sys.executable, example, tmp_path / "report.png"], check=True, timeout=120)
    assert 20_000 < (tmp_path / "report.png").stat().st_size < 150_000
