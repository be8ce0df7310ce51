"""The fetch stage: downloads, or the demo's drawings."""

import time
from typing import Any

from vqg.storage.digests import digest_value
from vqg.storage.facts import Facts
from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.fetch.settings import FetchSettings
from vqg.tasks.merge.records import first_by_hash
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.readers.columnar import Embedded
from vqg.tasks.step import Found, Job, Step

LEDGER = "ledger.parquet"


def fetch_step(settings: FetchSettings, data: DataSettings) -> Step | None:
    if not data.paths:
        return DrawScenes(data.scenes) if data.scenes else FetchDatasets(settings, data)
    table = data.own_table()
    if table is None:
        return None
    urls = {record.url for record in table.records if record.url}
    if not (urls or table.embedded) or table.problems:  # Merge reports those, before anything is downloaded.
        return None
    chosen = first_by_hash(urls | table.files | table.embedded.keys(), data.max_images)
    embedded = {image_id: picture for image_id, picture in table.embedded.items() if image_id in chosen}
    return FetchOwn(settings, data, sorted(urls & chosen), embedded)


class DrawScenes(Step):
    stage = "fetch"

    def __init__(self, scenes: int) -> None:
        super().__init__("synthetic scenes", {"data.scenes": scenes})
        self.scenes = scenes

    def build(self, job: Job) -> Facts:
        from vqg.tasks.fetch.scenes import write_release

        write_release(job.out / "release", self.scenes)
        return {}


class Fetch(Step):
    """Brings photographs into the workspace, and lists each one's outcome in a ledger."""

    stage = "fetch"
    version = 2

    def __init__(self, name: str, settings: FetchSettings, data: DataSettings, values: dict[str, Any]) -> None:
        rules = {
            "fetch.max_megabytes": settings.max_megabytes,
            "fetch.private_addresses": settings.private_addresses,
            "fetch.contact": settings.contact is not None,
        }
        super().__init__(name, rules | values)
        self.fetch, self.data = settings, data

    def expired(self, workspace: Workspace, artifact: Artifact) -> str | None:
        is_due = time.time() - artifact.created >= 3600 * self.fetch.retry_hours
        if artifact.facts["to_retry"] and self.retries and is_due:
            return f"{artifact.facts['to_retry']} downloads failed in a way that may pass, and are due another try"
        rows = read_rows(artifact / LEDGER, ["location", "sha256"], outcome="ok")
        expected = {row["location"].partition("!")[0]: row["sha256"] for row in rows}
        actual = self.data.library(workspace).digests(list(expected))
        lost = sum(actual[file] != digest for file, digest in expected.items())
        if lost:
            return f"{lost} downloads are missing or damaged"
        return None


class FetchDatasets(Fetch):
    def __init__(self, settings: FetchSettings, data: DataSettings) -> None:
        values = {
            "fetch.vqg": settings.vqg,
            "fetch.vqa_versions": sorted(set(settings.vqa_versions)),
            "fetch.checksums": settings.checksums,
            "fetch.web_mirror": digest_value(settings.web_mirror)[:8],
            "data.max_images": data.max_images,
        }
        super().__init__("fetch", settings, data, values)

    def build(self, job: Job) -> Facts:
        from vqg.tasks.fetch.datasets import fetch_datasets
        from vqg.tasks.fetch.ledger import write_ledger
        from vqg.tasks.fetch.photographs import PhotographFetcher

        fetcher = PhotographFetcher(job.workspace, self.fetch, forced=job.forced)
        return write_ledger(job.out / LEDGER, fetch_datasets(job, self.fetch, self.data, fetcher), self.fetch)


class FetchOwn(Fetch):
    """The photographs that a user's table links to, or holds in its cells."""

    version = 3

    def __init__(
        self, settings: FetchSettings, data: DataSettings, urls: list[str], embedded: dict[str, Embedded]
    ) -> None:
        super().__init__("linked photographs" if urls else "embedded photographs", settings, data, {})
        self.urls, self.embedded = urls, embedded

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        contents = {image_id: picture.sha256 for image_id, picture in self.embedded.items()}
        return {"addresses": digest_value(self.urls), "embedded pictures": digest_value(contents)}

    def build(self, job: Job) -> Facts:
        from vqg.tasks.fetch.embedded import unpack_pictures
        from vqg.tasks.fetch.ledger import write_ledger
        from vqg.tasks.fetch.links import Link
        from vqg.tasks.fetch.photographs import PhotographFetcher

        rows = unpack_pictures(job.workspace, self.embedded)
        if self.urls:
            fetcher = PhotographFetcher(job.workspace, self.fetch, forced=job.forced)
            rows += fetcher.fetch([Link(url, url, origin=url) for url in self.urls])
        return write_ledger(job.out / LEDGER, rows, self.fetch)
