"""Chooses among one photograph's candidate questions by how well each agrees with the rest (minimum Bayes risk)."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from vqg_models.text import stutters
from vqg_models.vocabulary import END, SPECIALS, UNKNOWN

ORDERS = 4
_MIX = np.uint64(0x9E3779B97F4A7C15)

IDF_CAP = 5.5  # An evaluation set of a few hundred photographs can weigh no n-gram above this.
IDF_FLOOR = 1.0
SIGMA = 6.0
UNATTESTED = 0.75  # The merit of a sentence that nobody wrote: most nonsense is among those.
TELLING_IDF = 2.0  # A question without a word this rare loses merit, since it would suit any photograph.
EXPLORE_KEEP = 0.41


def ngrams(words: np.ndarray, orders: int = ORDERS) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each n-gram in the sentences [S, T]: its sentence, its n - 1 and a 64-bit code."""
    is_word = (words >= len(SPECIALS)) | (words == UNKNOWN)
    numbers = words.astype(np.uint64)
    code, parts = numbers, []
    for order in range(orders):
        if order:
            code = code[:, :-1] * _MIX + numbers[:, order:]
        rows, columns = np.nonzero(is_word[:, order:])
        parts.append((rows, np.full(len(rows), order), code[rows, columns]))
    rows, order_of, codes = (np.concatenate(column) for column in zip(*parts, strict=True))
    return rows, order_of, codes


class Attested:
    """Tells which sentences [S, T] are among the given ones, by a 64-bit code that ignores the padding."""

    def __init__(self, words: np.ndarray) -> None:
        self.codes = np.sort(self._codes(words))

    @staticmethod
    def _codes(words: np.ndarray) -> np.ndarray:
        powers = np.full(words.shape[1], _MIX).cumprod()
        return np.einsum("st,t->s", words, powers, dtype=np.uint64, casting="unsafe")

    def __call__(self, words: np.ndarray) -> np.ndarray:
        codes = self._codes(words)
        return self.codes.take(np.searchsorted(self.codes, codes), mode="clip") == codes


@dataclass(frozen=True)
class Rarity:
    """Inverse document frequencies of n-grams, a document being one photograph's questions."""

    codes: np.ndarray  # Sorted. An n-gram that is not here is as rare as can be.
    idf: np.ndarray

    @staticmethod
    def measure(words: np.ndarray, document: np.ndarray) -> "Rarity":
        rows, _, codes = ngrams(words[:, : int((words != 0).sum(1).max())])
        distinct, code = np.unique(codes, return_inverse=True)
        pairs = np.unique(document[rows].astype(np.int64) * len(distinct) + code)
        idf = np.log(len(np.unique(document)) / np.bincount(pairs % len(distinct))).astype(np.float32)
        return Rarity(distinct[idf < IDF_CAP], idf[idf < IDF_CAP])

    def of(self, codes: np.ndarray) -> np.ndarray:
        if not len(self.codes):
            return np.full(len(codes), IDF_CAP, np.float32)
        place = np.searchsorted(self.codes, codes).clip(max=len(self.codes) - 1)
        return np.where(self.codes[place] == codes, self.idf[place], IDF_CAP)


