"""Makes one word-level model from a run's training data."""

import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from vqg_models.errors import VqgError
from vqg_models.generators.recurrent.bank import Bank, Projection
from vqg_models.generators.recurrent.batches import Sentences
from vqg_models.generators.recurrent.networks.decoder import Network, Sizes
from vqg_models.generators.recurrent.proposer import WordProposer
from vqg_models.generators.recurrent.settings import CAPTIONER, Recurrent, WordLevel
from vqg_models.generators.recurrent.training.borrowing import borrow
from vqg_models.generators.recurrent.training.examples import Photographs
from vqg_models.generators.recurrent.training.loop import Trainer
from vqg_models.generators.recurrent.training.transfer import transfer
from vqg_models.generators.recurrent.weights import Weights
from vqg_models.generators.training import Epoch, Example, Fitted, Training, TrainingData
from vqg_models.selection.wording import Idf
from vqg_models.streams import chunks
from vqg_models.vocabulary import STYLES, Vocabulary

SAMPLE = 10_000  # Photographs that the features' statistics are measured on.
GRID_SAMPLE = 256


def fit(recipe: WordLevel, training: Training) -> Fitted:
    data = training.data
    parent = Weights.load(recipe, training.parent) if training.parent else None
    torch.manual_seed(training.seed)
    # Grids are too large to hold, and are read a batch at a time.
    vectors = {cue: torch.from_numpy(data.features(cue)) for cue in recipe.needs.features if cue != "grid"}
    weights = _new_weights(recipe, data, vectors, parent)
    if recipe.needs.captions:
        if training.parent:
            shutil.copytree(training.parent / CAPTIONER, training.folder / CAPTIONER)
        weights.captioner = Weights.load(recipe.helpers()[CAPTIONER], training.folder / CAPTIONER)
    if "questions" in recipe.word_sources:
        train, val = _question_sets(weights, data, vectors["image"])
    else:
        train, val = _caption_sets(weights, data)
    history, facts = list[Epoch](), {"words": len(weights.vocabulary), "sentences": len(train)}

    def observe(network: Network, epoch: Epoch) -> None:
        training.on_epoch(epoch, WordProposer(replace(weights, network=network)))

    if isinstance(recipe, Recurrent):
        assert weights.network is not None
        photographs = _photographs(weights, data, vectors)
        trainer = Trainer(weights.network, recipe, photographs, training.seed, torch.device(training.device))
        history = trainer.fit(train, val, training.work / "checkpoint.safetensors", observe)
        best = trainer.best_epoch
        facts |= {"epochs": len(history), "best_epoch": best["epoch"], "val_loss": best["val_loss"]}
    return Fitted(history, facts, weights.save(training.folder))


def _new_weights(recipe: WordLevel, data: TrainingData, vectors: dict[str, Tensor], parent: Weights | None) -> Weights:
    """A vocabulary and first weights, which are the parent's if there is one."""
    counts = data.word_counts(*recipe.word_sources)
    if recipe.needs.unpictured:
        counts += data.word_counts("unpictured")
    caption_counts = data.word_counts("captions") if recipe.needs.captions else Counter[str]()
    words = (parent.vocabulary if parent else Vocabulary()).extended(counts, recipe.min_count)
    caption_words = (parent.caption_vocabulary if parent else Vocabulary()).extended(caption_counts, recipe.min_count)
    samples = {cue: rows[: min(SAMPLE, data.training_count)] for cue, rows in vectors.items()}
    if "grid" in recipe.reads:
        grids = data.features("grid", range(min(GRID_SAMPLE, data.training_count)))
        samples["grid"] = torch.from_numpy(grids).flatten(0, 1)
    sizes = Sizes(len(words), len(caption_words), **{cue: sample.shape[1] for cue, sample in samples.items()})
    network = recipe.network(sizes)
    if network and parent and parent.network:
        transfer(parent.network, network)
    elif network:
        for cue, sample in samples.items():
            network.measure(cue, sample)
    return Weights(recipe, sizes, words, caption_words, network=network)


def _sentences(weights: Weights, examples: Sequence[Example], *, always_styled: bool = False) -> Sentences:
    return Sentences.of(
        [weights.vocabulary.encode(example.tokens.split()) for example in examples],
        [STYLES[one.style] if always_styled else weights.start_token(one.style) for one in examples],
        torch.tensor([example.photograph for example in examples], dtype=torch.long),
    )


def _question_sets(weights: Weights, data: TrainingData, images: Tensor) -> tuple[Sentences, Sentences]:
    """The training and validation sentences. The model gets its n-gram weights, and its bank if it retrieves."""
    recipe = weights.recipe
    asked = _sentences(weights, data.questions("train"), always_styled=True)
    captions = _sentences(weights, data.captions("train") if "captions" in recipe.word_sources else [])
    if recipe.retrieves:
        vectors = images[: data.training_count]
        projection = Projection.fit(vectors[:SAMPLE])
        keys = projection(vectors)
        if recipe.borrows and (lost := data.unpictured()):
            asked += borrow(keys, asked + captions, _sentences(weights, lost), recipe.borrows)
        weights.bank = Bank.build(projection, keys, asked)
    for style, token in STYLES.items():
        in_style = asked.words[:, 0] == token
        if in_style.any():
            _, documents = asked.photographs[in_style].unique(dim=0, return_inverse=True)
            weights.idf[style] = Idf.measure(asked.words[in_style, 1:].numpy(), documents.numpy())
    if not recipe.tells_styles_apart:
        asked.words[:, 0] = weights.start_token("natural")
    return asked + captions, _sentences(weights, data.questions("val"))


def _caption_sets(weights: Weights, data: TrainingData) -> tuple[Sentences, Sentences]:
    train, val = data.captions("train"), data.captions("val")
    if not val:
        train, val = [caption for place, caption in enumerate(train) if place % 10], train[::10]
    if not train:
        raise VqgError(
            "This model reads captions, but too few training photographs have one. "
            "Add COCO's caption files or a caption column, or choose a model that reads none, such as best."
        )
    return _sentences(weights, train), _sentences(weights, val)


def _photographs(weights: Weights, data: TrainingData, vectors: dict[str, Tensor]) -> Photographs:
    recipe, photographs = weights.recipe, Photographs(vectors)
    if recipe.needs.captions:
        captions = _captions(weights, data, vectors["image"])
        texts = weights.encode_captions([caption for own in captions for caption in own])
        photographs = replace(photographs, texts=texts, first_text=torch.tensor([0, *map(len, captions)]).cumsum(0))
    if "grid" in recipe.reads:
        photographs = replace(photographs, grid=lambda rows: torch.from_numpy(data.features("grid", rows.tolist())))
    if recipe.needs.exemplars:
        exemplars = torch.tensor(data.exemplars())
        if recipe.random_exemplars:
            count = len(exemplars)
            exemplars = (torch.arange(count)[:, None, None] + torch.randint(1, count, exemplars.shape)) % count
        photographs = replace(photographs, exemplars=exemplars)
    return photographs


def _captions(weights: Weights, data: TrainingData, images: Tensor) -> list[list[list[str]]]:
    """Each photograph's tokenized captions: people's, or else one from the captioner."""
    captions: list[list[list[str]]] = [[] for _ in data.photographs]
    for caption in data.captions("train") + data.captions("val"):
        captions[caption.photograph].append(list(map(sys.intern, caption.tokens.split())))
    proposer = WordProposer(weights)
    for rows in chunks((row for row, own in enumerate(captions) if not own), 1024):
        for row, written in zip(rows, proposer.write_captions(images[rows].numpy()), strict=True):
            captions[row].append(written)
    return captions
