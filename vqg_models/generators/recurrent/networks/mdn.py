"""Patro, Kumar, Kurmi and Namboodiri, "Multimodal Differential Network for Visual Question Generation".

Its ablations are the same network with other cues, another mixture, or no triplet loss.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from vqg_models.generators.recurrent.batches import Batch, Cues
from vqg_models.generators.recurrent.networks.decoder import Condition, Decoder, Losses, Network, Sizes
from vqg_models.generators.recurrent.networks.kernels import Dropout, lstm
from vqg_models.generators.recurrent.networks.mixtures import MIXTURES
from vqg_models.vocabulary import PAD


def triplet_loss(s: Tensor, supporting: Tensor, contrasting: Tensor, alpha: float) -> Tensor:
    """T = max(0, D+ + alpha - D-) on squared distances, averaged over the triplets."""
    return ((s - supporting).square().sum(1) + alpha - (s - contrasting).square().sum(1)).relu().mean()


class CaptionEncoder(nn.Module):
    """Two LSTM layers. `pooled` takes the normalised mean of state plus embedding, in place of the last state.

    The last state follows the end token, and at the start of training it is almost the same for every caption.
    """

    def __init__(self, words: int, hidden: int, *, pooled: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, hidden)
        self.lstm = nn.LSTM(hidden, hidden, num_layers=2)
        self.norm = nn.LayerNorm(hidden) if pooled else None

    def forward(self, caption: Tensor) -> Tensor:
        lengths = (caption != PAD).sum(1).cpu()
        packed = pack_padded_sequence(caption, lengths, batch_first=True, enforce_sorted=False)
        embedded = self.embedding(packed.data)
        states, last_state = lstm(self.lstm, packed._replace(data=embedded))
        if self.norm is None:
            return last_state
        by_word, _ = pad_packed_sequence(packed._replace(data=states + embedded))  # [T, P, H], 0 past the end
        return self.norm(by_word.sum(0) / lengths.to(by_word.device)[:, None])


class TagEncoder(nn.Module):
    """Convolutions of width 1 to 3 over the tags, each max-pooled."""

    def __init__(self, words: int, hidden: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, hidden, padding_idx=PAD)
        self.convolutions = nn.ModuleList(nn.Conv1d(hidden, hidden, width) for width in (1, 2, 3))

    def forward(self, tags: Tensor) -> Tensor:
        embedded = self.embedding(tags).transpose(1, 2)
        return torch.cat([convolve(embedded).amax(2).tanh() for convolve in self.convolutions], 1)


class MDN(Network):
    def __init__(
        self,
        sizes: Sizes,
        H: int,
        dropout: float,
        cues: tuple[str, ...],
        mixture: str | None,
        gamma: float,
        alpha: float,
        *,
        pooled: bool,
    ) -> None:
        super().__init__(sizes)
        self.gamma, self.alpha = gamma, alpha

        def representation(cue: str) -> nn.Module:
            if cue == "caption":
                encoder = CaptionEncoder(sizes.caption_words, H, pooled=pooled)
                return nn.Sequential(encoder, nn.Linear(H, H), nn.Tanh())
            if cue == "tags":
                return nn.Sequential(TagEncoder(sizes.caption_words, H), nn.Linear(3 * H, H), nn.Tanh())
            features = getattr(sizes, cue)
            return nn.Sequential(nn.Linear(features, H), nn.LayerNorm(H), nn.Tanh(), Dropout(dropout))

        self.representation = nn.ModuleDict({cue: representation(cue) for cue in cues})
        self.mixture = MIXTURES[mixture](H) if mixture else nn.Identity()
        # Without this the mixture drifts to one constant, and the decoder learns to do without it.
        self.batch_norm = nn.BatchNorm1d(H, affine=False)
        self.decoder = Decoder(sizes.words, H, dropout / 2)

    def embed(self, cues: Cues) -> Tensor:
        """s [P, H]. Targets and exemplars come through together, which is how the three towers share weights."""
        parts = (
            represent(self.standardised(cues, cue) if cue in self.standardise else getattr(cues, cue))
            for cue, represent in self.representation.items()
        )
        s = self.mixture(*parts).float()
        self.batch_norm.train(self.training and len(s) > 1)  # One photograph has no variance.
        return self.batch_norm(s)

    def condition(self, cues: Cues) -> Condition:
        return Condition(before=self.embed(cues)[:, None])

    def forward(self, batch: Batch, epochs_done: Tensor | float) -> Losses:
        s = self.embed(batch.cues)
        cross = self.decoder(Condition(before=s[:, None])[batch.photograph], batch.words, batch.lengths)
        if batch.triplets is None:
            return Losses(cross)
        target, supporting, contrasting = (s.index_select(0, rows) for rows in batch.triplets)
        return Losses(cross, penalty=self.gamma * triplet_loss(target, supporting, contrasting, self.alpha))
