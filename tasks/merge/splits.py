"""Splits for a user's photographs that came without one."""

from collections.abc import Iterable

from vqg.tasks.merge.overlap import Copies
from vqg.tasks.merge.records import SPLITS, Record, stable_fraction

OWN_SHARE = 0.1  # For each of val and test.


def assign_splits(records: list[Record], copies: Iterable[Copies]) -> None:
    """A split is drawn from the file's content, so no new name or new row moves it. Copies follow the first listed."""
    groups = _groups(records, copies)
    has_validation = any(record.split == "val" for record in records)
    for group in groups:
        stated = [record.split for record in group if record.split]
        split = max(stated, key=SPLITS.index) if stated else _drawn_split(group)
        for record in group:
            record.split = record.split or split
    if has_validation:
        return
    training = [group for group in groups if all(record.split == "train" for record in group)]
    # Each --data holds out what it would alone, so that another beside it moves nothing.
    for given in {one.given for one in records} - {one.given for one in records if one.split == "val"}:
        _hold_out_validation([group for group in training if any(record.given == given for record in group)])


def _groups(records: list[Record], copies: Iterable[Copies]) -> list[list[Record]]:
    """The records of each photograph and its copies, in their order."""
    parent = {record.sha256: record.sha256 for record in records}

    def root(digest: str) -> str:
        while parent[digest] != digest:
            parent[digest] = parent[parent[digest]]
            digest = parent[digest]
        return digest

    for pair in copies:
        parent[root(pair.one)] = root(pair.other)
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(root(record.sha256), []).append(record)
    return list(groups.values())


def _draw(group: list[Record]) -> float:
    return stable_fraction(group[0].sha256, "split")


def _drawn_split(group: list[Record]) -> str:
    draw = _draw(group)
    if draw < OWN_SHARE:
        return "val"
    if draw < 2 * OWN_SHARE:
        return "test"
    return "train"


def _hold_out_validation(training: list[list[Record]]) -> None:
    """Training needs some, to know when to stop. If no draw gives one, the nearest is taken."""
    held = [group for group in training if _draw(group) < OWN_SHARE] or sorted(training, key=_draw)[:1]
    for group in held:
        for record in group:
            record.split = "val"
