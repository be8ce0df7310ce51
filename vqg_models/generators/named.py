"""Every kind of model, by name."""

from dataclasses import replace
from functools import cache

from vqg_models.generators.chat import CHAT, ChatGenerator
from vqg_models.generators.generator import Generator
from vqg_models.generators.pool import Pool
from vqg_models.generators.recurrent.recipes import Best, Differential, Grnn, Multimodal, Retrieval, Vae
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
    "retrieval": Retrieval(min_count=1),
    "best": Best(hidden=256, dropout=0.3, learning_rate=5e-3, epochs=12, patience=3, averaging=1.0),
    STARTER: Starter(),
    "vlm": Adapted(),
    "ensemble": Pool((("vlm", 0.65), ("best", 0.35))),  # vlm sees what is there, and best knows what people ask.
    "pool": Pool(),
    CHAT: ChatGenerator(),
}


@cache
def all_generators() -> dict[str, Generator]:
    return with_plug_ins(BUILT_IN, "vqg.generators", Generator)
