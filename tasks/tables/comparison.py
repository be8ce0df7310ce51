"""Picks results, and finds the table of each."""

from collections.abc import Sequence

from vqg.tasks.tables.catalogue import Result, TableKey
from vqg_models.errors import unknown


def select(results: Sequence[Result], **wanted: Sequence[str] | None) -> list[Result]:
    """Filter by model or its id, sampler, data, dataset and split. A table that keeps any row keeps its controls."""

    def names(result: Result, kind: str) -> set[str | None]:
        return {result.model, result.model_id} if kind == "model" else {getattr(result, kind)}

    for name, values in wanted.items():
        known = dict.fromkeys(filter(None, (getattr(result, name) for result in results)))
        accepted = {one for result in results for one in names(result, name)}
        if missing := next((value for value in values or () if value not in accepted), None):
            raise unknown(name, missing, known)
    kept = [all(not values or names(one, name) & set(values) for name, values in wanted.items()) for one in results]
    homes = homes_of(results)
    tables = {home for home, keep in zip(homes, kept, strict=True) if keep}
    return [
        result
        for result, home, keep in zip(results, homes, kept, strict=True)
        if keep or (not result.sampler and home in tables)
    ]


def homes_of(results: Sequence[Result]) -> list[TableKey]:
    """Each result's table. A human is scored against one reference fewer, but belongs with the rest."""
    home = {(one.scored.address, *one.table[:2]): one.table for one in results if one.control == "constant"}
    return [home.get((result.scored.address, *result.table[:2]), result.table) for result in results]
