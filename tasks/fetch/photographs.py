"""Fetches many photographs, remembers each outcome, and tells an outage from dead links."""

import asyncio
import hashlib
import json
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from vqg.storage.digests import digest_value
from vqg.storage.files import replacing
from vqg.storage.memo import Memo
from vqg.storage.parquet import Row, write_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.fetch.http import HEADERS, Failure
from vqg.tasks.fetch.step import FetchSettings
from vqg.tasks.fetch.web import Web
from vqg.tasks.merge.library import Library
from vqg.tasks.progress import progress
from vqg_models.errors import VqgError

log = logging.getLogger(__name__)

LEDGER = {"image_id": str, "url": str, "outcome": str, "detail": str, "location": str, "sha256": str}
MANY = 10  # Links enough to judge a host, or a network, by.
PLACEHOLDER_COPIES = 5
GIVE_UP_AFTER_RUNS = 3


@dataclass(frozen=True)
class Link:
    image_id: str
    url: str
    origin: str  # Where the link was learned: its own address, if the user gave it.
    scattered: bool = False  # From a web search, where whole hosts are expected to be gone.

    @property
    def host(self) -> str:
        return self.url.partition("//")[2].partition("/")[0].rpartition("@")[2].lower()


class PhotographFetcher:
    def __init__(self, workspace: Workspace, settings: FetchSettings, forced: bool = False) -> None:
        self.workspace, self.settings, self.forced = workspace, settings, forced
        self.journal = Memo(workspace.downloads / "outcomes.sqlite")

    def _key(self, url: str) -> str:
        return digest_value(url)

    def _rules(self) -> list[object]:
        return [self.settings.max_megabytes, self.settings.private_addresses]

    def known(self, links: Sequence[Link]) -> tuple[dict[str, Row], list[Link]]:
        """Earlier outcomes by URL, and the links still to ask for."""
        stored = self.journal.get(self._key(link.url) for link in links)
        outcomes = {link.url: json.loads(stored[key]) for link in links if (key := self._key(link.url)) in stored}
        held = [outcome["location"] for outcome in outcomes.values() if outcome["outcome"] == "ok"]
        digests = Library(self.workspace, None).digests(held)

        def settled(outcome: Row) -> bool:
            if outcome["outcome"] == "ok":
                return bool(digests[outcome["location"]] == outcome["sha256"])
            return outcome["outcome"] != "passing" and outcome["rules"] == self._rules() and not self.forced

        return outcomes, list(
            {link.url: link for link in links if link.url not in outcomes or not settled(outcomes[link.url])}.values()
        )

    def fetch(self, links: Sequence[Link]) -> list[Row]:
        """The ledger's row for each link."""
        earlier, wanted = self.known(links)
        fresh = self._ask(wanted)
        outcomes = earlier | fresh
        self._refuse_an_outage(links, outcomes, fresh)
        # Failures are recorded only now that they are known not to be the network's.
        failures = {link: fresh[link.url] for link in wanted if fresh[link.url]["outcome"] != "ok"}
        for link, failure in failures.items():
            failure |= {"rules": self._rules(), "runs": earlier.get(link.url, {}).get("runs", 0) + 1}
            if failure["outcome"] == "passing" and link.scattered and failure["runs"] >= GIVE_UP_AFTER_RUNS:
                failure["outcome"] = "dead"
        self.journal.put({self._key(link.url): json.dumps(failure) for link, failure in failures.items()})
        copies = Counter(outcome.get("sha256") for outcome in outcomes.values() if outcome["outcome"] == "ok")
        placeholder = {"outcome": "refused", "detail": "a placeholder: the same picture came from many addresses"}
        return [
            {"image_id": link.image_id, "url": re.sub(r"//[^/]*@", "//", link.url)}
            | (placeholder if copies[outcomes[link.url].get("sha256")] >= PLACEHOLDER_COPIES else outcomes[link.url])
            for link in links
        ]

    def _ask(self, links: Sequence[Link]) -> dict[str, Row]:
        outcomes: dict[str, Row] = {}
        by_host: dict[str, list[Link]] = {}
        for link in links:
            by_host.setdefault(link.host, []).append(link)

        async def lane(web: Web, queue: Iterator[Link], streak: list[int]) -> None:
            for link in queue:
                try:
                    if streak[0] >= 5 * MANY:  # A host that is down would otherwise take hours to say so.
                        raise Failure("passing", "its host stopped answering")
                    content = await web.picture(link.url, link.origin)
                    outcomes[link.url] = await asyncio.to_thread(self._keep, link, content)
                except Failure as failure:
                    outcomes[link.url] = {"outcome": failure.outcome, "detail": failure.detail}
                streak[0] = streak[0] + 1 if outcomes[link.url]["outcome"] == "passing" else 0
                advance(1)

        async def everything() -> None:
            limits = httpx.Limits(max_connections=None, max_keepalive_connections=self.settings.connections)
            async with httpx.AsyncClient(headers=HEADERS, timeout=self.settings.deadline, limits=limits) as client:
                web, queues = Web(client, self.settings), [(iter(group), [0]) for group in by_host.values()]
                await asyncio.gather(*(lane(web, *queue) for queue in queues for _ in range(self.settings.per_host)))

        with progress("Downloading photographs", len(links)) as advance:
            asyncio.run(everything())
        return outcomes

    def _keep(self, link: Link, content: bytes) -> Row:
        key = self._key(link.url)  # The name comes from a hash, never from an id or an address.
        path = self.workspace.downloads / "photographs" / key[:2] / key[2:32]
        with replacing(path) as scratch:
            scratch.write_bytes(content)
        location = f"workspace:{path.relative_to(self.workspace.root).as_posix()}"
        outcome = {"outcome": "ok", "detail": "", "location": location, "sha256": hashlib.sha256(content).hexdigest()}
        self.journal.put({key: json.dumps(outcome)})
        return outcome

    def _refuse_an_outage(self, links: Sequence[Link], outcomes: dict[str, Row], fresh: dict[str, Row]) -> None:
        most = self.settings.max_failed_share
        groups: dict[str, list[Row]] = {}
        for link in (link for link in links if not link.scattered):
            for name in (link.host, "all hosts"):
                groups.setdefault(name, []).append(outcomes[link.url])
        for name, group in groups.items():
            passing = [outcome["detail"] for outcome in group if outcome["outcome"] == "passing"]
            if len(passing) > most * len(group) and (len(group) >= MANY or name == "all hosts"):
                raise _outage(f"{len(passing)} of {len(group)} downloads from {name} failed", passing)
        failed = [outcome["detail"] for outcome in fresh.values() if outcome["outcome"] != "ok"]
        if len(failed) >= MANY and len(failed) > most * len(fresh):
            # Dead links, or a network that answers for everyone? Pictures that came before would come again.
            working = list({link.host: link for link in links if outcomes[link.url]["outcome"] == "ok"}.values())[:3]
            if not any(outcome["outcome"] == "ok" for outcome in self._ask(working).values()):
                raise _outage(f"{len(failed)} downloads failed, and none works now", failed)


def _outage(what: str, details: list[str]) -> VqgError:
    return VqgError(
        f"{what} (mostly: {Counter(details).most_common(1)[0][0]}). That looks like an outage, so none was recorded as "
        "dead, and what did come is kept. Run again later, or raise fetch.max_failed_share to go on without them."
    )


def write_ledger(path: Path, rows: list[Row]) -> dict[str, Any]:
    write_rows(path, LEDGER, rows)
    outcomes = Counter(row["outcome"] for row in rows)
    level = logging.INFO if set(outcomes) <= {"ok"} else logging.WARNING
    log.log(level, "fetch: %s", ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()))
    return {"outcomes": dict(outcomes), "to_retry": outcomes["passing"]}
