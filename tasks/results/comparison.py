"""Picks results, and pairs them with a rival on the same photographs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vqg.tasks.results.catalogue import Result
from vqg.tasks.score.cards import read_scorecard
from vqg_models.errors import unknown


def select(results: Sequence[Result], **wanted: Sequence[str] | None) -> list[Result]:
    """Filter by model, sampler, dataset and split. A table that keeps any row keeps its controls."""
    for name, values in wanted.items():
        known = dict.fromkeys(result[name] for result in results if result[name])
        if missing := next((value for value in values or () if value not in known), None):
            raise unknown(name, missing, known)
    kept = [all(not values or result[name] in values for name, values in wanted.items()) for result in results]
    homes = homes_of(results)
    tables = {home for home, keep in zip(homes, kept, strict=True) if keep}
    return [
        result
        for result, home, keep in zip(results, homes, kept, strict=True)
        if keep or (not result["sampler"] and home in tables)
    ]


def homes_of(results: Sequence[Result]) -> list[tuple[str, str, str]]:
    """Each result's table. A human is scored against one reference fewer, but belongs with the rest."""
    home = {(one.scored.address, *one.table[:2]): one.table for one in results if one["control"] == "constant"}
    return [home.get((result.scored.address, *result.table[:2]), result.table) for result in results]


def against(results: Sequence[Result], everything: Sequence[Result], baseline: str) -> list[Result]:
    """Add each result's paired differences from MODEL or MODEL:SAMPLER, where both saw the same photographs."""
    model, _, sampler = baseline.partition(":")
    systems = [one for one in everything if one["control"] != "wrong-image"]
    if not (rivals := [one for one in systems if one["model"] == model and sampler in ("", one["sampler"])]):
        names = (f"{one['model']}:{one['sampler']}" if sampler else one["model"] for one in systems)
        raise unknown("model", baseline, dict.fromkeys(names))
    compared = []
    for result in results:
        # The newest with the same sampler and seed, if there is one.
        same = [one for one in rivals if one.table == result.table]
        rival = min(
            same,
            key=lambda one: (
                one["sampler"] != result["sampler"],
                one["seed"] != result["seed"],
                one["sampler"] in ("max", "sample"),
            ),
            default=None,
        )
        values: dict[str, Any] = {"against": None, "differences": None}
        if rival and rival.values != result.values:
            ours, theirs = (read_scorecard(one.scored, one.values) for one in (result, rival))
            values = {"against": f"{rival['model']}:{rival['sampler']}", "differences": ours.differences(theirs)}
        compared.append(replace(result, values=result.values | values))
    return compared
