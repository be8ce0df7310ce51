"""Starts a network from another's weights, for fine-tuning."""

import torch

from vqg_models.generators.recurrent.networks.decoder import Network
from vqg_models.vocabulary import UNKNOWN


@torch.no_grad()
def transfer(parent: Network, child: Network) -> None:
    """The child's vocabulary extends the parent's. Each new word starts out near the unknown word, but unlikely."""
    theirs = parent.state_dict()
    for name, tensor in child.state_dict().items():
        known = theirs[name]
        if tensor.shape == known.shape:
            tensor.copy_(known)
            continue
        tensor[: len(known)] = known
        new = tensor[len(known) :]
        if known.ndim == 1:
            new.fill_(known.min())
        else:
            new.copy_(known[UNKNOWN] / 2 + torch.randn_like(new) * known.std() / 2)
