"""Which kind of caption each dataset is evaluated with."""

from typing import Literal

from vqg.storage.store import Artifact

CaptionChoice = Literal["auto", "human", "generated"]


def caption_kind(merged: Artifact, dataset: str, choice: CaptionChoice) -> str:
    """`auto` takes human captions where at least half of a dataset's evaluation photographs have one."""
    if choice != "auto":
        return choice
    splits = [row for row in merged.facts["splits"] if row["dataset"] == dataset and row["split"] != "train"]
    captioned, images = (sum(row[name] for row in splits) for name in ("captioned", "images"))
    return "human" if captioned and 2 * captioned >= images else "generated"


def human_captions(merged: Artifact) -> dict[str, list[list[str]]]:
    """The tokens of each photograph's captions, by image id."""
    from vqg.storage.parquet import read_rows

    captions: dict[str, list[list[str]]] = {}
    for row in read_rows(merged / "captions.parquet", ["image_id", "tokens"]):
        captions.setdefault(row["image_id"], []).append(row["tokens"].split())
    return captions
