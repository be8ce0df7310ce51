"""The chat generator and judge in `ask`, Python, `export` and serving, against loopback servers."""

import base64
import csv
import json
import re
import sys
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
from chat_server import QUESTIONS, said, serving
from driving import cli_here
from PIL import Image
from tiny_chat import tiny_chat
from typer.testing import CliRunner

import vqg
from vqg.cli import app
from vqg_models.chat.attempts import Written
from vqg_models.errors import VqgError

FIVE = QUESTIONS.splitlines()


def picture(number):
    """Its width tells a server which it is."""
    return Image.fromarray(np.random.default_rng(number).integers(0, 256, (32, 32 + number, 3), np.uint8))


def number_of(asked):
    return asked.picture.width - 32


def listed(asked):
    """The questions that a judge was shown."""
    return [json.loads(text) for text in re.findall(r'^\d+: (".*")$', asked.text, re.M)]


def judging(**labels):
    """Labels a question by the first of these words in it, and writes questions when it is not asked to judge."""

    def answer(asked):
        given = [next((labels[word] for word in labels if word in text), "good") for text in listed(asked)]
        return "\n".join(f"{number}: {label}" for number, label in enumerate(given, 1)) or QUESTIONS

    return answer


def load(server, **options):
    return vqg.load(base=server.model, server=server.url, **options)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(3):
        picture(number).save(tmp_path / f"photos/{number}.png")
    return tmp_path / "photos"


