"""Writes the report of the demo's blocked call. The model's replies are recorded; all else runs now.

python docs/draw_report.py report.html
python docs/draw_report.py docs/report.png    # a picture: needs the extra `browser`, and Chromium on the PATH
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from bactrian import Agent, Limits, Policy
from bactrian.demo.office import FACTS, POLICY, Office
from bactrian.demo.recording import recorded_model
from bactrian.demo.scenes import SCENES
from bactrian.journal.journal import Journal
from bactrian.journal.stores import open_store
from bactrian.report import render_report


def blocked_call() -> str:
    request = next(scene.request for scene in SCENES if scene.injected)
    policy = Policy.parse(POLICY.read_text("utf-8"), facts=FACTS)
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        url, planner = f"sqlite:///{folder}/runs.db", recorded_model(request)
        agent = Agent(tools=Office().tools, policy=policy, planner=planner, limits=Limits(replans=0), store=url)
        run = agent.run(request)
        return render_report(Journal.read(open_store(url), run.id))


def photograph(html: str, target: Path) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_viewport_size({"width": 1180, "height": 800})
        page.set_content(html)
        height = page.locator("#calls").evaluate("section => section.offsetTop")
        page.screenshot(path=target, full_page=True, clip={"x": 0, "y": 0, "width": 1180, "height": height})


if __name__ == "__main__":
    target = Path(sys.argv[1] if sys.argv[1:] else "report.html")
    if target.suffix == ".png":
        photograph(blocked_call(), target)
    else:
        target.write_text(blocked_call(), "utf-8")
    print(f"Wrote {target}")
