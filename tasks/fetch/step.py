"""The fetch stage: downloads, or the demo's drawings."""

from typing import Annotated, Any

from pydantic import Field

from vqg.storage.digests import digest_value
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.merge.records import first_by_hash
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.readers.own import read_own
from vqg.tasks.step import Found, Job, Settings, Step

LEDGER = "ledger.parquet"
_MICROSOFT = "https://download.microsoft.com/download/5/F/3/5F3BC941-E2AD-457F-9372-2EE78515672C"
_URL = r"^https?://"


class FetchSettings(Settings):
    vqg_mirror: str = Field(_MICROSOFT, pattern=_URL)
    """The address under which VQG's archive lies."""
    vqa_mirror: str = Field("https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa", pattern=_URL)
    """The address under which VQA's question archives lie."""
    coco_mirror: str = Field("https://s3.amazonaws.com/images.cocodataset.org", pattern=_URL)
    """The address under which COCO's `zips/`, `annotations/`, `train2014/` and `val2014/` lie."""
    web_mirror: str | None = Field(None, pattern=_URL)
    """Fetch Flickr's and Bing's photographs from `flickr/ID.jpg` and `bing/ID.jpg` under this address."""
    vqa_versions: list[Annotated[int, Field(ge=1, le=2)]] = Field([1])
    """Which of VQA v1 and v2 to download. The papers use v1."""
    checksums: dict[str, str] = Field({})
    """MD5 or SHA-256 by archive name, in place of the published one, for a mirror whose archives differ."""
    per_host: int = Field(4, ge=1, le=64)
    """Requests at a time to one host."""
    connections: int = Field(32, ge=1, le=256)
    """Requests at a time in all."""
    attempts: int = Field(3, ge=1, le=10)
    """Tries for each file in one run, while its failure looks passing."""
    deadline: float = Field(60, gt=0)
    """Seconds for one photograph, all tries together."""
    max_megabytes: float = Field(50, gt=0, le=256)
    """The largest photograph to accept."""
    max_failed_share: float = Field(0.2, ge=0, le=1)
    """A larger share of passing failures, overall or from one large host, is an outage and stops the run."""
    private_addresses: bool = False
    """Whether VQG's links, or a redirect from a public host, may lead to a private or loopback address."""


def fetch_step(settings: FetchSettings, data: DataSettings) -> Step | None:
    if data.path is None:
        return DrawScenes(data.scenes) if data.scenes else Fetch(settings, data, None)
    if data.path.is_file():
        table = read_own(data.path)
        urls = {record.url for record in table.records if record.url}
        if urls and not table.problems:  # With problems, merge reports them before anything is downloaded.
            return Fetch(settings, data, sorted(urls & first_by_hash(urls | table.files.keys(), data.max_images)))
    return None


class DrawScenes(Step):
    stage = "fetch"

    def __init__(self, scenes: int) -> None:
        super().__init__("synthetic scenes", {"data.scenes": scenes})
        self.scenes = scenes

    def build(self, job: Job) -> dict[str, Any]:
        from vqg.tasks.fetch.scenes import write_release

        write_release(job.out / "release", self.scenes)
        return {"scenes": self.scenes}


class Fetch(Step):
    """The public datasets, or with `urls` the photographs that a user's table links to."""

    stage = "fetch"

    def __init__(self, settings: FetchSettings, data: DataSettings, urls: list[str] | None) -> None:
        values: dict[str, Any] = {
            "fetch.max_megabytes": settings.max_megabytes,
            "fetch.private_addresses": settings.private_addresses,
        }
        if urls is None:
            values |= {"fetch.vqa_versions": sorted(set(settings.vqa_versions)), "fetch.checksums": settings.checksums}
            values |= {"fetch.web_mirror": digest_value(settings.web_mirror)[:8], "data.max_images": data.max_images}
        super().__init__("fetch" if urls is None else "linked photographs", values)
        self.fetch, self.data, self.urls = settings, data, urls

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        return {} if self.urls is None else {"addresses": digest_value(self.urls)}

    def expired(self, workspace: Workspace, artifact: Artifact) -> str | None:
        from vqg.storage.parquet import read_rows

        if artifact.facts["to_retry"]:
            return f"{artifact.facts['to_retry']} downloads failed in a way that may pass"
        rows = read_rows(artifact / LEDGER, ["location", "sha256"], outcome="ok")
        files = {row["location"].partition("!")[0]: row["sha256"] for row in rows}
        if lost := sum(
            digest != files[file] for file, digest in self.data.library(workspace).digests(list(files)).items()
        ):
            return f"{lost} downloads are missing or damaged"
        return None

    def build(self, job: Job) -> dict[str, Any]:
        from vqg.tasks.fetch.datasets import fetch_datasets
        from vqg.tasks.fetch.photographs import Link, PhotographFetcher, write_ledger

        fetcher = PhotographFetcher(job.workspace, self.fetch, job.forced)
        if self.urls is None:
            rows = fetch_datasets(job, self.fetch, self.data, fetcher)
        else:
            rows = fetcher.fetch([Link(url, url, url) for url in self.urls])
        return write_ledger(job.out / LEDGER, rows)
