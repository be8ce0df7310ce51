"""What networks read.

Shapes: P photographs, B sentences, T words, K exemplar pairs, F image features, H hidden units.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from vqg_models.vocabulary import END

MAX_WORDS = 32


def padded(sentences: Sequence[Sequence[int]], width: int = MAX_WORDS) -> Tensor:
    """[B, width] word numbers, cut or filled with PAD."""
    rows = np.zeros((len(sentences), width), np.int32)
    for row, sentence in zip(rows, sentences, strict=True):
        row[: len(sentence)] = sentence[:width]
    return torch.from_numpy(rows)


@dataclass(frozen=True)
class Sentences:
    words: Tensor  # [Q, MAX_WORDS + 2]: a start token, the words and END
    photographs: Tensor  # [Q, k]: each sentence is shown with one of these

    @staticmethod
    def of(encoded: Sequence[Sequence[int]], starts: Sequence[int], photographs: Tensor) -> "Sentences":
        rows = [[start, *words[:MAX_WORDS], END] for start, words in zip(starts, encoded, strict=True)]
        return Sentences(padded(rows, MAX_WORDS + 2), photographs[:, None])

    def __len__(self) -> int:
        return len(self.words)

    def __add__(self, other: "Sentences") -> "Sentences":
        choices = max(self.photographs.shape[1], other.photographs.shape[1])
        photographs = torch.cat([one.photographs.expand(-1, choices) for one in (self, other)])
        return Sentences(torch.cat([self.words, other.words]), photographs)


@dataclass(frozen=True)
class Cues:
    """What a network may know of P photographs. Each is present only if the model reads it."""

    image: Tensor | None = None  # [P, F]
    grid: Tensor | None = None  # [P, cells, C]
    place: Tensor | None = None  # [P, F']
    caption: Tensor | None = None  # [P, T], ended by END
    tags: Tensor | None = None  # [P, 15]

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, **{name: cue[rows] for name, cue in vars(self).items() if cue is not None})

    def to(self, device: torch.device) -> Self:
        """On the device, as networks take them: features in fp32, and words as indices."""
        moved = {name: cue.to(device, non_blocking=True) for name, cue in vars(self).items() if cue is not None}
        return replace(
            self, **{name: cue.float() if cue.is_floating_point() else cue.long() for name, cue in moved.items()}
        )


@dataclass(frozen=True)
class Batch:
    cues: Cues  # Each photograph once, exemplars included.
    photograph: Tensor  # [B], into the cues
    words: Tensor  # [B, T + 1]: a start token, the words and END
    lengths: Tensor  # [B], longest first: how many tokens each sentence predicts
    triplets: Tensor | None = None  # [3, n], into the cues: target, supporting and contrasting
    # Sentences are packed as a rule, with their lengths on the CPU. With fixed shapes they stay padded, the lengths
    # are on the device, and a network must read no tensor's value in Python.
    has_fixed_shapes: bool = False

    @property
    def tokens(self) -> Tensor | int:
        total = self.lengths.sum()
        return total if self.has_fixed_shapes else int(total)
