"""The critic at work."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vqg_models.candidates import Candidates
from vqg_models.generators.vlm.language import Language, Tree, load_language
from vqg_models.generators.vlm.prompts import TUNED, instruction
from vqg_models.generators.vlm.reading import question_states
from vqg_models.photograph import Photograph, encoder_folder
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import Worthiest
from vqg_models.judges.heads import Chances, Heads
from vqg_models.streams import chunks
from vqg_models.vision.encoder import Encoder, Features, runnable
from vqg_models.vision.spec import SPEC_FILE, EncoderSpec, tower_spec

TREES_AT_ONCE = 8
MOST_READ = 64  # Of a photograph's candidates, the heaviest. Each costs a pass through the language model.


class Criticism:
    def __init__(
        self, file: Path, folder: Path, runtime: Runtime, least_confidence: float, most_unkind: float, least_worth: float
    ) -> None:
        self.least_confidence, self.most_unkind, self.least_worth = least_confidence, most_unkind, least_worth
        self.heads = heads = Heads.load(file)
        # `starter` leaves the layers that the critic reads as they were published, and so can lend its own.
        self.language: Language = runtime.lent.get(heads.base) or load_language(heads.base, runtime, max(heads.layers))
        self.language.watch(heads.layers)
        own, tower = encoder_folder(folder, "embeddings"), tower_spec(heads.base)
        self.encoder = None
        if not ((own / SPEC_FILE).exists() and EncoderSpec.load(own).weights_sha256 == tower.weights_sha256):
            self.encoder = Encoder(runnable(tower, runtime.device), folder, runtime.graphs, runtime.device, batch_size=1)

    def weigh(self, photographs: Sequence[Photograph], proposed: Sequence[Candidates], request: Request) -> list[Candidates]:
        judged = [own.heaviest(max(MOST_READ, 2 * request.sampler.count)) for own in proposed]
        for rows in chunks((row for row, own in enumerate(judged) if own), TREES_AT_ONCE):
            trees = [self._tree(photographs[row], request) for row in rows]
            states = question_states(self.language, trees, [judged[row].texts for row in rows])
            for row, own in zip(rows, states, strict=True):
                judged[row] = self._judged(judged[row], self.heads.chances(own), request)
        return judged

    def _tree(self, photograph: Photograph, request: Request) -> Tree:
        picture, task = self._embeddings(photograph), instruction(TUNED[request.style], photograph.caption, request.about)
        return self.language.drawn_from.pop((picture.tobytes(), task), None) or self.language.tree(picture, task)

    def _embeddings(self, photograph: Photograph) -> np.ndarray:
        if self.encoder is None:
            return photograph.features("embeddings")
        (features,) = self.encoder.encode([photograph.picture()], lambda picture: picture)
        assert isinstance(features, Features) and features.grid is not None
        return features.grid

    def _judged(self, candidates: Candidates, chances: Chances, request: Request) -> Candidates:
        true = 1 - chances.false
        merits = true * (1 - chances.nonsense)
        is_kept = (merits >= self.least_confidence) & (chances.unkind <= self.most_unkind)
        if isinstance(request.sampler, Worthiest):
            merits = chances.good
            is_kept &= merits >= self.least_worth
        return candidates.judged(true.tolist(), np.where(is_kept, merits, 0).tolist())
