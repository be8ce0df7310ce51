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
from vqg.tasks.features.stored import StoredPhotographs
from vqg.tasks.generate.scope import Scope
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import stable_fraction, style_of
from vqg.tasks.step import Found
from vqg.tasks.train.step import MODEL
from vqg_models.generators.generator import Request
from vqg_models.metrics.scorer import score
from vqg_models.photograph import FEATURES, encoder_folder
from vqg_models.questioner import Questioner
from vqg_models.vision.spec import EncoderSpec

log = logging.getLogger(__name__)

JUDGED = 500  # Validation photographs of each dataset.
_OPTIONS = {"n": ("long", 5), "seed": ("long", -1)} | dict.fromkeys(
    ["caption", "style", "starts_with", "sampler"], ("string", "")
)


def registered_name(trained: Artifact) -> str:
    if trained.facts["synthetic"]:
        return f"vqg-demo-{trained.facts['model']}"
    return f"vqg-{trained.facts['model']}"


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
    tracker: Tracker, trained: Artifact, number: str, merged: Artifact, found: Found, library: Library
) -> None:
    """Make a version the champion, unless the present one scores higher on this run's validation photographs."""
    name = registered_name(trained)
    if (champion := tracker.champion(name)) and str(champion.version) != number:
        with tempfile.TemporaryDirectory() as scratch:
            folders = (trained / MODEL, tracker.download(champion, Path(scratch)) / "artifacts" / MODEL)
            ours, theirs = (validation_cider(folder, merged, found, library) for folder in folders)
        verdict = f"validation CIDEr {ours:.1f} against {theirs:.1f} for version {champion.version}"
        tracker.client.set_model_version_tag(name, number, "vqg.challenge", verdict)
        outcome = "is not" if ours < theirs else "is"
        log.info("%s version %s: %s, so it %s the champion", name, number, verdict, outcome)
        if ours < theirs:
            return
    tracker.crown(name, number)


def validation_cider(folder: Path, merged: Artifact, found: Found, library: Library) -> float:
    """A model's CIDEr with one question a photograph, as `ask -n 1` writes it, over all validation datasets."""
    questioner = Questioner(folder, library.workspace.cache / "graphs")
    request, model = questioner.request(1), questioner.model
    stored = StoredPhotographs.of(library, {step.removeprefix("features "): one for step, one in found.items()})
    candidates, references = [], []
    for dataset in (row["dataset"] for row in merged.facts["splits"] if row["split"] == "val" and row["images"]):
        rows = read_rows(merged / "images.parquet", dataset=dataset, split="val")
        rows = sorted(rows, key=lambda row: stable_fraction(row["image_id"], "judged"))[:JUDGED]
        asked = Request(request.sampler, style_of(dataset), request.seed)
        if _are_stored(folder, model.generator.needs.features, stored, rows):
            candidates += [chosen.texts for chosen in model.write(stored.photographs(rows), asked)]
        else:
            answers = questioner.stream((library.read(row["location"]) for row in rows), asked)
            candidates += [answer.get("questions", []) for answer in answers]
        theirs = Scope().references(merged, dataset, "val")
        references += [theirs[row["image_id"]] for row in rows]
    return score(candidates, references, with_meteor=False).scores()["cider"]


def _are_stored(folder: Path, names: tuple[str, ...], stored: StoredPhotographs, rows: list[dict[str, str]]) -> bool:
    """Whether the run has these photographs' features, as the model in `folder` takes them."""
    for encoder, array in (FEATURES[name] for name in names):
        path = stored.files.get(encoder)
        if path is None or EncoderSpec.load(path.parent) != EncoderSpec.load(encoder_folder(folder, encoder)):
            return False
        file = FeatureFile(path)
        if array not in file.shapes or any(row["sha256"] not in file.row for row in rows):
            return False
    return True
