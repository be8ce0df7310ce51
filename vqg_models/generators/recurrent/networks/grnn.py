"""Mostafazadeh et al., "Generating Natural Questions About an Image": the image is a GRU's first state."""

from torch import nn

from vqg_models.generators.recurrent.batches import Cues
from vqg_models.generators.recurrent.networks.decoder import Condition, Decoder, Network, Sizes
from vqg_models.generators.recurrent.networks.kernels import Dropout


class GRNN(Network):
    takes_fixed_shapes = True

    def __init__(self, sizes: Sizes, H: int, dropout: float) -> None:
        super().__init__(sizes)
        self.project = nn.Sequential(Dropout(dropout), nn.Linear(sizes.image, H), nn.LayerNorm(H), nn.Tanh())
        self.decoder = Decoder(sizes.words, H, dropout / 2, gru=True)

    def condition(self, cues: Cues) -> Condition:
        return Condition(state=self.project(self.standardised(cues)))
