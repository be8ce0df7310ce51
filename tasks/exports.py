"""Writes out a split's photographs and references, and a result's questions, for use by other programs."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from vqg.storage.files import replacing
from vqg.storage.store import Artifact
from vqg.tasks.generate.scope import Scope
from vqg.tasks.generate.written import QUESTION, question_rows, read_written
from vqg.tasks.merge.library import Library
from vqg.tasks.tables.formats import as_text
from vqg_models.errors import VqgError
from vqg_models.streams import chunks
from vqg_models.vision.folders import SUFFIXES

REFERENCES = {"image": str, "image_id": str, "question": str}
GENERATED = {"image_id": str, "dataset": str, "split": str} | QUESTION | {"data": str, "model_id": str, "settings": str}


def check_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".parquet", ".csv"):
        raise VqgError(f"{path} must end in .parquet or .csv.")


def write_table(path: Path, columns: Mapping[str, Any], rows: Iterable[Mapping[str, Any]]) -> None:
    """As CSV or Parquet, by the name. An earlier file stays until the new one is whole."""
    with replacing(path) as scratch:
        if path.suffix.lower() == ".csv":
            with scratch.open("w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, list(columns))
                writer.writeheader()
                writer.writerows({name: as_text(value) for name, value in row.items()} for row in rows)
            return
        from vqg.storage.parquet import RowWriter

        with RowWriter(scratch, columns) as parquet:
            for chunk in chunks(rows, 5000):
                parquet.write(chunk)


def generated_rows(generated: Artifact, dataset: str, split: str) -> Iterator[dict[str, Any]]:
    for written in read_written(generated, dataset=dataset, split=split):
        for row in question_rows(written.questions):
            yield {"image_id": written.image_id, "dataset": dataset, "split": split} | row


def write_split(folder: Path, merged: Artifact, library: Library, scope: Scope, dataset: str, split: str) -> int:
    """Returns the number of photographs."""
    references, table = scope.references(merged, dataset, split), []
    for row in scope.rows(merged, dataset, split):
        content = library.read(row["location"])
        name = _file_name(row["image_id"], content)
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
        photograph = {"image": name, "image_id": row["image_id"]}
        table += [photograph | {"question": question} for question in references[row["image_id"]]]
    write_table(folder / "references.csv", REFERENCES, table)
    return len(references)


def _file_name(image_id: str, content: bytes) -> str:
    """The id as a path that stays inside the folder, with a picture's extension."""
    from io import BytesIO

    from PIL import Image

    import vqg_models.vision.pictures  # noqa: F401  It teaches Pillow HEIC.

    parts = [part for part in image_id.split("/") if part not in ("", ".", "..")]
    path = PurePosixPath("photographs", *parts)
    if path.suffix.lower() in SUFFIXES:
        return str(path)
    kind = str(Image.open(BytesIO(content)).format).lower()
    return f"{path}.{'jpg' if kind in ('jpeg', 'mpo') else kind}"
