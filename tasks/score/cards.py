"""The score stage's files: each result, and each photograph's statistics."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vqg.storage.store import Artifact
from vqg_models.metrics.named import all_metrics

if TYPE_CHECKING:
    from vqg_models.metrics.scorecard import Scorecard

_TABLE = {"dataset": str, "split": str, "control": str}
_LABELS = {"model": str, "sampler": str, "seed": int, "captions": str, "n_images": int, "n_listed": int}


def write_scores(folder: Path, scored: Sequence[tuple[dict[str, Any], Iterable[str], "Scorecard"]]) -> None:
    """From each result, with its photographs' ids and its card."""
    from vqg.storage.parquet import RowWriter, write_rows

    results = [result for result, _, _ in scored]
    metrics = [name for name in all_metrics() if any(name in result for result in results)]
    ends = {f"{name}{end}": float for name in metrics for end in ("", "_low", "_high")}
    write_rows(folder / "scores.parquet", _TABLE | _LABELS | {"signature": str} | ends, map(flattened, results))
    statistics = {f"{name}_statistics": list[float] for name in metrics}
    columns = _TABLE | {"image_id": str} | dict.fromkeys(metrics, float) | statistics
    with RowWriter(folder / "images.parquet", columns) as writer:
        for result, image_ids, card in scored:
            values = {name: array.tolist() for name, array in card.per_photograph().items()}
            values |= {f"{name}_statistics": block.tolist() for name, block in card.blocks.items()}
            writer.write(
                _key(result) | {"image_id": image_id} | {name: column[row] for name, column in values.items()}
                for row, image_id in enumerate(image_ids)
            )


def _key(result: dict[str, Any]) -> dict[str, str]:
    return {"dataset": result["dataset"], "split": result["split"], "control": result["control"] or ""}


def flattened(result: dict[str, Any]) -> dict[str, Any]:
    """A result with each interval as two plain values."""
    ends = {
        f"{name}_{end}": value
        for name, interval in result["intervals"].items()
        for end, value in zip(("low", "high"), interval, strict=True)
    }
    return {name: value for name, value in result.items() if name != "intervals"} | ends


def read_scorecard(scored: Artifact, result: dict[str, Any], metrics: Sequence[str] | None = None) -> "Scorecard":
    import numpy as np

    from vqg.storage.parquet import read_rows
    from vqg_models.metrics.scorecard import Scorecard

    names = [
        name for name in metrics or result["intervals"] if name in all_metrics()
    ]  # A plug-in may have been removed.
    rows = read_rows(scored / "images.parquet", [f"{name}_statistics" for name in names], **_key(result))
    return Scorecard({name: np.array([row[f"{name}_statistics"] for row in rows]) for name in names})
