"""Training and generation, with the paper's VAE on real VQA questions."""

import gzip
import json
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks import baseline
from benchmarks.timing import Measurement, rates
from vqg_models.generators.recurrent.batches import Cues, Sentences
from vqg_models.generators.recurrent.networks.decoder import Network, Sizes
from vqg_models.generators.recurrent.proposer import WordProposer
from vqg_models.generators.recurrent.recipes import Vae
from vqg_models.generators.recurrent.training.examples import Photographs
from vqg_models.generators.recurrent.training.fixed_shapes import CapturedGradients
from vqg_models.generators.recurrent.training.loop import Trainer
from vqg_models.generators.recurrent.weights import Weights
from vqg_models.model_card import CARD, write_card
from vqg_models.photograph import randomness
from vqg_models.recipe import Recipe
from vqg_models.request import Request
from vqg_models.samplers import Uniform
from vqg_models.text import render
from vqg_models.vocabulary import END, START, Vocabulary

WORDS, FEATURES = 10_849, 4096
HELD_OUT = 3000  # Questions.
STEPS_A_ROUND = {"cpu": 20, "cuda": 120}
# All but training on a GPU are the ratios of release 0.1.0, which must be kept.
REQUIRED_IN_TRAINING = {"cpu": 5.0, "cuda": 2.0}
REQUIRED_IN_GENERATION = {"cpu": 5.2, "cuda": 2.5}
RECIPE = Vae(min_count=1, halve_every=5)
_BASELINE_NAMES = {
    "W_I": "project",
    "W_e": "encoder_words",
    "W_mu": "mean",
    "W_sigma": "log_variance",
    "W_z": "from_latent",
}
_BASELINE_NAMES |= {"decoder.embedding": "decoder_words", "decoder.rnn": "decoder", "decoder.output": "output"}


class Text:
    """Real questions. A photograph's stand-in features are noise plus a vector for a word of each question."""

    def __init__(self, corpus: Path) -> None:
        (path,) = (corpus / "text").glob("*.json.gz")
        rows = json.loads(gzip.decompress(path.read_bytes()))["questions"]
        self.tokens = [row["question"].lower().replace("'s", " 's").strip("? ").split()[:32] for row in rows]
        numbers: dict[int, int] = {}
        self.photograph = torch.tensor([numbers.setdefault(row["image_id"], len(numbers)) for row in rows])
        counts = Counter(word for tokens in self.tokens for word in tokens)
        self.vocabulary = Vocabulary(
            [*Vocabulary().extended(counts, 1).words, *(f"spare{n}" for n in range(WORDS))][:WORDS]
        )
        self.encoded = [self.vocabulary.encode(tokens) for tokens in self.tokens]
        random = torch.Generator().manual_seed(0)
        directions, self.features = (
            torch.randn(2048, FEATURES, generator=random),
            torch.randn(len(numbers), FEATURES, generator=random),
        )
        for photograph, tokens in zip(self.photograph.tolist(), self.tokens, strict=True):
            for word in [word for word in tokens if len(word) > 4][-1:]:
                self.features[photograph] += directions[zlib.crc32(word.encode()) % len(directions)]
        self.features = self.features.div_(2).half()

    def sentences(self, rows: slice) -> Sentences:
        return Sentences.of(self.encoded[rows], [START] * len(self.encoded[rows]), self.photograph[rows])

    def plain(self, rows: slice, device: torch.device) -> tuple[torch.Tensor, list[torch.Tensor]]:
        return self.features[self.photograph[rows]].float().to(device), [
            torch.tensor([START, *words, END]) for words in self.encoded[rows]
        ]


def _as_baseline(network: Network, device: torch.device) -> baseline.VAE:
    """The plain VAE with the same weights. The stand-in features need no standardising."""
    weights = {}
    for name, tensor in network.state_dict().items():
        prefix = next((prefix for prefix in _BASELINE_NAMES if name.startswith(f"{prefix}.")), "encoder")
        if not name.startswith("standardise"):
            weights[_BASELINE_NAMES.get(prefix, prefix) + name.removeprefix(prefix)] = tensor
    plain = baseline.VAE(WORDS)
    plain.load_state_dict(weights)
    return plain.to(device).eval()


