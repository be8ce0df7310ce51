"""The score stage's files: each result, and each photograph's statistics."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vqg.storage.parquet import RowWriter, read_table, write_rows
from vqg.storage.store import Artifact
from vqg_models.metrics.named import all_metrics
from vqg_models.metrics.scorecard import Scorecard, has_value

_TABLE = {"dataset": str, "split": str, "control": str}
_LABELS = {"model": str, "sampler": str, "seed": int, "captions": str, "n_images": int, "n_listed": int}
LABELLING = {"judge": str, "labelling": str, "self_judged": bool, "n_labelled": int, "unlabelled": list[str]}


def write_scores(folder: Path, scored: Sequence[tuple[dict[str, Any], Iterable[str], Scorecard]]) -> None:
    """From each result, with its photographs' ids and its card."""
    results = [result for result, _, _ in scored]
    metrics = [name for name in all_metrics() if any(name in result for result in results)]
    ends = {f"{name}{end}": float for name in metrics for end in ("", "_low", "_high")}
    described = _TABLE | _LABELS | {"signature": str} | (LABELLING if any("judge" in one for one in results) else {})
    write_rows(folder / "scores.parquet", described | ends, map(flattened, results))
    statistics = {f"{name}_statistics": list[float] for name in metrics}
    columns = _TABLE | {"image_id": str} | dict.fromkeys(metrics, float) | statistics
    with RowWriter(folder / "images.parquet", columns) as writer:
        for result, image_ids, card in scored:
            key = row_key(result["dataset"], result["split"], result["control"])
            rows: list[dict[str, Any]] = [{"image_id": image_id, **key} for image_id in image_ids]
            for name, scores in card.per_photograph().items():
                for place in np.flatnonzero(has_value(card.blocks[name])):  # The others are left null.
                    rows[place] |= {name: scores[place], f"{name}_statistics": card.blocks[name][place].tolist()}
            writer.write(rows)


def row_key(dataset: str, split: str, control: str | None) -> dict[str, str]:
    return {"dataset": dataset, "split": split, "control": control or ""}


def flattened(result: dict[str, Any]) -> dict[str, Any]:
    """A result with each interval as two plain values, or none where it has no interval."""
    ends = {
        f"{name}_{end}": value
        for name, interval in result["intervals"].items()
        if interval
        for end, value in zip(("low", "high"), interval, strict=True)
    }
    return {name: value for name, value in result.items() if name != "intervals"} | ends


def read_scorecard(scored: Artifact, dataset: str, split: str, control: str | None) -> Scorecard:
    """Of the metrics that are known here, since a plug-in may have been removed."""
    table, blocks = read_table(scored / "images.parquet", None, **row_key(dataset, split, control)), {}
    for name in (name for name in all_metrics() if name in table.column_names):
        column = table[f"{name}_statistics"].combine_chunks()
        present = column.is_valid().to_numpy(zero_copy_only=False)
        if present.any():
            rows = column.flatten().to_numpy().reshape(present.sum(), -1)
            blocks[name] = np.full((len(table), rows.shape[1]), np.nan)
            blocks[name][present] = rows
    return Scorecard(blocks)
