"""Fetches many photographs, remembers each outcome, and tells an outage from dead links."""

import asyncio
import hashlib
import json
from collections import Counter, deque
from collections.abc import Callable, Sequence

import httpx

from vqg.storage.digests import digest_value
from vqg.storage.files import replacing
from vqg.storage.memo import Memo
from vqg.storage.parquet import Row
from vqg.storage.workspace import Workspace
from vqg.tasks.fetch import http
from vqg.tasks.fetch.http import THROTTLED, Failure, without_password
from vqg.tasks.fetch.links import FLICKR, Link
from vqg.tasks.fetch.settings import FetchSettings
from vqg.tasks.fetch.web import Web
from vqg.tasks.merge.library import Library
from vqg.tasks.progress import progress
from vqg_models.errors import VqgError

MANY = 10  # Links enough to judge a host, or a network, by.
PLACEHOLDER_COPIES = 5
GIVE_UP_AFTER_RUNS = 3
CONNECT_SECONDS = 15
# After this many failures in a row, a site is left alone for the run. It would otherwise take hours to say so.
MAX_FAILURES, MAX_THROTTLED = 30, 6

Outcomes = dict[str, Row]  # By URL.


class Queue:
    """One site's links."""

    def __init__(self) -> None:
        self.waiting: deque[Link] = deque()
        self.failures: list[str] = []  # The passing ones since the last clear answer.

    def note(self, outcome: Row) -> None:
        if outcome["outcome"] == "passing":
            self.failures.append(outcome["detail"])
        else:
            self.failures.clear()

    @property
    def is_given_up(self) -> bool:
        return len(self.failures) >= MAX_FAILURES or self.failures.count(THROTTLED) >= MAX_THROTTLED


