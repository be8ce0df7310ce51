"""A vision-language model at work: photographs' embeddings in, candidates out."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from vqg_models.candidates import Candidates
from vqg_models.devices import has_bfloat16
from vqg_models.generators.generator import Proposer, Request
from vqg_models.generators.vlm.language import Language
from vqg_models.generators.vlm.manners import tidied
from vqg_models.generators.vlm.prompts import OPENINGS, TUNED, UNTUNED, instruction
from vqg_models.generators.vlm.recipes import Adapted, Drawing
from vqg_models.generators.vlm.sampling import Drawn, Growth, draw
from vqg_models.linear import pack_linear_layers
from vqg_models.photograph import Photograph, randomness, stacked
from vqg_models.runtime import Runtime
from vqg_models.samplers import Choosing, Greedy
from vqg_models.selection.words import FILLERS
from vqg_models.streams import chunks
from vqg_models.text import render, tokenize

SAMPLES_AT_ONCE = 384  # Over several photographs, so that each step reads the weights once for them all.
WIDENINGS = 1  # With four times the samples.
SMALL_SET = 8  # A set up to this size that comes out short stays so, since more samples would double the wait.


class VlmProposer(Proposer):
    tasks: Mapping[str, str]  # By style.

    def __init__(self, language: Language, drawing: Drawing) -> None:
        self.language, self.drawing = language, drawing

    @abstractmethod
    def openings(self, style: str) -> dict[str, float]: ...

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
        samples = max(self.drawing.samples, self.drawing.samples_for_each * _breadth(request))
        samples *= 4**request.widened
        topic = [self.language.encode(f" {word}")[0] for word in tokenize(request.about) if word not in FILLERS]
        drawing = replace(self.drawing, samples=samples)
        if isinstance(request.sampler, Greedy):
            drawing = replace(drawing, samples=1, top_k=1)
        openings = {render(request.prefix, False): 1.0} if request.prefix else self.openings(request.style)
        proposed: list[Candidates] = []
        for batch in chunks(photographs, max(1, SAMPLES_AT_ONCE // samples)):
            pictures, growths = stacked(batch, "embeddings"), []
            for photograph, picture, random in zip(batch, pictures, randomness(pictures, request.seed), strict=True):
                told = instruction(self.tasks[request.style], photograph.caption, request.about)
                tree = self.language.tree(picture, told)
                growths.append(Growth(self.language, tree, openings, drawing, random, topic))
            proposed += map(self.candidates, draw(self.language, growths, drawing))
        return proposed


class TunedProposer(VlmProposer):
    tasks = TUNED

    def openings(self, style: str) -> dict[str, float]:
        return {"": 1.0}


class StarterProposer(VlmProposer):
    tasks = UNTUNED

    def openings(self, style: str) -> dict[str, float]:
        total = sum(OPENINGS[style].values())
        return {opening: share / total for opening, share in OPENINGS[style].items()}

    def tidied(self, text: str) -> str | None:
        return tidied(text)


def _breadth(request: Request) -> int:
    return request.sampler.breadth if isinstance(request.sampler, Choosing) else 1


def _language(base: str, runtime: Runtime) -> Language:
    device = torch.device(runtime.device)
    return Language(base, device, torch.bfloat16 if has_bfloat16(device) else torch.float32)


def load_language(base: str, runtime: Runtime) -> Language:
    language = _language(base, runtime)
    pack_linear_layers(language)
    return language


def load_adapted(recipe: Adapted, folder: Path, runtime: Runtime) -> TunedProposer:
    from vqg_models.generators.vlm.adapter import Adapter

    language = _language(recipe.base, runtime)
    with torch.random.fork_rng(devices=[]):
        adapter = Adapter(language, recipe)
    adapter.load(folder)
    adapter.merge()
    pack_linear_layers(language)
    return TunedProposer(language, recipe.decoding)
