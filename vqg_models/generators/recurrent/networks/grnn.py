"""Mostafazadeh et al., "Generating Natural Questions About an Image": the image is a GRU's first state."""

from torch import nn

from vqg_models.generators.recurrent.batches import Cues
from vqg_models.generators.recurrent.networks.decoder import Condition, Decoder, Network, Sizes
from vqg_models.generators.recurrent.networks.kernels import Dropout
from vqg_models.generators.recurrent.recipes import Grnn


class GRNN(Network):
    takes_fixed_shapes = True

    def __init__(self, recipe: Grnn, sizes: Sizes) -> None:
        super().__init__(sizes)
        H = recipe.hidden
        self.project = nn.Sequential(Dropout(recipe.dropout), nn.Linear(sizes.image, H), nn.LayerNorm(H), nn.Tanh())
        self.decoder = Decoder(sizes.words, H, recipe.dropout / 2, gru=True)

    def condition(self, cues: Cues) -> Condition:
        return Condition(state=self.project(self.standardised(cues)))