def trained_model(text: Text, cache: Path, device: torch.device) -> Weights:
    folder = cache / "vae"
    if not (folder / CARD).exists():
        torch.manual_seed(0)
        recipe, sizes = replace(RECIPE, epochs=1), Sizes(WORDS, image=FEATURES)
        network = recipe.network(sizes)
        trainer = Trainer(network, recipe, Photographs({"image": text.features}), 0, device)
        trainer.fit(text.sentences(slice(HELD_OUT, 70_000)), text.sentences(slice(HELD_OUT)), None, lambda *_: None)
        folder.mkdir(parents=True, exist_ok=True)
        card = Weights(recipe, sizes, text.vocabulary, Vocabulary(), network=network).save(folder)
        write_card(folder, Recipe("vae", "vae", recipe).card() | card)
    return Weights.load(RECIPE, folder, device.type)


def measure_training(text: Text, device: torch.device) -> Measurement:
    """Both start from the same weights, and see the same batches in the same order."""
    torch.manual_seed(0)
    network = RECIPE.network(Sizes(WORDS, image=FEATURES))
    plain = _as_baseline(network, device)
    optimizer = torch.optim.Adam(plain.parameters(), RECIPE.learning_rate)
    trainer = Trainer(network, RECIPE, Photographs({"image": text.features}), 0, device)
    size = 128 * STEPS_A_ROUND[device.type]
    parts = [slice(HELD_OUT + number * size, HELD_OUT + (number + 1) * size) for number in range(4)]
    theirs, ours = [text.plain(part, device) for part in parts], [text.sentences(part) for part in parts]

    def plainly(number: int) -> int:
        torch.manual_seed(number + 1)  # As the trainer seeds its epochs.
        baseline.train(plain, optimizer, *theirs[number], torch.randperm(size))
        return size

    def tuned(number: int) -> int:
        trainer.train_epoch(ours[number], number)
        return size

    plain_rate, our_rate = rates(plainly, tuned, rounds=len(parts))
    their_loss = baseline.validation_loss(plain, *text.plain(slice(HELD_OUT), device))
    trainer.judged = network  # Averaging is timed, but the baseline has none, so neither side is validated with it.
    our_loss = trainer.validate(text.sentences(slice(HELD_OUT)))["val_loss"]
    quality = {
        f"validation loss {our_loss:.3f} against {their_loss:.3f} after {len(parts) * size:,} questions": our_loss
        <= 1.01 * their_loss
    }
    note = "bf16" if trainer.mixed else "fp32"
    if isinstance(trainer.gradients, CapturedGradients):
        note += f", {len(trainer.gradients.captured)} CUDA graphs"
    return Measurement("train", plain_rate, our_rate, "questions/s", REQUIRED_IN_TRAINING[device.type], quality, note)


def measure_generation(text: Text, model: Weights, device: torch.device) -> Measurement:
    assert model.network is not None
    plain, proposer, sampler = _as_baseline(model.network, device), WordProposer(model), Uniform("U10-500", 10, 500)
    each = 12
    images = text.features[: 4 * each].numpy()
    theirs: list[list[str]] = []
    ours: list[list[str]] = []

    def plainly(number: int) -> int:
        for image in images[number * each :][:each]:
            z = torch.tensor(sampler.z(randomness(image[None], 0)[0], RECIPE.latent), device=device).float()
            rows = plain.generate(torch.tensor(image[None], device=device).float(), z, RECIPE.decoding.steps)
            theirs.append([render(model.vocabulary.decode(row), END in row) for row in rows])
        return 500 * each

    def write(some: np.ndarray) -> list[list[str]]:
        return [written.texts for written in proposer.from_cues(Cues(torch.tensor(some)), Request(sampler))]

    def tuned(number: int) -> int:
        ours.extend(write(images[number * each :][:each]))
        return 500 * each

    write(images[-1:])
    plain_rate, our_rate = rates(plainly, tuned)
    same = np.mean(np.array(ours) == np.array(theirs))
    note = f"U10-500, {np.mean([len(text.split()) for texts in ours for text in texts]):.1f} words a question"
    return Measurement(
        "generate",
        plain_rate,
        our_rate,
        "questions/s",
        REQUIRED_IN_GENERATION[device.type],
        {f"{same:.2%} identical": bool(same >= 0.999)},
        note,
    )
