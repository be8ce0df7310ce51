"""The forward and backward pass in a few fixed shapes, each captured once and then replayed.

The optimiser and the averaging stay outside the capture. Each is one fused call, queued while the GPU is still busy.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vqg_models.generators.recurrent.batches import MAX_WORDS, Batch
from vqg_models.generators.recurrent.training.examples import Draw, Photographs
from vqg_models.generators.recurrent.training.gradients import Gradients
from vqg_models.vocabulary import PAD

log = logging.getLogger(__name__)

WIDTHS = (12, 16, 20, 26, MAX_WORDS + 2)  # In tokens, with the start token and END.
# Shares by which two passes may differ. bfloat16 rounds to 0.4%, and padding changes the order of sums.
LOSS_TOLERANCE, GRADIENT_TOLERANCE, NEGLIGIBLE = 0.005, 0.05, 0.002


class Pass(NamedTuple):
    loss: Tensor
    gradients: list[Tensor | None]  # For each parameter.


Work = Callable[[], Pass]


class Mismatch(Exception):
    """Two ways to compute one pass disagree."""


class Inputs:
    """The tensors that one captured pass reads."""

    def __init__(self, size: int, width: int, device: torch.device) -> None:
        self.table = torch.zeros((size, 2 + width), dtype=torch.long, device=device)  # So that one copy brings all.
        self.epochs_done = torch.zeros((), device=device)

    def load(self, draw: Draw, epochs_done: float) -> None:
        # New each time: the host runs ahead, and PyTorch reuses no pinned memory until its copy is done.
        table = torch.full(self.table.shape, PAD, dtype=torch.long, pin_memory=self.table.is_cuda)
        table[:, 0] = draw.photographs[0]  # For the spare rows, to which no sentence points.
        table[: len(draw.photographs), 0] = draw.photographs
        table[:, 1] = draw.places
        table[:, 2 : 2 + draw.words.shape[1]] = draw.words
        self.table.copy_(table, non_blocking=True)
        self.epochs_done.fill_(epochs_done)

    def batch(self, photographs: Photographs) -> Batch:
        rows, places, words = self.table[:, 0], self.table[:, 1], self.table[:, 2:]
        cues = Photographs(photographs.vectors).cues(rows).to(self.table.device)
        return Batch(cues, places.contiguous(), words, (words != PAD).sum(1) - 1, has_fixed_shapes=True)


class CapturedGradients:
    """Does what `plain` does. Each shape is checked against it when first used, and one failure ends all capturing."""

    def __init__(self, plain: Gradients, batch_size: int, capture: Callable[[Work], Work]) -> None:
        self.plain, self.batch_size, self.capture = plain, batch_size, capture
        self.parameters = list(plain.network.parameters())
        self.captured: dict[int, tuple[Inputs, Work]] = {}
        self.has_failed = False

    def compute(self, draw: Draw, epochs_done: float) -> Tensor:
        """The loss and the gradients hold until the next call."""
        if not self.has_failed and len(draw.words) == self.batch_size:  # An epoch's last batch may be short.
            try:
                return self._replay(draw, epochs_done)
            except Exception as error:
                self.has_failed = True
                self.captured.clear()
                log.warning("Training without CUDA graphs, which is slower (%.200r)", error)
        return self.plain.compute(draw, epochs_done)

    def _replay(self, draw: Draw, epochs_done: float) -> Tensor:
        width = next(width for width in WIDTHS if width >= draw.words.shape[1])
        if width not in self.captured:
            self.captured[width] = self._checked_capture(width, draw, epochs_done)
        inputs, replay = self.captured[width]
        inputs.load(draw, epochs_done)
        loss, gradients = replay()
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        return loss

    def _checked_capture(self, width: int, draw: Draw, epochs_done: float) -> tuple[Inputs, Work]:
        inputs = Inputs(self.batch_size, width, self.plain.device)
        work = partial(_padded_pass, self.plain, inputs)
        inputs.load(draw, epochs_done)
        with _without_dropout(self.plain.network):  # Its masks depend on the shapes.
            self._compare(work, partial(_packed_pass, self.plain, draw, epochs_done), "padded and packed sentences")
        # It is captured and first run on other inputs, so that one which holds on to anything fails the check.
        inputs.load(Draw(draw.photographs, draw.places, draw.words.flip(0), draw.lengths), epochs_done + 1)
        with self._keeping_the_random_state():
            replay = self.capture(work)
            replay()
        inputs.load(draw, epochs_done)
        self._compare(replay, work, "a replayed and an ordinary step")
        return inputs, replay

    def _compare(self, tried: Work, trusted: Work, names: str) -> None:
        with self._keeping_the_random_state():
            result = tried()
        with self._keeping_the_random_state():
            expected = trusted()
        if not _agree(result, expected):
            raise Mismatch(f"{names} differ")

    @contextmanager
    def _keeping_the_random_state(self) -> Iterator[None]:
        """A resumed run captures at other steps than an unbroken one, and must still draw the same numbers."""
        device = self.plain.device
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            yield


def _padded_pass(plain: Gradients, inputs: Inputs) -> Pass:
    loss = plain.of_batch(inputs.batch(plain.photographs), inputs.epochs_done)
    return Pass(loss, [parameter.grad for parameter in plain.network.parameters()])


def _packed_pass(plain: Gradients, draw: Draw, epochs_done: float) -> Pass:
    loss = plain.compute(draw, epochs_done)
    return Pass(loss, [parameter.grad for parameter in plain.network.parameters()])


@contextmanager
def _without_dropout(network: nn.Module) -> Iterator[None]:
    """The rest stays in training mode, without which cuDNN has no backward pass."""
    active = [module for module in network.modules() if isinstance(module, nn.Dropout) and module.training]
    for module in active:
        module.eval()
    try:
        yield
    finally:
        for module in active:
            module.train()


def _agree(result: Pass, expected: Pass) -> bool:
    errors, sizes = [], []
    for gradient, wanted in zip(result.gradients, expected.gradients, strict=True):
        if gradient is not None and wanted is not None:
            errors.append((gradient - wanted).norm())
            sizes.append(wanted.norm())
        elif gradient is not wanted:
            return False
    error, size = torch.stack(errors), torch.stack(sizes)
    gradients_agree = (error <= GRADIENT_TOLERANCE * size + NEGLIGIBLE * size.norm()).all()
    return bool(gradients_agree and torch.isclose(result.loss, expected.loss, rtol=LOSS_TOLERANCE))
