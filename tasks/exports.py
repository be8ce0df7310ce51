"""Writes out a split's photographs and references, and tables of questions, for use by other programs."""

import csv
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from vqg.storage.digests import digest_value
from vqg.storage.parquet import RowWriter
from vqg.storage.store import Artifact
from vqg.tasks.generate.scope import Scope
from vqg.tasks.generate.written import QUESTION, question_rows, read_written
from vqg.tasks.merge.library import Library
from vqg.tasks.out_files import OutFile
from vqg.tasks.tables.formats import as_text
from vqg_models.errors import VqgError
from vqg_models.streams import chunks
from vqg_models.vision.folders import has_picture_suffix

log = logging.getLogger(__name__)

Rows = list[dict[str, Any]]
GENERATED = {"image_id": str, "dataset": str, "split": str} | QUESTION | {"data": str, "model_id": str, "settings": str}
# How the files of each format that vqg reads begin.
STARTS = {".jpg": rb"\xff\xd8", ".png": rb"\x89PNG", ".webp": rb"RIFF", ".tif": rb"II|MM", ".bmp": rb"BM"}
STARTS |= {".gif": rb"GIF", ".ppm": rb"P", ".avif": rb".{4}ftyp.{0,52}avi[fs]", ".heic": rb".{4}ftyp"}


def out_table(name: Path, command: str, *, overwrite: bool) -> OutFile:
    if name.suffix.lower() not in (".parquet", ".csv"):
        raise VqgError(f"{name} must end in .parquet or .csv.")
    return OutFile(name, command, overwrite=overwrite)


def write_table(out: OutFile, columns: Mapping[str, Any], photographs: Iterable[Rows]) -> None:
    """As CSV or Parquet, by the name. Each photograph's rows reach the disk as they come, and outlast any failure.

    Parquet cannot be read without its end, for which a full disk has no room, so its rows wait as JSON Lines.
    """
    is_csv, whole, has_questions = out.name.suffix.lower() == ".csv", 0, False
    draft = out.draft(".csv" if is_csv else ".jsonl")
    try:
        with draft.open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, list(columns))
            if is_csv:
                table.writeheader()
            for rows in photographs:
                if is_csv:
                    table.writerows({name: as_text(value) for name, value in row.items()} for row in rows)
                else:
                    file.writelines(json.dumps(dict.fromkeys(columns) | row) + "\n" for row in rows)
                file.flush()
                whole, has_questions = file.tell(), has_questions or "question" in rows[0]
        if out.earlier and not has_questions:
            raise VqgError(f"There are no questions to write, so {out.name} is left as it was.")
        draft = _finished(out, draft, columns)
    except BaseException:
        if has_questions:
            os.truncate(draft, whole)
            with suppress(OSError):
                draft = _finished(out, draft, columns)
            log.warning("%s was not written. The rows that were finished are in %s", out.name, draft)
        else:
            draft.unlink()
        raise
    out.replace_with(draft)


def _finished(out: OutFile, draft: Path, columns: Mapping[str, Any]) -> Path:
    """The draft in the format that was asked for."""
    if draft.suffix == ".csv":
        return draft

    parquet = out.draft(".parquet")
    try:
        with draft.open("rb") as lines, RowWriter(parquet, columns) as writer:
            for chunk in chunks(map(json.loads, lines), 5000):
                writer.write(chunk)
    except BaseException:
        parquet.unlink(missing_ok=True)
        raise
    draft.unlink()
    return parquet


def generated_rows(generated: Artifact, dataset: str, split: str, origin: Mapping[str, Any]) -> Iterator[Rows]:
    for written in read_written(generated, dataset=dataset, split=split):
        photograph = {"image_id": written.image_id, "dataset": dataset, "split": split, **origin}
        yield [photograph | row for row in question_rows(written.questions)]


def write_split(folder: Path, merged: Artifact, library: Library, scope: Scope, dataset: str, split: str) -> int:
    """Returns the number of photographs."""
    references, table = scope.references(merged, dataset, split), [["image", "image_id", "question"]]
    (folder / "photographs").mkdir(parents=True)
    for row in scope.rows(merged, dataset, split):
        source, image_id = library.source(row["location"], row["sha256"]), row["image_id"]
        content = source.read_bytes() if isinstance(source, Path) else source
        path = _new_file(folder / "photographs", image_id, content)
        path.write_bytes(content)
        table += [[str(path.relative_to(folder)), image_id, question] for question in references[image_id]]
    with (folder / "references.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(map(as_text, row) for row in table)
    return len(references)


def _new_file(folder: Path, image_id: str, content: bytes) -> Path:
    """Inside the folder, with a picture's extension. It is named after the id if it can be, so that they match."""
    suffix = next((suffix for suffix, start in STARTS.items() if re.match(start, content, re.DOTALL)), "")
    parts = [part for part in image_id.split("/") if part not in ("", ".", "..")]
    if parts and not any(part.startswith(".") for part in parts):  # Programs pass over hidden files.
        path = folder / ("/".join(parts) + ("" if has_picture_suffix(parts[-1]) else suffix))
        with suppress(OSError, ValueError):  # The name is taken, or this file system does not allow it.
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(exist_ok=False)
            return path
    path = folder / (digest_value(image_id)[:16] + suffix)
    log.warning("%.100r cannot name a file, so it is %s. Answer it by its image_id.", image_id, path.name)
    return path
