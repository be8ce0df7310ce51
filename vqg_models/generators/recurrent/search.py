"""Ways to choose words. Each takes a state that is ready to predict, and returns words [..., steps].

A sentence ends with END and is filled with PAD. One that lacks END ran out of steps. `empty` says that
no word has been written yet, so that END may not come first.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from vqg_models.generators.recurrent.stepper import BLOCK, NEVER, State, Stepper
from vqg_models.vocabulary import END, PAD

_TOP = 1 - 2**-24  # A draw of 1 would choose a word of no weight.


def greedy(stepper: Stepper, state: State, steps: int, *, empty: bool = True) -> Tensor:
    """[R, steps]. Rows leave the batch as they end."""
    words = torch.full((len(state), steps), PAD, device=stepper.device)
    alive = torch.arange(len(state), device=stepper.device)
    for step in range(steps):
        chosen = stepper.likeliest(state, may_end=step > 0 or not empty)
        words[alive, step] = chosen
        going = (chosen != END).nonzero()[:, 0]
        if not len(going) or step == steps - 1:
            break
        if len(going) < len(alive):
            state, alive, chosen = state[going], alive[going], chosen[going]
        state = stepper.feed(state, chosen)
    return words


def beam(
    stepper: Stepper, state: State, steps: int, width: int, groups: int = 1, penalty: float = 0.0, *, empty: bool = True
) -> Tensor:
    """[R, width, steps], likeliest first. With groups, this is diverse beam search (Vijayakumar et al.):
    each group pays `penalty` for every earlier group that chose the same word at this step.
    """
    count, size, device = len(state), width // groups, stepper.device
    first = torch.arange(count, device=device)[:, None] * width
    state = state[torch.arange(count, device=device).repeat_interleave(width)]
    scores = torch.full((count, width), NEVER, device=device)
    scores[:, ::size] = 0
    words = torch.full((count * width, steps), PAD, device=device)
    ended = torch.zeros(count * width, dtype=torch.bool, device=device)
    for step in range(steps):
        likelihood = stepper.logits(state, may_end=step > 0 or not empty).log_softmax(1)
        likelihood[ended] = NEVER
        likelihood[ended, PAD] = 0  # An ended sentence keeps its score, and its place while that is good enough.
        totals = likelihood.view(count, width, -1).add_(scores[:, :, None])
        taken = torch.zeros(count, 1, totals.shape[2], device=device)
        parents, chosen = torch.empty((2, count, width), dtype=torch.long, device=device)
        for group in (slice(start, start + size) for start in range(0, width, size)):
            best = (totals[:, group] - penalty * taken).flatten(1).topk(size).indices
            scores[:, group] = totals[:, group].flatten(1).gather(1, best)
            parents[:, group], chosen[:, group] = best // totals.shape[2] + group.start, best % totals.shape[2]
            taken[:, 0].scatter_add_(1, chosen[:, group], (chosen[:, group] != PAD).float())
        rows, chosen = (parents + first).flatten(), chosen.flatten()
        words, ended = words[rows], ended[rows] | (chosen == END)
        words[:, step] = chosen
        if ended.all():
            break
        state = stepper.feed(state[rows], chosen)
    # An unfinished sentence has not paid for its END, and ranks behind those that have.
    ranked = torch.where(ended.view(count, width), scores, scores - 1e4).argsort(dim=1, descending=True, stable=True)
    words[scores.flatten() < NEVER / 2] = PAD  # The beam was wider than the sentences are many.
    return words[ranked + first]


def sample(
    stepper: Stepper,
    state: State,
    uniforms: Tensor,
    weigh: Callable[[Tensor], Tensor],
    *,
    empty: bool = True,
    evenly: bool = False,
    usage: Tensor | None = None,
) -> Tensor:
    """[R, n, steps], drawn by the numbers `uniforms` of that shape from the word weights `weigh(logits)`.

    Samples that have said the same so far share one row, so the cost follows the distinct prefixes. With `evenly`
    they split over the next words in proportion (systematic sampling), so fewer are needed for a fair picture.
    Each photograph's word weights are added to `usage` [R, V].
    """
    count, each, steps = uniforms.shape
    draws = uniforms.flatten(0, 1).to(stepper.device)
    words = torch.full(draws.shape, PAD, device=stepper.device)
    alive = torch.arange(count * each, device=stepper.device)
    row = alive // each
    for step in range(steps):
        chosen, drawn = torch.empty_like(alive), draws[alive, step]
        if evenly:
            first, end = torch.searchsorted(row, row), torch.searchsorted(row, row, right=True)
            place_in_row = torch.arange(len(row), device=row.device) - first
            drawn = ((place_in_row + drawn[first]) / (end - first)).clamp(max=_TOP)
        edges = torch.searchsorted(row, torch.arange(0, len(state) + BLOCK, BLOCK, device=stepper.device)).tolist()
        for block, start in enumerate(range(0, len(state), BLOCK)):
            part, here = state[start : start + BLOCK], slice(edges[block], edges[block + 1])
            weights = weigh(stepper.logits(part, may_end=step > 0 or not empty))
            if usage is not None:
                usage.index_add_(0, part.photograph, weights)
            chosen[here] = _invert(weights.cumsum(1), row[here] - start, drawn[here])
        if state.words is not None:
            chosen = state.words[state.photograph[row], chosen]
        words[alive, step] = chosen
        going = chosen != END
        if not going.any() or step == steps - 1:
            break
        size = len(stepper.bias)
        branch, order = (row * size + chosen)[going].sort(stable=True)
        branches, row = branch.unique_consecutive(return_inverse=True)
        alive = alive[going][order]
        state = stepper.feed(state[branches // size], branches % size)
    return words.view(count, each, steps)


def _invert(cumulative: Tensor, rows: Tensor, uniforms: Tensor) -> Tensor:
    """For each draw, the first word in its row whose cumulative weight reaches it. Bisection copies no row."""
    flat, size = cumulative.flatten(), cumulative.shape[1]
    low = rows * size
    high = low + size - 1
    goal = (1 - uniforms) * flat[high]
    for _ in range(size.bit_length()):
        middle = (low + high) >> 1
        short = flat[middle] < goal
        low, high = torch.where(short, middle + 1, low), torch.where(short, high, middle)
    return high - rows * size


def word_weights(
    temperature: float = 1.0, top_k: int | None = None, top_p: float | None = None, min_p: float | None = None
) -> Callable[[Tensor], Tensor]:
    """Probabilities from logits, with the tail set to zero by any of the three rules."""

    def weigh(logits: Tensor) -> Tensor:
        weights = logits.div_(temperature).softmax(1)
        if top_k:
            weights.mul_(weights >= weights.topk(min(top_k, weights.shape[1])).values[:, -1:])
        if top_p:
            ranked = weights.sort(1, descending=True).values
            last = (ranked.cumsum(1) < top_p).sum(1, keepdim=True).clamp_(max=weights.shape[1] - 1)
            weights.mul_(weights >= ranked.gather(1, last))
        if min_p:
            weights.mul_(weights >= min_p * weights.amax(1, keepdim=True))
        return weights

    return weigh
