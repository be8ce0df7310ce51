"""How different one photograph's questions are from each other."""

from collections import Counter
from collections.abc import Mapping

from vqg_models.metrics import bleu
from vqg_models.metrics.bleu import ORDERS, cook


def diversity(times: Mapping[str, int]) -> tuple[list[float], list[float]]:
    """From how often each question was written: distinct-1 and distinct-2, and self-BLEU's statistics.

    Self-BLEU scores each sample against all the others. A question written twice is its own best reference.
    """
    cooked = [(*cook(sentence), count) for sentence, count in times.items()]
    most: dict[tuple[str, ...], int] = {}
    second: dict[tuple[str, ...], int] = {}  # The highest count in any other distinct question.
    lengths = Counter[int]()
    for length, ngrams, count in cooked:
        lengths[length] += count
        for ngram, uses in ngrams.items():
            if (top := most.get(ngram)) is None:
                most[ngram] = uses
            else:
                most[ngram], second[ngram] = max(top, uses), max(min(top, uses), second.get(ngram, 0))
    totals = [0.0] * bleu.WIDTH
    for length, ngrams, count in cooked:
        matched = [0] * ORDERS
        if count > 1:
            matched = [max(0, length - order) for order in range(ORDERS)]
        else:
            for ngram, uses in ngrams.items():
                matched[len(ngram) - 1] += uses if uses < most[ngram] else second.get(ngram, 0)
        others = [length] if lengths[length] > 1 else [other for other in lengths if other != length] or [0]
        for place, value in enumerate(bleu.statistics(length, others, matched)):
            totals[place] += count * value
    kinds = Counter(map(len, most))
    return [kinds[order] / max(1, totals[1 + order]) for order in (1, 2)], totals
