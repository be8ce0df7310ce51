"""What a run's results come to, in plain words."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

import numpy as np

from vqg.tasks.tables.catalogue import Result
from vqg.tasks.tables.tables import variants
from vqg_models.metrics.scorecard import LEAST_FOR_INTERVAL, Scorecard


@dataclass(frozen=True)
class _System:
    name: str
    seeds: list[Result]

    @property
    def cider(self) -> float:
        return mean(result.cider for result in self.seeds)

    @property
    def good(self) -> float:
        return mean(result.scores["good"] for result in self.seeds)

    def card(self, metric: str = "cider") -> Scorecard:
        """Its statistics over all the seeds, so that a lucky one decides nothing."""
        return Scorecard({metric: np.mean([one.card().blocks[metric] for one in self.seeds], 0)})


def verdict(results: Sequence[Result]) -> list[str]:
    """For each dataset, which system is best and whether it clearly beats the constant question.

    Test results are used if there are any. A lead is clear if its paired 95% interval lies above zero.
    """
    scored = [result for result in results if not result.control]
    if not scored:
        return ["No system was scored, so there is no verdict."]
    split = min(result.split for result in scored)
    tables = dict.fromkeys(result.table for result in scored if result.split == split)
    return [sentence for table in tables for sentence in _of_table([one for one in results if one.table == table])]


def _of_table(results: list[Result]) -> list[str]:
    best, *others = _ranked([result for result in results if not result.control])
    first = best.seeds[0]
    place = f"{first.dataset} {first.split} ({first.n_images:,} photographs)"
    if first.n_images < LEAST_FOR_INTERVAL:
        return [f"On {place} there is no verdict, which takes at least {LEAST_FOR_INTERVAL} photographs."]
    if not others:
        sentences = [f"On {place}, the only system is {best.name}, with CIDEr {best.cider:.1f}."]
    else:
        sentences = [f"On {place}, the best system is {best.name}, with CIDEr {best.cider:.1f}."]
        sentences.append(_against_second(best, others[0]))
    constants = [result for result in results if result.control == "constant"]
    if constants:
        sentences.append(_against_constant(best, _System("constant", constants[:1])))
    labelled = [result for result in results if not result.control and result.intervals.get("good")]
    for labelling in dict.fromkeys(result.labelling for result in labelled):
        sentences += _by_labels([result for result in labelled if result.labelling == labelling])
    return sentences


def _by_labels(results: list[Result]) -> list[str]:
    """They are all of one judge."""
    best, *others = sorted(_ranked(results), key=lambda system: -system.good)
    first = best.seeds[0]
    share = "the highest share" if others else "the share"
    sentences = [f"As model-labelled by {first.judge}, {share} of good questions is {best.good:.1f}%, for {best.name}."]
    if others and round(best.good, 1) == round(others[0].good, 1):
        sentences.append(f"It ties with {others[0].name}.")
    elif others:
        _, low, _ = best.card("good").differences(others[0].card("good")).get("good", [None] * 3)
        lead = "is clear" if low is not None and low > 0 else "could be chance"
        sentences.append(f"Its lead over {others[0].name}, with {others[0].good:.1f}%, {lead}.")
    if first.self_judged:
        sentences.append("That judge is itself its generator, or a part of it, and may flatter it.")
    return sentences


def _ranked(results: list[Result]) -> list[_System]:
    seeds: dict[str, list[Result]] = {}
    for result, variant in zip(results, variants(results), strict=True):
        details = [result.sampler, variant]
        if result.captions:
            details.append(f"{result.captions} captions")
        seeds.setdefault(f"{result.model} ({', '.join(filter(None, details))})", []).append(result)
    return sorted((_System(name, own) for name, own in seeds.items()), key=lambda system: -system.cider)


def _lead(ours: _System, theirs: _System) -> list[float]:
    return ours.card().differences(theirs.card())["cider"]


def _against_second(best: _System, second: _System) -> str:
    if round(best.cider, 1) == round(second.cider, 1):
        return f"It ties with {second.name}."
    _, low, _ = _lead(best, second)
    lead = "is clear" if low > 0 else "could be chance"
    return f"Its lead over {second.name}, with {second.cider:.1f}, {lead}."


def _against_constant(best: _System, constant: _System) -> str:
    difference, low, high = _lead(best, constant)
    if low > 0:
        outcome = "clearly beats"
    elif high < 0:
        outcome = "is clearly worse than"
    else:
        outcome = "does not clearly beat"
    return (
        f"It {outcome} the constant question, which scores {constant.cider:.1f} without looking at the picture "
        f"(difference {difference:+.1f}, 95% interval {low:+.1f} to {high:+.1f})."
    )
