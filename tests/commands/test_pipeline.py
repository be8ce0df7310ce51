"""What the real command leaves in MLflow, in Prefect and on the screen."""

import csv
import io
import sqlite3
import subprocess
import sys

import psutil
import pyarrow.parquet as pq
import pytest
import timm
from driving import EVERY_KIND, TINY, cli, cli_json, made, run_here
from mlflow import MlflowClient
from safetensors.torch import save_file

import vqg
from vqg.flows.config import PRESETS, load_config
from vqg.flows.plan import plan
from vqg.storage.ledger import tracking_uri
from vqg.storage.parquet import read_table
from vqg.tasks.tables.catalogue import all_results
from vqg.tasks.tables.formats import markdown
from vqg.tasks.tables.tables import tables
from vqg_models.generators.named import BUILT_IN
from vqg_models.generators.recurrent.recipes import WordLevel

RECIPES = {name: one for name, one in BUILT_IN.items() if isinstance(one, WordLevel)}


def mlflow_runs(workspace):
    client = MlflowClient(tracking_uri(workspace))
    return client.search_runs([client.get_experiment_by_name("vqg").experiment_id])


def test_the_output_says_synthetic_and_ends_with_samples_a_table_and_the_next_command(trained):
    out = (trained.root.parent / "trained.out").read_text()
    parts = [
        "Sample questions",
        "### vqa test",
        "(constant)",
        "Too few photographs to score: vqg-bing",
        "there is no verdict",  # Sixteen test photographs are too few.
        "The champion of scenes is",
        "synthetic",
        "vqg run best",
    ]
    assert [out.index(part) for part in parts] == sorted(out.index(part) for part in parts)
    assert "warning" not in (trained.root.parent / "trained.err").read_text().lower()


def test_no_process_is_left_behind(trained):
    def belongs(process):
        try:
            return process.environ().get("PREFECT_HOME") == str(trained.prefect)
        except psutil.Error:
            return False

    assert not list(filter(belongs, psutil.process_iter()))


def test_prefect_recorded_every_task(trained):
    with sqlite3.connect(trained.prefect / "prefect.db") as database:
        tasks = dict(database.execute("SELECT name, state_type FROM task_run"))
        ((summary,),) = database.execute("SELECT data FROM artifact WHERE key = 'vqg-summary'")
    assert {
        "merge",
        "features",
        "vocab",
        "exemplars",
        "train best",
        "score vae U10-5",
        "report demo",
        "track",
    } <= tasks.keys()
    assert set(tasks.values()) == {"COMPLETED"}
    assert "CIDEr" in summary


def test_mlflow_has_a_child_for_each_model_sampler_and_dataset(trained):
    runs = {run.info.run_id: run for run in mlflow_runs(trained)}
    (parent,) = [run for run in runs.values() if "mlflow.parentRunId" not in run.data.tags]
    rows = [row for row in cli_json("compare", "--split", "test", "-w", trained.root) if not row["control"]]
    assert len(rows) == len(runs) - 1 == len({row["run_id"] for row in rows})
    for row in rows:
        child = runs[row["run_id"]]
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert [child.data.params[name] for name in ("model", "sampler", "dataset")] == [
            row["model"],
            row["sampler"],
            row["dataset"],
        ]
        assert child.data.metrics["cider"] == row["cider"]
        assert {"meteor", "val_cider", "wrong_image_cider"} <= child.data.metrics.keys()
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    assert {"vae/val_loss", "vae/kl", "vae/active_units", "constant/vqa/cider"} <= parent.data.metrics.keys()
    assert parent.inputs.dataset_inputs
    assert {"report.html", "comparison.svg", "config.yaml", "artifacts.json"} <= {
        one.path for one in MlflowClient(tracking_uri(trained)).list_artifacts(parent.info.run_id)
    }


def test_models_use_the_image_and_share_their_photographs(trained):
    rows = [row for row in all_results(trained) if row.table[:2] == ("vqa", "test")]
    assert {row.control for row in rows} == {None, "wrong-image", "constant", "random", "human"}
    assert len({row.photographs for row in rows if row.control != "human"}) == 1
    assert {row.model for row in rows if row.captions == "human"} == {"mdn-joint"}
    for model in ("best", "retrieval"):
        cider = {row.control: row.cider for row in rows if (row.model, row.sampler) == (model, "consensus")}
        assert cider[None] > 1.5 * cider["wrong-image"]


@pytest.mark.parametrize(
    "command", [["--help"], ["compare"], ["models"], ["status"], ["status", "demo"], ["run", "demo"]]
)
def test_quick_commands_import_nothing_heavy(trained, scenes, command):
    arguments = [*command, "-w", str(trained.root)]
    if "demo" in command:
        arguments += [*TINY, *EVERY_KIND, "--data", str(scenes)]
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "vqg", *arguments], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "vqg.cli" in imported
    assert not {"torch", "prefect", "mlflow", "nltk", "distributed"} & imported


