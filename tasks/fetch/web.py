"""Asks the web for pictures: politely, within limits, and without trusting the answer."""

import asyncio
import ipaddress
import socket
import time
from collections import defaultdict

import httpx
from tenacity import AsyncRetrying, stop_after_attempt, stop_before_delay

from vqg.tasks.fetch.http import THROTTLED, Failure, check_status, retrying
from vqg.tasks.fetch.links import FLICKR, Link, site_of
from vqg.tasks.fetch.settings import FetchSettings
from vqg_models.vision.pictures import PictureError, decode_and_shrink

MAX_REDIRECTS = 8
MIN_SIDE = 16
PLACEHOLDER_NAMES = ("photo_unavailable", "/removed.png")


class Site:
    """One host, or several that share a limit."""

    def __init__(self, at_once: int) -> None:
        self.slots = asyncio.Semaphore(at_once)
        self.not_before = 0.0

    def pause(self, seconds: float) -> None:
        self.not_before = max(self.not_before, time.monotonic() + seconds)

    async def wait(self, at_most: float) -> None:
        while time.monotonic() < self.not_before:
            pause = self.not_before - time.monotonic()
            if pause > at_most:
                raise Failure("passing", THROTTLED, pause)
            await asyncio.sleep(pause)


class Web:
    def __init__(self, client: httpx.AsyncClient, settings: FetchSettings) -> None:
        self.client, self.settings = client, settings
        self.connections = asyncio.Semaphore(settings.connections)
        self.sites: dict[str, Site] = defaultdict(lambda: Site(settings.per_host))
        self.private: dict[str, bool] = {}

    async def picture(self, link: Link) -> bytes:
        """The bytes of a real picture, or a Failure."""
        deadline = self.settings.deadline
        stop = stop_after_attempt(self.settings.attempts) | stop_before_delay(deadline)
        await self.sites[link.site].wait(deadline)  # Before it holds a connection, and before its deadline runs.
        async with self.connections:
            try:
                async with asyncio.timeout(deadline):
                    content: bytes = await AsyncRetrying(stop=stop, **retrying(deadline))(self._try, link)
            except TimeoutError:
                raise Failure("passing", f"no whole answer within {deadline:g} s") from None
            await asyncio.to_thread(_check_picture, content)
            return content

    async def _try(self, link: Link) -> bytes:
        try:
            return await self._follow(link)
        except Failure:
            raise
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError, UnicodeError):
            raise Failure("dead", "not a valid address") from None
        except Exception as error:  # httpx lets some faults of TLS, sockets and proxies through as they are.
            raise Failure("passing", type(error).__name__) from None

    async def _follow(self, link: Link) -> bytes:
        name, url = link.site, httpx.URL(link.url)
        for _ in range(MAX_REDIRECTS):
            await self._check_address(url, httpx.URL(link.origin))
            site = self.sites[name]
            async with site.slots:
                await site.wait(self.settings.deadline)
                if name == FLICKR:
                    site.pause(1 / self.settings.flickr_per_second)
                async with self.client.stream("GET", url) as response:
                    if not response.next_request:
                        return await self._body(response, site)
                    url = response.next_request.url
            name = site_of(str(url))
        raise Failure("dead", "too many redirects")

    async def _check_address(self, url: httpx.URL, origin: httpx.URL) -> None:
        """A link may lead somewhere private only if its `origin` is."""
        if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
            raise Failure("refused", "not an http or https address")
        if any(name in url.path for name in PLACEHOLDER_NAMES):
            raise Failure("refused", "a placeholder for a removed picture")
        if not self.settings.private_addresses and await self._is_private(url) and not await self._is_private(origin):
            raise Failure("refused", "a public link that leads to a private address")

    async def _body(self, response: httpx.Response, site: Site) -> bytes:
        try:
            check_status(response)
        except Failure as failure:
            site.pause(failure.retry_after)
            raise
        limit, content = self.settings.max_megabytes * 1e6, bytearray()
        too_large = Failure("refused", f"larger than {self.settings.max_megabytes:g} MB")
        if int(response.headers.get("Content-Length", 0)) > limit:
            raise too_large
        async for chunk in response.aiter_bytes():
            content += chunk
            if len(content) > limit:
                raise too_large
        return bytes(content)

    async def _is_private(self, url: httpx.URL) -> bool:
        if url.host not in self.private:
            try:
                found = await asyncio.get_running_loop().getaddrinfo(url.host, None)
            except socket.gaierror:
                return False  # The request will say so, or a proxy knows the name.
            self.private[url.host] = not all(ipaddress.ip_address(one[4][0]).is_global for one in found)
        return self.private[url.host]


def _check_picture(content: bytes) -> None:
    try:
        width, height = decode_and_shrink(content, lambda picture: picture.size, at_least=64)
    except PictureError as error:
        raise Failure("refused", "a web page, not a picture" if content.lstrip()[:1] == b"<" else str(error)) from None
    if min(width, height) < MIN_SIDE and max(width, height) < 64:
        raise Failure("refused", f"a placeholder of {width} x {height} pixels")