class PhotographFetcher:
    def __init__(self, workspace: Workspace, settings: FetchSettings, *, forced: bool = False) -> None:
        self.workspace, self.settings, self.forced = workspace, settings, forced
        self.journal = Memo(workspace.downloads / "outcomes.sqlite")

    def _rules(self) -> list[object]:
        """The settings under which a link was found dead or refused. With others, it is asked for again."""
        return [self.settings.max_megabytes, self.settings.private_addresses, self.settings.contact is not None]

    def known(self, links: Sequence[Link]) -> tuple[Outcomes, list[Link]]:
        """Earlier outcomes, and the links still to ask for, with the least tried first."""
        keys = {link.url: digest_value(link.url) for link in links}
        stored = self.journal.get(keys.values())
        outcomes = {url: json.loads(stored[key]) for url, key in keys.items() if key in stored}
        held = [outcome["location"] for outcome in outcomes.values() if outcome["outcome"] == "ok"]
        digests = Library(self.workspace, None).digests(held)

        def settled(outcome: Row) -> bool:
            if outcome["outcome"] == "ok":
                return bool(digests[outcome["location"]] == outcome["sha256"])
            return outcome["outcome"] != "passing" and outcome["rules"] == self._rules() and not self.forced

        wanted = {link.url: link for link in links if link.url not in outcomes or not settled(outcomes[link.url])}
        return outcomes, sorted(wanted.values(), key=lambda link: outcomes.get(link.url, {}).get("tries", 0))

    def fetch(self, links: Sequence[Link]) -> list[Row]:
        """The ledger's row for each link."""
        earlier, wanted = self.known(links)
        fresh = self._ask(wanted)
        outcomes = earlier | fresh
        self._refuse_an_outage([link for link in links if not link.optional], outcomes)
        failed = [link for link in wanted if fresh[link.url]["outcome"] != "ok"]
        suspect = len(failed) >= MANY and len(failed) > self.settings.max_failed_share * len(wanted)
        if suspect and not self._network_works(links, outcomes):
            required = [fresh[link.url]["detail"] for link in failed if not link.optional]
            if len(required) > self.settings.max_failed_share * sum(not link.optional for link in wanted):
                raise _outage(f"{len(failed)} downloads failed, and none works now", required)
            for link in failed:
                fresh[link.url]["outcome"] = "passing"
        else:
            self._record(failed, fresh, earlier)
        return _ledger_rows(links, outcomes)

    def _record(self, failed: list[Link], fresh: Outcomes, earlier: Outcomes) -> None:
        """Failures are kept only once they are known not to be the network's."""
        for link in failed:
            failure, before = fresh[link.url], earlier.get(link.url, {})
            tries, runs = before.get("tries", 0), before.get("runs", 0)
            if failure.pop("was_asked", True):
                tries += 1
                if failure["detail"] != THROTTLED:  # A host that limits us says nothing about the link.
                    runs += 1
            failure |= {"rules": self._rules(), "tries": tries, "runs": runs}
            if failure["outcome"] == "passing" and link.optional and runs >= GIVE_UP_AFTER_RUNS:
                failure["outcome"] = "dead"
        self.journal.put({digest_value(link.url): json.dumps(fresh[link.url]) for link in failed})

    def _ask(self, links: Sequence[Link]) -> Outcomes:
        queues: dict[str, Queue] = {}
        for link in links:
            queues.setdefault(link.site, Queue()).waiting.append(link)
        outcomes: Outcomes = {}

        async def everything(advance: Callable[[int], None]) -> None:
            limits = httpx.Limits(max_connections=None, max_keepalive_connections=self.settings.connections)
            timeout = httpx.Timeout(self.settings.deadline, connect=CONNECT_SECONDS)
            async with http.client(httpx.AsyncClient, self.settings.contact, timeout=timeout, limits=limits) as client:
                web = Web(client, self.settings)
                lanes = [queue for queue in queues.values() for _ in range(self.settings.per_host)]
                await asyncio.gather(*(self._drain(web, queue, outcomes, advance) for queue in lanes))

        with progress("Downloading photographs", len(links)) as advance:
            asyncio.run(everything(advance))
        return outcomes

    async def _drain(self, web: Web, queue: Queue, outcomes: Outcomes, advance: Callable[[int], None]) -> None:
        while queue.waiting:
            link = queue.waiting.popleft()
            if queue.is_given_up:
                outcome = {"outcome": "passing", "detail": queue.failures[-1], "was_asked": False}
            else:
                outcome = await self._outcome(web, link)
                queue.note(outcome)
            outcomes[link.url] = outcome
            advance(1)

    async def _outcome(self, web: Web, link: Link) -> Row:
        try:
            content = await web.picture(link)
        except Failure as failure:
            return {"outcome": failure.outcome, "detail": failure.detail}
        return await asyncio.to_thread(self._keep, link, content)

    def _keep(self, link: Link, content: bytes) -> Row:
        key = digest_value(link.url)  # The name comes from a hash, never from an id or an address.
        path = self.workspace.downloads / "photographs" / key[:2] / key[2:32]
        with replacing(path) as scratch:
            scratch.write_bytes(content)
        location = f"workspace:{path.relative_to(self.workspace.root).as_posix()}"
        outcome = {"outcome": "ok", "detail": "", "location": location, "sha256": hashlib.sha256(content).hexdigest()}
        self.journal.put({key: json.dumps(outcome)})
        return outcome

    def _refuse_an_outage(self, required: Sequence[Link], outcomes: Outcomes) -> None:
        groups: dict[str, list[Row]] = {}
        for link in required:
            for name in (link.site, "all hosts"):
                groups.setdefault(name, []).append(outcomes[link.url])
        for name, group in groups.items():
            passing = [outcome["detail"] for outcome in group if outcome["outcome"] == "passing"]
            is_telling = len(group) >= MANY or name == "all hosts"
            if is_telling and len(passing) > self.settings.max_failed_share * len(group):
                raise _outage(f"{len(passing)} of {len(group)} downloads from {name} failed", passing)

    def _network_works(self, links: Sequence[Link], outcomes: Outcomes) -> bool:
        """Dead links, or a network that answers for everyone? Pictures that came before would come again."""
        came = {link.site: link for link in links if outcomes[link.url]["outcome"] == "ok"}
        witnesses = sorted(came.values(), key=lambda link: (link.optional, link.site == FLICKR))[:3]
        return any(outcome["outcome"] == "ok" for outcome in self._ask(witnesses).values())


def _ledger_rows(links: Sequence[Link], outcomes: Outcomes) -> list[Row]:
    copies = Counter(outcome["sha256"] for outcome in outcomes.values() if outcome["outcome"] == "ok")
    rows = []
    for link in links:
        outcome = outcomes[link.url]
        is_users_own = link.origin == link.url  # A shop may well show one picture for five products.
        if copies[outcome.get("sha256")] >= PLACEHOLDER_COPIES and not is_users_own:
            outcome = {"outcome": "refused", "detail": "a placeholder: the same picture came from many addresses"}
        rows.append({"image_id": link.image_id, "url": without_password(link.url)} | outcome)
    return rows


def _outage(what: str, details: list[str]) -> VqgError:
    ((commonest, _),) = Counter(details).most_common(1)
    return VqgError(
        f"{what} (mostly: {commonest}). That looks like an outage, so none was recorded as "
        "dead, and what did come is kept. Run again later, or raise fetch.max_failed_share to go on without them."
    )
