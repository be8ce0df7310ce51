"""One photograph's C distinct candidates, and how far they agree with each other by CIDEr's measure."""

import numpy as np
from scipy.sparse import csr_array

from vqg_models.candidates import Candidates
from vqg_models.selection.wording import ORDERS, Wording, ngrams
from vqg_models.text import stutters
from vqg_models.vocabulary import END, PAD, UNKNOWN

SHORT = 10  # Words, with the end.


class Agreement:
    def __init__(
        self, candidates: Candidates, wording: Wording, phrase: int, idf_floor: float, length_sigma: float
    ) -> None:
        self.wording, self.idf_floor, self.length_sigma = wording, idf_floor, length_sigma
        words, weights = wording.numbered(candidates.questions), np.array(candidates.weights)
        as_bytes = words.view(f"V{words.strides[0]}")[:, 0]
        _, first, which = np.unique(as_bytes, return_index=True, return_inverse=True)
        self.words, self.weights = words[first], np.bincount(which, weights / weights.sum()).astype(np.float32)
        distinct = candidates.take(first.tolist())
        self.questions, self.merits = distinct.questions, np.array(distinct.merits or np.ones(len(distinct)))
        self.candidates = Candidates(self.questions, self.weights.tolist())
        self.usable = self._usable(phrase)
        # From here, an entry for each n-gram of each candidate.
        self.rows, self.orders, codes = ngrams(self.words)
        different, self.columns = np.unique(codes, return_inverse=True)
        self.idf = wording.idf_of(self.words, different, self.columns)
        self.lengths = np.bincount(self.rows[self.orders == 0], minlength=len(self.words))

    def _usable(self, phrase: int) -> np.ndarray:
        """[C]: finished, with no unknown word, made of phrases that people have used, and not repeating itself."""
        usable = (self.words[:, 1:] == END).any(1) & ~(self.words == UNKNOWN).any(1)
        usable &= self.wording.is_fluent(self.words, phrase)
        ordered = np.sort(self.words, 1)
        has_a_word_twice = ((ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != PAD)).any(1)
        for row in np.flatnonzero(has_a_word_twice & usable):
            usable[row] = not self._repeats([word for word in self.words[row].tolist() if word != PAD])
        return usable

    def _repeats(self, words: list[int]) -> bool:
        """A stutter, or a telling word used twice, as in "is the dog a dog". A long sentence has room for that."""
        if len(words) > SHORT and not self.wording.training:
            return stutters(words)
        twice = np.array([word for word in set(words) if words.count(word) > 1], np.uint64)
        return stutters(words) or not self.wording.is_common(twice).all()

    def _tf_idf(self, orders: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows, columns and values, whose products are cosines averaged over the n-gram orders, as in CIDEr."""
        kept = self.orders < orders
        rows, values = self.rows[kept], self.idf[kept] + self.idf_floor
        group = rows * orders + self.orders[kept]
        norms = np.sqrt(np.bincount(group, values**2) * orders)
        return rows, self.columns[kept], values / norms[group]

    def highest_idf(self) -> np.ndarray:
        """[C]: that of each candidate's rarest word."""
        highest, is_word = np.zeros(len(self.words), np.float32), self.orders == 0
        np.maximum.at(highest, self.rows[is_word], self.idf[is_word])
        return highest

    def similarity(self, orders: int = 2) -> np.ndarray:
        """[C, C]"""
        rows, columns, values = self._tf_idf(orders)
        _, once = np.unique(columns * len(self.words) + rows, return_index=True)
        shape = (len(self.words), columns.max() + 1)
        vectors = csr_array((values[once].astype(np.float32), (rows[once], columns[once])), shape)
        similarity = (vectors @ vectors.T).toarray()
        np.fill_diagonal(similarity, np.minimum(self.lengths, orders) / orders)
        return similarity

    def expected_cider(self) -> np.ndarray:
        """[C]: were all the candidates each one's references. Linear in their number."""
        rows, columns, values = self._tf_idf(ORDERS)
        expected = np.bincount(columns, values * self.weights[rows])
        cosine = np.bincount(rows, values * expected[columns], len(self.words))
        gap = self.lengths[:, None] - np.arange(self.lengths.max() + 1)
        penalty = np.exp(-(gap**2) / (2 * self.length_sigma**2))
        return cosine * (penalty * np.bincount(self.lengths, self.weights)).sum(1)
