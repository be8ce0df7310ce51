"""Asks the web for pictures: politely, within limits, and without trusting the answer."""

import asyncio
import ipaddress
import socket
import time
from collections import defaultdict

import httpx

from vqg.tasks.fetch.http import Failure, check_status
from vqg.tasks.fetch.step import FetchSettings
from vqg_models.vision.pictures import PictureError, decode

MAX_REDIRECTS = 8
MIN_SIDE = 16
PLACEHOLDER_NAMES = ("photo_unavailable", "/removed.png")


class Web:
    def __init__(self, client: httpx.AsyncClient, settings: FetchSettings) -> None:
        self.client, self.settings = client, settings
        self.connections = asyncio.Semaphore(settings.connections)
        self.hosts: dict[bytes, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(settings.per_host))
        self.not_before: dict[bytes, float] = defaultdict(float)
        self.private: dict[str, bool] = {}

    async def picture(self, url: str, origin: str) -> bytes:
        """The bytes of a real picture, or a Failure. A link may lead somewhere private only if its `origin` is."""
        async with self.connections:
            try:
                async with asyncio.timeout(self.settings.deadline):
                    content = await self._with_retries(url, origin)
            except TimeoutError:
                raise Failure("passing", f"no whole answer within {self.settings.deadline:g} s") from None
            await asyncio.to_thread(_check_picture, content)
            return content

    async def _with_retries(self, url: str, origin: str) -> bytes:
        attempt = 0
        while True:
            try:
                return await self._follow(httpx.URL(url), httpx.URL(origin))
            except (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.LocalProtocolError, UnicodeError):
                raise Failure("dead", "not a valid address") from None
            except (Failure, httpx.HTTPError) as error:
                failure = error if isinstance(error, Failure) else Failure("passing", type(error).__name__)
            if (
                failure.outcome != "passing"
                or attempt + 1 >= self.settings.attempts
                or failure.retry_after > self.settings.deadline
            ):
                raise failure
            await asyncio.sleep(failure.wait(attempt))
            attempt += 1

    async def _follow(self, url: httpx.URL, origin: httpx.URL) -> bytes:
        for _ in range(MAX_REDIRECTS):
            if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
                raise Failure("refused", "not an http or https address")
            if any(name in url.path for name in PLACEHOLDER_NAMES):
                raise Failure("refused", "a placeholder for a removed picture")
            if (
                not self.settings.private_addresses
                and await self._is_private(url)
                and not await self._is_private(origin)
            ):
                raise Failure("refused", "a public link that leads to a private address")
            async with self.hosts[url.netloc]:
                if (pause := self.not_before[url.netloc] - time.monotonic()) > self.settings.deadline:
                    raise Failure("passing", "the host asked for a long pause", pause)
                await asyncio.sleep(pause)
                async with self.client.stream("GET", url) as response:
                    if not response.next_request:
                        return await self._body(response)
                    url = response.next_request.url
        raise Failure("dead", "too many redirects")

    async def _body(self, response: httpx.Response) -> bytes:
        try:
            check_status(response)
        except Failure as failure:
            host = response.url.netloc
            self.not_before[host] = max(self.not_before[host], time.monotonic() + failure.retry_after)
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
        picture = decode(content, at_least=64)
    except PictureError as error:
        raise Failure("refused", "a web page, not a picture" if content.lstrip()[:1] == b"<" else str(error)) from None
    if min(picture.size) < MIN_SIDE and max(picture.size) < 64:
        raise Failure("refused", f"a placeholder of {picture.width} x {picture.height} pixels")
