"""Every model by name: its network, how it is trained and how it is sampled."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Recipe:
    network: str
    samplers: tuple[str, ...] = ("greedy",)
    cues: tuple[str, ...] = ("image",)  # Among image, grid, caption, tags and place.
    mixture: str | None = None
    hidden: int = 512  # H, and E too.
    latent: int = 20  # M
    dropout: float = 0.5
    min_count: int = 2
    styled: bool = True  # Whether the start token tells VQA's manner from VQG's.
    retrieves: bool = False  # Whether the training questions go with the model.

    optimizer: str = "adam"
    learning_rate: float = 2e-3
    weight_decay: float = 0.0
    halve_every: int = 5
    batch_size: int = 128
    epochs: int = 30
    patience: int = 2
    max_steps: int | None = None
    precision: str = "auto"
    averaging: float = 0.0  # Span of the running average of the weights, in epochs.
    by_photograph: bool = False  # Whether a photograph's questions share a batch.

    kl_warmup: float = 0.0
    free_bits: float = 0.0
    gamma: float = 0.0
    margin: float = 0.2
    random_exemplars: bool = False
    learns_captions: bool = False
    borrows: float = 0.0  # Share of the questions without a photograph that get a similar one.

    @property
    def reads_captions(self) -> bool:
        return "caption" in self.cues or "tags" in self.cues


LATENT_SCHEMES = ("N1-100", "N1-500", "U10-100", "U10-500", "U20-100", "U20-500")

_MDN = Recipe(
    "mdn",
    cues=("image", "caption"),
    mixture="joint",
    optimizer="rmsprop",
    learning_rate=3e-3,
    weight_decay=0.1,
    halve_every=3,
    averaging=0.5,
    batch_size=100,
    by_photograph=True,
    gamma=0.001,
)

RECIPES = {
    "vae": Recipe("vae", LATENT_SCHEMES, min_count=1, styled=False, weight_decay=0.1, averaging=0.5),
    "mdn-joint": _MDN,
    "mdn-hadamard": replace(_MDN, mixture="hadamard"),
    "mdn-addition": replace(_MDN, mixture="addition"),
    "mdn-attention": replace(_MDN, cues=("grid", "caption"), mixture="attention"),
    "mdn-joint-no-triplet": replace(_MDN, gamma=0.0),
    "mdn-joint-random": replace(_MDN, random_exemplars=True),
    "image-only": replace(_MDN, samplers=("greedy", "max", "sample"), cues=("image",), mixture=None, gamma=0.0),
    "caption-only": replace(_MDN, cues=("caption",), mixture=None, gamma=0.0),
    "diff-image": replace(_MDN, cues=("image",), mixture=None),
    "tag-hadamard": replace(_MDN, cues=("image", "tags"), mixture="hadamard"),
    "place-joint": replace(_MDN, cues=("image", "place")),
    "grnn": Recipe("grnn", ("beam-8",), hidden=500, min_count=3, weight_decay=0.1, halve_every=3, averaging=0.5),
    "retrieval": Recipe("none", ("consensus",), min_count=1, retrieves=True),
    "best": Recipe(
        "grounded",
        ("consensus", "diverse-5", "explore-500"),
        hidden=256,
        dropout=0.3,
        retrieves=True,
        learning_rate=5e-3,
        halve_every=3,
        epochs=12,
        weight_decay=0.1,
        patience=3,
        averaging=1.0,
        learns_captions=True,
        borrows=0.5,
    ),
}

# Writes the captions that caption-reading models get where a photograph has none.
CAPTIONER = Recipe(
    "grounded",
    hidden=256,
    dropout=0.3,
    styled=False,
    learning_rate=4e-3,
    weight_decay=0.1,
    halve_every=3,
    averaging=1.0,
)
