"""What a generator knows of how people word their questions: which n-grams are rare, and which sentences are new.

Sentences are rows of word numbers [S, T], ended by END and filled with PAD.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from vqg_models.candidates import Question
from vqg_models.vocabulary import END, PAD, SPECIALS, UNKNOWN, Vocabulary

ORDERS = 4
IDF_CAP = 5.5  # An evaluation set of a few hundred photographs can weigh no n-gram above this.
_MIX = np.uint64(0x9E3779B97F4A7C15)


def ngrams(words: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each n-gram in the sentences: its sentence, its n - 1 and a 64-bit code."""
    is_word = (words >= len(SPECIALS)) | (words == UNKNOWN)
    numbers = words.astype(np.uint64)
    code, parts = numbers, []
    for order in range(ORDERS):
        if order:
            code = code[:, :-1] * _MIX + numbers[:, order:]
        rows, columns = np.nonzero(is_word[:, order:])
        parts.append((rows, np.full(len(rows), order), code[rows, columns]))
    rows, order_of, codes = (np.concatenate(column) for column in zip(*parts, strict=True))
    return rows, order_of, codes


def sentence_codes(words: np.ndarray) -> np.ndarray:
    """[S]: a 64-bit code that ignores the padding."""
    powers = np.full(words.shape[1], _MIX).cumprod()
    return np.einsum("st,t->s", words, powers, dtype=np.uint64, casting="unsafe")


@dataclass(frozen=True)
class Idf:
    """Inverse document frequencies of n-grams, a document being one photograph's questions."""

    # Sorted. An n-gram that is not here is as rare as can be.
    codes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))
    idf: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))

    @staticmethod
    def measure(words: np.ndarray, document: np.ndarray) -> "Idf":
        longest = int((words != PAD).sum(1).max())
        rows, _, codes = ngrams(words[:, :longest])
        distinct, code = np.unique(codes, return_inverse=True)
        pairs = np.unique(document[rows].astype(np.int64) * len(distinct) + code)
        idf = np.log(len(np.unique(document)) / np.bincount(pairs % len(distinct))).astype(np.float32)
        common = idf < IDF_CAP
        return Idf(distinct[common], idf[common])

    def of(self, codes: np.ndarray) -> np.ndarray:
        if not len(self.codes):
            return np.full(len(codes), IDF_CAP, np.float32)
        place = np.searchsorted(self.codes, codes).clip(max=len(self.codes) - 1)
        return np.where(self.codes[place] == codes, self.idf[place], IDF_CAP)


@dataclass(frozen=True)
class Wording:
    """By default nothing is known: all n-grams weigh the same, and no sentence counts as new."""

    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    idf: Idf = field(default_factory=Idf)
    training_codes: np.ndarray | None = None  # The sorted `sentence_codes` of the training questions.

    def numbered(self, questions: Sequence[Question]) -> np.ndarray:
        """Words outside the vocabulary get the numbers after it, which hold for these questions alone."""
        known = self.vocabulary.number
        tokens = [token for question in questions for token in question.tokens]
        number = {token: known.get(token, 0) for token in set(tokens)}
        strangers = sorted(token for token in number if token not in known)
        number |= {token: place for place, token in enumerate(strangers, len(known))}
        lengths = np.array([len(question.tokens) for question in questions])
        words = np.full((len(questions), lengths.max() + 1), PAD, np.int32)
        words[np.arange(words.shape[1]) < lengths[:, None]] = [number[token] for token in tokens]
        words[np.arange(len(words)), lengths] = [END if question.is_finished else PAD for question in questions]
        return words

    def is_novel(self, words: np.ndarray) -> np.ndarray:
        if self.training_codes is None:
            return np.zeros(len(words), bool)
        codes = sentence_codes(words)
        return self.training_codes.take(np.searchsorted(self.training_codes, codes), mode="clip") != codes
