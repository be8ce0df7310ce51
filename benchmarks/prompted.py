"""`python -m benchmarks.prompted FOLDER -n 5`: the rival, which is `starter`'s base model prompted plainly.

It writes a JSON line a photograph, for `systems.NAME=FILE`. The first question is greedy, and the rest are samples.
Each is the model's first sentence, whatever that is. Only the arithmetic is shared with the product, to save time.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vqg_models.generators.vlm.sampling import Drawn, Growth, Sample, draw
from vqg_models.generators.vlm.settings import Drawing
from vqg_models.questioner import Questioner
from vqg_models.streams import chunks
from vqg_models.untrained import untrained_folder
from vqg_models.vision.folders import pictures_in

PROMPT = "Ask a natural question."
DRAWING = Drawing(min_p=0, max_tokens=24)


class FirstSentence(Growth):
    def _extend(self, sample: Sample, token: int, copies: int, log_probability: float) -> None:
        tokens = [*self.tree.said(sample.node), token]
        text = self.language.tokenizer.decode(tokens).strip()
        if token in self.language.end or text.endswith(("?", ".")) or len(tokens) == DRAWING.max_tokens:
            self.finished.append(Drawn(text, copies, 0))
        else:
            self.growing.append(Sample(self.tree.grow(sample.node, token), copies, 1))

    def advance(self, tokens: np.ndarray, log_probabilities: np.ndarray) -> None:
        super().advance(tokens[:, : self.drawing.top_k], log_probabilities[:, : self.drawing.top_k])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-n", type=int, default=1)
    arguments, random = parser.parse_args(), np.random.default_rng(0)
    questioner: Any = Questioner(untrained_folder("starter"))
    language, encoder = questioner.model.proposer.language, questioner.encoders["embeddings"]
    drawings = [replace(DRAWING, samples=1, top_k=1)]
    if arguments.n > 1:
        drawings.append(replace(DRAWING, samples=arguments.n - 1))
    for paths in chunks(pictures_in([arguments.folder]), 16):
        growths = [
            FirstSentence(language, language.tree(features.grid, PROMPT), {"": 1.0}, drawing, random)
            for features in encoder.encode(paths, lambda path: path)
            for drawing in drawings
        ]
        for path, own in zip(paths, chunks(draw(language, growths, DRAWING), len(drawings)), strict=True):
            questions = [drawn.text for group in own for drawn in group]
            print(json.dumps({"image": str(path), "questions": questions}), flush=True)


if __name__ == "__main__":
    main()
