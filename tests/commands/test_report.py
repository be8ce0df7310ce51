"""The report in a real browser, with the network off."""

import csv
import shutil
import tarfile
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path

import pytest
from driving import cli, made, run_here, texts_in
from playwright.sync_api import sync_playwright

from vqg.storage.parquet import read_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.fetch.scenes import Scene
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.report.page import render_report
from vqg.tasks.step import STAGES
from vqg.tasks.tables.catalogue import all_results

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium on the PATH")
MARKUP = "</script><img src=x onerror=document.title='run'><b>"
DESKTOP, PHONE = 1280, 390
SYSTEMS = {
    *("vae / nucleus-1-30", "vae / consensus", "best / nucleus-1-30", "best / consensus"),
    *("retrieval / consensus", "theirs / file"),
}


@pytest.fixture(scope="module")
def busy(once, scenes):
    """A run with several models and seeds, an outside system and tracked samplers."""

    def make(path):
        workspace = Workspace(path)
        merged = made(run_here(workspace, scenes, until="merge"), "merge")
        with (path / "theirs.csv").open("w", newline="") as file:
            rows = ([row["image_id"], "What color is the car?"] for row in read_rows(merged / "images.parquet"))
            csv.writer(file).writerows([["image", "question"], *rows])
        run_here(
            workspace,
            scenes,
            "data.vqa_test_share=0.25",  # Enough photographs for a verdict.
            *("models=vae,best,retrieval", "seeds=[0,1]", f"systems.theirs={path / 'theirs.csv'}"),
            *("generate.samplers=nucleus-1-30,consensus", "generate.splits=test", "generate.premise_check=false"),
            *("train.track_samplers=true", "train.epochs=2", "train.learning_rate=0.02", "features.precision=fp32"),
        )
        cli("report", "-w", path)

    return Workspace(once("busy", make))


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=CHROMIUM, args=["--disable-background-networking", "--disable-gpu"]
        )


