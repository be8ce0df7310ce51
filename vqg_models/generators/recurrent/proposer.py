"""A word-level generator at work: photographs' features in, candidates out."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vqg_models.candidates import Candidates
from vqg_models.errors import VqgError
from vqg_models.generators.proposer import Proposer
from vqg_models.generators.recurrent import search
from vqg_models.generators.recurrent.batches import Cues
from vqg_models.generators.recurrent.stepper import State, Stepper
from vqg_models.generators.recurrent.weights import Weights
from vqg_models.photograph import Photograph, randomness, stacked
from vqg_models.question import Question
from vqg_models.request import Request
from vqg_models.samplers import Choosing, Latent, parse_sampler
from vqg_models.selection.topic import Topic
from vqg_models.selection.wording import TrainingQuestions, Wording
from vqg_models.text import render, tokenize
from vqg_models.vocabulary import END, PAD, SPECIALS, STYLES, UNK, UNKNOWN

WIDENINGS = 3  # A network may be too sure of itself, or a prefix rare.
COMMONEST = 2000  # Words that are compared with a topic, to steer retrieval.
LEAST_WORD_LEAD = 0.08
ROWS = 2048  # Decoded together, over as many photographs as that takes.


class WordProposer(Proposer):
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.question = lru_cache(maxsize=1 << 16)(self._question)
        self.on_topic = lru_cache(maxsize=4)(self._on_topic)

    @cached_property
    def stepper(self) -> Stepper:
        assert self.weights.network is not None
        return Stepper(self.weights.network)

    @cached_property
    def _captioner(self) -> "WordProposer":
        assert self.weights.captioner is not None
        return WordProposer(self.weights.captioner)

    @cached_property
    def _training(self) -> TrainingQuestions | None:
        return TrainingQuestions(self.weights.bank.words.numpy()) if self.weights.bank else None

    def _on_topic(self, topic: Topic) -> tuple[Tensor, Tensor]:
        """Which words [V] name it or are near it, and which of the bank's questions [Q] have one.

        Encoding every word would take too long, and every question far longer.
        """
        assert self.weights.bank is not None
        words, bank = self.weights.vocabulary.words, self.weights.bank.words
        is_topical = torch.tensor([topic.is_named_in(("the", word)) for word in words])
        for number in bank.flatten().bincount().argsort(descending=True, stable=True)[:COMMONEST].tolist():
            is_topical[number] |= topic.lead(words[number]) >= LEAST_WORD_LEAD
        is_topical[: len(SPECIALS)] = False
        return is_topical, is_topical[bank].any(1)

    def can_widen(self, request: Request, found: int) -> bool:
        return request.widened < WIDENINGS

    def wording(self, style: str) -> Wording:
        return Wording(self.weights.vocabulary, self.weights.idf[style], self._training)

    def check(self, request: Request) -> None:
        for word in request.prefix:
            if word not in self.weights.vocabulary.number:
                raise VqgError(f"This model does not know the word '{word}'. Start with another, or use starter.")

    def _question(self, row: bytes) -> Question:
        numbers, words = np.frombuffer(row, np.int32).tolist(), self.weights.vocabulary.words
        tokens = [UNK if number == UNKNOWN else words[number] for number in numbers if number not in (PAD, END)]
        return Question(render(tokens, END in numbers))

    def candidates(self, words: np.ndarray, weights: np.ndarray | None = None) -> Candidates:
        """From word numbers [questions, T]."""
        rows = np.ascontiguousarray(words, np.int32).view(f"V{4 * words.shape[1]}")[:, 0].tolist()
        return Candidates(list(map(self.question, rows)), [1.0] * len(rows) if weights is None else weights.tolist())

    def write_captions(self, images: np.ndarray) -> list[list[str]]:
        written = self._captioner.from_cues(Cues(torch.tensor(images)), Request(parse_sampler("greedy")))
        return [list(caption.questions[0].tokens) for caption in written]

    def propose(self, photographs: Sequence[Photograph], request: Request) -> list[Candidates]:
        needs = self.weights.recipe.needs
        features = {name: stacked(photographs, name) for name in needs.features}
        cues = {name: torch.from_numpy(array) for name, array in features.items()}
        if needs.captions:
            captions = [tokenize(photograph.caption or "") for photograph in photographs]
            lacking = [row for row, caption in enumerate(captions) if not caption]
            for row, caption in zip(lacking, self.write_captions(features["image"][lacking]), strict=True):
                captions[row] = caption
            cues |= self.weights.encode_captions(captions)
        return self.from_cues(Cues(**cues), request)

    @torch.inference_mode()
    def from_cues(self, cues: Cues, request: Request) -> list[Candidates]:
        assert cues.image is not None
        width = request.sampler.width
        if isinstance(request.sampler, Choosing):
            width = max(width, self.weights.recipe.decoding.candidates)
        size, written = max(1, ROWS // width), []
        for start in range(0, len(cues.image), size):
            written += request.sampler.draw(WordSearch(self, cues[start : start + size], request))
        return written


class WordSearch:
    """The searches that samplers call, for P photographs and one request."""

    def __init__(self, proposer: WordProposer, cues: Cues, request: Request) -> None:
        assert cues.image is not None
        self.proposer, self.weights, self.request = proposer, proposer.weights, request
        self.cues, self.images = cues, cues.image
        self.settings = self.weights.recipe.decoding
        self.prefix = self.weights.vocabulary.encode(request.prefix)
        self.empty = not self.prefix

    def greedy(self) -> list[Candidates]:
        words = search.greedy(self.proposer.stepper, self._ready(), self.settings.steps, empty=self.empty)
        return self._written(words[:, None])

    def from_latents(self, sampler: Latent) -> list[Candidates]:
        stepper = self.proposer.stepper
        z = np.stack([sampler.z(random, stepper.network.latent) for random in self._randomness()])
        words = search.greedy(stepper, self._ready(torch.from_numpy(z).float()), self.settings.steps, empty=self.empty)
        return self._written(words.unflatten(0, (-1, sampler.count)))

    def beam(self, width: int, keep: int, groups: int = 1, penalty: float = 0.0) -> list[Candidates]:
        stepper, steps = self.proposer.stepper, self.settings.steps
        words = search.beam(stepper, self._ready(), steps, width, groups, penalty, empty=self.empty)[:, :keep]
        found = (words[:, :, 0] != PAD).cpu().numpy()
        return [all_beams.take(np.flatnonzero(own)) for all_beams, own in zip(self._written(words), found, strict=True)]

    def sample(self, count: int, **rule: Any) -> list[Candidates]:
        weigh = search.word_weights(**rule)
        words = search.sample(self.proposer.stepper, self._ready(), self._uniforms(count), weigh, empty=self.empty)
        return self._written(words)

    def pool(self, count: int) -> list[Candidates]:
        """The network's samples, and the nearest photographs' questions."""
        pools = [Candidates([], [])] * len(self.images)
        if self.weights.network:
            pools = self._samples(max(self.settings.candidates, self.settings.draws_for_each * count))
        if self.weights.bank:
            pools = [samples + retrieved for samples, retrieved in zip(pools, self._retrieved(), strict=True)]
        return pools

    def _samples(self, count: int) -> list[Candidates]:
        """A few scouts show which words suit each photograph, and the many samples choose among those alone."""
        stepper, settings, state, widened = self.proposer.stepper, self.settings, self._ready(), self.request.widened
        scouts, uniforms = self._uniforms(settings.scouts + count).split([settings.scouts, count], 1)
        usage = torch.zeros(len(state), len(stepper.bias), device=stepper.device)
        short_scouts = scouts[:, :, : settings.steps // 2]
        search.sample(stepper, state, short_scouts, search.word_weights(), empty=self.empty, evenly=True, usage=usage)
        state = stepper.narrowed(state, usage, settings.suited_words)
        weigh = search.word_weights(settings.temperature + 0.4 * widened, min_p=settings.min_p / 10**widened)
        words = search.sample(stepper, state, uniforms, weigh, empty=self.empty, evenly=True)
        return self._written(words, np.full(count, (1 - settings.neighbour_share) / count))

    def _retrieved(self) -> list[Candidates]:
        assert self.weights.bank is not None
        settings, pools = self.settings, []
        count = settings.neighbours * 4**self.request.widened
        is_topical, among = self.proposer.on_topic(self.request.topic) if self.request.topic else (None, None)
        for found, near in self.weights.bank.nearest(self.images, STYLES[self.request.style], count, among):
            words, weights = found.numpy(), (near * settings.nearness).softmax(0).numpy() * settings.neighbour_share
            fitting = (words[:, : len(self.prefix)] == self.prefix).all(1)
            if is_topical is not None:  # Or a widened search would send thousands of others to the encoder.
                fitting &= is_topical.numpy()[words].any(1)
            pools.append(self.proposer.candidates(words[fitting], weights[fitting]))
        return pools

    def _ready(self, z: Tensor | None = None) -> State:
        """The state after the start token and the prefix. Without latents, a VAE gets the prior's mean."""
        stepper, count = self.proposer.stepper, len(self.images)
        state = stepper.begin(self.cues, count)
        if stepper.network.latent:
            state = stepper.feed_latents(state, torch.zeros(count, 1, stepper.network.latent) if z is None else z)
        for word in (self.weights.start_token(self.request.style), *self.prefix):
            state = stepper.feed(state, torch.full((len(state),), word, device=stepper.device))
        return state

    def _randomness(self) -> list[np.random.Generator]:
        return randomness(self.images.numpy(), self.request.seed)

    def _uniforms(self, count: int) -> Tensor:
        draws = [random.random((count, self.settings.steps), np.float32) for random in self._randomness()]
        return torch.from_numpy(np.stack(draws))

    def _written(self, words: Tensor, weights: np.ndarray | None = None) -> list[Candidates]:
        """From the words [P, questions, steps] that follow the prefix."""
        prefix = torch.tensor(self.prefix, dtype=torch.int32).expand(*words.shape[:2], -1)
        return [self.proposer.candidates(own, weights) for own in torch.cat([prefix, words.cpu().int()], 2).numpy()]
