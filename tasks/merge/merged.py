"""The records that a merge leaves, the account of those that it removed, and the tables that hold both."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from vqg.storage.facts import SplitSize
from vqg.storage.parquet import RowWriter, write_rows
from vqg.tasks.merge.records import Record, Removal
from vqg_models.question import texts_of
from vqg_models.streams import chunks
from vqg_models.text import MAX_CHARACTERS, tokenize

_KEY = {"dataset": str, "split": str, "image_id": str}
IMAGES = _KEY | {"sha256": str, "phash": str, "location": str, "captioned": bool}
QUESTIONS = _KEY | {"question_id": str, "question": str, "tokens": str, "style": str, "answer": str}
CAPTIONS = {"split": str, "image_id": str, "caption": str, "tokens": str}
SPLIT_SIZES = {"dataset": str, "split": str, "listed": int, "images": int, "captioned": int, "questions": int}
AUDIT = _KEY | {"check": str, "detail": str, "questions": int, "location": str}
AUDIT |= {"kept_dataset": str, "kept_split": str, "kept_image_id": str, "kept_location": str}
AUDIT_TOTALS = {"check": str, "removed": int, "train_images": int, "train_questions": int}


class Merged:
    """The records that are left, and the account of those that are not."""

    def __init__(self, records: list[Record]) -> None:
        self.listed = records
        self.records = records
        self.audit: list[dict[str, Any]] = []
        self.totals: list[dict[str, Any]] = []
        self.unpictured: list[Record] = []
        self.remove("listed", [])

    def remove(self, check: str, removals: Iterable[Removal]) -> None:
        gone = set()
        for record, detail, kept in removals:
            gone.add(record)
            row = _key(record) | {"check": check, "detail": detail, "location": record.location}
            row["questions"] = len(record.questions)
            if kept:
                row |= {f"kept_{name}": value for name, value in (_key(kept) | {"location": kept.location}).items()}
            self.audit.append(row)
        self.records = [record for record in self.records if record not in gone]
        training = [record for record in self.records if record.split == "train"]
        self.totals.append(
            {
                "check": check,
                "removed": len(gone),
                "train_images": len({record.image_id for record in training}),
                "train_questions": sum(len(record.questions) for record in training),
            }
        )

    def drop_unusable_texts(self) -> None:
        for record in self.records:
            for text in texts_of(record.questions):
                if not _is_usable(text):
                    detail = f"no word, or over {MAX_CHARACTERS:,} characters: {text[:80]}"
                    self.audit.append(_key(record) | {"check": "bad_question", "detail": detail, "questions": 1})
            record.questions = [question for question in record.questions if _is_usable(question.text)]
            record.captions = list(filter(_is_usable, record.captions))

    def write(self, folder: Path) -> list[SplitSize]:
        records = sorted(self.records, key=lambda record: (record.split, record.dataset, record.image_id))
        images = (
            _key(one)
            | {"sha256": one.sha256, "phash": f"{one.phash:016x}", "location": one.location}
            | {"captioned": bool(one.captions)}
            for one in records
        )
        write_rows(folder / "images.parquet", IMAGES, images)
        for name, columns, rows in (
            ("questions", QUESTIONS, _question_rows(records)),
            ("captions", CAPTIONS, _caption_rows(records)),
            ("unpictured", QUESTIONS, _question_rows(self.unpictured)),
        ):
            with RowWriter(folder / f"{name}.parquet", columns) as writer:
                for chunk in chunks(rows, 100_000):
                    writer.write(chunk)
        splits = self._split_sizes()
        write_rows(folder / "splits.parquet", SPLIT_SIZES, splits)
        write_rows(folder / "audit.parquet", AUDIT, self.audit)
        write_rows(folder / "audit_totals.parquet", AUDIT_TOTALS, self.totals)
        return splits

    def _split_sizes(self) -> list[SplitSize]:
        listed = Counter((record.dataset, record.split) for record in self.listed if record.split)
        sizes = {
            (dataset, split): SplitSize(dataset=dataset, split=split, listed=count, images=0, captioned=0, questions=0)
            for (dataset, split), count in sorted(listed.items())
        }
        for record in self.records:
            size = sizes[record.dataset, record.split]
            size["images"] += 1
            size["captioned"] += bool(record.captions)
            size["questions"] += len(record.questions)
        return list(sizes.values())


def _key(record: Record) -> dict[str, Any]:
    return {"dataset": record.dataset, "split": record.split, "image_id": record.image_id}


def _question_rows(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    for record in records:
        for question in record.questions:
            if _is_usable(question.text):
                row = {"question_id": question.id, "question": question.text, "tokens": " ".join(question.tokens)}
                yield _key(record) | row | {"style": question.style, "answer": question.answer}


def _caption_rows(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    for record in {(one.split, one.image_id): one for one in records}.values():
        for text in record.captions:
            yield _key(record) | {"caption": text, "tokens": " ".join(tokenize(text))}


def _is_usable(text: str) -> bool:
    return len(text) <= MAX_CHARACTERS and any(character.isalnum() for character in text)
