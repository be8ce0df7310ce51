"""A photograph's address, and what is known of the hosts that serve many."""

import re
from dataclasses import dataclass

FLICKR = "Flickr"

_FLICKR_HOST = re.compile(r"(?:.+\.)?(?:staticflickr|static\.flickr)\.com(?::\d+)?")


@dataclass(frozen=True)
class Link:
    image_id: str
    url: str
    origin: str  # Where the link was learned: its own address, if the user gave it.
    optional: bool = False  # On a third party's host, which may be gone or unwilling. A run goes on without it.
    paced_as: str = ""  # For a mirror that stands in for several sites.

    @property
    def site(self) -> str:
        return self.paced_as or site_of(self.url)


def site_of(url: str) -> str:
    """The name under which requests to an address are counted."""
    authority = url.partition("//")[2].partition("/")[0]
    host = authority.rpartition("@")[2].lower()
    return FLICKR if _FLICKR_HOST.fullmatch(host) else host
