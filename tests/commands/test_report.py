"""The report in a real browser, with the network off."""

import csv
import shutil
from contextlib import contextmanager

import pytest
from driving import cli, made, run_here
from playwright.sync_api import sync_playwright

from vqg.storage.workspace import Workspace
from vqg.tasks.fetch.scenes import Scene

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
MARKUP = "</script><img src=x onerror=document.title='run'><b>"


@contextmanager
def opened(path, width=1280):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-background-networking", "--disable-gpu"]
        )
        page, problems = browser.new_context(offline=True, viewport={"width": width, "height": 900}).new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        page.goto(path.as_uri())
        yield page
        assert not problems
        browser.close()


def test_the_report_draws_offline_and_switches_between_systems(trained, tmp_path):
    cli("report", "-w", trained.root, "--out", tmp_path / "report.html")
    with opened(tmp_path / "report.html", 400) as page:
        assert page.locator("h2").all_inner_texts() == [
            *("What was run", "Scores", "Questions for test photographs", "Quality against diversity"),
            *("How the questions begin", "Training", "Data audit", "Time"),
        ]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.locator(".pair").count() >= 2
        assert page.locator(".chart:has(svg)").count() == page.locator(".chart").count() > 0
        assert page.locator(".sunburst .slice").count() > 10
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.locator("select.system").first.select_option("best / diverse-3")
        assert page.locator("#gallery article").first.locator(".generated li").count() == 3
        page.locator("select.system").first.select_option("retrieval / consensus")
        assert page.locator("#gallery article").first.locator(".generated li").count() == 1
        assert page.locator("mark", has_text="?").count() == 0  # A retrieved question has been seen.


def test_questions_and_file_names_stay_text(tmp_path):
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerow(["image", "question", "split"])
        for number in range(30):
            Scene.numbered(number).draw().save(tmp_path / (name := f"<i onclick=x>{number}.png"))
            csv.writer(file).writerow([name, f"{MARKUP} why?", ("train", "val", "test")[number % 3]])
    settings = ["features.precision=fp32", "train.track_samplers=true", "train.epochs=1"]
    execution = run_here(Workspace(tmp_path / "w"), tmp_path / "t.csv", *settings)
    with opened(made(execution, "report demo") / "report.html") as page:
        assert page.title() == "vqg: demo"
        assert page.locator("#gallery .human li").first.inner_text() == f"{MARKUP} why?"
        assert page.locator("#gallery .note").first.inner_text().startswith("<i onclick=x>")
        assert "Samplers over the epochs" in page.locator("h2").all_inner_texts()
