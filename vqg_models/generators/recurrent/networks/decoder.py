"""The word decoder that every network shares, and what a network is."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from vqg_models.generators.recurrent.batches import Batch, Cues
from vqg_models.generators.recurrent.networks.kernels import Dropout, cross_entropy, lstm
from vqg_models.vocabulary import PAD


class Sizes(NamedTuple):
    """What the data decides about a network."""

    words: int
    caption_words: int = 0
    image: int = 0
    grid: int = 0
    place: int = 0


@dataclass(frozen=True)
class Condition:
    """The ways in which a photograph can reach the decoder."""

    before: Tensor | None = None  # [P, k, H]: inputs ahead of the start token
    state: Tensor | None = None  # [P, H]: a GRU's first state
    added: Tensor | None = None  # [P, H]: added to every word's embedding
    shift: Tensor | None = None  # [P, H]: added to every hidden state on its way out

    @property
    def first_state(self) -> Tensor | None:
        return None if self.state is None else self.state[None].float()

    def __getitem__(self, rows: Tensor) -> Self:
        # index_select, unlike indexing, adds up its gradient in a fixed order.
        return replace(
            self, **{name: part.index_select(0, rows) for name, part in vars(self).items() if part is not None}
        )


@dataclass
class Losses:
    likelihood: Tensor  # Negative log-likelihood, summed over the batch's tokens.
    kl: Tensor | float = 0.0  # Summed over the batch's sentences.
    penalty: Tensor | float = 0.0  # What training adds to the likelihood per token.
    mu: Tensor | None = None  # [B, M]: the means of z, for a network that reads it.


class Decoder(nn.Module):
    def __init__(self, words: int, hidden: int, dropout: float = 0.0, gru: bool = False, tied: bool = False) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, hidden)
        self.rnn = nn.GRU(hidden, hidden) if gru else nn.LSTM(hidden, hidden)
        with torch.no_grad():  # The gate that keeps the state starts open, or the image fades before the first word.
            self.rnn.get_parameter("bias_hh_l0")[hidden : 2 * hidden] += 2
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(hidden, words)
        self.gain = 1.0
        if tied:
            self.embedding.weight = self.output.weight
            self.gain = hidden**0.5

    def embed(self, words: Tensor) -> Tensor:
        return self.embedding(words) * self.gain if self.gain != 1 else self.embedding(words)

    def forward(self, condition: Condition, words: Tensor, lengths: Tensor, *, padded: bool = False) -> Tensor:
        """The negative log-likelihood of B sentences, summed. `condition` has a row for each."""
        inputs = self.dropout(self.embed(words[:, :-1]))
        if condition.added is not None:
            inputs = inputs + condition.added[:, None]
        ahead = 0
        if condition.before is not None:
            ahead = condition.before.shape[1]
            inputs = torch.cat([condition.before.to(inputs.dtype), inputs], 1)
        if padded:
            return self._padded(inputs, ahead, condition, words)
        return self._packed(inputs, ahead, condition, words, lengths)

    def _packed(self, inputs: Tensor, ahead: int, condition: Condition, words: Tensor, lengths: Tensor) -> Tensor:
        """Padding costs nothing."""
        packed = pack_padded_sequence(inputs, lengths + ahead, batch_first=True)
        if isinstance(self.rnn, nn.LSTM):
            outputs, _ = lstm(self.rnn, packed)
        else:
            outputs = self.rnn(packed, condition.first_state)[0].data
        hidden = self.dropout(outputs[ahead * len(words) :])
        if condition.shift is not None:
            shifts = condition.shift[:, None].expand(-1, words.shape[1] - 1, -1)
            hidden = hidden + pack_padded_sequence(shifts, lengths, batch_first=True).data
        targets = pack_padded_sequence(words[:, 1:], lengths, batch_first=True).data
        return cross_entropy(self.output, hidden, targets)

    def _padded(self, inputs: Tensor, ahead: int, condition: Condition, words: Tensor) -> Tensor:
        """Padding is computed, and left out of the loss."""
        outputs, _ = self.rnn(inputs.transpose(0, 1), condition.first_state)
        hidden = self.dropout(outputs[ahead:])  # [T, B, H]
        if condition.shift is not None:
            hidden = hidden + condition.shift
        logits, targets = self.output(hidden.flatten(0, 1)), words[:, 1:].T.flatten()
        return nn.functional.cross_entropy(logits, targets, ignore_index=PAD, reduction="sum")


class Standardise(nn.Module):
    """Zero mean and unit variance for each feature, as measured on the training photographs."""

    mean: Tensor
    scale: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("scale", torch.ones(features))

    def measure(self, sample: Tensor) -> None:
        spread, self.mean = torch.std_mean(sample.float(), 0, correction=0)
        # The floor keeps a unit that is nearly always silent from exploding on a new photograph.
        self.scale = 1 / spread.clamp(min=0.1 * spread.mean().item() + 1e-6)

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) * self.scale


class Network(nn.Module):
    """A subclass has a decoder, and says how the cues condition it."""

    decoder: Decoder
    latent = 0  # M, for a network that reads z.
    takes_fixed_shapes = False  # Whether it can train on such a Batch, whose cues have spare rows.

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.standardise = nn.ModuleDict(
            {cue: Standardise(getattr(sizes, cue)) for cue in ("image", "grid", "place") if getattr(sizes, cue)}
        )

    def measure(self, cue: str, sample: Tensor) -> None:
        standardise = self.standardise[cue]
        assert isinstance(standardise, Standardise)
        standardise.measure(sample)

    def standardised(self, cues: Cues, cue: str = "image") -> Tensor:
        return self.standardise[cue](getattr(cues, cue))

    def condition(self, cues: Cues) -> Condition:
        raise NotImplementedError

    def forward(self, batch: Batch, epochs_done: Tensor | float) -> Losses:
        condition = self.condition(batch.cues)[batch.photograph]
        return Losses(self.decoder(condition, batch.words, batch.lengths, padded=batch.has_fixed_shapes))
