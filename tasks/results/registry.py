"""Registers trained models in MLflow, and decides which version is the champion."""

import logging
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path

import mlflow
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array

from vqg.storage.feature_files import FeatureFile
from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.storage.tracking import Tracker
from vqg.tasks.features.step import FILE
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import stable_fraction, style_of
from vqg.tasks.score.step import references_of
from vqg.tasks.train.step import MODEL
from vqg_models.generators.recurrent.writer import Request
from vqg_models.metrics.scorer import score
from vqg_models.questioner import Questioner
from vqg_models.vision.spec import EncoderSpec

log = logging.getLogger(__name__)

JUDGED = 500  # Validation photographs of each dataset.
_OPTIONS = {"n": ("long", 5), "seed": ("long", -1)} | dict.fromkeys(
    ["caption", "style", "starts_with", "sampler"], ("string", "")
)


def registered_name(trained: Artifact) -> str:
    return f"vqg-{'demo-' * trained.facts['synthetic']}{trained.facts['model']}"


def register(tracker: Tracker, run_id: str, trained: Artifact) -> str:
    """Log a model as a pyfunc, and return its version."""
    signature = ModelSignature(
        Schema([ColSpec("string", "image")]),
        Schema([ColSpec(Array("string"), "questions"), ColSpec("string", "error")]),
        ParamSchema([ParamSpec(name, kind, default) for name, (kind, default) in _OPTIONS.items()]),
    )
    path = f"models/{trained.identity.name.replace(' ', '-')}"
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):  # Advice on signatures.
        mlflow.pyfunc.save_model(
            f"{scratch}/model",
            python_model=str(Path(__file__).with_name("serving.py")),
            artifacts={"model": str(trained / MODEL)},
            signature=signature,
            pip_requirements=[f"mlflow=={version('mlflow')}"],  # vqg is installed from its source, not from an index.
        )
        tags = {"vqg.path": path, "vqg.artifact": trained.address, "vqg.digest": trained.digest}
        return tracker.register(registered_name(trained), run_id, Path(scratch, "model"), path, tags)


def challenge(
    tracker: Tracker, trained: Artifact, number: str, merged: Artifact, features: Artifact, library: Library
) -> None:
    """Make a version the champion, unless the present one scores higher on this run's validation photographs."""
    name = registered_name(trained)
    if (champion := tracker.champion(name)) and str(champion.version) != number:
        with tempfile.TemporaryDirectory() as scratch:
            folders = (trained / MODEL, tracker.download(champion, Path(scratch)) / "artifacts" / MODEL)
            ours, theirs = (validation_cider(folder, merged, features, library) for folder in folders)
        verdict = f"validation CIDEr {ours:.1f} against {theirs:.1f} for version {champion.version}"
        tracker.client.set_model_version_tag(name, number, "vqg.challenge", verdict)
        log.info("%s version %s: %s, so it is %sthe champion", name, number, verdict, "not " * (ours < theirs))
        if ours < theirs:
            return
    tracker.crown(name, number)


def validation_cider(folder: Path, merged: Artifact, features: Artifact, library: Library) -> float:
    """A model's CIDEr with one question a photograph, as `ask -n 1` writes it, over all validation datasets."""
    questioner = Questioner(folder, library.workspace.cache / "graphs")
    request, model = questioner.request(1), questioner.model
    stored = EncoderSpec.load(folder).id == features.facts["encoder"] and not {"grid", "place"} & set(model.recipe.cues)
    candidates, references = [], []
    for dataset in (row["dataset"] for row in merged.facts["splits"] if row["split"] == "val" and row["images"]):
        rows = read_rows(merged / "images.parquet", dataset=dataset, split="val")
        rows = sorted(rows, key=lambda row: stable_fraction(row["image_id"], "judged"))[:JUDGED]
        asked = Request(request.sampler, style_of(dataset), request.seed)
        if stored:
            vectors = FeatureFile(features / FILE).read("vector", [row["sha256"] for row in rows])
            candidates += questioner.writer.write({"image": vectors}, asked)
        else:
            answers = questioner.stream((library.read(row["location"]) for row in rows), asked)
            candidates += [answer.get("questions", []) for answer in answers]
        theirs = references_of(merged, dataset, "val", None)
        references += [theirs[row["image_id"]] for row in rows]
    return score(candidates, references, with_meteor=False).scores()["cider"]
