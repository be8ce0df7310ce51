"""The scoring protocol: candidates and references in, a scorecard out. Each distinct question is scored once."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np

from vqg_models.metrics import bleu, meteor
from vqg_models.metrics.diversity import diversity
from vqg_models.metrics.references import DocumentFrequency, References
from vqg_models.metrics.scorecard import Scorecard, metric
from vqg_models.streams import chunks
from vqg_models.text import is_malformed, tokenize

PAIRS = 20_000  # Aligned in one go, here or on a worker.
REMEMBERED = 1_000_000

Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
# METEOR's statistics by (candidate, references). Schemes share many questions, and this is the costly part.
_aligned: dict[tuple[str, tuple[str, ...]], bytes] = {}


@lru_cache(maxsize=1 << 18)
def _read(text: str) -> tuple[str, bool]:
    tokens = tokenize(text)
    return " ".join(tokens), is_malformed(text, tokens)


def forget() -> None:
    """Drop what earlier calls remembered."""
    _aligned.clear()
    _read.cache_clear()
    bleu.cook.cache_clear()


def _alignments(
    written: Sequence[Counter[str]], references: Sequence[tuple[str, ...]], spread: Map
) -> list[np.ndarray]:
    """For each photograph, METEOR's statistics [distinct candidates, references, 23]."""
    keys = [[(sentence, theirs) for sentence in times] for times, theirs in zip(written, references, strict=True)]
    known = {key: _aligned.get(key, b"") for group in keys for key in group}
    if new := [key for key, value in known.items() if not value]:
        pairs = ((sentence, reference) for sentence, theirs in new for reference in theirs)
        rows, start = np.concatenate(list(spread(meteor.align, chunks(pairs, PAIRS)))), 0
        for key in new:
            known[key] = rows[start : (start := start + len(key[1]))].tobytes()
    if len(_aligned) + len(new) > REMEMBERED:
        _aligned.clear()
    _aligned.update(known)
    return [
        np.frombuffer(b"".join(known[key] for key in group), np.uint16).reshape(len(group), -1, meteor.WIDTH)
        for group in keys
    ]


def score(
    candidates: Sequence[Sequence[str]],
    references: Sequence[Sequence[str]],
    seen: Container[str] | None = None,
    with_meteor: bool = True,
    sets: bool | None = None,
    spread: Map = map,
) -> Scorecard:
    """Score each photograph's candidates against its references, all as plain text.

    `seen` holds the training questions as joined tokens. Oracle and set metrics are added if `sets` is true, or by
    default when any photograph has several candidates. No candidate at all counts as an empty one.
    """
    sets = any(len(texts) > 1 for texts in candidates) if sets is None else sets
    theirs = [tuple(_read(text)[0] for text in texts) for texts in references]
    written, malformed = [], []
    for texts in candidates:
        times, faulty = Counter[str](), set()
        for text, count in Counter(texts or [""]).items():
            sentence, is_faulty = _read(text)
            times[sentence] += count
            if is_faulty:
                faulty.add(sentence)
        written.append(times)
        malformed.append([len(faulty), len(times)])
    with ThreadPoolExecutor(1) as background:  # Java aligns while Python counts n-grams.
        aligning = background.submit(_alignments, written, theirs, spread) if with_meteor else None
        frequency = DocumentFrequency(theirs)
        rows = []
        for times, texts in zip(written, theirs, strict=True):
            prepared = References(texts, frequency)
            rows.append(np.array([prepared.statistics(sentence) for sentence in times]))
        spread_out = [diversity(times) for times in written] if sets else []
        alignments = aligning.result() if aligning else None

    # From here, one row for each distinct (photograph, question).
    table = np.concatenate(rows)
    sizes = np.array([len(times) for times in written])
    first = sizes.cumsum() - sizes
    counts = np.array([count for times in written for count in times.values()])[:, None]
    sentence_blocks = {f"bleu{order + 1}": table[:, : bleu.WIDTH] for order in range(bleu.ORDERS)}
    coverage = []
    if alignments:
        best = []
        for pairs in alignments:
            scores = meteor.meteor(pairs.astype(np.float64))
            best.append(pairs[np.arange(len(pairs)), scores.argmax(1)])
            coverage.append([scores.max(0).mean(), 1])
        sentence_blocks["meteor"] = np.concatenate(best).astype(np.float64)
    for name, column in (("rouge_l", -2), ("cider", -1)):
        sentence_blocks[name] = np.stack([table[:, column], np.ones(len(table))], 1)

    blocks = {name: np.add.reduceat(block * counts, first) for name, block in sentence_blocks.items()}
    if sets:
        owner = np.repeat(np.arange(len(sizes)), sizes)
        for name, block in sentence_blocks.items():
            blocks[f"oracle_{name}"] = block[np.lexsort((-metric(name, block), owner))[first]]
        blocks["strength"] = np.stack([sizes, np.ones(len(sizes))], 1)
        if seen is not None:
            unseen = [sum(sentence not in seen for sentence in times) / len(times) for times in written]
            blocks["inventiveness"] = np.array([[share, 1] for share in unseen])
        for order in (1, 2):
            blocks[f"distinct_{order}"] = np.array([[shares[order - 1], 1] for shares, _ in spread_out])
        blocks["self_bleu"] = np.array([totals for _, totals in spread_out])
        blocks["malformed"] = np.array(malformed, np.float64)
        if alignments:
            blocks["distinct_meteor"] = np.add.reduceat(sentence_blocks["meteor"], first)
            blocks["coverage"] = np.array(coverage)
    return Scorecard(blocks)
