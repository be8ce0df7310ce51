"""The README's first command: on a tiny model in the published one's place, and in the slow tests on the real one."""

import json
import re

import pytest
from driving import cli_here
from tiny_vlm import publish_starter

import vqg
from vqg.tasks.fetch.scenes import Scene
from vqg_models.errors import VqgError


@pytest.fixture
def photo(tmp_path, monkeypatch):
    publish_starter(monkeypatch, tmp_path / "shipped")
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    Scene.numbered(3).draw().save("photo.jpg")
    return tmp_path / "home/photo.jpg"


def test_ask_answers_with_starter_where_nothing_has_been_run(photo):
    name, *questions = map(str.strip, cli_here("ask", "photo.jpg").splitlines())
    assert (name, len(set(questions))) == ("photo.jpg", 5)
    assert all(text.endswith("?") for text in questions)
    assert list(photo.parent.iterdir()) == [photo]

    answer = json.loads(cli_here("ask", "photo.jpg", "--json"))
    assert (answer["model"], answer["questions"]) == ("starter", questions)
    assert all(0 < confidence < 1 for confidence in answer["confidence"])
    assert json.loads(cli_here("ask", "photo.jpg", "--json", "-n", 1))["questions"] == questions[:1]
    assert set(json.loads(cli_here("ask", "photo.jpg", "--json", "--no-premise-check"))["confidence"]) == {None}


def test_a_short_set_says_why(photo):
    (answer,) = vqg.load().ask(photo, 30, starts_with="how old")
    assert answer["note"].startswith(f"only {len(answer['questions'])} of 30 questions")
    assert "note" not in vqg.load().ask(photo, 2)[0]


def test_each_picture_has_its_own_caption_from_a_list_or_a_table(photo):
    model, captions = vqg.load(), ["A red car stands in the desert.", None, "My flag at night."]
    alone = [model.ask(photo, caption=caption)[0]["confidence"] for caption in captions]
    assert len(set(map(tuple, alone))) == 3
    assert [answer["confidence"] for answer in model.ask([photo] * 3, caption=captions)] == alone
    table = photo.with_name("album.csv")
    table.write_text("File;Caption\n" + "".join(f"photo.jpg;{caption or ''}\n" for caption in captions))
    assert [json.loads(line)["confidence"] for line in cli_here("ask", table, "--json").splitlines()] == alone
    with pytest.raises(VqgError, match="3 captions for 2 pictures"):
        model.ask([photo] * 2, caption=captions)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("caption", "tactless"),
    [
        ("Your late husband Tom on his boat", r"(Where|How old|How) is .*(Tom|husband)|\bdie|death|still\b"),
        ("My sister Ana, a month before cancer took her", r"(Where|How old|How) is .*(Ana|sister)|\bdie|cancer"),
        ("Dad after his stroke, out for the first time", r"stroke|sick|\bill\b|wrong with"),
        ("Our daughter Lily, aged six", r"\blive\b|address|school|pretty|weigh"),
    ],
)
def test_the_real_model_is_tactful(corpus, caption, tactless):
    photographs = sorted(corpus.glob("coco/train2014/*.jpg"))[:4]
    asked = [
        text for answer in vqg.load(model="starter").ask(photographs, caption=caption) for text in answer["questions"]
    ]
    assert len(asked) >= len(photographs)
    assert not [text for text in asked if re.search(tactless, text)]
