"""A judge on a loopback server labels whole runs: their tables, MLflow, the report and the challenges."""

import csv
import io
import json
import re
from dataclasses import dataclass

import pytest
from chat_server import serving
from driving import cli_here, made, run_here
from mlflow import MlflowClient
from pupil import WRONG, Pupil, teach, write_table

from vqg.flows.config import load_config
from vqg.flows.execution import Execution
from vqg.flows.survey import Selection
from vqg.storage.ledger import tracking_uri
from vqg.storage.parquet import read_rows
from vqg.storage.runs import all_runs
from vqg.tasks.champions.record import Champions, label
from vqg.tasks.mlflow.tracking import track
from vqg.tasks.tables.catalogue import all_results
from vqg_models.chat.attempts import ATTEMPTS
from vqg_models.errors import VqgError
from vqg_models.generators.named import all_generators

pytestmark = pytest.mark.usefixtures("pupils")
FINE, UNTRUE, GARBLED = "Who took this?", "Where is the unicorn?", "Which one does the judge stumble on?"


def questions_in(asked):
    return [json.loads(text) for text in re.findall(r'^\d+: (".*")$', asked.text, re.M)]


def judging(asked):
    """`seer` likes just what CIDEr does not, and `grump` likes nothing."""
    questions = questions_in(asked)
    if GARBLED in questions:
        return "A lovely picture."
    labels = {FINE: "good", WRONG: "good", UNTRUE: "false"} if asked.body["model"] == "seer" else {}
    return "\n".join(f"{number}: {labels.get(text, 'dull')}" for number, text in enumerate(questions, 1))


@pytest.fixture
def server():
    with serving(judging, models=("seer", "grump")) as server:
        yield server


@pytest.fixture
def pets(tmp_path):
    """Twenty test photographs, numbered 1, 5, 9 and so on, and twenty for validation."""
    return write_table(tmp_path / "pets.csv", range(80))


def judged_by(server, judge="seer"):
    return f"score.judge={judge}", f"servers.{judge}={server.url}"


def outside(pets, name, questions):
    file = pets.with_name(f"{name}.csv")
    rows = [(f"pictures/{number}.png", text) for number in range(1, 80, 4) for text in questions(number)]
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([("image", "question"), *rows])
    return f"systems.{name}={file}"


def scored(workspace, pets, *overrides, until="score", only=None):
    plain = ("models=[]", "generate.splits=test", "score.meteor=false", "score.grounding=false")
    execution = Execution(load_config("demo", [*plain, *overrides], pets), workspace.create(), Selection(until, only))
    if execution.is_needed():
        with execution.recording():
            for step in execution.steps:
                execution.perform(step, map)
    return execution


def compared(workspace, *options):
    return cli_here("compare", *options, "-w", workspace.root)


def rows_of(workspace, *options):
    rows = json.loads(compared(workspace, "--json", *options))
    return {(row["control"] or row["model"], row.get("judge")): row for row in rows}