class Pool:
    """Distinct candidates [C, T], each with its weight as a guess at what people would ask."""

    def __init__(self, words: np.ndarray, weights: np.ndarray, rarity: Rarity, attested: Attested | None) -> None:
        words = np.ascontiguousarray(words[:, : int((words != 0).sum(1).max())])
        _, first, which = np.unique(words.view(f"V{words.strides[0]}")[:, 0], return_index=True, return_inverse=True)
        self.words, self.weights = words[first], np.bincount(which, weights / weights.sum()).astype(np.float32)
        self.usable = (self.words == END).any(1) & ~(self.words == UNKNOWN).any(1)
        ordered = np.sort(self.words, 1)
        for row in np.flatnonzero(((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] > 0)).any(1)):
            self.usable[row] &= not _repeats(self.words[row][self.words[row] > 0].tolist(), rarity)
        rows, orders, codes = ngrams(self.words)
        distinct, column = np.unique(codes, return_inverse=True)
        self.rows, self.orders, self.column = rows, orders, column
        self.idf = rarity.of(distinct)[column]
        self.lengths = np.bincount(rows[orders == 0], minlength=len(self.words))
        rarest = np.zeros(len(self.words), np.float32)
        np.maximum.at(rarest, rows[orders == 0], self.idf[orders == 0].clip(max=TELLING_IDF))
        self.merit = (rarest + IDF_FLOOR) * (np.where(attested(self.words), 1, UNATTESTED) if attested else 1)

    def _vectors(self, orders: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Sparse tf-idf rows, whose products are cosines averaged over the n-gram orders, as in CIDEr."""
        kept = self.orders < orders
        rows, values = self.rows[kept], self.idf[kept] + IDF_FLOOR
        group = rows * orders + self.orders[kept]
        return rows, self.column[kept], values / np.sqrt(np.bincount(group, values**2) * orders)[group]

    def _similarity(self, orders: int) -> np.ndarray:
        """[C, C]"""
        rows, column, values = self._vectors(orders)
        shared = np.bincount(column) > 1  # Only these can join two candidates.
        matrix = np.zeros((len(self.words), int(shared.sum())), np.float32)
        matrix[rows[shared[column]], (np.cumsum(shared) - 1)[column[shared[column]]]] = values[shared[column]]
        similarity = (torch.from_numpy(matrix) @ torch.from_numpy(matrix).T).numpy()
        np.fill_diagonal(similarity, np.minimum(self.lengths, orders) / orders)
        return similarity

    def agreement(self) -> np.ndarray:
        """[C]: each candidate's expected CIDEr, were the pool its references. Linear in the pool's size."""
        rows, column, values = self._vectors(ORDERS)
        expected = np.bincount(column, values * self.weights[rows])
        score = np.bincount(rows, values * expected[column], len(self.words))
        gap = self.lengths[:, None] - np.arange(self.lengths.max() + 1)
        return score * (np.exp(-(gap**2) / (2 * SIGMA**2)) * np.bincount(self.lengths, self.weights)).sum(1)

    def diverse(self, count: int) -> np.ndarray:
        """The consensus, then by maximal marginal relevance: each next question covers most of what is still
        uncovered in the pool, less a charge for resembling one already chosen."""
        if not self.usable.any():
            return self.words[:0]
        chosen = [int(np.where(self.usable, self.agreement() * self.merit, -1).argmax())]
        if count > 1:
            similarity = self._similarity(2)
            covered, free = similarity[chosen[0]].copy(), self.usable.copy()
            free[chosen] = False
            while len(chosen) < count and free.any():
                gain = (np.maximum(similarity - covered, 0) * self.weights).sum(1) * self.merit
                chosen.append(int(np.where(free, gain * (1 - covered), -1).argmax()))
                free[chosen[-1]] = False
                covered = np.minimum(np.maximum(covered, similarity[chosen[-1]]), 1)
        return self.words[chosen]

    def explore(self, count: int) -> np.ndarray:
        """The candidates that agree best, in turn and then round again, since the rest are where the nonsense lies."""
        if not self.usable.any():
            return self.words[:0]
        ranked = np.argsort(-self.agreement(), kind="stable")
        return self.words[np.resize(ranked[self.usable[ranked]][: math.ceil(EXPLORE_KEEP * count)], count)]


def _repeats(words: list[int], rarity: Rarity) -> bool:
    """A stutter, or a telling word used twice, as in "is the dog a dog"."""
    twice = np.array([word for word in set(words) if words.count(word) > 1], np.uint64)
    return stutters(words) or bool((rarity.of(twice) > 1).any())
