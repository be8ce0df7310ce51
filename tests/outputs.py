"""Each step's key and output on fixed input, for stages/test_versions.py.

This is a program of its own, since it changes PyTorch's arithmetic and fills vqg's caches from stand-in models.
"""

import json
import os
import re
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from driving import cli_here, run_here, texts_in
from rounding import Noisy, compute_in_float64
from safetensors.torch import save_file
from tiny_vlm import TAUGHT, publish, publish_starter
from transformers import SiglipConfig, SiglipModel

from vqg.storage.digests import digest_value
from vqg.storage.feature_files import FeatureFile
from vqg.storage.parquet import read_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.fetch.scenes import Scene
from vqg.tasks.step import with_needs
from vqg_models.generators.vlm import manners
from vqg_models.photograph import Photograph
from vqg_models.runtime import Runtime, shared_cache
from vqg_models.selection import sentences
from vqg_models.vision.clip import ImageSpace, TextTower
from vqg_models.vision.pretrained import SIGLIP
from vqg_models.vision.siglip import PAD

EVERY_RUN = (
    *("device=cpu", "features.backbone=test_vit", "features.precision=fp32"),
    *("generate.splits=test", "generate.max_photographs=2"),
)
# Training is short and gentle, since otherwise it makes even float64's rounding grow.
GENTLE = ("train.precision=fp32", "train.learning_rate=0.01", "train.batch_size=16")
PAPERS = ("models=vae,mdn-joint,grnn", "train.epochs=3", "train.free_bits=4", *GENTLE)
POOLED = ("models=best,retrieval,starter,vlm,ensemble", "train.epochs=2", "train.max_photographs=10", *GENTLE)
GROUNDED = ("score.grounding=true", "score.min_images=5", "generate.max_photographs=6")
RUNS = (
    ("generate", *PAPERS, "generate.samplers=U10-3,N5-2,greedy,beams-2,diverse-beam-2,nucleus-0.8-2,top-k-3-2"),
    ("score", "models=starter,retrieval", *GROUNDED, "generate.samplers=diverse-3"),
    ("generate", *POOLED, "generate.samplers=consensus,diverse-5,worthiest-5,explore-10"),
)
ASKED = {
    "starter": (["-n", 30], ["--style", "literal"], ["--caption", "My dog."], ["--about", "car"]),
    "vlm": (["--caption", "My dog."],),
    "ensemble": (["-n", 12], ["--starts-with", "who"]),
    "best": (["-n", 8], ["--about", "car"]),
}
SEEN = ("house", "car", "flag", "balloon", "dog", "cat", "horse")


def numbers(name, *shape):
    """The same for one name in every version of PyTorch."""
    return np.random.default_rng(zlib.crc32(name.encode())).uniform(-1, 1, shape)


def with_fixed_weights(network):
    for name, weight in network.named_parameters():
        if weight.ndim > 1:
            weight.data = torch.tensor(numbers(name, *weight.shape)) * (3 / weight[0].numel()) ** 0.5
        elif "bias" in name:
            weight.data.zero_()
    return network


def stand_in_for_siglip(monkeypatch, folder):
    tower = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    text = tower | {"vocab_size": 600, "bos_token_id": None, "eos_token_id": None}
    model = with_fixed_weights(SiglipModel(SiglipConfig(text_config=text, vision_config=tower)))
    embeddings = model.text_model.embeddings  # Left random, padding would drown the few words.
    embeddings.position_embedding.weight.data.zero_()
    embeddings.token_embedding.weight.data[PAD] = 0
    model.save_pretrained(folder)
    (folder / "tokenizer.json").write_bytes((TAUGHT / "tokenizer.json").read_bytes())
    publish(monkeypatch, SIGLIP, folder)


