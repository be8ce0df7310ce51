"""A system's `questions.parquet`: a row for each question, and an empty one for a photograph that got none."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vqg.storage.parquet import RowWriter, read_table
from vqg.storage.store import Artifact
from vqg_models.question import Question
from vqg_models.streams import chunks

QUESTIONS = "questions.parquet"
PHOTOGRAPH = {"dataset": str, "split": str, "image_id": str, "captions": str}
QUESTION = {"rank": int, "question_id": str, "question": str, "style": str, "answer": str, "confidence": float}
ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class Written:
    """What a system wrote for one photograph."""

    dataset: str
    split: str
    image_id: str
    captions: str | None  # Whether it read human or generated ones.
    questions: list[Question]  # Best first.


def question_rows(questions: Iterable[Question]) -> list[dict[str, Any]]:
    """The columns of QUESTION, which every export shares."""
    rows: list[dict[str, Any]] = [
        dict(zip(QUESTION, (rank, question.id, *question), strict=True)) for rank, question in enumerate(questions, 1)
    ]
    return rows or [{}]


def write_written(path: Path, photographs: Iterable[Written]) -> None:
    with RowWriter(path, PHOTOGRAPH | QUESTION) as writer:
        for chunk in chunks(_rows(photographs), ROWS_AT_ONCE):
            writer.write(chunk)


def _rows(photographs: Iterable[Written]) -> Iterator[dict[str, Any]]:
    for written in photographs:
        photograph = {name: getattr(written, name) for name in PHOTOGRAPH}
        for row in question_rows(written.questions):
            yield photograph | row


def read_written(generated: Artifact, **equal: str) -> list[Written]:
    """The photographs whose dataset, split or image_id is as given."""
    from vqg.tasks.older_formats.questions import a_question_a_row

    table = a_question_a_row(read_table(generated / QUESTIONS, None, **equal))
    photographs: list[Written] = []
    distinct: dict[tuple[Any, ...], Question] = {}  # Samples repeat, and a run may have millions.
    for batch in filter(len, table.to_batches(ROWS_AT_ONCE)):
        fields = zip(*(batch[name].to_pylist() for name in ("question", "style", "answer", "confidence")), strict=True)
        for row, (rank, values) in enumerate(zip(batch["rank"].to_pylist(), fields, strict=True)):
            if rank in (1, None):
                photographs.append(Written(**{name: batch[name][row].as_py() for name in PHOTOGRAPH}, questions=[]))
            if rank:
                photographs[-1].questions.append(distinct.get(values) or distinct.setdefault(values, Question(*values)))
    return photographs
