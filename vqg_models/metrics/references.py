"""One photograph's references, prepared once for BLEU, ROUGE-L and CIDEr-D."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from vqg_models.metrics import bleu
from vqg_models.metrics.bleu import ORDERS, Ngrams, cook

SIGMA = 6.0
BETA = 1.2


class DocumentFrequency:
    """CIDEr's weights, from the references of the photographs being scored."""

    def __init__(self, references: Sequence[Iterable[str]]) -> None:
        counts = Counter(ngram for texts in references for ngram in {one for text in texts for one in cook(text)[1]})
        self.unseen = math.log(len(references))
        self.idf = {ngram: self.unseen - math.log(count) for ngram, count in counts.items()}
        self._norms: dict[str, list[float]] = {}

    def inverse_norms(self, sentence: str, ngrams: Ngrams) -> list[float]:
        if (known := self._norms.get(sentence)) is None:
            squares = [0.0] * ORDERS
            for ngram, count in ngrams.items():
                squares[len(ngram) - 1] += (count * self.idf.get(ngram, self.unseen)) ** 2
            known = self._norms[sentence] = [square**-0.5 if square else 0.0 for square in squares]
        return known


class References:
    def __init__(self, texts: Sequence[str], frequency: DocumentFrequency) -> None:
        self.frequency = frequency
        self.lengths = [cook(text)[0] for text in texts]
        # For each n-gram: its highest count, and in each reference its count and its CIDEr weight.
        self.most: dict[tuple[str, ...], int] = {}
        self.uses: dict[tuple[str, ...], list[tuple[int, int, float]]] = {}
        self.positions: list[dict[str, int]] = []  # For each reference, a bit mask of each word's places.
        for number, text in enumerate(texts):
            ngrams = cook(text)[1]
            norms = frequency.inverse_norms(text, ngrams)
            for ngram, count in ngrams.items():
                self.most[ngram] = max(count, self.most.get(ngram, 0))
                weight = count * frequency.idf[ngram] ** 2 * norms[len(ngram) - 1]
                self.uses.setdefault(ngram, []).append((number, count, weight))
            masks: dict[str, int] = {}
            for place, word in enumerate(text.split()):
                masks[word] = masks.get(word, 0) | 1 << place
            self.positions.append(masks)

    def statistics(self, candidate: str) -> list[float]:
        """BLEU's statistics, then the sentence's ROUGE-L and CIDEr-D."""
        if not candidate:
            return [*bleu.silence(self.lengths), 0.0, 0.0]
        length, ngrams = cook(candidate)
        norms = self.frequency.inverse_norms(candidate, ngrams)
        matched, similarity = [0] * ORDERS, [0.0] * len(self.lengths)
        for ngram, count in ngrams.items():
            if most := self.most.get(ngram):
                order = len(ngram) - 1
                matched[order] += min(count, most)
                for number, theirs, weight in self.uses[ngram]:
                    similarity[number] += min(count, theirs) * weight * norms[order]
        cider = sum(
            value * math.exp(-((length - other) ** 2) / (2 * SIGMA**2))
            for value, other in zip(similarity, self.lengths, strict=True)
        )
        rouge = self._rouge_l(candidate.split()) if matched[0] else 0.0
        return [*bleu.statistics(length, self.lengths, matched), rouge, 10 * cider / ORDERS / len(self.lengths)]

    def _rouge_l(self, words: list[str]) -> float:
        precision = recall = 0.0
        for masks, length in zip(self.positions, self.lengths, strict=True):
            row = full = (1 << length) - 1  # Bit-parallel longest common subsequence: each cleared bit is a match.
            for word in words:
                if match := row & masks.get(word, 0):
                    row = ((row + match) | (row - match)) & full
            if common := length - row.bit_count():
                precision, recall = max(precision, common / len(words)), max(recall, common / length)
        return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision)
