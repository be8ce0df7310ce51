"""Training data as tensors, and the batches drawn from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from vqg_models.generators.recurrent.batches import Batch, Cues, Sentences
from vqg_models.vocabulary import PAD


@dataclass(frozen=True)
class Photographs:
    """The cues of N photographs."""

    vectors: dict[str, Tensor]  # [N, F] in fp16, for the cues image and place
    grid: Callable[[Tensor], Tensor] | None = None  # Too large to hold, so read as needed.
    texts: dict[str, Tensor] = field(default_factory=dict)  # [C, T], for the cue caption or tags
    first_text: Tensor | None = None  # [N + 1]: photograph n has texts first_text[n] to first_text[n + 1]
    exemplars: Tensor | None = None  # [N, 2, K]: supporting and contrasting

    def resident_on(self, device: torch.device) -> "Photographs":
        return replace(self, vectors={cue: vectors.to(device) for cue, vectors in self.vectors.items()})

    def cues(self, rows: Tensor, *, any_caption: bool = False) -> Cues:
        """Each photograph brings its own caption: its first, or any at random."""
        cues = {cue: vectors[rows] for cue, vectors in self.vectors.items()}
        if self.grid:
            cues["grid"] = self.grid(rows)
        if self.first_text is not None:
            chosen = self.first_text[rows]
            if any_caption:
                chosen = chosen + torch.randint(1 << 30, rows.shape) % (self.first_text[rows + 1] - chosen)
            cues |= {cue: texts[chosen] for cue, texts in self.texts.items()}
        return Cues(**cues)


def shuffled(sentences: Sentences, by_photograph: bool) -> Tensor:
    if not by_photograph:
        return torch.randperm(len(sentences))
    owner = sentences.photographs[:, 0]
    return torch.randperm(int(owner.max()) + 1)[owner].argsort(stable=True)


@dataclass(frozen=True)
class Draw:
    """A batch as it is drawn on the CPU, before its photographs' cues are looked up."""

    photographs: Tensor  # [P]: each once, exemplars included
    places: Tensor  # [B + 3n], into those: each sentence's photograph, and then the triplets
    words: Tensor  # [B, T + 1]
    lengths: Tensor  # [B], longest first

    def batch(self, photographs: Photographs, device: torch.device, *, training: bool) -> Batch:
        count, places = len(self.words), self.places.to(device, non_blocking=True)
        triplets = places[count:].view(3, -1) if len(places) > count else None
        cues = photographs.cues(self.photographs, any_caption=training).to(device)
        return Batch(cues, places[:count], self.words.to(device, torch.long, non_blocking=True), self.lengths, triplets)


def draws(sentences: Sentences, order: Tensor, size: int, exemplars: Tensor | None) -> Iterator[Draw]:
    all_lengths = (sentences.words != PAD).sum(1) - 1
    for rows in order.split(size):
        lengths, by_length = all_lengths[rows].sort(descending=True, stable=True)
        rows = rows[by_length]
        shown = sentences.photographs[rows, torch.randint(sentences.photographs.shape[1], rows.shape)]
        if exemplars is not None:
            targets = shown.unique()
            supporting, contrasting = exemplars[targets].unbind(1)
            shown = torch.cat(
                [shown, targets.repeat_interleave(supporting.shape[1]), supporting.flatten(), contrasting.flatten()]
            )
        distinct, places = shown.unique(return_inverse=True)
        yield Draw(distinct, places, sentences.words[rows, : int(lengths[0]) + 1], lengths)
