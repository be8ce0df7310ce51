"""Other people's generators, metrics and files, in the same tables as ours."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from driving import TINY, cli, cli_json, made, run_here
from mlflow import MlflowClient

import vqg
from vqg.storage.ledger import tracking_uri
from vqg.tasks.tables.catalogue import all_results
from vqg_models.errors import VqgError

ARCHITECTURE = Path(__file__).parents[2] / "docs/architecture.md"


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def install_the_example(folder):
    (folder / "source").mkdir()
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", ARCHITECTURE.read_text(encoding="utf-8"), re.S):
        (folder / "source" / name).write_text(text)
    install = ["pip", "install", "--no-build-isolation", "--no-index", "--target", folder / "site", folder / "source"]
    subprocess.run([sys.executable, "-m", *install], check=True, capture_output=True)
    return {"PYTHONPATH": str(folder / "site")}


def test_the_documented_plug_in_and_an_outside_file_reach_every_table(workspace, scenes, tmp_path):
    installed, here = install_the_example(tmp_path), ("-w", workspace.root)
    cli("export-split", tmp_path / "split", "--dataset", "vqa", *here)
    references = rows_of(tmp_path / "split/references.csv")
    assert all((tmp_path / "split" / row["image"]).is_file() for row in references)
    lacking, *answered = {row["image_id"]: row for row in references}.values()
    theirs = [{"image": f"split/{row['image']}", "question": row["question"]} for row in answered]
    (tmp_path / "theirs.json").write_text(json.dumps(theirs))

    settings = ["models=vae,popular", "train.keep=3", "define.popular.judge=brevity", "define.popular.judge.words=1"]
    settings += ["systems.theirs=theirs.json", "--data", scenes]
    result = cli("run", "demo", *TINY, *settings, *here, cwd=tmp_path, **installed)
    assert "train vae" not in result.stderr  # Another generator's setting retrains nothing.
    note = f"theirs file has no question for 1 of the {len(answered) + 1} photographs, which score 0"
    assert f"{note}: {lacking['image_id']}." in result.stdout
    assert "theirs file has no questions for vqa val" in result.stderr

    table = ["--dataset", "vqa", "--split", "test", *here]
    rows = cli_json("compare", "--against", "popular:consensus", *table, **installed)
    (outside,) = [row for row in rows if row["model"] == "theirs" and not row["control"]]
    assert (outside["n_images"], outside["lacking"]) == (len(answered) + 1, [lacking["image_id"]])
    assert outside["differences"]["cider"][0] > 0
    assert outside["length"] == pytest.approx(sum(len(row["question"].split()) for row in answered) / len(answered))
    assert next(row["strength"] for row in rows if (row["model"], row["sampler"]) == ("popular", "diverse-5")) <= 3
    client = MlflowClient(tracking_uri(workspace))
    for row in (row for row in rows if row["model"] in ("popular", "theirs") and not row["control"]):
        assert client.get_run(row["run_id"]).data.metrics["length"] == row["length"]
    report = (workspace.root / "report.html").read_text(encoding="utf-8")
    assert all(text in report for text in (">popular<", ">theirs / file<", ">Words<", note))
    picture = tmp_path / "split" / lacking["image"]
    asked = cli_json("ask", picture, "-n", 1, "--model", "popular", *here, **installed)
    assert asked["confidence"] == [round(1 / len(asked["questions"][0].split()), 3)]
    assert "needs the plug-in 'popular'" in cli("ask", picture, "--model", "popular", *here, code=1).stderr
    assert cli_json("compare", "--against", "theirs", *table)  # Results outlast the plug-in.


def test_what_ask_writes_is_scored_as_the_pipelines_own_questions(workspace, scenes, tmp_path):
    here = ("-w", workspace.root)
    cli("export-split", tmp_path / "split", "--dataset", "vqg-coco", *here)
    cli("ask", "split/photographs", "--model", "vae", "--sampler", "U10-5", "--out", "asked.csv", *here, cwd=tmp_path)
    which = ["--sampler", "U10-5", "--dataset", "vqg-coco"]
    cli("export-questions", tmp_path / "own.csv", *which, *here)
    asked, own = (sorted(row["question"] for row in rows_of(tmp_path / name)) for name in ("asked.csv", "own.csv"))
    assert asked == own
    run_here(workspace, scenes, f"systems.asked={tmp_path / 'asked.csv'}", until="score")
    cider = {
        row.sampler: row.cider
        for row in all_results(workspace)
        if row.table[:2] == ("vqg-coco", "test") and not row.control
    }
    assert cider["file"] == pytest.approx(cider["U10-5"])
    for name in ("asked.csv", "own.csv"):
        scores = vqg.score(tmp_path / name, tmp_path / "split/references.csv", meteor=False)
        assert scores["cider"] == pytest.approx(cider["U10-5"])
    assert "Say which sampler" in cli("export-questions", tmp_path / "x.csv", "--model", "vae", *here, code=1).stderr


def test_a_file_alone_needs_no_features_and_a_changed_one_is_scored_again(workspace, scenes, tmp_path):
    file = tmp_path / "theirs.csv"
    settings = ["models=[]", f"systems.theirs={file}"]
    scores = []
    for question in ("Why?", "What color is the car?"):
        file.write_text("image_id,question\n" + "".join(f"{number},{question}\n" for number in range(200)))
        execution = run_here(workspace, scenes, *settings)
        scores.append(made(execution, "score theirs file").facts["results"][0]["cider"])
    assert {step.stage for step in execution.steps} == {"merge", "generate", "score", "report"}
    assert scores[0] < scores[1]
    file.write_text("image_id,question\n99999,Why?\n")
    with pytest.raises(VqgError, match="no question for any photograph that this run scores"):
        run_here(workspace, scenes, *settings)
    with pytest.raises(VqgError, match="one of vqg's own"):
        run_here(workspace, scenes, f"systems.human={file}")
