"""Which rows of an earlier version of the data have since been deleted or corrected."""

from collections.abc import Iterable, Mapping

from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.tasks.champions.data import pictures_in
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import Record
from vqg.tasks.merge.sources import Source
from vqg_models.question import texts_of

Rows = set[tuple[str, str]]  # A photograph's SHA-256, or its id if it has no picture, and a question or caption.


def training_rows(merged: Artifact) -> Rows:
    pictures = pictures_in(merged)
    return {
        (pictures.get(row["image_id"]) or row["image_id"], row[text])
        for table, text in (("questions", "question"), ("unpictured", "question"), ("captions", "caption"))
        for row in read_rows(merged / f"{table}.parquet", ["image_id", text], split="train")
    }


def lost_rows(earlier: Artifact, merged: Artifact, source: Source, library: Library) -> Rows:
    """The source decides, since a merge also lacks the rows that a cap, a copy or a failed download left out."""
    pictures = pictures_in(earlier) | pictures_in(merged)  # One that was left out is taken to be what it was.
    undeleted = {name: one for name, one in pictures.items() if name in source.failures or not source.is_missing(name)}
    by_picture, by_id = _listed(source.records, undeleted), _listed(source.records, {})
    lost = training_rows(earlier) - by_picture - by_id
    # A photograph that was both renamed and left out has not been read. Only those that could matter are read now.
    texts = {text for _, text in lost}
    unread = source.locations.keys() - pictures.keys()
    alike = [one for one in source.records if one.image_id in unread and texts & _texts(one)]
    digests = library.digests([source.locations[one.image_id] for one in alike])
    return lost - _listed(alike, {one.image_id: digests[source.locations[one.image_id]] for one in alike})


def _listed(records: Iterable[Record], pictures: Mapping[str, str]) -> Rows:
    return {(pictures.get(one.image_id, one.image_id), text) for one in records for text in _texts(one)}


def _texts(record: Record) -> set[str]:
    return {*texts_of(record.questions), *record.captions}
