"""Tools that drive one tab of a headless Chromium, which can reach only the origins that the host lists.

Intercepting requests would miss redirects, workers and sockets, so the confinement is in Chromium's network stack:
every connection must go through a proxy that accepts none, and only the listed origins bypass it. No other name is
looked up, and WebRTC and QUIC, which could go round a proxy, get no UDP.
"""

import asyncio
import atexit
import os
import re
import shutil
import socket
import sys
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, Self, TypeVar

from bactrian.integrations import require_extra
from bactrian.tools.tool import Tool

require_extra("browser", "playwright")

from playwright import async_api as playwright  # noqa: E402

__all__ = ["POLICY", "Browser"]

POLICY = Path(__file__).with_name("browser.policy").read_text("utf-8")
"""The text of a policy for the tools. Add your own rules to it."""

_T = TypeVar("_T")
_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "chrome")
_ORIGIN = re.compile(r"(https?)://([a-z0-9_][a-z0-9_.-]*|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?(?=[/?#]|\Z)", re.I | re.A)
_LONGEST_READ = 1_000_000
_FLAGS = (
    "--disable-auto-reload",  # A failed request may still have acted.
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",  # The headless shell's name for the next flag.
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
)


class _Origin(NamedTuple):
    scheme: str
    host: str
    port: int


def _origin_of(url: str) -> _Origin | None:
    """Strict, so that Chromium cannot read another host from the same text: no credentials, escapes or backslashes."""
    if not (match := _ORIGIN.match(url)):
        return None
    scheme = match[1].lower()
    return _Origin(scheme, match[2].lower(), int(match[3] or (443 if scheme == "https" else 80)))


def _listed(text: str) -> _Origin:
    origin = _origin_of(text)
    if not origin or not _ORIGIN.fullmatch(text.removesuffix("/")) or not 0 < origin.port < 2**16:
        raise ValueError(f"{text!r:.80} is not an origin; write `https://shop.example` or `http://localhost:8000`")
    return origin


def _find_chromium(setting: str | Path | None) -> str:
    for program in [str(setting)] if setting else _PROGRAMS:
        if found := shutil.which(program):
            return found
    problem = f"`{setting}` is not a program" if setting else "Chromium is not on the PATH"
    raise FileNotFoundError(f"{problem}; install it, or give its path as `chromium=`")


@contextmanager
def _without_desktop() -> Iterator[dict[str, str]]:
    """Even headless, Chromium hands `mailto:` links to the desktop. On Linux, these variables cut its ways there."""
    with TemporaryDirectory(prefix="bactrian-browser-") as folder:
        if sys.platform == "linux":
            for opener in ("xdg-open", "xdg-email"):
                Path(folder, opener).symlink_to(shutil.which("true") or "/bin/true")
        yield {"PATH": os.pathsep.join([folder, *os.get_exec_path()]), "DBUS_SESSION_BUS_ADDRESS": "disabled:"}


