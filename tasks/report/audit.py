"""The report's account of the data: what was listed, what was removed and why, and what each model learned from."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.tasks.merge.records import SPLITS
from vqg_models.generators.recurrent.recipes import CAPTIONER

# The least obvious first, which is the order in which they are shown.
OVERLAPS = {"phash": "Same picture", "bytes": "Same file", "url": "Same URL", "id": "Same image id"}
LOSSES = {
    "missing": "Photograph missing",
    "max_images": "Past data.max_images",
    "unreadable": "Photograph unreadable",
    "no_questions": "No usable question",
}
MAX_PAIRS = 12
MAX_LISTED = 1000


@dataclass(frozen=True)
class Audit:
    listed: list[int]  # For each split.
    removed: dict[str, list[int]]
    used: list[int]
    overlaps: int
    first_overlaps: list[dict[str, Any]]
    pairs: list[dict[str, Any]]  # Overlaps between two ids, of which both pictures are at hand.
    file: str  # Within the workspace.


def audit_of(merged: Artifact) -> Audit:
    file = merged / "audit.parquet"
    counts = Counter((row["check"], row["split"]) for row in read_rows(file, ["check", "split"]))
    removed = {}
    for check in (total["check"] for total in merged.facts["audit"]):
        by_split = [counts[check, split] for split in SPLITS]
        if check in OVERLAPS:
            removed[f"{OVERLAPS[check]} as in another split"] = by_split
        elif any(by_split):
            removed[LOSSES[check]] = by_split
    overlaps = [row | {"reason": reason} for check, reason in OVERLAPS.items() for row in read_rows(file, check=check)]
    return Audit(
        listed=[_total(merged, split, "listed") for split in SPLITS],
        removed=removed,
        used=[_total(merged, split, "images") for split in SPLITS],
        overlaps=len(overlaps),
        first_overlaps=overlaps[:MAX_LISTED],
        pairs=list(filter(_has_two_pictures, overlaps))[:MAX_PAIRS],
        file=f"store/{merged.address}/{file.name}",
    )


def _has_two_pictures(row: dict[str, Any]) -> bool:
    return bool(row["location"] and row["kept_location"] and row["image_id"] != row["kept_image_id"])


def _total(merged: Artifact, split: str, column: Literal["listed", "images", "questions"]) -> int:
    return sum(row[column] for row in merged.facts["splits"] if row["split"] == split)


def learned_from(trained: Artifact, merged: Artifact) -> str:
    """How a model's count of sentences follows from the audit's count of training questions."""
    if "sentences" not in trained.facts:
        return ""
    model, sentences = trained.facts["model"], trained.facts["sentences"]
    questions = _total(merged, "train", "questions")
    if model == CAPTIONER:
        return f"{sentences:,} captions"
    if sentences == questions:
        return f"{sentences:,} questions"
    if sentences < questions:
        return f"{sentences:,} of the {questions:,} questions"
    if not trained.facts.get("unpictured"):
        return f"{sentences:,} sentences"
    others = f"{sentences - questions:,} captions, and questions whose lost photograph has a stand-in"
    return f"{sentences:,} sentences: {questions:,} questions + {others}"
