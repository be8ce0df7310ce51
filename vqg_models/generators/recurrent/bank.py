"""What a model that retrieves carries: its training questions, found by how their photographs look."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vqg_models.generators.recurrent.batches import Sentences
from vqg_models.generators.recurrent.networks.decoder import Standardise
from vqg_models.linear import Linear

DIMENSIONS = 256


@dataclass(frozen=True)
class Projection:
    """Features to short unit vectors: standardised, then onto their principal components."""

    mean: Tensor  # [F]
    axes: Tensor  # [D, F]

    @staticmethod
    def fit(sample: Tensor) -> "Projection":
        standardise = Standardise(sample.shape[1])
        standardise.measure(sample)
        _, _, axes = torch.svd_lowrank(standardise(sample.float()), q=min(DIMENSIONS, *sample.shape), niter=3)
        return Projection(standardise.mean, (axes.T * standardise.scale).contiguous())

    @cached_property
    def _linear(self) -> Linear:
        return Linear(self.axes)

    def __call__(self, vectors: Tensor) -> Tensor:
        return torch.cat([normalize(self._linear(part.float() - self.mean)) for part in vectors.split(4096)])


@dataclass(frozen=True)
class Bank:
    """N entries, each a photograph's questions in one style."""

    mean: Tensor
    axes: Tensor
    keys: Tensor  # [N, D], fp16
    styles: Tensor  # [N]
    first: Tensor  # [N + 1]: entry n has questions first[n] to first[n + 1]
    words: Tensor  # [Q, T], each ended by END

    @staticmethod
    def build(projection: Projection, keys: Tensor, questions: Sentences) -> "Bank":
        """`keys` has a row for each photograph. Questions shown with several get the mean of their keys."""
        owners = torch.cat([questions.words[:, :1], questions.photographs], 1)
        entries, entry, sizes = owners.unique(dim=0, return_inverse=True, return_counts=True)
        entry_keys = torch.cat([normalize(keys[part].mean(1)).half() for part in entries[:, 1:].split(4096)])
        first = torch.cat([torch.zeros(1, dtype=torch.long), sizes.cumsum(0)])
        words = questions.words[entry.argsort(stable=True), 1:].contiguous()
        return Bank(projection.mean, projection.axes, entry_keys, entries[:, 0].clone(), first, words)

    @cached_property
    def _search(self) -> tuple[Projection, Linear]:
        return Projection(self.mean, self.axes), Linear(self.keys.float())

    def nearest(
        self, vectors: Tensor, style: int, count: int, among: Tensor | None = None
    ) -> list[tuple[Tensor, Tensor]]:
        """For each photograph, the questions of its nearest entries in a style [n, T], and how near each is [n].

        With `among` [Q], only the entries that have such a question are searched.
        """
        project, compare = self._search
        in_style = self.styles == style
        if among is not None:
            so_far = torch.cat([torch.zeros(1, dtype=torch.long), among.cumsum(0)])
            in_style &= so_far[self.first].diff() > 0
        similarity = compare(project(vectors)).masked_fill_(~in_style, -2)
        values, entries = similarity.topk(min(count, int(in_style.sum())))
        results = []
        for near, rows in zip(values, entries, strict=True):
            sizes = self.first[rows + 1] - self.first[rows]
            starts = (self.first[rows] - sizes.cumsum(0) + sizes).repeat_interleave(sizes)
            results.append((self.words[starts + torch.arange(len(starts))], near.repeat_interleave(sizes)))
        return results
