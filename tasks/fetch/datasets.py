"""Downloads VQG, VQA and COCO."""

import zipfile
from urllib.parse import quote

from vqg.storage.files import locked
from vqg.storage.parquet import Row
from vqg.tasks.fetch.archives import Archive, Archives, unpack
from vqg.tasks.fetch.photographs import Link, PhotographFetcher
from vqg.tasks.fetch.step import FetchSettings
from vqg.tasks.merge.records import Record, first_by_hash
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.readers.release import is_listing, read_release, scan
from vqg.tasks.step import Job

PHOTOGRAPH_BYTES = {"coco": 170_000, "flickr": 1_500_000, "bing": 300_000}  # Guesses, for the disk check.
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

    def archive(mirror: str, path: str, size: int, checksum: str | None) -> Archive:
        return Archive(f"{mirror.rstrip('/')}/{path}", size, settings.checksums.get(path.rpartition("/")[2], checksum))

    listings = {
        archive(settings.vqg_mirror, VQG, 10_000_000, None): "vqg",
        archive(settings.coco_mirror, *CAPTIONS): "coco",
    }
    for version in sorted(set(settings.vqa_versions)):
        listings |= {
            archive(settings.vqa_mirror, name, 30_000_000, digest): "vqa" for name, digest in VQA[version].items()
        }
    zips = {} if data.max_images else {part: archive(settings.coco_mirror, *where) for part, where in PICTURES.items()}

    with locked(job.workspace.locks / "downloads", "the downloads"):
        archives = Archives(job.workspace, settings.attempts)
        archives.fetch([*listings, *zips.values()])
        for listing, folder in listings.items():
            unpack(archives.path(listing), is_listing, job.out / "release" / folder)
        records = {record.image_id: record for record in read_release(scan(job.out / "release")[0], 0, 0)}
        chosen = [records[image_id] for image_id in sorted(first_by_hash(set(records), data.max_images))]
        rows = []
        for part, zipped in zips.items():
            rows += _inside(archives, zipped, [one for one in chosen if _is_coco(one) and one.url.startswith(part)])
        links = [_link(record, settings) for record in chosen if not (zips and _is_coco(record))]
        archives.fetch([], sum(PHOTOGRAPH_BYTES[link.image_id.partition("/")[0]] for link in fetcher.known(links)[1]))
        return rows + fetcher.fetch(links)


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
        return Link(
            record.image_id,
            f"{settings.web_mirror.rstrip('/')}/{source}/{quote(key, safe='')}.jpg",
            settings.web_mirror,
        )
    return Link(record.image_id, record.url, settings.vqg_mirror, scattered=source == "bing")
