"""VQA, VQG and COCO's captions, in a folder laid out as their archives unpack."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vqg.tasks.merge.records import Record, stable_fraction
from vqg.tasks.readers.tables import cell_text, cell_texts, parse_json, read_table, read_text
from vqg_models.errors import VqgError
from vqg_models.vision.folders import SUFFIXES

VQG_FILE = re.compile(r"(coco|flickr|bing)_(train|val|test)_all\.csv", re.I)
VQA_FILE = re.compile(r"(v2_)?OpenEnded_mscoco_(train|val)2014_questions\.json", re.I)
CAPTION_FILE = re.compile(r"captions_(train|val)2014\.json", re.I)
SYNTHETIC_MARK = "SYNTHETIC.txt"

_VQG_COLUMNS = {"id": ["image_id"], "url": ["image_url"], "questions": ["questions"], "captions": ["captions"]}
_FOLDERS = ("vqg", "vqa", "coco", "flickr", "bing")


def is_listing(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (VQG_FILE, VQA_FILE, CAPTION_FILE))


def scan(root: Path) -> tuple[list[Path], dict[str, str]]:
    """The question and caption files, and each photograph's path under `root` by image id."""
    listings: dict[str, Path] = {}
    photographs: dict[str, str] = {}
    for top in sorted(entry for entry in root.iterdir() if entry.name.lower() in _FOLDERS):
        source = top.name.lower()
        for folder, subfolders, names in os.walk(top, followlinks=True):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
            relative = Path(folder).relative_to(root).as_posix()
            for name in sorted(names):
                stem, dot, suffix = name.rpartition(".")
                if (dot + suffix).lower() in SUFFIXES and not name.startswith("."):
                    number = stem.rpartition("_")[2]
                    key = int(number) if source == "coco" and number.isdecimal() else stem
                    photographs.setdefault(f"{source}/{key}", f"{relative}/{name}")
                elif is_listing(name):
                    listings.setdefault(name.lower(), Path(folder, name))
    if not any(not CAPTION_FILE.fullmatch(name) for name in listings):
        raise VqgError(
            f"{root} holds no questions. Expected vqg/coco_train_all.csv or "
            "vqa/OpenEnded_mscoco_train2014_questions.json and their like, with photographs under coco/. "
            "For your own pictures, give --data a table with the columns image and question."
        )
    return [listings[name] for name in sorted(listings)], photographs


def read_release(files: list[Path], val_share: float, test_share: float) -> list[Record]:
    """One record for each photograph in each dataset and split. A COCO record's `url` is its path in COCO's archive."""
    records: dict[tuple[str, str, str], Record] = {}
    for path in files:
        if match := VQG_FILE.fullmatch(path.name):
            for row in _vqg(path, match[1].lower(), match[2].lower()):
                record = records.setdefault((row.dataset, row.split, row.image_id), row)
                if record is not row:
                    record.questions += row.questions
                    record.captions += row.captions
    in_vqg = {image_id for _, _, image_id in records}
    for path in files:
        if match := VQA_FILE.fullmatch(path.name):
            for number, questions in _by_image(path, "questions", "question").items():
                image_id = f"coco/{number}"
                draw = 1.0 if image_id in in_vqg else stable_fraction(image_id, "hold-out")
                split = "test" if draw < test_share else "val" if draw < test_share + val_share else "train"
                record = records.setdefault(
                    ("vqa", split, image_id), Record("vqa", split, image_id, _coco_path(match[2].lower(), number))
                )
                known = set(record.questions)  # VQA v2 holds most of v1.
                record.questions += [question for question in questions if question not in known]
    for path in files:
        if CAPTION_FILE.fullmatch(path.name):
            captions = {f"coco/{number}": texts for number, texts in _by_image(path, "annotations", "caption").items()}
            for record in records.values():
                record.captions += captions.get(record.image_id, [])
    return list(records.values())


def _coco_path(part: str, number: int) -> str:
    return f"{part}2014/COCO_{part}2014_{number:012d}.jpg"


def _vqg(path: Path, source: str, split: str) -> Iterator[Record]:
    for line, row in read_table(path, _VQG_COLUMNS, ["id", "questions"]):
        key, url = cell_text(row["id"]), cell_text(row.get("url"))
        if not key or (source == "coco" and not re.fullmatch(r"\d{1,12}(\.0*)?", key)):
            raise VqgError(f"{path}, line {line}: {key!r} is not an image id.")
        if source == "coco":  # All of VQG-COCO lies in train2014, and the host that its files name is gone.
            key = str(int(float(key)))
            url = _coco_path("train", int(key))
        questions, captions = (cell_texts(row.get(name), "---") for name in ("questions", "captions"))
        yield Record(f"vqg-{source}", split, f"{source}/{key}", url, questions, captions)


def _by_image(path: Path, rows: str, field: str) -> dict[int, list[str]]:
    document: Any = parse_json(read_text(path), path)
    if not isinstance(document, dict) or not isinstance(document.get(rows), list):
        raise VqgError(f"{path} has no list named '{rows}', so it is not in the official layout.")
    if re.search(r"\bok-?vqa", str([document.get("info"), document.get("task_type")]), re.I):
        raise VqgError(f"{path} is from OK-VQA, whose files have the same names as VQA's. Put VQA's own file there.")
    texts: dict[int, list[str]] = {}
    for place, row in enumerate(document[rows], 1):
        try:
            texts.setdefault(int(row["image_id"]), []).extend(cell_texts(row[field]))
        except (KeyError, TypeError, ValueError):
            raise VqgError(f"{path}, entry {place} of '{rows}': it needs a numeric image_id and a {field}.") from None
    return texts
