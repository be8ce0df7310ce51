"""Keeps evaluation photographs out of training, and test photographs out of validation."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import SPLITS, Record, Removal
from vqg_models.streams import cores, threaded
from vqg_models.vision.copies import Thumbnails, thumbnail
from vqg_models.vision.perceptual import near_batches


class Copies(NamedTuple):
    """Two files, by SHA-256, that show one photograph."""

    one: str
    other: str
    bits_apart: int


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
        value = key(record)
        if value and _rank(keepers[value]) > _rank(record):
            yield Removal(record, kept=keepers[value])


def find_copies(records: list[Record], distance: int, library: Library) -> list[Copies]:
    """Near hashes name the pairs to look at, and their pixels decide."""
    files = list({record.sha256: record for record in records}.values())
    thumbnails, slots = Thumbnails(len(files)), np.full(len(files), -1)
    filled = 0

    def read(row: int) -> np.ndarray:
        return library.shrunk(files[row].location, thumbnail, at_least=128)

    copies = []
    for batch in near_batches(np.array([file.phash for file in files], np.uint64), distance):
        left, right, _ = batch
        rows = np.concatenate([left, right])
        unread = np.unique(rows[slots[rows] < 0]).tolist()
        for row, pixels in zip(unread, threaded(read, unread, cores(), 64), strict=True):
            slots[row] = filled
            thumbnails.put(filled, pixels)
            filled += 1
        confirmed = batch.T[thumbnails.are_copies(slots[left], slots[right])]
        copies += [Copies(files[i].sha256, files[j].sha256, apart) for i, j, apart in confirmed.tolist()]
    return sorted(copies)


def look_alike(records: list[Record], copies: Iterable[Copies]) -> Iterator[Removal]:
    """Each record whose picture is a copy of one in a split that comes first."""
    keepers = _keepers(records, KEYS["bytes"])
    best = {digest: (keeper, 0) for digest, keeper in keepers.items()}
    for left, right, apart in copies:
        for one, other in ((left, right), (right, left)):
            rival, _ = best[one]
            if _rank(keepers[other]) > _rank(rival):
                best[one] = (keepers[other], apart)
    for record in records:
        kept, apart = best[record.sha256]
        if _rank(kept) > _rank(record):
            yield Removal(record, f"{apart} of 64 bits differ", kept)
