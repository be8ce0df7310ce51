"""A step's output on fixed input may change only with its version or settings.

After raising a version, record the outputs again: VQG_RECORD=1 pytest tests/stages/test_versions.py
"""

import json
import os
from pathlib import Path

import numpy as np
from driving import run_here

from vqg.flows.config import load_config
from vqg.flows.plan import plan
from vqg.storage.digests import digest_value
from vqg.storage.feature_files import FeatureFile
from vqg.storage.parquet import read_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.generate.written import read_written
from vqg.tasks.step import with_needs
from vqg_models.question import texts_of
from vqg_models.vision.spec import EncoderSpec

RECORD = Path(__file__).with_name("recorded.json")
# In fp32 and for few steps, so that processors differ only by rounding.
SETTINGS = (
    *("models=vae,best,mdn-joint,grnn,retrieval", "features.precision=fp32", "train.precision=fp32", "train.epochs=3"),
    *(
        "train.learning_rate=0.02",
        "train.batch_size=16",
        "train.hidden=16",
        "generate.splits=test",
        "score.min_images=5",
    ),
    "generate.samplers=U10-3,greedy,beams-2,nucleus-0.8-2,consensus,diverse-3,explore-10",
    *("generate.max_photographs=6", "data.max_images=80"),
)


def declared(step):
    """The versions and settings of a step and of all that it rests on."""
    return digest_value({str(one): [one.version, one.settings] for one in with_needs(step)})[:12]


def output(step, artifact):
    """Texts or numbers that stand for an artifact."""
    if "features.h5" in artifact.files:
        file = FeatureFile(artifact / "features.h5")
        return file.read("vector", sorted(file.row)[:8]).astype(float).mean(1).tolist()
    if step.stage == "train":
        return [epoch["val_loss"] for epoch in json.loads((artifact / "history.json").read_text())]
    if step.stage == "generate":
        return [digest_value(texts_of(one.questions))[:4] for one in read_written(artifact)]
    if step.name == "controls":  # Their questions are exact, so they stand for the metrics.
        return [result[name] for result in artifact.facts["results"] for name in result["intervals"]]
    if step.stage in ("merge", "vocab"):
        tables = [name for name in ("questions.parquet", "words.parquet") if name in artifact.files]
        return [digest_value(read_rows(artifact / name))[:12] for name in tables]
    return []


def agree(now, before):
    if len(now) != len(before):
        return False
    if isinstance(now[0], str):  # Rounding may tip a near tie.
        return np.mean(np.array(now) == np.array(before)) >= 0.8
    return np.allclose(now, before, rtol=2e-3, atol=1e-4)


def set_scores():
    from vqg_models.metrics.java import has_java
    from vqg_models.metrics.named import BUILT_IN
    from vqg_models.metrics.scorer import score

    candidates = [["Is the dog big?", "Is the dog big?", "Whose whose dog"], ["Who is that man?", "Is he old?"]]
    references = [["Is that dog large?", "Whose dog is it?"], ["Who is the man?"]]
    scores = score(candidates, references, {"is he old"}, has_java()).scores()
    return {f"metric {name}": {"key": BUILT_IN[name].version, "output": [value]} for name, value in scores.items()}


def test_no_output_changes_under_an_unchanged_key(scenes, tmp_path):
    execution = run_here(Workspace(tmp_path), scenes, *SETTINGS, until="score")
    now = {
        str(step): {"key": declared(step), "output": values}
        for step, artifact in execution.done.items()
        if (values := output(step, artifact))
    } | set_scores()
    if os.environ.get("VQG_RECORD"):
        lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in now.items())
        RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    before = json.loads(RECORD.read_text())
    rekeyed = [name for name in now if now[name]["key"] != before.get(name, {}).get("key")]
    changed = [name for name in now if name not in rekeyed and not agree(now[name]["output"], before[name]["output"])]
    assert not changed, "These outputs changed while their keys did not. Raise the version of the part that changed."
    assert not rekeyed, "These keys changed. Record their outputs again, as this file's first lines say."


def test_the_quantisation_recipe_is_in_the_features_key_and_id(small, scenes):
    from dataclasses import replace

    from vqg_models.vision.spec import Quantisation

    calibration = next(step for step in plan(load_config("best"), small) if step.name == "calibration")
    assert calibration.settings.items() >= Quantisation().identity("quantisation").items()
    spec = EncoderSpec("clip", "pooled", 224, "0", precision="int8", method="dynamic", quantisation=Quantisation())
    assert spec.id != replace(spec, quantisation=Quantisation(kept_in_fp32="/fc2/")).id


def test_a_runs_name_does_not_change_its_models(small, tmp_path):
    def trained(name):
        config = load_config("compare", [f"name={name}", f"place.weights={tmp_path / 'places.safetensors'}"])
        return [step.name for step in plan(config, small) if step.stage == "train"]

    assert trained("compare") == trained("mine")
