"""Folders as Hugging Face's `datasets` lays them out: pictures with a metadata table, or Parquet shards."""

import re
from pathlib import Path

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def tables_in(folder: Path) -> list[Path]:
    """Its metadata tables, or else its shards. The public datasets' folder has neither."""
    if any((folder / name).is_dir() for name in ("vqg", "vqa")):
        return []
    places = [folder, *_subfolders(folder)]
    places += [inner for place in places[1:] if place.name == "data" for inner in _subfolders(place)]
    if metadata := [place / name for place in places for name in METADATA if (place / name).is_file()]:
        return metadata
    shards = (path for place in places for path in sorted(place.glob("[!.]*.parquet")))
    return [path for path in shards if split_in(path.relative_to(folder).as_posix())]


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir())


def split_in(path: str) -> str:
    """The split that a folder or a shard is named for, as in train/ or data/test-00000-of-00001.parquet."""
    for part in path.lower().split("/"):
        name = re.sub(r"[-_]?\d.*|\.parquet$", "", part)
        if name in SPLIT_NAMES:
            return SPLIT_NAMES[name]
    return ""
