"""Downloads VQG, VQA and COCO."""

import zipfile
from dataclasses import replace
from urllib.parse import quote

from vqg.storage.files import locked
from vqg.storage.parquet import Row
from vqg.tasks.fetch.archives import Archive, Archives, unpack
from vqg.tasks.fetch.links import Link
from vqg.tasks.fetch.photographs import PhotographFetcher
from vqg.tasks.fetch.settings import FetchSettings
from vqg.tasks.merge.records import Record, first_by_hash
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.readers.release import is_listing, read_release, scan
from vqg.tasks.step import Job

PHOTOGRAPH_BYTES = {"coco": 170_000, "flickr": 200_000, "bing": 300_000}  # Guesses, for the disk check.
VQG = "Visual_Question_Generation_dataset_1.0.zip"
VQA = {
    1: {
        "Questions_Train_mscoco.zip": "c3b2bb6155528eeae95e0a914af394d6f0d98f8f2b51012c44b27778e1a96707",
        "Questions_Val_mscoco.zip": "e8839be5de2d711989bf0adc82e6717d1ce307d27c9b1dfb0abf413b79a5d4d0",
    },
    2: {
        "v2_Questions_Train_mscoco.zip": "05a64b6e2582d06d7585f5429674a9a33851878be1bff9f8668cdcf792df611e",
        "v2_Questions_Val_mscoco.zip": "e71f6c5c3e97a51d050f28243e262b28cd0c48d11a6b4632d769d30d3f93222a",
    },
}
CAPTIONS = ("annotations/annotations_trainval2014.zip", 252_872_794, "0a379cfc70b0e71301e0f377548639bd")
PICTURES = {
    "train2014": ("zips/train2014.zip", 13_510_573_713, "0da8c0bd3d6becc4dcb32757491aca88"),
    "val2014": ("zips/val2014.zip", 6_645_013_297, "a3d79f5ed8d289b7a7554ce06a5782b3"),
}


def fetch_datasets(job: Job, settings: FetchSettings, data: DataSettings, fetcher: PhotographFetcher) -> list[Row]:
    """Put the question and caption files in `job.out`, and return the ledger of the photographs."""
    listings = _listings(settings)
    zips = {}
    if not data.max_images:
        zips = {part: _archive(settings, "coco", *where) for part, where in PICTURES.items()}

    with locked(job.workspace.locks / "downloads", "the downloads"):
        archives = Archives(job.workspace, settings.attempts)
        archives.fetch([*listings, *zips.values()])
        for listing, folder in listings.items():
            unpack(archives.path(listing), is_listing, job.out / "release" / folder)
        files, _ = scan(job.out / "release")
        records = {record.image_id: record for record in read_release(files, val_share=0, test_share=0)}
        chosen = [records[image_id] for image_id in sorted(first_by_hash(set(records), data.max_images))]
        rows = []
        for part, zipped in zips.items():
            rows += _inside(archives, zipped, [one for one in chosen if _is_coco(one) and one.url.startswith(part)])
        links = [_link(record, settings) for record in chosen if not (zips and _is_coco(record))]
        _, wanted = fetcher.known(links)
        archives.fetch([], sum(PHOTOGRAPH_BYTES[link.image_id.partition("/")[0]] for link in wanted))
        return rows + fetcher.fetch(links)


def _archive(settings: FetchSettings, dataset: str, path: str, size: int, checksum: str | None) -> Archive:
    mirror = getattr(settings, f"{dataset}_mirror").rstrip("/")
    checksum = settings.checksums.get(path.rpartition("/")[2], checksum)
    return Archive(f"{mirror}/{path}", size, checksum, f"fetch.{dataset}_mirror")


def _listings(settings: FetchSettings) -> dict[Archive, str]:
    """The archives of questions and captions, each with the folder that it unpacks into."""
    listings = {}
    if settings.vqg:
        archive = _archive(settings, "vqg", VQG, 10_000_000, None)
        listings[replace(archive, way_round="To go on with VQA alone, add fetch.vqg=false.")] = "vqg"
    listings[_archive(settings, "coco", *CAPTIONS)] = "coco"
    for version in sorted(set(settings.vqa_versions)):
        for name, checksum in VQA[version].items():
            listings[_archive(settings, "vqa", name, 30_000_000, checksum)] = "vqa"
    return listings


def _is_coco(record: Record) -> bool:
    return record.image_id.startswith("coco/")


def _inside(archives: Archives, archive: Archive, records: list[Record]) -> list[Row]:
    """Ledger rows for photographs that are read from their archive in place. `sha256` is the archive's."""
    with zipfile.ZipFile(archives.path(archive)) as opened:
        members = {name.rpartition("/")[2]: name for name in opened.namelist()}
    base, digest = archives.path(archive).relative_to(archives.workspace.root).as_posix(), archives.digest(archive)
    rows = []
    for record in records:
        member = members.get(record.url.rpartition("/")[2])
        found = {"outcome": "ok", "detail": "", "location": f"workspace:{base}!{member}", "sha256": digest}
        absent = {"outcome": "dead", "detail": f"not in {archive.name}"}
        rows.append({"image_id": record.image_id, "url": record.url} | (found if member else absent))
    return rows


def _link(record: Record, settings: FetchSettings) -> Link:
    if _is_coco(record):
        return Link(record.image_id, f"{settings.coco_mirror.rstrip('/')}/{record.url}", settings.coco_mirror)
    source, _, key = record.image_id.partition("/")
    if settings.web_mirror:
        folder = f"{settings.web_mirror.rstrip('/')}/{source}"
        url = f"{folder}/{quote(key, safe='')}.jpg"
        return Link(record.image_id, url, settings.web_mirror, optional=True, paced_as=folder)
    return Link(record.image_id, record.url, settings.vqg_mirror, optional=True)
