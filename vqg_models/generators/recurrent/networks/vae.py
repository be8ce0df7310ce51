"""Jain, Zhang and Schwing, "Creativity: Generating Diverse Questions using Variational Autoencoders", section 3."""

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence

from vqg_models.generators.recurrent.batches import Batch, Cues
from vqg_models.generators.recurrent.networks.decoder import Condition, Decoder, Losses, Network, Sizes
from vqg_models.generators.recurrent.networks.kernels import Dropout, lstm


class VAE(Network):
    takes_fixed_shapes = True

    def __init__(self, sizes: Sizes, H: int, M: int, dropout: float, kl_warmup: float, free_bits: float) -> None:
        super().__init__(sizes)
        self.latent, self.kl_warmup, self.free_bits = M, kl_warmup, free_bits
        self.W_I = nn.Sequential(Dropout(dropout), nn.Linear(sizes.image, H), nn.LayerNorm(H))
        # The Q-distribution, figure 4.
        self.W_e = nn.Embedding(sizes.words, H)
        self.encoder = nn.LSTM(H, H)
        self.W_mu, self.W_sigma = nn.Linear(H, M), nn.Linear(H, M)
        # The P-distribution, figure 5: the image, then z, then the start token.
        self.W_z = nn.Linear(M, H)
        self.decoder = Decoder(sizes.words, H)

    def condition(self, cues: Cues) -> Condition:
        """The image alone. Whoever samples supplies z."""
        return Condition(before=self.W_I(self.standardised(cues))[:, None])

    def q(self, image: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The mean and log variance [B, M] of q(z | x, I), from the state after the image and the words."""
        inputs = torch.cat([image.float(), self.W_e(batch.words[:, 1:-1])], 1)
        if batch.has_fixed_shapes:
            states, _ = self.encoder(inputs.transpose(0, 1))
            last_step = (batch.lengths - 1)[None, :, None].expand(1, -1, states.shape[2])
            h_T = states.gather(0, last_step)[0]
        else:
            _, h_T = lstm(self.encoder, pack_padded_sequence(inputs, batch.lengths, batch_first=True))
        return self.W_mu(h_T).float(), self.W_sigma(h_T).float()

    def forward(self, batch: Batch, epochs_done: Tensor | float) -> Losses:
        image = self.condition(batch.cues)[batch.photograph].before
        assert image is not None
        mu, log_variance = self.q(image, batch)
        z = mu + (log_variance / 2).exp() * torch.randn_like(mu)
        before = torch.cat([image.float(), self.W_z(z)[:, None].float()], 1)
        likelihood = self.decoder(Condition(before=before), batch.words, batch.lengths, padded=batch.has_fixed_shapes)
        # Equation 3. With no warm-up and no free bits the penalty is the KL itself.
        kl = ((mu.square() + log_variance.exp() - 1 - log_variance) / 2).sum(0)
        charged = kl.clamp(min=len(mu) * self.free_bits / mu.shape[1]).sum()
        return Losses(likelihood, kl.sum(), self._kl_weight(epochs_done) * charged / batch.tokens, mu)

    def _kl_weight(self, epochs_done: Tensor | float) -> Tensor | float:
        if not self.kl_warmup:
            return 1.0
        share = epochs_done / self.kl_warmup
        return share.clamp(max=1.0) if isinstance(share, Tensor) else min(1.0, share)
