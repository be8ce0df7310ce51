"""The network of the `best` model: an LSTM that is shown the image at every word, going in and coming out."""

from torch import nn

from vqg_models.generators.recurrent.batches import Cues
from vqg_models.generators.recurrent.networks.decoder import Condition, Decoder, Network, Sizes
from vqg_models.generators.recurrent.networks.kernels import Dropout


class GroundedLSTM(Network):
    takes_fixed_shapes = True

    def __init__(self, sizes: Sizes, H: int, dropout: float) -> None:
        super().__init__(sizes)
        self.project = nn.Sequential(Dropout(dropout), nn.Linear(sizes.image, H), nn.LayerNorm(H), Dropout(dropout))
        # With tied embeddings, a shift of the output raises the words that the image suggests, wherever they fit.
        self.shift = nn.Linear(H, H, bias=False)
        nn.init.zeros_(self.shift.weight)
        self.decoder = Decoder(sizes.words, H, dropout, tied=True)

    def condition(self, cues: Cues) -> Condition:
        image = self.project(self.standardised(cues))
        return Condition(added=image, shift=self.shift(image) * 0.1)
