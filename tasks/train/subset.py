"""Which photographs a generator with a bound learns from."""

from collections.abc import Iterable
from typing import Any

from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.tasks.merge.records import style_of

Row = dict[str, Any]
LEAST_VALIDATION = 32  # Photographs. Otherwise a tenth of the bound.


def learning_rows(merged: Artifact, split: str, bound: int | None) -> list[Row]:
    """The rows of images.parquet for `train` or `val`."""
    rows = read_rows(merged / "images.parquet", split=split)
    if bound is None:
        return rows
    if split == "val" and bound:
        bound = max(LEAST_VALIDATION, bound // 10)
    kept = _shared_among_styles(rows, bound)
    return [row for row in rows if row["sha256"] in kept]


def _shared_among_styles(rows: Iterable[Row], bound: int) -> set[str]:
    """Each style gets an equal share, the rarest first, and what one cannot fill goes to the next."""
    by_style: dict[str, set[str]] = {}
    for row in rows:
        by_style.setdefault(style_of(row["dataset"]), set()).add(row["sha256"])
    kept: set[str] = set()
    for done, digests in enumerate(sorted(by_style.values(), key=len)):
        share = (bound - len(kept)) // (len(by_style) - done)
        kept.update(sorted(digests - kept)[:share])
    return kept