@contextmanager
def opened(browser, path, width=DESKTOP):
    viewport = {"width": width, "height": 844}
    with browser.new_context(offline=True, viewport=viewport, has_touch=width == PHONE) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", problems.append)
        page.on("console", lambda message: message.type == "error" and problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        page.goto(path.as_uri())
        yield page
        assert not problems


@pytest.fixture
def desktop(browser, busy):
    with opened(browser, busy.root / "report.html") as page:
        yield page


@pytest.fixture
def phone(browser, busy):
    with opened(browser, busy.root / "report.html", PHONE) as page:
        yield page


def cells(table):
    return table.evaluate("table => [...table.rows].map(row => [...row.cells].map(cell => cell.innerText))")


def boxes(locator):
    return locator.evaluate_all("nodes => nodes.map(node => node.getBoundingClientRect().toJSON())")


def overlap(one, other):
    beside = one["right"] <= other["left"] or other["right"] <= one["left"]
    return not beside and one["bottom"] > other["top"] and other["bottom"] > one["top"]


def test_it_opens_with_the_best_system_and_draws_everything(desktop, busy):
    assert desktop.locator("h2").all_inner_texts() == [
        *("Verdict", "Questions for test photographs", "Scores", "Quality against diversity", "Best and worst cases"),
        *("How the questions begin", "Samplers over the epochs", "Training", "Data audit", "Time"),
    ]
    ciders = {}
    for result in all_results(busy):
        if result.dataset == "vqa" and not result.control:
            ciders.setdefault((result.model, result.sampler), []).append(result.cider)
    means = {system: sum(seeds) / len(seeds) for system, seeds in ciders.items()}
    model, sampler = max(means, key=means.get)
    assert f"{model} ({sampler})" in desktop.locator("#verdict p").first.inner_text().split("CIDEr")[0]
    assert desktop.locator("select.system").first.input_value() == f"{model} / {sampler}"
    best = desktop.locator(".scores").first.locator("tr.best")
    assert best.locator("th").inner_text().startswith(f"{model} / {sampler}")
    assert best.locator("td").first.inner_text().split()[0] == f"{means[model, sampler]:.1f}"
    assert desktop.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert desktop.locator(".chart:has(svg)").count() == desktop.locator(".chart").count() > 0


def test_every_column_sampler_and_row_is_explained(desktop):
    header, *rows = cells(desktop.locator(".scores").first)
    assert [title.replace("\u2011", "-") for title in header[1:]] == desktop.locator("#columns dt").all_inner_texts()
    assert desktop.locator("#samplers dt").all_inner_texts() == ["consensus", "file", "nucleus-1-30"]
    assert "except for Distinct." in desktop.locator("#reading").inner_text()
    details = dict(row[0].replace(" top score", "").split("\n") for row in rows)
    assert set(details) == SYSTEMS | set(desktop.locator("#controls dt").all_inner_texts())
    assert details["vae / nucleus-1-30"] == "average of a set, 2 seeds"
    assert details["vae / consensus"] == "one question, 2 seeds"
    assert details["theirs / file"] == "one question"
    theirs = next(row for row in rows if row[0].startswith("theirs"))
    assert theirs[1].split()[0] == theirs[2].strip()  # It asks the same of every photograph, right or wrong.


def test_a_card_opens_and_marks_the_new_questions(desktop, busy):
    desktop.locator("select.system").first.select_option("vae / nucleus-1-30")
    card = desktop.locator("#sample article").first
    assert card.locator(".generated li:visible").count() == 5
    assert card.locator("mark:visible").count() > 0 and desktop.locator("#marks").is_visible()
    card.locator("summary").click()
    generated = next(one for one in busy.store.all("generate") if one.identity.name == "vae nucleus-1-30")
    (texts,) = texts_in(generated, image_id=card.locator("img").get_attribute("alt")).values()
    assert sorted(card.locator(".generated li:visible").all_inner_texts()) == sorted(set(texts))
    desktop.locator("select.system").first.select_option("retrieval / consensus")
    assert desktop.locator("mark:visible").count() == 0  # A retrieved question has been seen.


def test_back_restores_the_selectors_and_the_cards_together(desktop):
    desktop.locator("select.system").last.select_option("theirs / file")
    desktop.locator("select.dataset").last.select_option("vqg-coco")
    before = desktop.locator("#sample").inner_text()
    desktop.goto("data:text/html,elsewhere")
    desktop.go_back()
    chosen = desktop.locator("select").evaluate_all("selects => selects.map(select => select.value)")
    assert chosen == ["theirs / file", "vqg-coco"] * 3
    assert desktop.locator("#sample").inner_text() == before
    assert set(desktop.locator("#sample .generated li").all_inner_texts()) == {"What color is the car?"}


def test_the_audit_adds_up_and_names_every_overlap(desktop, busy):
    _, *rows = cells(desktop.locator("#removals"))
    *steps, used = ([int(cell.replace("−", "-")) for cell in row[1:]] for row in rows)
    assert [sum(column) for column in zip(*steps, strict=True)] == used
    assert all(sum(row[:-1]) == row[-1] for row in steps)
    train = next(row for row in cells(desktop.locator("#datasets")) if row[:2] == ["train", "All"])
    assert list(map(int, train[2:4])) == [steps[0][0], used[0]]
    learned = {row[0]: row[1] for row in cells(desktop.locator("#models"))}
    assert learned["vae"] == f"{train[4]} questions"
    total, *parts = (int(word) for word in learned["best"].split() if word.isdigit())
    assert total == sum(parts) and parts[0] == int(train[4]) and len(parts) == 2

    desktop.locator("#overlaps summary").click()
    audit = read_rows(busy.root / desktop.locator(".note code").inner_text())
    removed = sorted(row["image_id"] for row in audit if row["kept_image_id"])
    assert sorted(row[0] for row in cells(desktop.locator("#overlaps table"))[1:]) == removed
    assert desktop.locator(".pair").count() >= 2


@pytest.mark.parametrize("file", ["report.html", "comparison.svg"])
def test_each_dot_has_its_own_colour_and_a_label_that_covers_nothing(browser, busy, file):
    (report,) = busy.store.all("report")
    with opened(browser, report / file) as page:
        figure = page.locator("svg.comparison").first
        panel = figure.locator("g").first
        assert set(panel.locator(".label").all_text_contents()) == SYSTEMS
        assert len({dot.get_attribute("fill") for dot in panel.locator("circle").all()}) == len(SYSTEMS)
        assert panel.locator(".x-tick").all_text_contents() == ["1", "2", "5", "10", "20", "50"]
        labels, dots = boxes(panel.locator(".label")), boxes(panel.locator("circle"))
        assert not any(overlap(one, other) for one, other in combinations(labels, 2))
        assert not any(overlap(label, dot) for label in labels for dot in dots)
        assert max(label["right"] for label in labels) <= boxes(figure)[0]["right"]


def test_a_phone_shows_the_name_with_cider_and_the_first_words(phone):
    assert phone.evaluate("document.documentElement.scrollWidth <= innerWidth")
    row = phone.locator("tr.best").first
    name, cider = boxes(row.locator("th, td"))[:2]
    assert name["left"] >= 0 and cider["right"] <= PHONE
    row.locator("td").last.scroll_into_view_if_needed()
    assert boxes(row.locator("td"))[0]["left"] < 0 <= boxes(row.locator("th"))[0]["left"]
    words = phone.locator("#human-sunburst .slicetext")
    sizes = [max(box["width"], box["height"]) for box in boxes(words)]  # A word may lie at any angle.
    legible = {text for text, size in zip(words.all_text_contents(), sizes, strict=True) if size > 8}
    assert legible >= {"what", "where", "is", "how"}


@pytest.mark.parametrize("chart", [".chart", ".sunburst", ".comparison"])
def test_a_swipe_over_a_chart_scrolls_the_page(phone, chart):
    phone.locator(chart).first.evaluate("node => node.scrollIntoView({block: 'center'})")
    before, session = phone.evaluate("scrollY"), phone.context.new_cdp_session(phone)
    session.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [{"x": 200, "y": 450}]})
    for y in range(430, 300, -20):
        session.send("Input.dispatchTouchEvent", {"type": "touchMove", "touchPoints": [{"x": 200, "y": y}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    phone.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    assert phone.evaluate("scrollY") > before + 50


def test_a_sweeps_values_are_told_apart(browser, workspace, scenes):
    sweep = ["train.epochs=1,4", "generate.max_photographs=10,100"]
    execution = run_here(workspace, scenes, "generate.samplers=greedy", "generate.splits=test", sweep=sweep)
    with opened(browser, made(execution, "report demo") / "report.html") as page:
        systems = {"vae / greedy / epochs=1", "vae / greedy / epochs=4"}
        assert set(page.locator("select.system").first.locator("option").all_inner_texts()) == systems
        assert set(page.locator("svg.comparison .label").all_text_contents()) == systems
        assert page.locator("select.dataset").first.locator("option").count() == page.locator(".scores").count() == 4
        assert page.locator(".key").first.locator("span").all_inner_texts() == ["vae epochs=1", "vae epochs=4"]


def test_the_first_releases_results_make_a_report(browser, tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "formats" / "1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    workspace = Workspace(tmp_path / "workspace")
    artifacts = [artifact for stage in STAGES for artifact in workspace.store.all(stage)]
    library = DataSettings(path=tmp_path).library(workspace)
    (tmp_path / "report.html").write_text(render_report("old", artifacts, library), encoding="utf-8")
    with opened(browser, tmp_path / "report.html") as page:
        assert "mdn-joint / greedy" in page.locator("select.system").first.inner_text()
        assert "there is no verdict" in page.locator("#verdict").inner_text()  # From seven photographs.
        assert page.locator("tr.system").count() > 0 == page.locator("tr.best").count()


def test_questions_and_file_names_stay_text(browser, tmp_path):
    with (tmp_path / "t.csv").open("w", newline="") as file:
        csv.writer(file).writerow(["image", "question", "split"])
        for number in range(30):
            Scene.numbered(number).draw().save(tmp_path / (name := f"<i onclick=x>{number}.png"))
            csv.writer(file).writerow([name, f"{MARKUP} why?", ("train", "val", "test")[number % 3]])
    execution = run_here(Workspace(tmp_path / "w"), tmp_path / "t.csv", "features.precision=fp32", "train.epochs=1")
    with opened(browser, made(execution, "report demo") / "report.html") as page:
        assert page.title() == "vqg: demo"
        assert page.locator("#sample .human li").first.inner_text() == f"{MARKUP} why?"
        assert page.locator("#sample .note").first.inner_text().startswith("<i onclick=x>")
