"""Keeps evaluation photographs out of training, and test photographs out of validation."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from vqg.tasks.merge.records import SPLITS, Record, stable_fraction
from vqg_models.vision.perceptual import near_pairs

OWN_SHARE = 0.1  # Of a user's photographs, for each of val and test.


@dataclass(frozen=True)
class Removal:
    record: Record
    check: str
    detail: str = ""
    kept: Record | None = None


def _rank(record: Record) -> int:
    return SPLITS.index(record.split)


def _address(record: Record) -> str:
    host, slash, rest = re.sub(r"^https?://|#.*", "", record.url, flags=re.I).partition("/")
    return host.lower() + slash + rest


KEYS: dict[str, Callable[[Record], object]] = {
    "id": lambda record: record.image_id,
    "url": _address,
    "bytes": lambda record: record.sha256,
}


def _keepers(records: list[Record], key: Callable[[Record], object]) -> dict[object, Record]:
    return {key(record): record for record in sorted(records, key=_rank)}


def same_key(records: list[Record], check: str) -> Iterator[Removal]:
    """Each record that shares its id, URL or bytes with one in a split that comes first."""
    key = KEYS[check]
    keepers = _keepers(records, key)
    for record in records:
        if (value := key(record)) and _rank(keepers[value]) > _rank(record):
            yield Removal(record, check, kept=keepers[value])


def _near_hashes(records: list[Record], distance: int) -> Iterator[tuple[int, int, int]]:
    hashes = sorted({record.phash for record in records if record.phash is not None})
    for left, right, apart in near_pairs(np.array(hashes, dtype=np.uint64), distance):
        yield hashes[left], hashes[right], apart


def look_alike(records: list[Record], distance: int) -> Iterator[Removal]:
    """Each record whose picture looks like one in a split that comes first."""
    keepers = _keepers(records, lambda record: record.phash)
    best = {value: (0, keeper) for value, keeper in keepers.items()}
    for left, right, apart in _near_hashes(records, distance):
        for one, other in ((left, right), (right, left)):
            if _rank(keepers[other]) > _rank(best[one][1]):
                best[one] = (apart, keepers[other])
    for record in records:
        apart, kept = best[record.phash]
        if _rank(kept) > _rank(record):
            yield Removal(record, "phash", f"{apart} of 64 bits differ", kept)


def assign_splits(records: list[Record], distance: int) -> None:
    """Give a stable split to each of a user's photographs that has none. Duplicates get the same one."""
    parent = {record.phash: record.phash for record in records}

    def root(value: int | None) -> int | None:
        while parent[value] != value:
            parent[value] = parent[parent[value]]
            value = parent[value]
        return value

    for left, right, _ in _near_hashes(records, distance):
        parent[root(left)] = root(right)
    groups: dict[int | None, list[Record]] = {}
    for record in records:
        groups.setdefault(root(record.phash), []).append(record)
    drawn = sorted(
        ((stable_fraction(min(record.image_id for record in group), "split"), group) for group in groups.values()),
        key=lambda pair: pair[0],
    )
    for draw, group in drawn:
        given = max((record.split for record in group if record.split), key=SPLITS.index, default=None)
        for record in group:
            record.split = (
                record.split or given or ("val" if draw < OWN_SHARE else "test" if draw < 2 * OWN_SHARE else "train")
            )
    if not any(record.split == "val" for record in records):  # Training needs some, to know when to stop.
        training = [group for _, group in drawn if all(record.split == "train" for record in group)]
        for group in training[: max(1, round(OWN_SHARE * len(training)))]:
            for record in group:
                record.split = "val"
