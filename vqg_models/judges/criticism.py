"""The critic at work: questions about photographs in, and their chances out."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vqg_models.generators.vlm.language import Language, Tree, load_language
from vqg_models.generators.vlm.prompts import TUNED, instruction
from vqg_models.generators.vlm.reading import question_states
from vqg_models.judges.heads import Chances, Heads
from vqg_models.photograph import Photograph, encoder_folder
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.streams import chunks
from vqg_models.vision.encoder import Encoder, Features, runnable
from vqg_models.vision.spec import SPEC_FILE, EncoderSpec, tower_spec

TREES_AT_ONCE = 8


class Criticism:
    def __init__(self, file: Path, folder: Path, runtime: Runtime) -> None:
        self.heads = heads = Heads.load(file)
        # `starter` leaves the layers that the critic reads as they were published, and so can lend its own.
        lent = runtime.lent.pop(heads.base, None)
        self.language: Language = lent or load_language(heads.base, runtime, heads.layer)
        self.language.watch(heads.layer)
        own, tower = encoder_folder(folder, "embeddings"), tower_spec(heads.base)
        self.encoder = None  # Needed only by a model that does not itself look through this tower.
        if not ((own / SPEC_FILE).exists() and EncoderSpec.load(own).weights_sha256 == tower.weights_sha256):
            spec = runnable(tower, runtime.device)
            self.encoder = Encoder(spec, folder, runtime.graphs, runtime.device, batch_size=1)

    def chances(self, asked: Sequence[tuple[Photograph, list[str]]], request: Request) -> list[Chances]:
        chances = list[Chances]()
        for batch in chunks(asked, TREES_AT_ONCE):
            trees = [self._tree(photograph, request) for photograph, _ in batch]
            chances += map(self.heads.chances, question_states(self.language, trees, [texts for _, texts in batch]))
        return chances

    def _tree(self, photograph: Photograph, request: Request) -> Tree:
        task = instruction(TUNED[request.style], photograph.caption, request.about)
        tree = self.language.tree(self._embeddings(photograph), task)
        return self.language.drawn_from.pop(tree.prompt, tree)

    def _embeddings(self, photograph: Photograph) -> np.ndarray:
        if self.encoder is None:
            return photograph.features("embeddings")
        (features,) = self.encoder.encode([photograph.picture()], lambda picture: picture)
        assert isinstance(features, Features) and features.grid is not None
        return features.grid
