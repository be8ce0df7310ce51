"""What a generator knows of how people word their questions: which n-grams are rare, and which sentences are new.

Sentences are rows of word numbers [S, T], ended by END and filled with PAD.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from vqg_models.question import Question
from vqg_models.selection.words import AUXILIARIES, DETERMINERS
from vqg_models.vocabulary import END, PAD, SPECIALS, UNK, UNKNOWN, Vocabulary

ORDERS = 4
IDF_CAP = 5.5  # An evaluation set of a few hundred photographs can weigh no n-gram above this.
COMMON_IDF = 1.0  # A word such as "the" is below this.
PLAIN_IDF = 3.0  # For any other word, where none was measured.
COMMON_WORDS = sorted(DETERMINERS | AUXILIARIES | {"what", "it", "in", "on", "to"})
_MIX = np.uint64(0x9E3779B97F4A7C15)


def _is_word(words: np.ndarray) -> np.ndarray:
    return (words >= len(SPECIALS)) | (words == UNKNOWN)


def ngrams(words: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each n-gram in the sentences: its sentence, its n - 1 and a 64-bit code."""
    is_word = _is_word(words)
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


class TrainingQuestions:
    def __init__(self, words: np.ndarray) -> None:
        self.words = words[:, : int((words != PAD).sum(1).max())]
        self.sentences = np.sort(sentence_codes(self.words))
        self.phrases = cache(lambda size: np.unique(_phrases(self.words, size)))

    def have(self, words: np.ndarray) -> np.ndarray:
        """[S]: whether each sentence is among them."""
        return _is_among(sentence_codes(words), self.sentences)

    def have_each_phrase(self, words: np.ndarray, size: int) -> np.ndarray:
        """[S]: whether they have every run of `size` tokens in a sentence, its start and its end included."""
        return (_is_among(_phrases(words, size), self.phrases(size)) | (words == PAD)).all(1)


def _phrases(words: np.ndarray, size: int) -> np.ndarray:
    """[S, T]: a code for the `size` tokens that end at each place."""
    padded = np.pad(words, ((0, 0), (size - 1, 0))).astype(np.uint64)
    codes = np.zeros(words.shape, np.uint64)
    for offset in range(size):
        codes = codes * _MIX + padded[:, offset : offset + words.shape[1]]
    return codes


def _is_among(codes: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    return ordered.take(np.searchsorted(ordered, codes), mode="clip") == codes


@dataclass(frozen=True)
class Wording:
    """With no training questions, common words weigh little and the rest alike, and no sentence counts as new."""

    vocabulary: Vocabulary = field(default_factory=lambda: Vocabulary(COMMON_WORDS))
    idf: Idf | None = None
    training: TrainingQuestions | None = None

    def idf_of(self, words: np.ndarray, distinct: np.ndarray, place: np.ndarray) -> np.ndarray:
        """For each n-gram of the sentences, in the order of `ngrams`. Its code is at its `place` in `distinct`."""
        if self.idf is not None:
            return self.idf.of(distinct)[place]
        of_word = np.where(words < len(self.vocabulary), COMMON_IDF / 2, PLAIN_IDF)
        sums = np.pad(of_word.cumsum(1), ((0, 0), (1, 0)))
        parts = []
        for order in range(ORDERS):
            rows, starts = np.nonzero(_is_word(words)[:, order:])
            parts.append(sums[rows, starts + order + 1] - sums[rows, starts])
        return np.concatenate(parts).clip(max=IDF_CAP)

    def is_common(self, words: np.ndarray) -> np.ndarray:
        """For word numbers [n]."""
        if self.idf is None:
            return words < len(self.vocabulary)
        return self.idf.of(words.astype(np.uint64)) <= COMMON_IDF

    def numbered(self, questions: Sequence[Question]) -> np.ndarray:
        """Words outside the vocabulary get the numbers after it, which hold for these questions alone."""
        known = self.vocabulary.number
        sentences = [question.tokens for question in questions]
        tokens = [token for sentence in sentences for token in sentence]
        number = {token: known.get(token, UNKNOWN) for token in set(tokens)}
        strangers = sorted(token for token in number if token not in known and token != UNK)
        number |= {token: place for place, token in enumerate(strangers, len(known))}
        lengths = np.array(list(map(len, sentences)))
        words = np.full((len(questions), lengths.max() + 1), PAD, np.int32)
        words[np.arange(words.shape[1]) < lengths[:, None]] = [number[token] for token in tokens]
        words[np.arange(len(words)), lengths] = [END if question.is_finished else PAD for question in questions]
        return words

    def is_novel(self, words: np.ndarray) -> np.ndarray:
        return ~self.training.have(words) if self.training else np.zeros(len(words), bool)

    def is_fluent(self, words: np.ndarray, phrase: int) -> np.ndarray:
        return self.training.have_each_phrase(words, phrase) if self.training else np.ones(len(words), bool)