def test_labels_reach_the_tables_mlflow_and_the_report(tracked, pets, server):
    mixed = outside(pets, "mixed", lambda number: [FINE] if number < 40 else [UNTRUE, FINE, FINE, UNTRUE])
    execution = scored(tracked, pets, mixed, *judged_by(server), until=None)

    rows = rows_of(tracked)
    assert [name for name, _ in rows] == ["constant", "random", "references", "mixed", "wrong-image"]
    row = rows["mixed", "seer"]
    assert (row["good"], row["false"], row["n_labelled"], row["self_judged"]) == (62.5, 25, 20, False)
    low, high = row["intervals"]["good"]
    assert low < 62.5 < high
    assert "cider" not in rows["references", "seer"]
    assert not any("mixed" in asked.text or "reference" in asked.text for asked in server.requests)
    assert len(server.requests) <= sum(step.requests(made(execution, "merge")) for step in execution.steps) == 120
    labels = read_rows(made(execution, "score mixed file") / "labels.parquet", control="", image_id="pictures/41.png")
    assert [one["label"] for one in labels] == ["false", "good", "repeat", "false"]

    table, page = compared(tracked), (made(execution, "report demo") / "report.html").read_text()
    assert f"62.5 [{low:.1f}, {high:.1f}]" in table
    assert f"62.5<small>[{low:.1f}, {high:.1f}]" in page
    assert "As model-labelled by seer, the share of good questions is 62.5%, for mixed (file)." in page
    for text in (table, page, compared(tracked, "--format", "latex")):
        assert "in pets, with questions model-labelled by seer" in text
    assert {one["judge"] for one in csv.DictReader(io.StringIO(compared(tracked, "--format", "csv")))} == {"seer"}
    assert "seer" not in compared(tracked, "--metrics", "cider")

    assert track(tracked)
    client = MlflowClient(tracking_uri(tracked))
    child = client.get_run(rows_of(tracked)["mixed", "seer"]["run_id"]).data
    assert [child.metrics[f"model_labelled/seer/good{end}"] for end in ("", "_low", "_high")] == [62.5, low, high]
    assert child.params["judge"] == "seer"
    assert "good" not in child.metrics
    parent = client.get_run(child.tags["mlflow.parentRunId"]).data.metrics
    assert parent["used/score/requests"] == len(server.requests)
    assert parent["used/score/prompt_tokens"] > parent["used/score/reply_tokens"] > 0
    assert parent["references/own/model_labelled/seer/n_labelled"] == 20


def test_a_key_has_the_judge_but_not_its_address_and_other_runs_stay_as_they_were(fresh, pets, server):
    system, few = outside(pets, "fine", lambda _: [FINE]), "score.judged_photographs=3"
    plain = made(scored(fresh, pets, system), "score fine file")
    assert not re.search("judge|label|good|challenge", (plain / "manifest.json").read_text())
    labelled = made(scored(fresh, pets, system, few, *judged_by(server)), "score fine file")
    assert labelled.identity.settings["score.judge"] == "seer"
    assert server.url not in (labelled / "manifest.json").read_text()
    assert len({asked.file for asked in server.requests}) == 3
    with serving(judging) as moved:
        assert not scored(fresh, pets, system, few, *judged_by(moved)).built
    assert not scored(fresh, pets, system).built
    assert [result.judge for result in all_results(fresh) if result.model == "fine"] == ["seer", "seer"]
    assert "labelled photographs they have no intervals" in compared(fresh)


def test_a_failed_photograph_is_missing_is_shown_and_is_asked_for_again(fresh, pets, server):
    system = outside(pets, "gappy", lambda number: {1: [GARBLED], 5: []}.get(number, [FINE]))
    settings = (system, *judged_by(server))
    scored(fresh, pets, *settings)
    row = rows_of(fresh)["gappy", "seer"]
    assert (row["n_labelled"], row["unlabelled"]) == (19, ["pictures/1.png"])
    assert (row["good"], row["false"]) == pytest.approx((100 * 18 / 19, 100 / 19))
    assert "Labelling failed for gappy file on 1 of 20 photographs" in compared(fresh)
    assert scored(fresh, pets, *settings, until=None, only="report").built == ["report demo"]

    server.requests.clear()
    server.answer = lambda asked: "1: good"
    assert scored(fresh, pets, *settings).built == ["score gappy file"]
    assert [questions_in(asked) for asked in server.requests] == [[GARBLED]] * 2  # Once as the wrong image's.
    assert rows_of(fresh)["gappy", "seer"]["good"] == 95
    assert not scored(fresh, pets, *settings).built


def test_a_judge_that_cannot_write_a_list_gives_figures_only_when_asked_singly(fresh, pets, server, caplog):
    server.answer = lambda asked: "Yes."
    system = outside(pets, "fine", lambda _: [FINE])
    execution = scored(fresh, pets, system, "score.judged_photographs=2", *judged_by(server), until=None)
    assert not any("good" in row for row in rows_of(fresh).values())
    assert "Labelling failed for fine file on 2 of 2" in (made(execution, "report demo") / "report.html").read_text()
    assert "score.judged_singly=true" in caplog.text
    scored(fresh, pets, system, "score.judged_photographs=2", "score.judged_singly=true", *judged_by(server))
    own = [result for result in all_results(fresh) if result.model == "fine" and not result.control]
    assert [result.scores.get("good") for result in own] == [100, None]


