"""The README's first command, with a tiny model in the place of the published one."""

import json

from driving import cli_here
from tiny_vlm import TAUGHT, publish

from vqg.tasks.fetch.scenes import Scene
from vqg_models.generators.vlm.prompts import OPENINGS
from vqg_models.vision.pretrained import SMOLVLM


def test_ask_answers_with_starter_where_nothing_has_been_run(tmp_path, monkeypatch):
    publish(monkeypatch, SMOLVLM, TAUGHT)
    monkeypatch.chdir(tmp_path)
    Scene.numbered(3).draw().save("photo.jpg")

    name, *questions = map(str.strip, cli_here("ask", "photo.jpg").splitlines())
    assert (name, len(set(questions))) == ("photo.jpg", 5)
    assert all(text.startswith(tuple(OPENINGS["natural"])) and text.endswith("?") for text in questions)
    assert not any("image" in text for text in questions)
    assert [path.name for path in tmp_path.iterdir()] == ["photo.jpg"]

    answer = json.loads(cli_here("ask", "photo.jpg", "--json"))
    assert (answer["model"], answer["questions"]) == ("starter", questions)
    assert all(0 < confidence <= 1 for confidence in answer["confidence"])