def stand_in_for_clip(monkeypatch):
    """Embedding the judge's thousands of nouns would take longer than all the rest. A picture shows some of SEEN."""

    def embed(_, texts):
        return np.stack([numbers(text, 64) for text in texts])

    def vector(_, photograph):
        shown = numbers(photograph.digest, len(SEEN)) + 0.7
        return shown @ embed(_, [f"a photo of a {name}." for name in SEEN])

    for kind in (TextTower, ImageSpace):
        monkeypatch.setattr(kind, "__init__", lambda *_: None)
    monkeypatch.setattr(TextTower, "length", lambda _, text: 1 + len(text) // 7)
    monkeypatch.setattr(TextTower, "embed", embed)
    monkeypatch.setattr(ImageSpace, "vector", vector)


def stand_in_for_the_sentence_encoder(monkeypatch):
    """Its int8 differs between processors."""

    def vector(text):
        total = sum(numbers(word, 64) for word in re.findall(r"\w+", text.lower()))
        return total / np.linalg.norm(total)

    monkeypatch.setattr(sentences, "_vector", vector)


def declared(step):
    """The versions and settings of a step and of all that it rests on."""
    return digest_value({str(one): [one.version, one.settings] for one in with_needs(step)})[:12]


def output(step, artifact):
    """Texts or numbers that stand for an artifact, by name."""
    if "features.h5" in artifact.files:
        file = FeatureFile(artifact / "features.h5")
        return {"vectors": digest_value(file.read("vector", sorted(file.row)).tolist())[:12]}
    if step.stage == "train":
        history = json.loads((artifact / "history.json").read_text())
        return {f"epoch {epoch['epoch']}": epoch["val_loss"] for epoch in history}
    if step.stage == "generate":
        return {image_id: " | ".join(texts) for image_id, texts in texts_in(artifact).items()}
    if step.stage == "score":
        rows = [row for row in artifact.facts["results"] if row["dataset"] == "vqg-coco"]
        return {f"{row['control'] or 'own'} {name}": row[name] for row in rows for name in row["intervals"]}
    tables = [name for name in ("questions.parquet", "words.parquet", "exemplars.parquet") if name in artifact.files]
    return {name: digest_value(read_rows(artifact / name))[:12] for name in tables}


def asked(model, picture, workspace):
    answers = {}
    for options in ASKED[model]:
        answer = json.loads(cli_here("ask", picture, "--model", model, "--json", *options, "-w", workspace.root))
        weighed = zip(answer["questions"], answer["confidence"], strict=True)
        answers[" ".join(map(str, options))] = " | ".join(f"{text} {confidence}" for text, confidence in weighed)
    return answers


def real_clip(folder):
    photograph = Photograph("1", "1", Scene.numbered(1).draw, None)
    picture = ImageSpace(folder, Runtime("cpu", folder)).vector(photograph)
    (text,) = TextTower().embed(["a photo of a car."])
    return {"picture": float(np.abs(picture).sum()), "text": float(text @ numbers("text", len(text)))}


def rules_of_manners():
    """No model could be made to try every word of these lists."""

    def plain(rule):
        if isinstance(rule, re.Pattern):
            return rule.pattern
        return sorted(rule) if isinstance(rule, set | frozenset) else rule

    rules = {name: rule for name, rule in vars(manners).items() if re.fullmatch("[A-Z][A-Z_]+", name)}
    return {name: digest_value(plain(rule))[:12] for name, rule in rules.items()}


def set_scores():
    from vqg_models.metrics.java import has_java
    from vqg_models.metrics.named import BUILT_IN
    from vqg_models.metrics.scorer import score

    candidates = [["Is the dog big?", "Is the dog big?", "Whose whose dog"], ["Who is that man?", "Is he old?"]]
    references = [["Is that dog large?", "Whose dog is it?"], ["Who is the man?"]]
    scores = score(candidates, references, {"is he old"}, has_java()).scores()
    return {f"metric {name}": (BUILT_IN[name].version, {"score": value}) for name, value in scores.items()}


def everything(scenes, folder):
    assert shared_cache("nouns").is_relative_to(folder), "The stand-ins' vectors must stay out of the real cache."
    monkeypatch, workspace = pytest.MonkeyPatch(), Workspace(folder / "workspace")
    compute_in_float64(monkeypatch)
    if seed := os.environ.get("VQG_NOISE"):
        Noisy(int(seed)).__enter__()
    clip = real_clip(folder)
    stand_in_for_clip(monkeypatch)
    stand_in_for_siglip(monkeypatch, folder / "siglip")
    stand_in_for_the_sentence_encoder(monkeypatch)
    publish_starter(monkeypatch, folder / "shipped")
    backbone = folder / "backbone.safetensors"
    save_file(with_fixed_weights(timm.create_model("test_vit")).state_dict(), backbone)

    found = {}
    for until, *settings in RUNS:
        execution = run_here(workspace, scenes, *EVERY_RUN, f"features.weights={backbone}", *settings, until=until)
        found |= {str(step): (declared(step), output(step, artifact)) for step, artifact in execution.done.items()}
    keys = {model: found[f"generate {model} diverse-5"][0] for model in ASKED}
    picture = scenes / "coco/train2014/COCO_train2014_000000000003.jpg"
    keys["starter"] = digest_value([keys["starter"], found["generate starter worthiest-5"][0]])[:12]
    found |= {f"ask {model}": (key, asked(model, picture, workspace)) for model, key in keys.items()}
    found |= {"the judge's CLIP": (keys["best"], clip), "starter's manners": (keys["starter"], rules_of_manners())}
    found |= set_scores()
    return {name: {"key": key, "output": values} for name, (key, values) in found.items() if values}


if __name__ == "__main__":
    scenes, folder = map(Path, sys.argv[1:])
    (folder / "outputs.json").write_text(json.dumps(everything(scenes, folder)))
