"""Makes one model from a run's training data."""

import logging
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from vqg.storage.parquet import read_rows
from vqg.tasks.merge.records import stable_fraction
from vqg.tasks.train.data import TrainingData, sentences
from vqg.tasks.vocab import word_counts
from vqg_models.errors import VqgError
from vqg_models.generators.recurrent.bank import Bank, Projection
from vqg_models.generators.recurrent.networks import NETWORKS
from vqg_models.generators.recurrent.networks.decoder import Network, Sizes
from vqg_models.generators.recurrent.recipes import Recipe
from vqg_models.generators.recurrent.training.borrowing import borrow
from vqg_models.generators.recurrent.training.examples import Photographs, Sentences
from vqg_models.generators.recurrent.training.loop import Epoch, Trainer
from vqg_models.generators.recurrent.training.transfer import transfer
from vqg_models.generators.recurrent.weights import Model
from vqg_models.generators.recurrent.writer import Request, Writer
from vqg_models.metrics.scorer import score
from vqg_models.samplers import Sampler, parse_sampler
from vqg_models.selection.pool import Rarity
from vqg_models.vocabulary import STYLES, Vocabulary

log = logging.getLogger(__name__)

SAMPLE = 10_000  # Photographs that the features' statistics are measured on.
SHOWN, TRACKED = 5, 50
TRACKED_METRICS = ("bleu1", "bleu4", "meteor", "cider")


def new_model(name: str, recipe: Recipe, data: TrainingData, sources: list[str], parent: Model | None) -> Model:
    """A model with its vocabulary and first weights, which are the parent's if it has one."""
    vocab = data.found["vocab"]
    words = (parent.vocabulary if parent else Vocabulary()).extended(word_counts(vocab, *sources), recipe.min_count)
    caption_counts = word_counts(vocab, "captions") if recipe.reads_captions else Counter[str]()
    caption_words = (parent.caption_vocabulary if parent else Vocabulary()).extended(caption_counts, recipe.min_count)
    samples = {cue: vectors[: min(SAMPLE, data.training_count)] for cue, vectors in data.vectors.items()}
    if "grid" in recipe.cues:
        samples["grid"] = data.grid(torch.arange(min(256, data.training_count))).flatten(0, 1)
    sizes = Sizes(len(words), len(caption_words), **{cue: sample.shape[1] for cue, sample in samples.items()})
    model = Model(name, recipe, sizes, words, caption_words)
    if recipe.network in NETWORKS:
        model.network = NETWORKS[recipe.network](recipe, sizes)
        if parent and parent.network:
            transfer(parent.network, model.network)
        else:
            for cue, sample in samples.items():
                model.network.measure(cue, sample)
    return model


def question_sets(model: Model, data: TrainingData) -> tuple[Sentences, Sentences]:
    """The training and validation sentences. The model gets its n-gram weights, and its bank if it retrieves."""
    recipe, questions = model.recipe, data.questions("train")
    asked = sentences(model, questions, styled=True)
    captions = sentences(model, data.captions("train") if recipe.learns_captions else [])
    if recipe.retrieves:
        vectors = data.vectors["image"][: data.training_count]
        projection = Projection.fit(vectors[:SAMPLE])
        keys = projection(vectors)
        if recipe.borrows and (lost := data.unpictured()):
            asked += borrow(keys, asked + captions, sentences(model, lost), recipe.borrows)
        model.bank = Bank.build(projection, keys, asked)
    for style in sorted(
        {text.style for text in questions} | ({"natural"} if asked.photographs.shape[1] > 1 else set())
    ):
        rows = asked.words[:, 0] == STYLES[style]
        documents = asked.photographs[rows].unique(dim=0, return_inverse=True)[1]
        model.rarity[style] = Rarity.measure(asked.words[rows, 1:].numpy(), documents.numpy())
    if not recipe.styled:
        asked.words[:, 0] = model.start_token("natural")
    return asked + captions, sentences(model, data.questions("val"))


def caption_sets(model: Model, data: TrainingData) -> tuple[Sentences, Sentences]:
    train, val = data.captions("train"), data.captions("val")
    if not val:
        train, val = [text for place, text in enumerate(train) if place % 10], train[::10]
    if not train:
        raise VqgError(
            "This model reads captions, but too few training photographs have one. "
            "Add COCO's caption files or a caption column, or choose a model that reads none, such as best."
        )
    return sentences(model, train), sentences(model, val)


class Observer:
    """Adds sample questions to each epoch's record, and the tracked samplers' scores to every second one."""

    def __init__(
        self, model: Model, data: TrainingData, photographs: Photographs, tracked: list[str], with_meteor: bool
    ) -> None:
        self.model, self.tracked, self.with_meteor, self.started = model, tracked, with_meteor, time.monotonic()
        references: dict[int, list[str]] = {}
        for row in read_rows(data.merged / "questions.parquet", ["image_id", "question"], split="val"):
            references.setdefault(data.number_of[row["image_id"]], []).append(row["question"])
        rows = sorted(references, key=lambda row: stable_fraction(data.ids[row], "tracked"))[:TRACKED]
        self.references = [references[row] for row in rows]
        cues = vars(photographs.cues(torch.tensor(rows)))
        self.features = {cue: cues[cue].numpy() for cue in ("image", "grid", "place") if cues[cue] is not None}
        self.seen = {text.tokens for text in data.questions("train")} if tracked else set()

    def __call__(self, network: Network, epoch: Epoch) -> None:
        writer = Writer(replace(self.model, network=network))
        style = self.model.default_style
        shown = {cue: array[:SHOWN] for cue, array in self.features.items()}
        epoch["samples"] = [texts[0] for texts in writer.write(shown, Request(parse_sampler("greedy"), style))]
        if self.tracked and epoch["epoch"] % 2:
            epoch["samplers"] = self._track(writer, style)
        latent = f", KL {epoch['kl']:.3f}, {epoch['active_units']} active units" if "kl" in epoch else ""
        log.info(
            "%s, epoch %d: loss %.3f, validation %.3f%s, %.0f s. %s",
            *(self.model.name, epoch["epoch"], epoch["train_loss"], epoch["val_loss"], latent),
            *(time.monotonic() - self.started, " ".join(epoch["samples"][:2])),
        )
        self.started = time.monotonic()

    def _track(self, writer: Writer, style: str) -> dict[str, dict[str, float]]:
        written: dict[Sampler, list[list[str]]] = {}
        tracked = {}
        for sampler in sorted(map(parse_sampler, self.tracked), key=lambda sampler: -sampler.count):
            longer = next((texts for other, texts in written.items() if sampler.starts(other)), None)
            texts = written[sampler] = longer or writer.write(self.features, Request(sampler, style))
            scores = score(
                [row[: sampler.count] for row in texts], self.references, self.seen, self.with_meteor
            ).scores()
            wanted = (*TRACKED_METRICS, *(f"oracle_{name}" for name in TRACKED_METRICS), "strength", "inventiveness")
            tracked[sampler.name] = {name: round(scores[name], 4) for name in wanted if name in scores}
        return tracked


def fit(
    model: Model,
    sets: tuple[Sentences, Sentences],
    photographs: Photographs,
    observer: Observer,
    seed: int,
    device: torch.device,
    checkpoint: Path,
) -> tuple[list[Epoch], dict[str, Any]]:
    assert model.network is not None
    trainer = Trainer(model.network, model.recipe, photographs, seed, device)
    history = trainer.fit(*sets, checkpoint, observer)
    best = trainer.best_epoch
    return history, {"epochs": len(history), "best_epoch": best["epoch"], "val_loss": best["val_loss"]}
