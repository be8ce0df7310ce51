"""The merge stage: every dataset in one set of tables, with nothing shared between splits."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from vqg.storage.digests import digest_value
from vqg.storage.workspace import Workspace
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import SPLITS, Record
from vqg.tasks.merge.sources import DataSettings, Source, open_source
from vqg.tasks.step import Found, Job, Step
from vqg_models.errors import VqgError
from vqg_models.streams import chunks
from vqg_models.text import MAX_CHARACTERS, tokenize

log = logging.getLogger(__name__)

MIN_TRAINING_PHOTOGRAPHS = 10

_KEY = {"dataset": str, "split": str, "image_id": str}
IMAGES = _KEY | {"sha256": str, "phash": str, "location": str, "captioned": bool}
QUESTIONS = _KEY | {"question": str, "tokens": str}
CAPTIONS = {"split": str, "image_id": str, "caption": str, "tokens": str}
SPLIT_SIZES = {"dataset": str, "split": str, "listed": int, "images": int, "captioned": int, "questions": int}
AUDIT = _KEY | {"check": str, "detail": str, "questions": int, "location": str}
AUDIT |= {"kept_dataset": str, "kept_split": str, "kept_image_id": str, "kept_location": str}
AUDIT_TOTALS = {"check": str, "removed": int, "train_images": int, "train_questions": int}


class Merge(Step):
    stage = "merge"

    def __init__(self, data: DataSettings, fetch: Step | None) -> None:
        super().__init__("merge", data.named("data", "path", "scenes"), fetch=fetch)
        self.data = data

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        source = open_source(self.data, workspace, found.get("fetch"))
        chosen = source.chosen()
        digests = self.data.library(workspace).digests(list(chosen.values()))
        if source.table and source.table.problems:
            _refuse_unreadable(source, self.data.library(workspace).examine(digests))
        listings = zip(source.listings, workspace.digests.of(source.listings), strict=True)
        return {path.name: str(digest) for path, digest in listings} | {
            "photographs": digest_value([chosen, digests, source.failures, source.synthetic])
        }

    def build(self, job: Job) -> dict[str, Any]:
        source = open_source(self.data, job.workspace, job.found.get("fetch"))
        merged = merge(source, self.data.library(job.workspace))
        splits = merged.write(job.out)
        sizes = Counter[str]()
        for row in splits:
            sizes[row["split"]] += row["images"]
        for total in merged.totals:
            if total["removed"]:
                log.info("merge: removed %s by the check '%s'", f"{total['removed']:,}", total["check"])
        log.info("merge: %s photographs", ", ".join(f"{sizes[split]:,} {split}" for split in SPLITS))
        if sizes["train"] < MIN_TRAINING_PHOTOGRAPHS or not sizes["val"]:
            lost = ", ".join(f"{total['removed']:,} {total['check']}" for total in merged.totals if total["removed"])
            raise VqgError(
                f"Too few photographs: {sizes['train']} for training and {sizes['val']} for validation, where at least "
                f"{MIN_TRAINING_PHOTOGRAPHS} and 1 are needed{f' (removed: {lost})' if lost else ''}. "
                "Add photographs, or raise data.max_images if it is set."
            )
        return {"splits": splits, "audit": merged.totals, "synthetic": source.synthetic}


def _refuse_unreadable(source: Source, seen: dict[str, int | str]) -> None:
    assert source.table is not None
    results = ((record, seen.get(source.locations.get(record.image_id, ""))) for record in source.records)
    source.table.refuse([(one, f"{one.image_id}: {result}") for one, result in results if isinstance(result, str)])


class Merged:
    """The records that are left, and the account of those that are not."""

    def __init__(self, records: list[Record]) -> None:
        self.listed = records
        self.records = records
        self.audit: list[dict[str, Any]] = []
        self.totals: list[dict[str, Any]] = []
        self.unpictured: list[Record] = []
        self.remove("listed", [])

    def remove(self, check: str, removals: Iterable[Any]) -> None:
        gone = set()
        for removal in removals:
            record, kept = removal.record, removal.kept
            gone.add(record)
            row = _key(record) | {"check": check, "detail": removal.detail, "location": record.location}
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

    def write(self, folder: Path) -> list[dict[str, Any]]:
        from vqg.storage.parquet import RowWriter, write_rows

        records = sorted(self.records, key=lambda record: (record.split, record.dataset, record.image_id))
        images = (
            _key(one)
            | {"sha256": one.sha256, "phash": f"{one.phash:016x}", "location": one.location}
            | {"captioned": bool(one.captions)}
            for one in records
        )
        write_rows(folder / "images.parquet", IMAGES, images)
        captioned = {(record.split, record.image_id): record for record in records}.values()
        for name, columns, rows in (
            ("questions", QUESTIONS, _texts(records, "question")),
            ("captions", CAPTIONS, _texts(captioned, "caption")),
            ("unpictured", QUESTIONS, _texts(self.unpictured, "question")),
        ):
            with RowWriter(folder / f"{name}.parquet", columns) as writer:
                for chunk in chunks(rows, 100_000):
                    writer.write(chunk)
        listed = Counter((record.dataset, record.split) for record in self.listed if record.split)
        sizes = {key: Counter[str]() for key in sorted(listed)}
        for record in records:
            sizes[record.dataset, record.split].update(
                images=1, captioned=bool(record.captions), questions=len(record.questions)
            )
        splits = [
            {"dataset": dataset, "split": split, "listed": listed[dataset, split]}
            | {name: int(size[name]) for name in ("images", "captioned", "questions")}
            for (dataset, split), size in sizes.items()
        ]
        write_rows(folder / "splits.parquet", SPLIT_SIZES, splits)
        write_rows(folder / "audit.parquet", AUDIT, self.audit)
        write_rows(folder / "audit_totals.parquet", AUDIT_TOTALS, self.totals)
        return splits


def _key(record: Record) -> dict[str, Any]:
    return {"dataset": record.dataset, "split": record.split, "image_id": record.image_id}


def _texts(records: Iterable[Record], kind: str) -> Iterator[dict[str, Any]]:
    for record in records:
        for text in getattr(record, f"{kind}s"):
            if _is_usable(text):
                yield _key(record) | {kind: text, "tokens": " ".join(tokenize(text))}


def _is_usable(text: str) -> bool:
    return len(text) <= MAX_CHARACTERS and any(character.isalnum() for character in text)


def merge(source: Source, library: Library) -> Merged:
    from vqg.tasks.merge.overlap import Removal, assign_splits, look_alike, same_key

    chosen, distance = source.chosen(), source.settings.phash_distance
    digests = library.digests(list(chosen.values()))
    for record in source.records:
        record.location = chosen.get(record.image_id, "")
        record.sha256 = digests.get(record.location, "")
    seen = library.examine({one.location: one.sha256 for one in source.records if one.location})
    for record in source.records:
        result = seen.get(record.location)
        record.phash = result if isinstance(result, int) else None
    if source.table:
        _refuse_unreadable(source, seen)
        assign_splits([record for record in source.records if record.phash is not None], distance)
        for record in source.records:
            record.split = record.split or "train"
    merged = Merged(source.records)
    for check in ("id", "url"):
        merged.remove(check, same_key(merged.records, check))

    absent = [record for record in merged.records if record.image_id not in source.locations]
    if source.settings.max_images is None:
        merged.unpictured = [one for one in absent if one.split == "train" and one.dataset.startswith("vqg-")]
    merged.remove("missing", (Removal(one, "missing", source.failures.get(one.image_id, "no file")) for one in absent))
    merged.remove("max_images", (Removal(one, "max_images") for one in merged.records if not one.location))
    unreadable = (record for record in merged.records if record.phash is None)
    merged.remove("unreadable", (Removal(one, "unreadable", str(seen[one.location])) for one in unreadable))
    # Pictures are compared with every listed photograph, so that one removed above still guards its split.
    pictured, left = [record for record in merged.listed if record.phash is not None], set(merged.records)
    merged.remove("bytes", (removal for removal in same_key(pictured, "bytes") if removal.record in left))
    left = set(merged.records)
    merged.remove("phash", (removal for removal in look_alike(pictured, distance) if removal.record in left))

    for record in merged.records:
        for text in (text for text in record.questions if not _is_usable(text)):
            detail = f"no word, or over {MAX_CHARACTERS:,} characters: {text[:80]}"
            merged.audit.append(_key(record) | {"check": "bad_question", "detail": detail, "questions": 1})
        record.questions = list(filter(_is_usable, record.questions))
        record.captions = list(filter(_is_usable, record.captions))
    merged.remove("no_questions", (Removal(one, "no_questions") for one in merged.records if not one.questions))
    return merged
