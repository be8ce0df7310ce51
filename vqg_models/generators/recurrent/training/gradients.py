"""A training step's forward and backward pass."""

from dataclasses import dataclass

import torch
from torch import Tensor

from vqg_models.generators.recurrent.batches import Batch
from vqg_models.generators.recurrent.networks.decoder import Network
from vqg_models.generators.recurrent.training.examples import Draw, Photographs


@dataclass(frozen=True)
class Gradients:
    network: Network
    photographs: Photographs
    device: torch.device
    mixed: bool  # Whether products are in bfloat16.

    def compute(self, draw: Draw, epochs_done: float) -> Tensor:
        """Set each parameter's gradient, and return the batch's summed loss."""
        return self.of_batch(draw.batch(self.photographs, self.device, training=True), epochs_done)

    def of_batch(self, batch: Batch, epochs_done: Tensor | float) -> Tensor:
        may_cache = not batch.has_fixed_shapes  # A CUDA graph cannot share autocast's copies of the weights.
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed, cache_enabled=may_cache):
            losses = self.network(batch, epochs_done)
        self.network.zero_grad()
        (losses.likelihood / batch.tokens + losses.penalty).backward()
        return (losses.likelihood + losses.kl).detach()