class Browser:
    """One tab with an empty profile, started at the first call. Pass `tools` to an `Agent`, and close it after use.

    The tab keeps its page and cookies between runs, so give each user, and each run that overlaps another, its own.
    """

    def __init__(self, *, origins: Iterable[str], chromium: str | Path | None = None, timeout: float = 10) -> None:
        if isinstance(origins, str):
            raise TypeError("`origins` is a list of origins, not one text")
        self._origins = frozenset(map(_listed, origins))
        if not self._origins:
            raise ValueError("`origins` is empty, so the browser could open nothing")
        if not timeout > 0:
            raise ValueError("`timeout` must be a positive number of seconds")
        self._chromium = _find_chromium(chromium)
        self._timeout = timeout
        self.tools = [
            Tool(method, name=f"browser{method.__name__}")
            for method in (self._goto, self._read, self._click, self._fill)
        ]
        # Playwright's objects belong to one loop, and tools are called from any thread.
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False
        self._state_lock = threading.Lock()
        self._turn = asyncio.Lock()
        self._resources = AsyncExitStack()
        self._page: playwright.Page | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """End Chromium, once the calls under way have finished."""
        with self._state_lock:
            loop, self._loop, self._closed = self._loop, None, True
        if loop:
            atexit.unregister(self.close)
            try:
                asyncio.run_coroutine_threadsafe(self._shut_down(), loop).result()
            finally:
                loop.call_soon_threadsafe(loop.stop)

    def _goto(self, url: str) -> None:
        """Open a page in the browser's tab."""
        if _origin_of(url) not in self._origins:
            raise PermissionError(f"{url!r:.200} is not on an allowed origin")

        async def goto(page: playwright.Page) -> None:
            shown = asyncio.Event()
            page.once("domcontentloaded", lambda _: shown.set())
            try:
                response = await page.goto(url)
            except playwright.Error as error:
                if "net::ERR_" in error.message and "ERR_ABORTED" not in error.message:
                    await shown.wait()  # Chromium's error page comes late, and would interrupt the next call.
                if "ERR_PROXY_CONNECTION_FAILED" not in error.message:
                    raise
                raise PermissionError(f"{url!r:.200} leads away from the allowed origins") from None
            if response and response.status >= 400:
                raise OSError(f"{url!r:.200} answered with status {response.status}")

        self._with_page(goto)

    def _read(self, selector: str) -> list[str]:
        """The text of each element of the open page that matches a CSS selector. Raises LookupError if none does."""

        async def read(page: playwright.Page) -> list[str]:
            texts = await (await self._find(page, selector)).all_inner_texts()
            if sum(map(len, texts)) > _LONGEST_READ:
                raise ValueError(f"{selector!r:.200} holds over {_LONGEST_READ:,} characters; select less")
            return texts

        return self._with_page(read)

    def _click(self, selector: str) -> None:
        """Click the one element of the open page that matches a CSS selector."""

        async def click(page: playwright.Page) -> None:
            await (await self._find_one(page, selector)).click()
            await page.wait_for_load_state()

        self._with_page(click)

    def _fill(self, selector: str, text: str) -> None:
        """Put text in the one field of the open page that matches a CSS selector."""

        async def fill(page: playwright.Page) -> None:
            await (await self._find_one(page, selector)).fill(text)

        self._with_page(fill)

    async def _find(self, page: playwright.Page, selector: str) -> playwright.Locator:
        if _origin_of(page.url) not in self._origins:
            raise PermissionError("the tab holds no page of an allowed origin; open one with `browser_goto`")
        matches = page.locator(f"css={selector}")
        try:
            await matches.first.wait_for(state="attached")
        except playwright.TimeoutError:  # Nothing was done, so this must not leave the call in doubt.
            raise LookupError(f"nothing matches {selector!r:.200}") from None
        return matches

    async def _find_one(self, page: playwright.Page, selector: str) -> playwright.Locator:
        """To take the first of several would let a look-alike in a review take the click."""
        matches = await self._find(page, selector)
        if (count := await matches.count()) != 1:
            raise LookupError(f"{count} elements match {selector!r:.200}, and exactly one must")
        return matches

    def _with_page(self, step: Callable[[playwright.Page], Awaitable[_T]]) -> _T:
        with self._state_lock:
            if self._closed:
                raise RuntimeError("the browser is closed")
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=_serve, args=[self._loop], name="bactrian-browser", daemon=True).start()
                atexit.register(self.close)
            outcome = asyncio.run_coroutine_threadsafe(self._in_turn(step), self._loop)
        return outcome.result()

    async def _in_turn(self, step: Callable[[playwright.Page], Awaitable[_T]]) -> _T:
        async with self._turn:
            try:
                if self._page is None or self._page.is_closed():
                    await self._resources.aclose()
                    self._page = await self._launch()
                # A step has up to three waits. Playwright does not time all else, and a page's script can spin.
                async with asyncio.timeout(4 * self._timeout):
                    return await step(self._page)
            except (TimeoutError, playwright.TimeoutError) as error:
                self._page = None
                await self._resources.aclose()
                raise TimeoutError("the page did not respond in time, and was closed") from error
            except playwright.Error as error:
                raise RuntimeError(error.message.partition("\n")[0]) from error

    async def _launch(self) -> playwright.Page:
        # Bound and never listening: it refuses every connection, and no other program can take its port.
        dead_end = self._resources.enter_context(socket.socket())
        dead_end.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead_end.getsockname()[1]}"
        # Chromium lets loopback bypass a proxy unless told not to, and later rules win.
        bypass = ["<-loopback>"]
        for scheme, host, port in self._origins:
            bypass += [f"{scheme}://{host}:{port}", f"{scheme.replace('http', 'ws')}://{host}:{port}"]
        names = ["MAP * ~NOTFOUND", *(f"EXCLUDE {origin.host.strip('[]')}" for origin in self._origins)]

        driver = await self._resources.enter_async_context(playwright.async_playwright())
        chromium = await driver.chromium.launch(
            executable_path=self._chromium,
            args=[*_FLAGS, f"--host-resolver-rules={', '.join(names)}"],
            env={**os.environ, **self._resources.enter_context(_without_desktop())},
            proxy={"server": proxy, "bypass": "<-loopback>"},
            chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),  # It cannot start as root.
        )
        self._resources.push_async_callback(chromium.close)
        context = await chromium.new_context(
            proxy={"server": proxy, "bypass": ",".join(bypass)}, accept_downloads=False, service_workers="block"
        )
        context.set_default_timeout(self._timeout * 1000)
        page = await context.new_page()
        page.on("crash", _close)
        context.on("page", _close)
        return page

    async def _shut_down(self) -> None:
        async with self._turn:
            await self._resources.aclose()


async def _close(page: playwright.Page) -> None:
    await page.close()


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()
