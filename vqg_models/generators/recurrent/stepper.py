"""A trained decoder in the form that searches use: one word at a time, for R rows at once."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor, nn

from vqg_models.generators.recurrent.batches import Cues
from vqg_models.generators.recurrent.networks.decoder import Network
from vqg_models.linear import Linear, Shortlist
from vqg_models.vocabulary import END, SPECIALS

NEVER = -1e9
BLOCK = 256  # Rows whose word scores fit in the processor's cache.


@dataclass(frozen=True)
class State:
    h: Tensor  # [R, H]
    c: Tensor  # [R, H]; a GRU leaves it alone
    photograph: Tensor  # [R], into those below
    gates: Tensor | None = None  # [P, gates]
    shift: Tensor | None = None  # [P, H]
    words: Tensor | None = None  # [P, K]: the only words that each photograph may use, END first
    outputs: tuple[Linear, ...] = ()  # For each photograph, the output layer of those words.

    def __len__(self) -> int:
        return len(self.h)

    def __getitem__(self, rows: Tensor | slice) -> "State":
        return replace(self, h=self.h[rows], c=self.c[rows], photograph=self.photograph[rows])


class Stepper:
    def __init__(self, network: Network) -> None:
        self.network, decoder = network.eval(), network.decoder
        self.gru = isinstance(decoder.rnn, nn.GRU)
        W_ih, W_hh, b_ih, b_hh = (parameter.detach() for parameter in decoder.rnn.parameters())
        self.device, self.hidden = W_hh.device, W_hh.shape[1]
        # sigmoid(x) = (tanh(x / 2) + 1) / 2. Halving those gates' weights here lets one tanh serve every gate.
        half = torch.full_like(b_ih, 0.5)
        half[2 * self.hidden : 3 * self.hidden] = 1
        self.input, self.input_bias = Linear(W_ih * half[:, None]), b_ih * half
        self.recurrent = Linear(W_hh * half[:, None], b_hh * half)
        with torch.no_grad():
            embedded = decoder.embed(torch.arange(decoder.output.out_features, device=self.device))
        self.word_gates = self.input(embedded) + self.input_bias
        self.weight, self.bias = decoder.output.weight.detach(), decoder.output.bias.detach().clone()
        self.bias[[number for number in range(len(SPECIALS)) if number != END]] = NEVER
        self.output = Linear(self.weight, self.bias)

    @cached_property
    def shortlist(self) -> Shortlist | None:
        return Shortlist(self.weight, self.bias) if Shortlist.suits(self.weight) else None

    def begin(self, cues: Cues, count: int) -> State:
        """One row for each of `count` photographs, ready for z or the start token."""
        # One at a time, since the networks' own layers round differently at each batch size.
        each = [vars(self.network.condition(cues[row : row + 1].to(self.device))) for row in range(count)]
        parts = {name: torch.cat([one[name] for one in each]) for name, part in each[0].items() if part is not None}
        zeros = torch.zeros(count, self.hidden, device=self.device)
        state = State(parts.get("state", zeros), zeros, torch.arange(count, device=self.device))
        for inputs in parts["before"].unbind(1) if "before" in parts else ():
            state = self._advance(state, self.input(inputs) + self.input_bias)
        return replace(state, gates=self.input(parts["added"]) if "added" in parts else None, shift=parts.get("shift"))

    @cached_property
    def _latent_gates(self) -> Linear:
        W_z = self.network.get_submodule("W_z")
        assert isinstance(W_z, nn.Linear)
        return Linear(self.input(W_z.weight.detach().T).T, self.input(W_z.bias.detach()[None])[0] + self.input_bias)

    def feed_latents(self, state: State, z: Tensor) -> State:
        """Row r of the state becomes n rows, one for each of z[r] in z [R, n, M]."""
        rows = torch.arange(len(state), device=self.device).repeat_interleave(z.shape[1])
        return self._advance(
            state[rows], self._latent_gates(z.flatten(0, 1).to(self.device)), self.recurrent(state.h)[rows]
        )

    def feed(self, state: State, words: Tensor) -> State:
        gates = self.word_gates.index_select(0, words)
        if state.gates is not None:
            gates += state.gates.index_select(0, state.photograph)
        return self._advance(state, gates)

    def _advance(self, state: State, gates: Tensor, recurrent: Tensor | None = None) -> State:
        H = self.hidden
        recurrent = self.recurrent(state.h) if recurrent is None else recurrent
        if self.gru:
            reset, update = (gates[:, : 2 * H] + recurrent[:, : 2 * H]).tanh_().add_(1).mul_(0.5).chunk(2, 1)
            new = (gates[:, 2 * H :] + reset * recurrent[:, 2 * H :]).tanh_()
            return replace(state, h=new + update * (state.h - new))
        i, f, g, o = gates.add_(recurrent).tanh_().chunk(4, 1)
        kept = (f * state.c).add_(state.c)
        added = i.mul_(g).add_(g)
        c = kept.add_(added).mul_(0.5)
        return replace(state, h=c.tanh().mul_(o.add_(1)).mul_(0.5), c=c)

    def logits(self, state: State, *, may_end: bool = True) -> Tensor:
        """[R, V], or [R, K] once narrowed. The unknown word and the other special tokens can never be chosen."""
        hidden = state.h if state.shift is None else state.h + state.shift[state.photograph]
        if state.words is None:
            logits = self.output(hidden)
        else:
            owners, sizes = (part.tolist() for part in state.photograph.unique_consecutive(return_counts=True))
            logits = torch.cat(
                [state.outputs[one](rows) for one, rows in zip(owners, hidden.split(sizes), strict=True)]
            )
        if not may_end:
            logits[:, END if state.words is None else 0] = NEVER
        return logits

    def narrowed(self, state: State, usage: Tensor, count: int) -> State:
        """Keep each photograph to the `count` words that `usage` [P, V] ranks highest, which makes a step cheap."""
        usage[:, END] = torch.inf
        words = usage.topk(min(count, usage.shape[1])).indices
        return replace(state, words=words, outputs=tuple(Linear(self.weight[own], self.bias[own]) for own in words))

    def likeliest(self, state: State, *, may_end: bool = True) -> Tensor:
        blocks = (state[start : start + BLOCK] for start in range(0, len(state), BLOCK))
        if state.shift is None and self.shortlist:
            return torch.cat([self.shortlist(block.h, None if may_end else END) for block in blocks])
        return torch.cat([self.logits(block, may_end=may_end).argmax(1) for block in blocks])
