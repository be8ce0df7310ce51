"""Folders as Hugging Face's `datasets` lays them out: pictures with a metadata table, or Parquet shards."""

import re
from pathlib import Path

from vqg.storage.workspace import Workspace
from vqg.tasks.merge.records import SPLITS
from vqg_models.vision.folders import walk

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation"], "test"),
}


def tables_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """The tables that `datasets` reads, and those that it leaves out. The public datasets' folder has none."""
    if any((folder / name).is_dir() for name in ("vqg", "vqa")):
        return [], []
    found: list[Path] = []
    workspaces: list[Path] = []
    marker = Workspace(folder).marker.name
    for place, names in walk(folder):
        if marker in names:  # A workspace is full of Parquet files, and may lie among the data.
            workspaces.append(place)
        has_shards = not any(map(place.is_relative_to, workspaces))
        found += [place / name for name in names if name in METADATA or (has_shards and name.endswith(".parquet"))]
    tables = [path for path in found if path.name in METADATA] or found
    tables = [path for path in tables if split_in(path.relative_to(folder))] or tables
    return tables, sorted(set(found) - set(tables))


def split_in(path: Path) -> str:
    """The split that a table's folders are named for, or else its own name. Of two, the later in SPLITS holds."""
    for part in (path.parent.as_posix(), path.name):
        if splits := [SPLIT_NAMES[word] for word in re.split(r"[-._ 0-9/]", part.lower()) if word in SPLIT_NAMES]:
            return max(splits, key=SPLITS.index)
    return ""
