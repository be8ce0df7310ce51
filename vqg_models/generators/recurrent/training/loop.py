"""The one training loop."""

import copy
import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from vqg_models.cuda_graphs import capture
from vqg_models.devices import has_bfloat16
from vqg_models.generators.checkpoints import copied, resume_checkpoint, save_checkpoint
from vqg_models.generators.recurrent.batches import Sentences
from vqg_models.generators.recurrent.networks.decoder import Network
from vqg_models.generators.recurrent.settings import Recurrent
from vqg_models.generators.recurrent.training.examples import Photographs, draws, shuffled
from vqg_models.generators.recurrent.training.fixed_shapes import CapturedGradients
from vqg_models.generators.recurrent.training.gradients import Gradients
from vqg_models.generators.training import Epoch, check_finite, has_stalled

ACTIVE_VARIANCE = 0.01
# RMSProp is Adam without momentum. This form is fused, and its first steps are not ten times too long.
BETAS = {"adam": (0.9, 0.999), "rmsprop": (0.0, 0.99)}


class Trainer:
    """Losses are in nats a token. Each epoch seeds itself, so a resumed run repeats an unbroken one."""

    def __init__(
        self, network: Network, recipe: Recurrent, photographs: Photographs, seed: int, device: torch.device
    ) -> None:
        self.network, self.recipe, self.seed, self.device = network.to(device), recipe, seed, device
        self.photographs = photographs.resident_on(device)
        self.judged = _copy_of(network)  # The running average, which is validated and kept.
        self.best: dict[str, Tensor] = {}
        self.history: list[Epoch] = []
        self.mixed = recipe.precision == "auto" and has_bfloat16(device)
        plain = Gradients(network, self.photographs, device, mixed=self.mixed)
        self.gradients: Gradients | CapturedGradients = plain
        if device.type == "cuda" and network.takes_fixed_shapes:
            self.gradients = CapturedGradients(plain, recipe.batch_size, capture)
        betas = BETAS[recipe.optimizer]
        self.optimizer = torch.optim.AdamW(
            network.parameters(), betas=betas, weight_decay=recipe.weight_decay, fused=True
        )

    def fit(
        self, train: Sentences, val: Sentences, checkpoint: Path | None, observe: Callable[[Network, Epoch], None]
    ) -> list[Epoch]:
        """Train until validation stops improving, and leave the best weights in the network."""
        if checkpoint:
            self._resume(checkpoint)
        while not self._finished():
            epoch = {"epoch": len(self.history) + 1} | self.train_epoch(train, len(self.history)) | self.validate(val)
            check_finite(epoch, self.recipe.learning_rate)
            if all(epoch["val_loss"] < earlier["val_loss"] for earlier in self._comparable()):
                self.best = copied(self.judged.state_dict())
            observe(self.judged, epoch)
            self.history.append(epoch)
            if checkpoint:
                self._save(checkpoint)
        self.network.load_state_dict(self.best)
        self.network.zero_grad()
        self.network.eval()
        return self.history

    @property
    def best_epoch(self) -> Epoch:
        return min(self._comparable() or self.history[-1:], key=lambda epoch: epoch["val_loss"])

    def _comparable(self) -> list[Epoch]:
        return [epoch for epoch in self.history if epoch["epoch"] >= self.recipe.kl_warmup]

    def _finished(self) -> bool:
        losses = [epoch["val_loss"] for epoch in self._comparable()]
        return has_stalled(losses, self.recipe.patience) or len(self.history) >= self.recipe.epochs

    def train_epoch(self, train: Sentences, done: int) -> Epoch:
        recipe = self.recipe
        torch.manual_seed(self.seed * 100_003 + done + 1)
        rate = recipe.learning_rate * 0.5 ** (done // recipe.halve_every)
        self.optimizer.param_groups[0]["lr"] = rate
        order = shuffled(train, recipe.by_photograph)
        if recipe.max_steps:
            order = order[: recipe.max_steps * recipe.batch_size]
        steps = math.ceil(len(order) / recipe.batch_size)
        total, tokens = torch.zeros((), device=self.device), 0
        self.network.train()
        for step, draw in enumerate(draws(train, order, recipe.batch_size, self.photographs.exemplars)):
            total += self.gradients.compute(draw, done + step / steps)
            self.optimizer.step()
            tokens += int(draw.lengths.sum())
            steady, early = 1 / (recipe.averaging * steps), 4 / (done * steps + step + 1)
            self._average(min(1.0, max(steady, early)))
            if step % 100 == 99 and not total.isfinite():  # Reading it waits for the GPU, so it is done seldom.
                break
        return {"train_loss": total.item() / tokens, "learning_rate": rate}

    def _average(self, share: float) -> None:
        """Move the judged weights this share of the way to the present ones."""
        get_ema_multi_avg_fn(1 - share)(_floats(self.judged), _floats(self.network), None)

    @torch.no_grad()
    def validate(self, val: Sentences) -> Epoch:
        torch.manual_seed(self.seed)
        self.judged.eval()
        likelihood, kl, tokens, means = 0.0, 0.0, 0, []
        for draw in draws(val, torch.arange(len(val)), 256, exemplars=None):
            losses = self.judged(draw.batch(self.photographs, self.device, training=False), math.inf)
            likelihood, kl = likelihood + float(losses.likelihood), kl + float(losses.kl)
            tokens += int(draw.lengths.sum())
            if losses.mu is not None:
                means.append(losses.mu)
        epoch = {"val_loss": (likelihood + kl) / tokens}
        if means:
            active = torch.cat(means).var(0, correction=0) > ACTIVE_VARIANCE
            epoch |= {"kl": kl / len(val), "active_units": int(active.sum())}
        return epoch

    def _save(self, path: Path) -> None:
        groups = {"network": self.network.state_dict(), "judged": self.judged.state_dict(), "best": self.best}
        save_checkpoint(path, groups, self.optimizer, self.history)

    def _resume(self, path: Path) -> None:
        groups, self.history = resume_checkpoint(path, self.optimizer)
        if groups:
            self.network.load_state_dict(groups["network"])
            self.judged.load_state_dict(groups["judged"])
            self.best = groups["best"]


def _copy_of(network: Network) -> Network:
    twin = copy.deepcopy(network)
    for module in twin.modules():
        if isinstance(module, nn.RNNBase):
            module.flatten_parameters()  # Copying parts the weights that cuDNN wants in one block.
    return twin


def _floats(network: Network) -> list[Tensor]:
    return [tensor for tensor in (*network.parameters(), *network.buffers()) if tensor.is_floating_point()]