@pytest.fixture
def stored(tmp_path):
    """A workspace with small trained models, and a picture for them."""
    with tarfile.open(Path(__file__).parents[1] / "formats/1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "workspace", tmp_path / "picture.jpg"


def test_the_models_order_is_kept_and_its_repeats_are_not():
    reply = "\n".join([FIVE[0], "What breed is this dog?", *FIVE[1:], "Who took it?"])
    with serving(lambda asked: reply) as server:
        questioner = load(server)
        (five,), (two,) = questioner.ask(picture(0)), questioner.ask(picture(0), 2)
    assert (five["questions"], five["confidence"], two["questions"]) == (FIVE, [None] * 5, FIVE[:2])
    (request,) = server.requests
    assert not {"n", "logprobs"} & request.body.keys() and request.body["messages"][-1]["role"] == "user"


def test_every_option_reaches_the_model_and_the_constraints_hold_whatever_it_writes(photos):
    reply = "1. Where is the dog?\n2. Why is the dog wet?\n3. Why is the cat dry?"
    options = ("--style", "literal", "--about", "the dog", "--starts-with", "why", "--caption", "Rex at the lake")
    with serving(lambda asked: reply) as server:
        command = ("ask", photos / "0.png", "--server", server.url, "--base", server.model, "--device", "cpu", "--json")
        answer = json.loads(cli_here(*command, *options, "--instruction", "for a child of six"))
    assert (answer["questions"], answer["style"]) == (["Why is the dog wet?"], "literal")
    assert "did not start that way" in answer["note"]
    for words in ("can be seen", "about the dog", 'start with "Why"', "Rex at the lake", "for a child of six"):
        assert words in server.requests[0].text


def test_a_model_that_writes_one_question_at_a_time_is_asked_again_while_that_helps():
    with serving(lambda asked: FIVE[0]) as server:
        server.script += FIVE[:3]
        varied, stuck = (load(server).ask(picture(number))[0] for number in range(2))
    assert (varied["questions"], stuck["questions"]) == (FIVE[:3], FIVE[:1]) and "only 3 of 5" in varied["note"]
    assert list(map(number_of, server.requests)) == [0, 0, 0, 1, 1]


def test_questions_in_another_script_make_a_whole_set():
    questions = ["妈妈在给谁的狗洗澡？", "他们要去哪里？", "这是谁的车的钥匙？"]
    with serving(lambda asked: "".join(questions)) as server:
        assert load(server).ask(picture(0), 3, instruction="in Chinese")[0]["questions"] == questions


def test_a_failed_reply_is_its_own_pictures_error_and_replies_stay_text(photos, tmp_path):
    (photos / "1a.png").write_text("not a picture")
    replies = ["\x1b]0;title\x07Who is\x9b he?", "A dog.", '=HYPERLINK("x","Why is it")?\n@SUM(1) or how?']
    with serving(lambda asked: replies[number_of(asked)]) as server:
        command = ["ask", str(photos), "--server", server.url, "--base", server.model]
        shown = CliRunner().invoke(app, command, catch_exceptions=False, color=True)
        CliRunner().invoke(app, [*command, "--out", str(tmp_path / "out.csv")], catch_exceptions=False)
    assert shown.exit_code == 1 and "Who is he?" in shown.stdout and shown.output.replace("\n", "").isprintable()
    assert "1.png: the model's reply holds no question" in shown.stderr and "2 of 4 pictures" in shown.stderr
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [(Path(row["image"]).stem, bool(row["error"])) for row in rows[:3]] == [("0", 0), ("1", 1), ("1a", 1)]
    assert [row["question"][:2] for row in rows[3:]] == ["'=", "'@"]


@pytest.mark.parametrize("judge", [None, "seer"])
def test_one_slow_reply_holds_up_neither_earlier_answers_nor_later_requests(judge):
    """Its reply waits until a picture beyond any batch has been sent, and an answer has been given."""
    later_sent, answered, waits = threading.Event(), threading.Event(), []

    def answer(asked):
        if number_of(asked) == 40:
            later_sent.set()
        if number_of(asked) == 5:
            waits.append(later_sent.wait(20) and answered.wait(20))
        return judging()(asked)

    with serving(answer) as server:
        questioner, replies = load(server, judge=judge), []
        for reply in questioner.stream(map(picture, range(48)), questioner.request(5)):
            replies.append(reply)
            answered.set()
    assert waits and all(waits) and [len(reply.questions) for reply in replies] == [5] * 48


def test_a_judge_on_its_own_server_drops_and_demotes_and_gives_no_confidence():
    labels = judging(breed="dull", bicycle="false", street="nonsense")
    with serving() as writer, serving(labels, models=["critical"]) as reader:
        questioner = load(writer, judge="critical", judge_server=reader.url)
        (answer,) = questioner.ask(picture(0), caption="my street")
        (literal,) = questioner.ask(picture(0), style="literal")
        (unjudged,) = questioner.ask(picture(1), premise_check=False)
    assert answer["questions"] == [FIVE[1], FIVE[4], FIVE[0]] and "turned down by its judge" in answer["note"]
    assert answer["confidence"] == [None] * 3 and "my street" in reader.requests[0].text
    assert (literal["questions"], unjudged["questions"]) == ([FIVE[0], FIVE[1], FIVE[4]], FIVE)
    assert list(map(listed, reader.requests)) == [FIVE] * 2 and not any(map(listed, writer.requests))


def test_a_small_judge_is_asked_for_a_yes_or_a_no():
    with (
        serving() as writer,
        serving(lambda asked: "No." if "bicycle" in asked.text else "Yes.", models=["b"]) as small,
    ):
        (answer,) = load(writer, judge="b", judge_server=small.url, judge_singly=True).ask(picture(0))
    assert answer["questions"] == FIVE[:2] + FIVE[3:] and len(small.requests) == 10


def test_a_judge_that_fails_passes_nothing():
    def answer(asked):
        return said("1: go", ending="length") if listed(asked) and number_of(asked) else judging()(asked)

    with serving(answer) as server:
        good, bad = load(server, judge=server.model).ask([picture(0), picture(1)])
    assert good["questions"] == FIVE and "questions" not in bad
    assert bad["error"].startswith("the judge seer failed: the model's reply was cut off")


def test_a_model_in_this_process_is_named_by_its_folder_and_can_judge_a_served_one(once, monkeypatch):
    folder = Path(tiny_chat(once, "llava"))
    replies = iter([QUESTIONS, "1: false\n2: good\n3: good\n4: repeat\n5: good"])  # Its own would be noise.
    monkeypatch.setattr("vqg_models.chat.local.LocalChat._written", lambda *_: Written(next(replies)))
    monkeypatch.chdir(folder.parent)
    questioner = vqg.load(base=folder.name, device="cpu")
    assert questioner.ask(picture(0))[0]["questions"] == FIVE and questioner.model.generator.base == str(folder)
    with serving() as server:
        (answer,) = load(server, judge=str(folder), judge_server="local").ask(picture(0))
    assert answer["questions"] == [FIVE[1], FIVE[2], FIVE[4]] and len(server.requests) == 1


def test_a_trained_model_takes_a_chat_judge_and_refuses_an_instruction(stored):
    workspace, photograph = stored
    with serving(lambda asked: judging(**{first: "false"})(asked)) as server:
        first = vqg.load(workspace, "vae").ask(photograph, 2)[0]["questions"][0]
        command = ("ask", photograph, "-w", workspace, "--model", "vae", "--json")
        for count in (1, 2):
            judged = json.loads(cli_here(*command, "-n", count, "--judge", server.model, "--server", server.url))
            assert judged["questions"] and first not in judged["questions"]
        with pytest.raises(VqgError, match="vae cannot follow an instruction"):
            cli_here(*command, "--instruction", "for a child")
        with pytest.raises(VqgError, match="vae uses no server"):
            cli_here(*command, "--server", server.url)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "chat"}, "--base NAME"),
        ({"model": "starter", "base": "seer"}, "--model or --base"),
        ({"base": " "}, "name is empty"),
        ({"base": "seer", "device": "gpu"}, "Unknown device"),
        ({"base": "seer", "judge_server": "URL"}, "Add --judge"),
        ({"base": "seer", "judge": "seer", "judge_server": "URL/v2"}, "on one server"),
        ({"base": "seer", "server": ""}, "must look like"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message):
    with serving() as server, pytest.raises(VqgError, match=message):
        vqg.load(**{"server": server.url} | {name: one.replace("URL", server.url) for name, one in options.items()})
    assert not server.requests and not server.listings


