"""Mends their scores.

Those formats weighed a photograph by its number of questions, took silence for a question, and gave an interval
however few the photographs were. Each photograph's statistics say enough to mend nearly all of that.
"""

import logging
import re
from dataclasses import replace
from typing import Any

import numpy as np

from vqg.storage.store import Artifact
from vqg.storage.workspace import workspace_of
from vqg.tasks.score.cards import read_scorecard
from vqg_models.metrics.metric import weighed_once
from vqg_models.metrics.protocol import signature
from vqg_models.metrics.scorecard import LEAST_FOR_INTERVAL, Scorecard

log = logging.getLogger(__name__)

OLD_VERSION = 1  # Of the score stage.


def todays_facts(scored: Artifact) -> Artifact:
    if scored.identity.version != OLD_VERSION:
        return scored
    store = workspace_of(scored).store
    if damage := store.damage(scored):
        log.warning("The scores of %s are left out until a run makes them again: %s.", scored.identity.name, damage)
        return replace(scored, facts=scored.facts | {"results": []})
    seen = ["questions", "unpictured"] if scored.facts.get("settings", {}).get("train.borrows") else ["questions"]
    if (generated := store.at(scored.facts.get("generate", ""))) and "system" in generated.facts:  # Format 2.
        seen = generated.facts["system"]["seen"]
    results = [_mended(scored, result) for result in scored.facts["results"]]
    return replace(scored, facts=scored.facts | {"results": results, "seen": seen})


def _mended(scored: Artifact, result: dict[str, Any]) -> dict[str, Any]:
    """A score that was right is kept to the last digit."""
    stored = read_scorecard(scored, result["dataset"], result["split"], result["control"])
    right, changed = todays_card(scored, stored).blocks, {}
    for name, block in right.items():
        if not np.allclose(block * stored.blocks[name].sum(), stored.blocks[name] * block.sum()):  # Up to a factor.
            changed[name] = block
    intervals = result["intervals"] | Scorecard(changed).intervals()
    if result["n_images"] < LEAST_FOR_INTERVAL:
        intervals = dict.fromkeys(intervals)
    stale = [name for name in stored.blocks if name not in right]
    result = result | Scorecard(changed).scores() | {"stale": stale, "signature": signature("meteor" in result)}
    result["intervals"] = {name: interval for name, interval in intervals.items() if name not in stale}
    return {name: value for name, value in result.items() if name not in stale}


def todays_card(scored: Artifact, stored: Scorecard) -> Scorecard:
    """Without BLEU and METEOR if any photograph got no question, since their counts for silence were not stored."""
    if scored.identity.version != OLD_VERSION:
        return stored
    sizes, silent = stored.blocks["cider"][:, 1:], stored.blocks["bleu1"][:, :1] == 0
    blocks = {}
    for name, block in stored.blocks.items():
        if name in ("strength", "inventiveness"):
            blocks[name] = np.where(silent, [0, 1], block)
        elif name == "self_bleu":
            blocks[name] = np.where(silent, np.nan, block / sizes)
        elif not re.fullmatch(r"(oracle_|distinct_)?(bleu\d|meteor)", name):
            blocks[name] = weighed_once(block)
        elif not silent.any():
            summed = stored.blocks["strength"][:, :1] if name == "distinct_meteor" else sizes
            blocks[name] = block if name.startswith("oracle_") else block / summed
    return Scorecard({name: block for name, block in blocks.items() if not np.isnan(block).all()})
