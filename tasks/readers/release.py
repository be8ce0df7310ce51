"""VQA, VQG and COCO's captions, in a folder laid out as their archives unpack."""

import re
from pathlib import Path
from typing import Any

from vqg.tasks.merge.records import Record, stable_fraction
from vqg.tasks.readers.cells import SEPARATOR, brief, cell_text
from vqg.tasks.readers.columns import Role
from vqg.tasks.readers.tables import parse_json, read_table, read_text
from vqg_models.errors import VqgError
from vqg_models.question import LITERAL, Question, texts_of
from vqg_models.vision.folders import has_picture_suffix, walk

VQG_FILE = re.compile(r"(coco|flickr|bing)_(train|val|test)_all\.csv", re.I)
VQA_FILE = re.compile(r"(v2_)?OpenEnded_mscoco_(train|val)2014_questions\.json", re.I)
CAPTION_FILE = re.compile(r"captions_(train|val)2014\.json", re.I)
SYNTHETIC_MARK = "SYNTHETIC.txt"

_VQG_COLUMNS = (
    Role("image_id", ("imageid",), required=True),
    Role("image_url", ("imageurl",)),
    Role("questions", ("questions",), required=True),
    Role("captions", ("captions",)),
)
_FOLDERS = ("vqg", "vqa", "coco", "flickr", "bing")


def is_listing(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (VQG_FILE, VQA_FILE, CAPTION_FILE))


def scan(root: Path) -> tuple[list[Path], dict[str, str]]:
    """The question and caption files, and each photograph's path under `root` by image id."""
    listings: dict[str, Path] = {}
    photographs: dict[str, str] = {}
    for top in sorted(entry for entry in root.iterdir() if entry.name.lower() in _FOLDERS):
        source = top.name.lower()
        for folder, names in walk(top):
            relative = folder.relative_to(root).as_posix()
            for name in names:
                if has_picture_suffix(name):
                    photographs.setdefault(_image_id(source, name), f"{relative}/{name}")
                elif is_listing(name):
                    listings.setdefault(name.lower(), folder / name)
    if all(CAPTION_FILE.fullmatch(name) for name in listings):
        raise VqgError(
            f"{root} holds no questions. Expected vqg/coco_train_all.csv or "
            "vqa/OpenEnded_mscoco_train2014_questions.json and their like, with photographs under coco/. "
            "For your own pictures, give --data a table with the columns image and question, "
            "or a folder that has one named metadata.csv."
        )
    return [listings[name] for name in sorted(listings)], photographs


def _image_id(source: str, file_name: str) -> str:
    stem = file_name.rpartition(".")[0]
    number = stem.rpartition("_")[2]
    if source == "coco" and number.isdecimal():
        return f"coco/{int(number)}"
    return f"{source}/{stem}"


def read_release(files: list[Path], val_share: float, test_share: float) -> list[Record]:
    """One record for each photograph in each dataset and split. A COCO record's `url` is its path in COCO's archive."""
    records = _vqg_records(files)
    in_vqg = {record.image_id for record in records}
    for record in _vqa_records(files):
        if record.image_id not in in_vqg:
            record.split = _hold_out(record.image_id, val_share, test_share)
        records.append(record)
    for path in files:
        if CAPTION_FILE.fullmatch(path.name):
            captions = {f"coco/{number}": texts for number, texts in _by_image(path, "annotations", "caption").items()}
            for record in records:
                record.captions += captions.get(record.image_id, [])
    return records


def _vqg_records(files: list[Path]) -> list[Record]:
    records: dict[tuple[str, str, str], Record] = {}
    for path in files:
        if not (match := VQG_FILE.fullmatch(path.name.lower())):
            continue
        source, split = match.groups()
        table = read_table(path, _VQG_COLUMNS)
        for line, cells in table.rows:
            key, url = cell_text(table.cell(cells, "image_id")), cell_text(table.cell(cells, "image_url"))
            if not key or (source == "coco" and not re.fullmatch(r"\d{1,12}(\.0*)?", key)):
                raise VqgError(f"{path}, line {line}: '{brief(key)}' is not an image id.")
            if source == "coco":  # All of VQG-COCO lies in train2014, and the host that its files name is gone.
                key = str(int(float(key)))
                url = _coco_path("train", int(key))
            record = records.setdefault((source, split, key), Record(f"vqg-{source}", split, f"{source}/{key}", url))
            record.questions += map(Question, _separated(table.cell(cells, "questions")))
            record.captions += _separated(table.cell(cells, "captions"))
    return list(records.values())


def _vqa_records(files: list[Path]) -> list[Record]:
    records: dict[int, Record] = {}
    for path in files:
        if match := VQA_FILE.fullmatch(path.name):
            for number, questions in _by_image(path, "questions", "question").items():
                if number not in records:
                    records[number] = Record("vqa", "train", f"coco/{number}", _coco_path(match[2].lower(), number))
                known = texts_of(records[number].questions)  # VQA v2 holds most of v1.
                records[number].questions += [Question(text, LITERAL) for text in questions if text not in known]
    return list(records.values())


def _hold_out(image_id: str, val_share: float, test_share: float) -> str:
    draw = stable_fraction(image_id, "hold-out")
    if draw < test_share:
        return "test"
    if draw < test_share + val_share:
        return "val"
    return "train"


def _coco_path(part: str, number: int) -> str:
    return f"{part}2014/COCO_{part}2014_{number:012d}.jpg"


def _separated(cell: Any) -> list[str]:
    return [part.strip() for part in cell_text(cell).split(SEPARATOR) if part.strip()]


def _by_image(path: Path, rows: str, field: str) -> dict[int, list[str]]:
    document: Any = parse_json(read_text(path), path)
    if not isinstance(document, dict) or not isinstance(document.get(rows), list):
        raise VqgError(f"{path} has no list named '{rows}', so it is not in the official layout.")
    if re.search(r"\bok-?vqa", str([document.get("info"), document.get("task_type")]), re.I):
        raise VqgError(f"{path} is from OK-VQA, whose files have the same names as VQA's. Put VQA's own file there.")
    texts: dict[int, list[str]] = {}
    for place, row in enumerate(document[rows], 1):
        try:
            found = texts.setdefault(int(row["image_id"]), [])
            if text := cell_text(row[field]):
                found.append(text)
        except (KeyError, TypeError, ValueError):
            raise VqgError(f"{path}, entry {place} of '{rows}': it needs a numeric image_id and a {field}.") from None
    return texts
