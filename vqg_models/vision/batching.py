"""Runs a network over decoded pictures, in batches of one shape."""

import logging
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from vqg_models.errors import in_brief

log = logging.getLogger(__name__)

Network = Callable[[Tensor], Sequence[Tensor]]
Outputs = list[tuple[np.ndarray, ...]]  # For each picture, its row of each of the network's outputs, in float16.
Wait = Callable[[], Outputs]
Enqueue = Callable[[Network, Sequence[np.ndarray], int], Wait]


def _padded(pixels: Sequence[np.ndarray], size: int, *, pinned: bool = False) -> Tensor:
    batch = torch.empty((size, *pixels[0].shape), dtype=torch.uint8, pin_memory=pinned)
    # Filled by NumPy, since PyTorch's threads would go on to spin on the cores that decode.
    np.stack(pixels, out=batch.numpy()[: len(pixels)])
    batch.numpy()[len(pixels) :] = 0
    return batch


def enqueue_on_cuda(network: Network, pixels: Sequence[np.ndarray], size: int) -> Wait:
    """Queue the copy in, the network and the copy out on the current stream, and wait for none of them.

    PyTorch reuses no pinned memory until the copies that were queued on it are done.
    """
    with torch.inference_mode():
        outputs = network(_padded(pixels, size, pinned=True).to("cuda", non_blocking=True))
        arriving = [torch.empty(output.shape, dtype=torch.float16, pin_memory=True) for output in outputs]
        for target, output in zip(arriving, outputs, strict=True):
            target.copy_(output.half().contiguous(), non_blocking=True)
    arrived = torch.cuda.Event(blocking=True)
    arrived.record()

    def wait() -> Outputs:
        arrived.synchronize()
        return list(zip(*(target.numpy()[: len(pixels)].copy() for target in arriving), strict=True))

    return wait


class Batcher:
    """With `enqueue`, batches run while the host goes on. The first is also run plainly, and the two must agree."""

    def __init__(self, network: Network, device: torch.device, size: int, enqueue: Enqueue | None = None) -> None:
        self.network, self.device, self.size, self.enqueue = network, device, size, enqueue
        self.is_checked = False

    def start(self, pixels: Sequence[np.ndarray]) -> Wait:
        """Begin on any number of pictures, and return the function that gives their outputs."""
        if self.enqueue and self.is_checked and 0 < len(pixels) <= self.size:
            try:
                return self.enqueue(self.network, pixels, self.size)
            except torch.OutOfMemoryError:
                pass  # The plain path finds a size that fits.
            except Exception as error:
                self._give_way(in_brief(error))
        outputs = self._plainly(pixels)
        if outputs and not self.is_checked:
            self._check(pixels[: self.size], outputs[: self.size])
        return lambda: outputs

    def _plainly(self, pixels: Sequence[np.ndarray]) -> Outputs:
        results: Outputs = []
        while batch := pixels[len(results) : len(results) + self.size]:
            try:
                with torch.inference_mode():
                    outputs = self.network(_padded(batch, self.size).to(self.device))
            except torch.OutOfMemoryError:
                if self.size == 1:
                    raise
                self.size //= 2
                log.warning("The GPU ran out of memory: going on with batches of %d", self.size)
                continue
            results += zip(*(output[: len(batch)].half().cpu().numpy() for output in outputs), strict=True)
        return results

    def _check(self, pixels: Sequence[np.ndarray], expected: Outputs) -> None:
        if self.enqueue is None:
            return
        try:
            queued = self.enqueue(self.network, pixels, self.size)()
            pairs = zip(chain(*queued), chain(*expected), strict=True)
            if not all(np.array_equal(one, other, equal_nan=True) for one, other in pairs):
                self._give_way("their features differ")
        except Exception as error:
            self._give_way(in_brief(error))
        self.is_checked = True

    def _give_way(self, reason: str) -> None:
        self.enqueue = None
        log.warning("Waiting for the GPU after each batch, since queued batches failed (%s)", reason)
