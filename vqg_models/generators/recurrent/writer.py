"""Writes questions: a model, a sampler and photographs' features in, text out."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vqg_models.errors import VqgError
from vqg_models.generators.recurrent import search
from vqg_models.generators.recurrent.batches import Cues
from vqg_models.generators.recurrent.stepper import State, Stepper
from vqg_models.generators.recurrent.weights import Model
from vqg_models.samplers import Sampler, parse_sampler
from vqg_models.selection.pool import Attested, Pool
from vqg_models.text import render
from vqg_models.vocabulary import END, STYLES, UNKNOWN

STEPS = 24  # A question has at most this many tokens after any prefix, END included.
ROWS = 2048  # Decoded together, over as many photographs as that takes.

SCOUTS = 8
SUITED_WORDS = 768
CANDIDATES = 256
TEMPERATURE = 1.1
MIN_P = 0.02
NEIGHBOURS = 60
NEIGHBOUR_SHARE = 0.3
NEARNESS = 10.0
EXPLORE_DRAWS = 4


@dataclass(frozen=True)
class Request:
    sampler: Sampler
    style: str = "natural"
    seed: int = 0
    prefix: tuple[str, ...] = ()


def _images(cues: Cues) -> np.ndarray:
    assert cues.image is not None
    return cues.image.numpy()


def _randomness(images: np.ndarray, request: Request) -> list[np.random.Generator]:
    """A generator for each photograph, seeded by its features, so that its name and place do not matter."""
    digests = (hashlib.sha256(vector.tobytes()).digest() for vector in images)
    return [np.random.default_rng([request.seed, int.from_bytes(digest[:16])]) for digest in digests]


def _uniforms(cues: Cues, request: Request, count: int) -> Tensor:
    draws = [one.random((count, STEPS), np.float32) for one in _randomness(_images(cues), request)]
    return torch.from_numpy(np.stack(draws))


def latents(images: np.ndarray, request: Request, size: int) -> Tensor:
    """z [P, count, M], from N(0, scale^2) or U(-scale, scale)."""
    sampler, shape = request.sampler, (request.sampler.count, size)
    draws = [
        one.standard_normal(shape) if sampler.kind == "normal" else one.uniform(-1, 1, shape)
        for one in _randomness(images, request)
    ]
    return torch.from_numpy(np.stack(draws) * sampler.value).float()


class Writer:
    """A photograph's questions depend on its own cues and the request, and on nothing else in the batch."""

    def __init__(self, model: Model) -> None:
        self.model = model

    @cached_property
    def stepper(self) -> Stepper:
        assert self.model.network is not None
        return Stepper(self.model.network)

    @cached_property
    def captioner(self) -> "Writer":
        assert self.model.captioner is not None
        return Writer(self.model.captioner)

    @cached_property
    def attested(self) -> Attested | None:
        return Attested(self.model.bank.words.numpy()) if self.model.bank else None

    def check(self, request: Request) -> None:
        model = self.model
        if not request.sampler.suits(model.recipe):
            raise VqgError(f"The model {model.name} cannot use the sampler {request.sampler.name}.")
        if UNKNOWN in (prefix := model.vocabulary.encode(request.prefix)):
            raise VqgError(f"The model {model.name} does not know the word '{request.prefix[prefix.index(UNKNOWN)]}'.")

    def write(
        self,
        features: Mapping[str, np.ndarray],
        request: Request,
        captions: Sequence[Sequence[str] | None] | None = None,
    ) -> list[list[str]]:
        """`features` has `image` [P, F] and any other cue that the model reads. A caption left out is generated."""
        texts: dict[bytes, str] = {}

        def text(row: np.ndarray) -> str:
            if (key := row.tobytes()) not in texts:
                numbers = row.tolist()
                texts[key] = render(self.model.vocabulary.decode(numbers), END in numbers)
            return texts[key]

        return [[text(row) for row in words] for words in self.words(features, request, captions)]

    def captions(self, images: np.ndarray) -> list[list[str]]:
        written = self.captioner.words({"image": images}, Request(parse_sampler("greedy")))
        return [self.captioner.model.vocabulary.decode(words[0].tolist()) for words in written]

    @torch.inference_mode()
    def words(
        self,
        features: Mapping[str, np.ndarray],
        request: Request,
        captions: Sequence[Sequence[str] | None] | None = None,
    ) -> list[np.ndarray]:
        """For each photograph, word numbers [questions, T]."""
        model, sampler, images = self.model, request.sampler, features["image"]
        self.check(request)
        if request.style not in model.rarity:  # As when a dataset has photographs to score, but none to train on.
            request = replace(request, style=model.default_style)
        tensors = {cue: torch.tensor(array) for cue, array in features.items()}
        if model.recipe.reads_captions:
            given = list(captions or [None] * len(images))
            lacking = [row for row, caption in enumerate(given) if not caption]
            written = dict(zip(lacking, self.captions(images[lacking]), strict=True))
            tensors |= model.encode_captions([caption or written[row] for row, caption in enumerate(given)])
        cues = Cues(**tensors)
        rows = {"beam": int(sampler.value), "diverse": CANDIDATES}.get(sampler.kind, sampler.count)
        size = max(1, ROWS // rows)
        choose = self._choose if sampler.kind in ("diverse", "explore") else self._decode
        return [words for start in range(0, len(images), size) for words in choose(cues[start : start + size], request)]

    def _ready(self, cues: Cues, request: Request, z: Tensor | None = None) -> State:
        """The state after the start token and the prefix. Without latents, a VAE gets the prior's mean."""
        assert cues.image is not None
        stepper, count = self.stepper, len(cues.image)
        state = stepper.begin(cues, count)
        if self.model.recipe.network == "vae":
            state = stepper.feed_latents(state, torch.zeros(count, 1, self.model.recipe.latent) if z is None else z)
        for word in (self.model.start_token(request.style), *self.model.vocabulary.encode(request.prefix)):
            state = stepper.feed(state, torch.full((len(state),), word, device=stepper.device))
        return state

    def _with_prefix(self, words: Tensor, request: Request) -> np.ndarray:
        prefix = torch.tensor(self.model.vocabulary.encode(request.prefix), dtype=torch.int32)
        return torch.cat([prefix.expand(*words.shape[:-1], -1), words.cpu().int()], -1).numpy()

    def _sample(self, cues: Cues, request: Request, **weighing: Any) -> np.ndarray:
        uniforms, weigh = _uniforms(cues, request, request.sampler.count), search.word_weights(**weighing)
        words = search.sample(self.stepper, self._ready(cues, request), uniforms, weigh, not request.prefix)
        return self._with_prefix(words, request)

    def _candidates(self, cues: Cues, request: Request, count: int, **weighing: Any) -> np.ndarray:
        """A few scouts show which words suit each photograph, and the many samples choose among those alone."""
        stepper, state, empty = self.stepper, self._ready(cues, request), not request.prefix
        scouts, uniforms = _uniforms(cues, request, SCOUTS + count).split([SCOUTS, count], 1)
        usage = torch.zeros(len(state), len(stepper.bias), device=stepper.device)
        search.sample(stepper, state, scouts[:, :, : STEPS // 2], search.word_weights(), empty, True, usage)
        state = stepper.narrowed(state, usage, SUITED_WORDS)
        words = search.sample(stepper, state, uniforms, search.word_weights(**weighing), empty, True)
        return self._with_prefix(words, request)

    def _decode(self, cues: Cues, request: Request) -> list[np.ndarray]:
        sampler, empty = request.sampler, not request.prefix
        if sampler.kind in ("temperature", "top-k", "nucleus"):
            rule = {"temperature": "temperature", "top-k": "top_k", "nucleus": "top_p"}[sampler.kind]
            value = int(sampler.value) if sampler.kind == "top-k" else sampler.value
            return list(self._sample(cues, request, **{rule: value}))
        if "beam" in sampler.kind:
            width = int(sampler.value) if sampler.kind == "beam" else sampler.count
            groups = width if sampler.kind == "diverse-beam" else 1
            words = search.beam(self.stepper, self._ready(cues, request), STEPS, width, groups, sampler.value, empty)
            found = (words[:, : sampler.count, 0] != 0).cpu().numpy()
            return [
                rows[kept]
                for rows, kept in zip(self._with_prefix(words[:, : sampler.count], request), found, strict=True)
            ]
        z = latents(_images(cues), request, self.model.recipe.latent) if sampler.is_latent else None
        words = search.greedy(self.stepper, self._ready(cues, request, z), STEPS, empty)
        return list(self._with_prefix(words.view(-1, sampler.count, STEPS), request))

    def _choose(self, cues: Cues, request: Request, widen: int = 0) -> list[np.ndarray]:
        """Consensus, a diverse set or exploration, from a pool of samples and of the nearest photographs' questions."""
        model, sampler = self.model, request.sampler
        assert cues.image is not None
        style = request.style
        sources: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in cues.image]
        if model.network:
            count = max(CANDIDATES, EXPLORE_DRAWS * sampler.count)
            samples = self._candidates(
                cues, request, count, temperature=TEMPERATURE + 0.4 * widen, min_p=MIN_P / 10**widen
            )
            for pool, words in zip(sources, samples, strict=True):
                pool.append((words, np.full(count, (1 - NEIGHBOUR_SHARE) / count)))
        if model.bank:
            prefix = model.vocabulary.encode(request.prefix)
            for pool, (found, near) in zip(
                sources, model.bank.nearest(cues.image, STYLES[style], NEIGHBOURS * 8**widen), strict=True
            ):
                fitting = (found[:, : len(prefix)].numpy() == prefix).all(1)
                weights = (near * NEARNESS).softmax(0).numpy() * NEIGHBOUR_SHARE
                pool.append((found.numpy()[fitting], weights[fitting]))
        chosen = []
        for row, parts in enumerate(sources):
            width = max(words.shape[1] for words, _ in parts)
            words = np.concatenate([np.pad(words, ((0, 0), (0, width - words.shape[1]))) for words, _ in parts])
            if len(words):
                weights = np.concatenate([weights for _, weights in parts])
                candidates = Pool(words, weights, model.rarity[style], self.attested)
                words = (candidates.explore if sampler.kind == "explore" else candidates.diverse)(sampler.count)
            if len(words) < sampler.count and widen < 3:  # Too sure of itself, or the prefix is rare.
                (words,) = self._choose(cues[row : row + 1], request, widen + 1)
            chosen.append(words)
        return chosen