def test_two_judges_share_no_table_and_no_difference(fresh, pets, server):
    fine, untrue = outside(pets, "fine", lambda _: [FINE]), outside(pets, "untrue", lambda _: [UNTRUE])
    scored(fresh, pets, fine, untrue, *judged_by(server))
    scored(fresh, pets, fine, *judged_by(server, "grump"))
    _, by_grump, by_seer = compared(fresh).split("### ")
    assert "seer" not in by_grump
    assert "untrue" not in by_grump
    assert "grump" not in by_seer
    rows = rows_of(fresh, "--against", "untrue")
    assert rows["fine", "seer"]["differences"]["good"] == [100, 100, 100]
    assert {"cider", "good", "false"} & rows["fine", "grump"]["differences"].keys() == {"cider"}
    assert rows_of(fresh, "--against", "fine")["untrue", "seer"]["differences"]["false"] == [100, 100, 100]
    assert compared(fresh, "--metrics", "cider").count("### ") == 1


@dataclass(frozen=True)
class Kin(Pupil):
    base: str = "seer"


def champion(workspace):
    champions = Champions(workspace)
    return champions.of(champions.latest()), champions.latest().reason


def test_the_judge_decides_a_challenge_when_asked_to_and_the_record_says_so(fresh, pets, server, monkeypatch):
    monkeypatch.setitem(all_generators(), "kin", Kin())
    first = teach(fresh, pets, 10, until="train")
    teach(fresh, pets, 1, *judged_by(server), model="kin", until="train")
    assert champion(fresh)[0] == first
    assert not server.requests

    kin = teach(fresh, pets, 1, *judged_by(server), "score.challenge=good", model="kin", until="train")
    winner, reason = champion(fresh)
    assert winner == kin
    assert reason.startswith("validation Good % 85.0 against 0.0 for pupil")
    assert (
        "on 20 photographs that neither trained on, as model-labelled by seer, which is itself the generator" in reason
    )
    assert all_runs(fresh)[0].challenges_used["requests"] == len(server.requests) == 37  # Three questions are alike.

    teach(fresh, pets, 1, *judged_by(server), "score.judged_photographs=2", "generate.splits=test", model="kin")
    assert "The judge is itself the generator, or a part, of kin" in compared(fresh)


def test_a_served_model_is_asked_in_a_challenge_and_its_failures_count_against_it(fresh, pets, server):
    server.answer = lambda asked: judging(asked) if questions_in(asked) else FINE
    teach(fresh, pets, 10, until="train")
    server.script += [""] * ATTEMPTS
    settings = ("models=chat", "define.chat.base=seer", "generate.samplers=null", "score.judged_photographs=10")
    run_here(fresh, pets, *settings, *judged_by(server), "score.challenge=good", until="train")
    winner, reason = champion(fresh)
    assert reason.startswith("validation Good % 90.0 against 0.0")
    assert reason.endswith(f"itself the generator, or a part, of {label(winner)}")


def test_a_challenge_with_too_few_labels_waits_for_the_next_run(fresh, pets, server, caplog):
    settings = (*judged_by(server), "score.challenge=good", "score.judged_photographs=10")
    first = teach(fresh, pets, 10, until="train")
    server.script += ["A lovely picture."] * ATTEMPTS
    teach(fresh, pets, 1, *settings, until="train")
    assert champion(fresh)[0] == first
    assert "seer labelled 9 of 10 photographs for both models" in caplog.text
    assert teach(fresh, pets, 1, *settings, until="train") == champion(fresh)[0]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["score.challenge=good"], "needs a judge"),
        (["score.judged_photographs=30"], "needs a judge"),
        (["score.judge="], "score.judge"),
        (["score.judge=seer", "score.challenge=good", "score.judged_photographs=5"], "takes 10 photographs"),
    ],
)
def test_settings_that_cannot_work_are_refused(overrides, message):
    with pytest.raises(VqgError, match=message):
        load_config("demo", overrides)
