"""The merge stage: every dataset in one set of tables, with nothing shared between splits."""

import logging
from collections import Counter

from vqg.storage.digests import digest_value
from vqg.storage.facts import Facts
from vqg.storage.workspace import Workspace
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.merged import Merged
from vqg.tasks.merge.records import SPLITS, Record, Removal, first_by_hash
from vqg.tasks.merge.sources import DataSettings, Source, open_source
from vqg.tasks.readers.cells import brief
from vqg.tasks.step import Found, Job, Step
from vqg_models.errors import VqgError
from vqg_models.vision.reading import READING_VERSION

log = logging.getLogger(__name__)

MIN_TRAINING_PHOTOGRAPHS = 10


class Merge(Step):
    stage = "merge"
    version = 3

    def __init__(self, data: DataSettings, fetch: Step | None) -> None:
        super().__init__("merge", data.named("data", "path", "scenes") | {"reading": READING_VERSION}, fetch=fetch)
        self.data = data

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        source = open_source(self.data, workspace, found.get("fetch"))
        chosen = source.chosen()
        digests = self.data.library(workspace).digests(list(chosen.values()))
        if source.table and source.table.problems:
            _refuse_unreadable(source, self.data.library(workspace).examine(digests))
        listings = zip(source.listings, workspace.digests.of(list(source.listings.values())), strict=True)
        return {name: str(digest) for name, digest in listings} | {
            "photographs": digest_value([chosen, digests, source.failures, source.synthetic])
        }

    def build(self, job: Job) -> Facts:
        source = open_source(self.data, job.workspace, job.found.get("fetch"))
        if source.table:
            for note in source.table.notes:
                log.info("merge: %s", note)
        merged = merge(source, self.data.library(job.workspace))
        splits = merged.write(job.out)
        sizes = Counter[str]()
        for row in splits:
            sizes[row["split"]] += row["images"]
        removed = {total["check"]: total["removed"] for total in merged.totals if total["removed"]}
        for check, count in removed.items():
            log.info("merge: removed %s by the check '%s'", f"{count:,}", check)
        log.info("merge: %s photographs", ", ".join(f"{sizes[split]:,} {split}" for split in SPLITS))
        if sizes["train"] < MIN_TRAINING_PHOTOGRAPHS or not sizes["val"]:
            raise _too_few(sizes, removed)
        return {"splits": splits, "audit": merged.totals, "synthetic": source.synthetic}


def _too_few(sizes: Counter[str], removed: dict[str, int]) -> VqgError:
    message = (
        f"Too few photographs: {sizes['train']} for training and {sizes['val']} for validation, "
        f"where at least {MIN_TRAINING_PHOTOGRAPHS} and 1 are needed"
    )
    if removed:
        counts = ", ".join(f"{count:,} {check}" for check, count in removed.items())
        message += f" (removed: {counts})"
    return VqgError(f"{message}. Add photographs, or raise data.max_images if it is set.")


def merge(source: Source, library: Library) -> Merged:
    from vqg.tasks.merge.overlap import find_copies, look_alike, same_key
    from vqg.tasks.merge.splits import assign_splits

    seen = _examine(source, library)
    if source.table:
        _refuse_unreadable(source, seen)
    # Pictures are compared with every listed photograph, so that one which is removed still guards its split.
    pictured = [record for record in source.records if record.phash is not None]
    copies = find_copies(pictured, source.settings.phash_distance, library)
    if source.table:
        assign_splits(pictured, copies)
        for record in source.records:
            record.split = record.split or "train"

    merged = Merged(source.records)
    for check in ("id", "url"):
        merged.remove(check, same_key(merged.records, check))
    merged.unpictured = _unpictured(merged.records, source.settings.max_images)
    absent = [record for record in merged.records if source.is_missing(record.image_id)]
    merged.remove("missing", (Removal(one, source.failures.get(one.image_id, "no file")) for one in absent))
    merged.remove("max_images", (Removal(one) for one in merged.records if not one.location))
    unreadable = (record for record in merged.records if record.phash is None)
    merged.remove("unreadable", (Removal(one, str(seen[one.location])) for one in unreadable))
    for check, removals in (("bytes", same_key(pictured, "bytes")), ("phash", look_alike(pictured, copies))):
        left = set(merged.records)
        merged.remove(check, [removal for removal in removals if removal.record in left])
    merged.drop_unusable_texts()
    merged.remove("no_questions", (Removal(one) for one in merged.records if not one.questions))
    return merged


def _examine(source: Source, library: Library) -> dict[str, int | str]:
    """Gives each record whose file this run may read its location and hashes. Returns what `examine` saw."""
    chosen = source.chosen()
    digests = library.digests(list(chosen.values()))
    for record in source.records:
        record.location = chosen.get(record.image_id, "")
        record.sha256 = digests.get(record.location, "")
    seen = library.examine({one.location: one.sha256 for one in source.records if one.location})
    for record in source.records:
        result = seen.get(record.location)
        record.phash = result if isinstance(result, int) else None
    return seen


def _refuse_unreadable(source: Source, seen: dict[str, int | str]) -> None:
    assert source.table is not None
    problems = []
    for record in source.records:
        result = seen.get(source.locations.get(record.image_id, ""))
        if isinstance(result, str):
            problems.append((record, f"{brief(record.image_id)}: {result}"))
    source.table.refuse(problems)


def _unpictured(records: list[Record], max_images: int | None) -> list[Record]:
    """VQG's training rows whose photograph is lost or beyond the cap. The cap bounds their number too."""
    rows = [one for one in records if one.split == "train" and one.dataset.startswith("vqg-") and not one.location]
    kept = first_by_hash({row.image_id for row in rows}, max_images)
    return [row for row in rows if row.image_id in kept]