def test_compare_filters_sorts_pairs_and_exports(trained):
    options = ["compare", "-w", trained.root, "--dataset", "vqa", "--split", "test", "--sampler", "consensus"]
    rows = cli_json(*options, "--sort", "cider", "--against", "retrieval")
    assert [row["cider"] for row in rows] == sorted((row["cider"] for row in rows), reverse=True)
    assert {row["sampler"] for row in rows} == {"consensus", None}
    assert {row["model"] for row in rows if not row["sampler"]} == {"constant", "random", "human"}
    cider = {row["model"]: row for row in rows if not row["control"]}
    difference = pytest.approx(cider["best"]["cider"] - cider["retrieval"]["cider"])
    assert cider["best"]["differences"]["cider"] == [difference, None, None]  # Sixteen photographs give no interval.
    table = list(csv.DictReader(io.StringIO(cli(*options, "--format", "csv").stdout)))
    assert sorted(float(row["cider"]) for row in table) == sorted(row["cider"] for row in rows)
    assert r"\begin{tabular}" in cli(*options, "--format", "latex").stdout


def test_scoring_the_generated_file_gives_the_pipelines_scores(small, scenes, tmp_path):
    execution = run_here(small, scenes)
    ours = read_table(made(execution, "generate vae U10-5") / "questions.parquet", dataset="vqa", split="test")
    pq.write_table(ours, tmp_path / "ours.parquet")
    scores = vqg.score(tmp_path / "ours.parquet", next(scenes.glob("vqa/*")), meteor=False)
    result = next(
        one
        for one in made(execution, "score vae U10-5").facts["results"]
        if one["split"] == "test" and one["dataset"] == "vqa"
    )
    for name in ("bleu4", "cider", "oracle_cider", "strength"):
        assert scores[name] == pytest.approx(result[name])


def test_seeds_are_pooled_into_a_mean_and_spread(workspace, scenes):
    run_here(workspace, scenes, "seeds=[0,1,2]", "generate.samplers=N1-5", until="score")
    rows = [
        row
        for row in all_results(workspace)
        if row.sampler == "N1-5" and not row.control and row.table[:2] == ("vqa", "test")
    ]
    assert sorted(row.seed for row in rows) == [0, 1, 2]
    assert len({trained.facts["val_loss"] for trained in workspace.store.all("train")}) == 3
    assert f"{sum(row.cider for row in rows) / 3:.1f} ± " in markdown(tables(rows))


def test_the_compare_preset_runs_every_model(workspace, scenes, tmp_path):
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "places.safetensors")
    place = ["place.backbone=test_resnet", f"place.weights={tmp_path / 'places.safetensors'}", "place.precision=fp32"]
    settings = [
        "generate.samplers=null",
        "train.epochs=1",
        "train.hidden=8",
        "captions=generated",
        "models=" + ",".join(set(RECIPES) - {"vae"}),
    ]
    execution = run_here(workspace, scenes, *place, *settings, "generate.splits=test", preset="compare", until="score")
    results = [row for row in all_results(workspace) if row.model != "vae" and not row.control]
    assert {row.model for row in results} | {"vae"} == set(RECIPES) == {*load_config("compare").models, "place-joint"}
    assert {row.captions for row in results if RECIPES[row.model].needs.captions} == {"generated"}
    assert made(execution, "features").facts["extracted"] > 0  # Only now is the grid stored.
    assert vqg.load(workspace.root, "place-joint").ask(next(scenes.glob("bing/*")), 1, sampler="greedy")[0]["questions"]


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_plans(preset, small):
    named = ["train.base=seer", "servers.seer=localhost:1"] if preset == "chat" else []
    assert plan(load_config(preset, named), small)[-1].stage == "report"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run creativty", "Did you mean 'creativity'?"),
        ("run demo train.epocs=3", "Did you mean 'train.epochs'?"),
        ("run demo train.epochs=many", "train.epochs=many"),
        ("run demo --until trian", "Did you mean 'train'?"),
        ("run demo models=mdn-jiont", "Did you mean 'mdn-joint'?"),
        ("run best generate.samplers=N1-5", "None of the models"),
        ("run demo generate.samplers=N1-999999", "from 1 to 10,000"),
        ("run demo models=place-joint", "place.weights"),
        ("run best --data nowhere", "does not exist"),
        ("run best --data .", "holds no questions"),
        ("run mine.yaml", "mine.yaml does not exist"),
        ("ask photo.jpg --model best", "no trained model"),
        ("report", "not a workspace"),
    ],
)
def test_a_mistake_gets_one_clear_message(tmp_path, arguments, message):
    result = cli(*arguments.split(), code=1, cwd=tmp_path)
    assert message in result.stderr.splitlines()[-1]
    assert result.stdout == ""
