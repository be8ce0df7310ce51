"""Where nouns lie in CLIP's space, and how well each fits a photograph."""

import logging
from functools import cache, cached_property, lru_cache

import numpy as np

from vqg_models.array_cache import kept_arrays
from vqg_models.runtime import shared_cache
from vqg_models.selection.nouns import subjects_by_name, usual_tag
from vqg_models.selection.words import ANIMALS
from vqg_models.streams import chunks
from vqg_models.vision.clip import TextTower

log = logging.getLogger(__name__)

PROMPT = "a photo of a {}."


def _product(rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
    return np.einsum("nd,d->n", rows, vector)  # Not BLAS, whose threads would take cores from the backbone.


class NounSpace:
    """The common nouns, which are single tokens to CLIP, are embedded once and kept. Others are embedded on demand."""

    def __init__(self) -> None:
        self.names, vectors = self._common()
        self.row = {name: row for row, name in enumerate(self.names)}
        # What all these sentences share would only favour nouns that fit every photograph.
        self.shared = vectors.mean(0) / np.linalg.norm(vectors.mean(0))
        self.vectors = vectors - np.outer(_product(vectors, self.shared), self.shared)
        subjects = [subjects_by_name()[name] for name in self.names]
        self.centres = {
            subject: self.vectors[[own == {subject} for own in subjects]].mean(0) for subject in set().union(*subjects)
        }
        self.vector = lru_cache(maxsize=1 << 14)(self._vector)
        self.subject = lru_cache(maxsize=1 << 14)(self._subject)

    @cached_property
    def _tower(self) -> TextTower:
        return TextTower()

    def _common(self) -> tuple[list[str], np.ndarray]:
        nouns = sorted(name for name in subjects_by_name() if " " not in name and usual_tag(name) in ("NN", "VB"))
        kept = kept_arrays(shared_cache("nouns"), repr([PROMPT, nouns, sorted(ANIMALS)]), lambda: self._embed(nouns))
        return kept["names"].tolist(), kept["vectors"]

    def _embed(self, nouns: list[str]) -> dict[str, np.ndarray]:
        log.info("Preparing the premise check's nouns, once")
        names = [name for name in nouns if self._tower.length(name) == 1]
        groups = [*chunks(names, 128), *([name] for name in sorted(ANIMALS.difference(names)))]
        vectors = [self._tower.embed(list(map(PROMPT.format, group))) for group in groups]
        return {"names": np.concatenate(groups), "vectors": np.concatenate(vectors)}

    def _vector(self, name: str) -> np.ndarray:
        if name in self.row:
            return self.vectors[self.row[name]]
        (vector,) = self._tower.embed([PROMPT.format(name)])
        return vector - (vector @ self.shared) * self.shared

    def _subject(self, name: str) -> str:
        """Of the subjects that WordNet allows, the one that CLIP takes the name for: a mouse, or a crane."""
        if name in ("person", "animal"):
            return name
        allowed = sorted(subjects_by_name()[name])
        if len(allowed) == 1:
            return allowed[0]
        return min(allowed, key=lambda subject: float(np.linalg.norm(self.vector(name) - self.centres[subject])))

    def view(self, picture: np.ndarray) -> "View":
        return View(self, picture)


class View:
    """One photograph's z-scores. `picture` is its vector in CLIP's space."""

    def __init__(self, space: NounSpace, picture: np.ndarray) -> None:
        self.space, self.picture = space, picture
        similarities = _product(space.vectors, picture)
        self.mean, self.spread = float(similarities.mean()), float(similarities.std()) + 1e-9
        self.scores = (similarities - self.mean) / self.spread
        self.animal, self.runner_up = sorted(ANIMALS, key=lambda name: (-self.z(name), name))[:2]

    def z(self, name: str) -> float:
        if name in self.space.row:
            return float(self.scores[self.space.row[name]])
        return (float(self.space.vector(name) @ self.picture) - self.mean) / self.spread


@cache
def noun_space() -> NounSpace:
    return NounSpace()
