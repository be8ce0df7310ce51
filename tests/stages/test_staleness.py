"""Each way of going stale: what `status` says, and what is built again."""

import json
import os
import random
import shutil

import pytest
from driving import contents, made, run_here, stages_built, states
from PIL import Image

from vqg.storage import digests
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.choosing import find_model
from vqg.tasks.fetch.scenes import Scene
from vqg.tasks.merge.library import Library
from vqg_models.errors import VqgError

FRESH = ("fresh", "up to date")


def test_nothing_exists_at_first(tmp_path, scenes):
    assert {state for state, _ in states(Workspace(tmp_path), scenes).values()} == {"missing"}


def test_a_second_run_does_nothing_even_after_a_move(workspace, data):
    assert set(states(workspace, data).values()) == {FRESH}
    assert run_here(workspace, data).built == []


def test_an_unchanged_photograph_is_not_read_again(workspace, data, monkeypatch):
    monkeypatch.setattr(digests, "SETTLE_NS", 0)
    states(workspace, data)
    monkeypatch.setattr(digests, "digest_file", None)
    monkeypatch.setattr(Library, "read", None)
    assert set(states(workspace, data).values()) == {FRESH}


def test_a_new_sampler_reruns_only_generate_and_score(workspace, scenes):
    change = "generate.samplers=N1-5,U3-7"
    assert states(workspace, scenes, change)["train"] == FRESH
    assert states(workspace, scenes, change)["generate"] == ("stale", "vae U3-7: no result in the store")
    assert run_here(workspace, scenes, change).built == ["generate vae U3-7", "score vae U3-7", "report demo"]


def test_a_changed_setting_is_named_and_the_old_result_stays(workspace, scenes):
    assert states(workspace, scenes, "train.epochs=1")["train"] == ("stale", "setting train.epochs changed from 4 to 1")
    assert stages_built(run_here(workspace, scenes, "train.epochs=1")) == ["train", "generate", "score", "report"]
    assert run_here(workspace, scenes).built == []


def test_fifty_new_photographs_cost_fifty_and_move_no_old_feature(workspace, data):
    from vqg.storage.feature_files import FeatureFile

    old = FeatureFile(made(run_here(workspace, data), "features") / "features.h5")
    path = data / "vqa/OpenEnded_mscoco_train2014_questions.json"
    document = json.loads(path.read_text())
    for number in range(1000, 1050):
        noise = Image.frombytes("L", (32, 32), random.Random(number).randbytes(1024))
        noise.save(data / f"coco/train2014/COCO_train2014_{number:012d}.jpg")
        document["questions"].append({"image_id": number, "question": "What is new?"})
    path.write_text(json.dumps(document))
    assert states(workspace, data)["merge"] == ("stale", f"input {path.name} changed; input photographs changed")
    features = made(run_here(workspace, data, until="features"), "features")
    assert (features.facts["extracted"], features.facts["photographs"]) == (50, len(old.row) + 50)
    assert (
        FeatureFile(features / "features.h5").read("vector", list(old.row)) == old.read("vector", list(old.row))
    ).all()


def test_a_photograph_edited_in_place_is_seen_even_with_its_old_time(workspace, data, monkeypatch):
    monkeypatch.setattr(digests, "SETTLE_NS", 0)
    states(workspace, data)
    path = data / "coco/train2014/COCO_train2014_000000000001.jpg"
    before = path.stat()
    Scene.numbered(5000).draw().resize((64, 64)).save(path)
    os.truncate(path, before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert states(workspace, data)["merge"] == ("stale", "input photographs changed")
    assert made(run_here(workspace, data, until="features"), "features").facts["extracted"] == 1


@pytest.mark.parametrize(
    ("step", "file"),
    [
        ("merge", "questions.parquet"),
        ("features", "features.h5"),
        ("train vae", "model/weights.safetensors"),
        ("score vae N1-5", "scores.parquet"),
    ],
)
def test_a_damaged_artifact_alone_is_rebuilt_as_it_was(workspace, scenes, step, file):
    before = contents(workspace)
    path = made(run_here(workspace, scenes), step) / file
    path.write_bytes(path.read_bytes()[:-9] + b"corrupted")
    state, reason = states(workspace, scenes)[step.split()[0]]
    assert (state, reason.endswith(f"{file} is damaged")) == ("stale", True)
    assert run_here(workspace, scenes).built == [step]
    assert contents(workspace) == before


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("words.parquet", ("stale", "words.parquet is missing")),
        ("manifest.json", ("stale", "its manifest is missing or damaged")),
        ("", ("missing", "no result in the store")),
    ],
)
def test_a_deleted_artifact_is_rebuilt(workspace, scenes, target, expected):
    path = made(run_here(workspace, scenes), "vocab") / target
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert states(workspace, scenes)["vocab"] == expected
    assert run_here(workspace, scenes).built == ["vocab"]


def test_force_only_and_until(workspace, scenes):
    assert run_here(workspace, scenes, force=("train",)).built == ["train vae"]
    with pytest.raises(VqgError, match=r"needs train vae, which is stale.*--until train"):
        run_here(workspace, scenes, "train.epochs=1", only="score")
    assert run_here(workspace, scenes, "train.epochs=1", until="train").built == ["train vae"]
    assert stages_built(run_here(workspace, scenes, "train.epochs=1", only="generate")) == ["generate"]


def test_a_failed_rebuild_leaves_the_old_result(workspace, scenes, monkeypatch):
    before = contents(workspace)
    monkeypatch.setattr("vqg.tasks.vocab.Vocab.build", lambda self, job: (job.out / "half").write_text("x") / 0)
    with pytest.raises(ZeroDivisionError):
        run_here(workspace, scenes, force=("vocab",))
    assert contents(workspace) == before


def test_a_workspace_from_a_cpu_is_calibrated_again_for_a_gpu(workspace, scenes, monkeypatch):
    monkeypatch.setattr("vqg.tasks.features.calibration.has_gpu", lambda: False)
    run_here(workspace, scenes, until="features")
    monkeypatch.setattr("vqg.tasks.features.calibration.has_gpu", lambda: True)
    assert "calibration: setting device changed from auto to cuda" in states(workspace, scenes)["features"][1]
    monkeypatch.setattr("vqg.tasks.features.calibration.has_gpu", lambda: False)
    assert states(workspace, scenes)["features"] == FRESH


def test_fine_tuning_an_int8_model_says_why_the_gpu_is_idle(trained, scenes, tmp_path, monkeypatch, caplog):
    if trained.store.all("features")[0].facts["precision"] != "int8":
        pytest.skip("this machine did not choose int8")
    monkeypatch.setattr("vqg.tasks.features.step.has_gpu", lambda: True)
    parent = find_model(trained, "vae")
    run_here(Workspace(tmp_path), scenes, f"train.init_from={parent}", "data.max_images=40", until="features")
    assert "extracted on the CPU: they must match those of train.init_from" in caplog.text
