"""The settings of the fetch stage."""

from typing import Annotated

from pydantic import Field

from vqg.tasks.step import Settings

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
    vqg: bool = True
    """Whether to download VQG. Without it, a run has VQA alone."""
    vqa_versions: list[Annotated[int, Field(ge=1, le=2)]] = Field([1])
    """Which of VQA v1 and v2 to download. The papers use v1."""
    checksums: dict[str, str] = Field({})
    """MD5 or SHA-256 by archive name, in place of the published one, for a mirror whose archives differ."""
    per_host: int = Field(4, ge=1, le=64)
    """Requests at a time to one host."""
    flickr_per_second: float = Field(2, ge=0.1, le=100)
    """Requests a second to Flickr, whose hosts count as one."""
    contact: str | None = Field(None, pattern=r"^[!-~]([ -~]{0,200}[!-~])?$")
    """Your e-mail or web address, sent to the photographs' hosts in the User-Agent. Wikimedia asks for one."""
    connections: int = Field(32, ge=1, le=256)
    """Requests at a time in all."""
    attempts: int = Field(3, ge=1, le=10)
    """Tries for each file in one run, while its failure looks passing."""
    retry_hours: float = Field(12, ge=0)
    """Hours after which a run asks again for photographs whose failure may pass. With 0, every run does."""
    deadline: float = Field(60, gt=0)
    """Seconds for one photograph, all tries together."""
    max_megabytes: float = Field(50, gt=0, le=256)
    """The largest photograph to accept."""
    max_failed_share: float = Field(0.2, ge=0, le=1)
    """A larger share of passing failures, among COCO's links or your own, is an outage and stops the run."""
    private_addresses: bool = False
    """Whether VQG's links, or a redirect from a public host, may lead to a private or loopback address."""
