"""A vision-language model at work: photographs in, candidates out."""

import hashlib
import math
import uuid
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from vqg_models.candidates import Candidates
from vqg_models.generators.proposer import Proposer
from vqg_models.generators.vlm.adapter import add_adapter
from vqg_models.generators.vlm.language import Decoder, load_language
from vqg_models.generators.vlm.manners import may_be_said, tidied
from vqg_models.generators.vlm.prompts import OPENINGS, TUNED, UNTUNED, instruction
from vqg_models.generators.vlm.sampling import Drawn, Growth, draw
from vqg_models.generators.vlm.settings import Drawing, Lora
from vqg_models.photograph import Photograph, randomness
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing
from vqg_models.selection.words import FILLERS
from vqg_models.shipped import ADAPTER
from vqg_models.streams import chunks
from vqg_models.text import render, tokenize
from vqg_models.vision.pretrained import WEIGHTS, model_file, sha256

SAMPLES_AT_ONCE = 384  # Over several photographs, so that each step reads the weights once for them all.
WIDENINGS = 1  # With four times the samples.
SMALL_SET = 8  # A set up to this size that comes out short stays so, since more samples would double the wait.
REMEMBERED = 4096

# One run asks the same of the same weights for `vlm`, for `ensemble` and for their challenges.
_remembered: dict[Hashable, Candidates] = {}


class VlmProposer(Proposer):
    tasks: Mapping[str, str] = TUNED  # By style.

    def __init__(self, language: Decoder, drawing: Drawing, weights: Hashable = None) -> None:
        """Proposers with equal `weights` share their work."""
        self.language, self.drawing, self.weights = language, drawing, weights or uuid.uuid4()

    def openings(self, style: str) -> dict[str, float]:
        return {"": 1.0}

    def tidied(self, text: str) -> str | None:
        """A sample as it should be shown, or None if it should not be."""
        return text

    def candidates(self, drawn: list[Drawn]) -> Candidates:
        weights: dict[str, float] = {}
        for one in drawn:
            if text := self.tidied(one.text):
                weight = one.weight * math.exp(self.drawing.sharpening * one.log_probability)
                weights[text] = weights.get(text, 0.0) + weight
        return Candidates.of(weights)

    def can_widen(self, request: Request, found: int) -> bool:
        return request.widened < WIDENINGS and (found == 0 or request.sampler.count > SMALL_SET)

    def propose(self, photographs: Sequence[Photograph], request: Request) -> list[Candidates]:
        drawing = self._drawing_for(request)
        proposed: list[Candidates] = []
        self.language.drawn_from.clear()
        for batch in chunks(photographs, max(1, SAMPLES_AT_ONCE // drawing.samples)):
            keys = [self._key(photograph, request, drawing) for photograph in batch]
            known = {key: _remembered[key] for key in keys if key in _remembered}
            new = {key: photograph for key, photograph in zip(keys, batch, strict=True) if key not in known}
            drawn = self.drawn(list(new.values()), request, drawing)
            known.update(zip(new, map(self.candidates, drawn), strict=True))
            proposed += [known[key] for key in keys]
            if len(_remembered) >= REMEMBERED:
                _remembered.clear()
            _remembered.update(known)
        return proposed

    def drawn(self, photographs: Sequence[Photograph], request: Request, drawing: Drawing) -> list[list[Drawn]]:
        growths = [self.growth(photograph, request, drawing) for photograph in photographs]
        if self.language.is_watched:
            self.language.drawn_from.update({growth.tree.prompt: growth.tree for growth in growths})
        return draw(self.language, growths, drawing)

    def _drawing_for(self, request: Request) -> Drawing:
        if not isinstance(request.sampler, Choosing):
            return replace(self.drawing, samples=1, top_k=1)
        samples = max(self.drawing.samples, self.drawing.samples_for_each * request.sampler.breadth)
        return replace(self.drawing, samples=samples * 4 ** min(request.widened, WIDENINGS))

    def _key(self, photograph: Photograph, request: Request, drawing: Drawing) -> Hashable:
        seen = hashlib.sha256(self.language.seen(photograph).tobytes()).digest()
        return (
            self.weights,
            seen,
            photograph.caption,
            drawing,
            request.style,
            request.seed,
            request.prefix,
            request.about,
        )

    def growth(self, photograph: Photograph, request: Request, drawing: Drawing) -> Growth:
        language, picture = self.language, self.language.seen(photograph)
        tree = language.tree(picture, instruction(self.tasks[request.style], photograph.caption, request.about))
        openings = {render(request.prefix, ended=False): 1.0} if request.prefix else self.openings(request.style)
        topic = [language.encode(f" {word}")[0] for word in tokenize(request.about) if word not in FILLERS]
        (random,) = randomness(picture[None], request.seed)
        return Growth(language, tree, openings, drawing, random, topic)


class TaughtProposer(VlmProposer):
    """`starter`, with the adapter that ships."""

    def tidied(self, text: str) -> str | None:
        return text if may_be_said(text) else None


class PromptedProposer(VlmProposer):
    """`starter` on another base model, which that adapter does not fit."""

    tasks = UNTUNED

    def openings(self, style: str) -> dict[str, float]:
        total = sum(OPENINGS[style].values())
        return {opening: share / total for opening, share in OPENINGS[style].items()}

    def tidied(self, text: str) -> str | None:
        return tidied(text)


def load_adapted(
    kind: type[VlmProposer], recipe: Lora, drawing: Drawing, folder: Path, runtime: Runtime
) -> VlmProposer:
    language = load_language(recipe.base, runtime, adapt=partial(add_adapter, folder=folder, scale=recipe.scale))
    weights = sha256(model_file(recipe.base, WEIGHTS)), sha256(folder / ADAPTER), recipe.scale, runtime.device
    return kind(language, drawing, weights)
