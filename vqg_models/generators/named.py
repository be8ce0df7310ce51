"""Every model by name."""

from dataclasses import replace
from functools import cache

from vqg_models.errors import unknown
from vqg_models.generators.generator import Generator
from vqg_models.generators.pool import Ensemble
from vqg_models.generators.recurrent.recipes import CAPTIONER, Best, Captioner, Differential, Grnn, Multimodal, Vae
from vqg_models.generators.retrieval import Retrieval
from vqg_models.generators.vlm.recipes import STARTER, Adapted, Starter
from vqg_models.parts import with_plug_ins

_NO_TRIPLET = Multimodal(optimizer="rmsprop", learning_rate=3e-3, batch_size=100, by_photograph=True)
_MDN = Differential(**vars(_NO_TRIPLET))

BUILT_IN: dict[str, Generator] = {
    "vae": Vae(min_count=1, halve_every=5),
    "mdn-joint": _MDN,
    "mdn-hadamard": replace(_MDN, mixture="hadamard"),
    "mdn-addition": replace(_MDN, mixture="addition"),
    "mdn-attention": replace(_MDN, cues=("grid", "caption"), mixture="attention"),
    "mdn-joint-no-triplet": _NO_TRIPLET,
    "mdn-joint-random": replace(_MDN, random_exemplars=True),
    "image-only": replace(_NO_TRIPLET, cues=("image",), mixture=None),
    "caption-only": replace(_NO_TRIPLET, cues=("caption",), mixture=None),
    "diff-image": replace(_MDN, cues=("image",), mixture=None),
    "tag-hadamard": replace(_MDN, cues=("image", "tags"), mixture="hadamard"),
    "place-joint": replace(_MDN, cues=("image", "place")),
    "grnn": Grnn(hidden=500, min_count=3),
    "retrieval": Retrieval(),
    "best": Best(hidden=256, dropout=0.3, learning_rate=5e-3, epochs=12, patience=3, averaging=1.0),
    STARTER: Starter(),
    "vlm": Adapted(),
    "ensemble": Ensemble(),
}


@cache
def all_generators() -> dict[str, Generator]:
    return with_plug_ins(BUILT_IN, "vqg.generators", Generator)


def generator_named(name: str) -> Generator:
    if name not in all_generators():
        raise unknown("model", name, all_generators())
    return all_generators()[name]


def stored_generator(name: str) -> Generator:
    """As `generator_named`, but also for one that exists only as a part of others."""
    return Captioner() if name == CAPTIONER else generator_named(name)
