"""`vlm` and `ensemble` through the real command on a tiny base model, and in the slow tests on the real one."""

import json
import re

import pytest
from driving import cli, cli_json, made, run_here, texts_in, tiny
from mlflow import MlflowClient
from PIL import Image
from tiny_vlm import write_tiny_vlm

import vqg
from vqg.flows import config
from vqg.flows.config import load_config
from vqg.storage.ledger import tracking_uri
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.choosing import find_model
from vqg.tasks.tables.catalogue import all_results
from vqg.tasks.train.subset import learning_rows
from vqg_models.vision.pretrained import SMALLER_SMOLVLM

pytestmark = pytest.mark.xdist_group("vlm")


@pytest.fixture(scope="module")
def settings(once):
    return [
        *(f"train.base={once('tiny-vlm', write_tiny_vlm)}", "train.max_photographs=40", "generate.max_photographs=6"),
        *("train.learning_rate=0.006", "train.epochs=6", "features.precision=fp32", "score.min_images=5"),
        *("generate.samplers=consensus,diverse-3", "generate.splits=test"),
    ]


@pytest.fixture(scope="module")
def ensemble(once, scenes, settings):
    def make(path):
        (path.parent / "ensemble.err").write_text(
            cli("run", "ensemble", *tiny(*settings, preset="ensemble"), "--data", scenes, "-w", path).stderr
        )

    return Workspace(once("ensemble", make))


def test_one_run_trains_and_registers_all_three_and_scores_them_on_the_same_photographs(ensemble):
    said = (ensemble.root.parent / "ensemble.err").read_text()
    assert "learns from 40 photographs" in said
    assert re.search(r"about \d+ minutes", said).start() < said.index("vlm, epoch 1")
    assert "warning" not in said.lower()
    registered = MlflowClient(tracking_uri(ensemble), tracking_uri(ensemble)).search_registered_models()
    assert {model.name for model in registered} >= {f"vqg-demo-{name}" for name in ("vlm", "best", "ensemble")}
    rows = [row for row in all_results(ensemble) if row.dataset == "vqa" and not row.control]
    assert {row.model for row in rows} == {"vlm", "best", "ensemble"}
    assert len({row.table for row in rows}) == 1
    assert rows[0].n_images == 6
    files = {path.name for path in find_model(ensemble, "vlm").rglob("*.*")}
    records = {"model.json", "encoder.json", "provenance.json", "learned.json"}
    assert files == {"adapter_model.safetensors", "adapter_config.json", *records}


def test_the_bound_spares_the_rare_style_and_more_photographs_cost_only_themselves(ensemble, scenes, settings):
    settings = [one for one in settings if not one.startswith("features.")]
    execution = run_here(ensemble, scenes, *settings, preset="vlm", until="features")
    assert not {"vocab", "features"} & set(map(str, execution.steps))
    rows = learning_rows(made(execution, "merge"), "train", 40)
    assert sum(row["dataset"] == "vqa" for row in rows) == 20
    before = made(execution, "features embeddings").facts["photographs"]
    more = run_here(ensemble, scenes, *settings, "train.max_photographs=45", preset="vlm", until="features")
    facts = made(more, "features embeddings").facts
    assert (facts["extracted"], facts["photographs"]) == (5, before + 5)


def test_the_preset_has_bounds_only_without_a_gpu(monkeypatch):
    monkeypatch.setattr(config, "has_gpu", lambda: True)
    assert load_config("ensemble").train.max_photographs is None
    assert load_config("ensemble", ["device=cpu"]).train.max_photographs == 1000
    assert load_config("ensemble", ["device=cpu", "train.max_photographs=null"]).train.max_photographs is None


@pytest.mark.parametrize("model", ["vlm", "ensemble"])
def test_an_exported_model_asks_what_the_pipeline_scored(ensemble, scenes, settings, model, tmp_path):
    execution = run_here(ensemble, scenes, *settings, preset="ensemble", until="generate")
    scored = texts_in(made(execution, f"generate {model} diverse-3"), dataset="vqg-coco")
    paths = [scenes / f"coco/train2014/COCO_train2014_{int(image_id[5:]):012d}.jpg" for image_id in scored]
    cli("export", tmp_path / "model", "--model", model, "-w", ensemble.root)
    blank, *answers = vqg.load(tmp_path / "model").ask([Image.new("RGB", (99, 99)), *paths], 3)
    assert [answer["questions"] for answer in answers] == list(scored.values())
    assert all(len(one["confidence"]) == len(one["questions"]) and one["model"] == model for one in answers)
    assert "blank" in blank["error"]


def test_an_ensemble_is_fine_tuned_part_by_part(ensemble, scenes, settings, tmp_path):
    parent = find_model(ensemble, "ensemble")
    changes = [f"train.init_from={parent}", "train.epochs=1", "train.learning_rate=1e-9"]
    execution = run_here(Workspace(tmp_path), scenes, *settings, *changes, preset="ensemble", until="train")
    before = {one.facts["model"]: one.facts.get("val_loss") for one in ensemble.store.all("train")}
    assert made(execution, "train vlm").facts["val_loss"] == pytest.approx(before["vlm"], rel=0.01)
    assert made(execution, "train best").facts["fine_tuned"]


@pytest.mark.slow
def test_starter_answers_straight_after_installing(corpus, tmp_path):
    photograph = next(corpus.glob("coco/*/*000000092107.jpg"))
    result = cli("ask", photograph, "--json", cwd=tmp_path)
    answer = json.loads(result.stdout)
    assert "Model: starter" in result.stderr
    assert len(answer["questions"]) == len(answer["confidence"]) == 5
    assert all(text.endswith("?") and "image" not in text for text in answer["questions"])
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_smolvlm2_asks_as_it_was_published_and_learns_on_the_plain_path(corpus, scenes, tmp_path):
    base, photograph = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct", next(corpus.glob("coco/*/*000000092107.jpg"))
    answer = cli_json("ask", photograph, "--base", base, "-n", 2, cwd=tmp_path, VQG_REPLY_CACHE=str(tmp_path / "kept"))
    assert answer["questions"]
    assert all(text.endswith("?") for text in answer["questions"])
    settings = [f"train.base={base}", "train.max_photographs=10", "train.max_steps=3", "define.vlm.judge=none"]
    settings += ["train.epochs=2", "generate.samplers=consensus"]
    workspace = Workspace(tmp_path / "workspace")
    execution = run_here(workspace, scenes, *settings, preset="vlm", until="train")
    first, second = json.loads((made(execution, "train vlm") / "history.json").read_text())
    assert second["val_loss"] < first["val_loss"]
    (answer,) = vqg.load(find_model(workspace, "vlm")).ask(photograph, 3)
    assert len(answer["questions"]) == 3


@pytest.mark.slow
def test_the_smaller_real_model_learns_the_scenes_on_a_cluster(scenes, tmp_path):
    bounds = ["train.max_photographs=24", "generate.max_photographs=5", "score.min_images=5", "generate.splits=test"]
    settings = [f"train.base={SMALLER_SMOLVLM}", "train.epochs=2", "generate.samplers=consensus", *bounds]
    cli("run", "vlm", *tiny(*settings, preset="vlm"), "--data", scenes, "-w", tmp_path, "--dask", "local")
    rows = cli_json("compare", "--dataset", "vqg-coco", "--model", "vlm", "-w", tmp_path)
    cider = {row["control"]: row["cider"] for row in rows}
    assert cider[None] > cider["wrong-image"]