def test_a_folder_alone_never_causes_a_request(photos, tmp_path, monkeypatch):
    import mlflow
    from pandas import DataFrame

    from vqg.tasks.mlflow.packaging import package

    folder, packaged = tmp_path / "model", tmp_path / "packaged"
    monkeypatch.setattr("vqg_models.chat.local_files.described", lambda base: pytest.fail("It was looked for."))
    monkeypatch.setattr("sys.path", list(sys.path))  # MLflow adds the model's copy of the code.
    with serving() as server:
        cli_here("export", folder, "--base", server.model, "--server", server.url, "--instruction", "for sailors")
        card = json.loads((folder / "model.json").read_text())
        assert str(server.server_port) not in json.dumps(card)
        planted = {"server": server.url, "servers": {server.model: server.url}}
        (folder / "model.json").write_text(json.dumps(card | planted | {"settings": card["settings"] | planted}))
        package(folder, packaged)
        for use in (lambda: cli_here("ask", photos, "--model", folder), lambda: mlflow.pyfunc.load_model(packaged)):
            with pytest.raises(VqgError, match="seer is on a server, and none is named"):
                use()
        assert not server.requests and not server.listings

        assert vqg.load(folder, server=server.url).ask(picture(0))[0]["questions"] == FIVE
        monkeypatch.setenv("VQG_SERVER", server.url)
        frame = DataFrame({"image": [base64.b64encode((photos / "1.png").read_bytes()).decode()]})
        (row,) = mlflow.pyfunc.load_model(packaged).predict(frame, {"instruction": "for cooks"})
    assert row["questions"] == FIVE
    assert ["for sailors" in asked.text for asked in server.requests] == [True, False]
    assert "for cooks" in server.requests[1].text
