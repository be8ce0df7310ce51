"""Draws many questions a photograph from the language model. Samples that have said the same so far share a node."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from vqg_models.generators.vlm.language import Decoder, Tree
from vqg_models.generators.vlm.settings import Drawing
from vqg_models.text import has_end_mark


@dataclass(frozen=True)
class Sample:
    node: int
    copies: int
    weight: float  # Of each copy.
    log_probability: float = 0.0  # Of the tokens that were drawn, and so not of the opening.


@dataclass(frozen=True)
class Drawn:
    text: str
    weight: float
    log_probability: float


def _share_out(copies: int, weights: np.ndarray, random: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Each choice that gets any copies, and how many: in proportion to within one (systematic sampling)."""
    points = (np.arange(copies) + random.random()) / copies
    cumulative = weights.cumsum()
    choices, counts = np.unique(np.searchsorted(cumulative, points * cumulative[-1]), return_counts=True)
    return zip(choices.tolist(), counts.tolist(), strict=True)


class Growth:
    """One photograph's samples."""

    def __init__(
        self,
        language: Decoder,
        tree: Tree,
        openings: Mapping[str, float],
        drawing: Drawing,
        random: np.random.Generator,
        topic: Sequence[int] = (),
    ) -> None:
        """`openings` are first words, each with its share of the samples. An empty one leaves the model free.

        `topic` has tokens to favour until one of them has been said.
        """
        self.topic, self.steps = topic, 0
        self.language, self.tree, self.drawing, self.random = language, tree, drawing, random
        self.finished: list[Drawn] = []
        self.growing = []
        for opening, share in openings.items():
            tokens = language.encode(language.lead + opening) if opening else []
            copies = max(1, round(share * drawing.samples))
            self.growing.append(Sample(tree.branch(tokens)[-1], copies, share / copies))

    def advance(self, tokens: np.ndarray, log_probabilities: np.ndarray) -> None:
        """Both are [growing, top_k], likeliest first."""
        scores = log_probabilities.astype(np.float64)
        if self.topic:
            for row, sample in enumerate(self.growing):
                if set(self.topic).isdisjoint(self.tree.said(sample.node)):
                    scores[row, np.isin(tokens[row], self.topic)] += self.drawing.topic_bonus
        weights = np.exp((scores - scores.max(1, keepdims=True)) / self._temperature())
        self.steps += 1
        weights[weights < self.drawing.min_p] = 0
        samples, self.growing = self.growing, []
        for row, sample in enumerate(samples):
            for choice, copies in _share_out(sample.copies, weights[row], self.random):
                log_probability = sample.log_probability + float(log_probabilities[row, choice])
                self._extend(sample, int(tokens[row, choice]), copies, log_probability)

    def _temperature(self) -> float:
        is_later = self.drawing.varied_tokens is not None and self.steps >= self.drawing.varied_tokens
        return self.drawing.later_temperature if is_later else self.drawing.temperature

    def _extend(self, sample: Sample, token: int, copies: int, log_probability: float) -> None:
        said = self.tree.said(sample.node) + ([] if token in self.language.end else [token])
        text, new_line, _ = self.language.tokenizer.decode(said, skip_special_tokens=False).partition("\n")
        if self.drawing.ends_at_mark and "?" in text:
            question = text.partition("?")[0].strip() + "?"
            self.finished.append(Drawn(question, sample.weight * copies, log_probability))
        elif not new_line and token not in self.language.end:
            self.growing.append(Sample(self.tree.grow(sample.node, token), copies, sample.weight, log_probability))
        elif not self.drawing.ends_at_mark and has_end_mark(text):  # Anything else is a stump, or no question.
            self.finished.append(Drawn(text.strip(), sample.weight * copies, log_probability))


@torch.inference_mode()
def draw(language: Decoder, growths: Sequence[Growth], drawing: Drawing) -> list[list[Drawn]]:
    """Each photograph's finished questions. A sample leaves the work as soon as it ends."""
    for _ in range(drawing.max_tokens):
        active = [growth for growth in growths if growth.growing]
        if not active:
            break
        nodes = [[sample.node for sample in growth.growing] for growth in active]
        logits = language([growth.tree for growth in active], nodes)
        for growth, own in zip(active, logits.split(list(map(len, nodes))), strict=True):
            likeliest = own.float().log_softmax(1).topk(drawing.top_k)
            growth.advance(likeliest.indices.cpu().numpy(), likeliest.values.cpu().numpy())
    return [growth.finished for growth in growths]
