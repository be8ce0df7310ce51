"""One request to a server, tried again while its fault may pass."""

import json
import logging
import math
import os
import re
import time
from collections import Counter
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_exponential, wait_random

from vqg_models.chat.address import ROUTE, api_key, chat_address, is_this_machine
from vqg_models.chat.pacing import Pace
from vqg_models.chat.protocol import MALFORMED, Completion, complaint_in, completion_in, models_in, quoted
from vqg_models.errors import VqgError

log = logging.getLogger(__name__)

IN_FLIGHT = 16
DEADLINE = 300
CONNECT_SECONDS = 15
FIRST_BACKOFF = 0.5
TRIES = 3
TRIES_WHILE_BUSY = 10  # About three minutes, in which a model can load or a limit for each minute can pass.
MAX_BYTES = 4 << 20

_BUSY = (429, 503, 529)
_UNSUPPORTED = re.compile(r"unsupported|not support|unknown|unrecognized|not permitted", re.IGNORECASE)


class Failure(Exception):
    """The message says what the server did. The cause may lie in this request's picture, or in the server."""

    def __init__(self, message: str, tries: int = TRIES) -> None:
        super().__init__(message)
        self.tries = tries


class Stalled(Failure):
    """The server was busy, or too slow."""


class Connection:
    def __init__(self, address: str, model: str, used: Counter[str]) -> None:
        self.url, self.model, self.used = chat_address(address), model, used
        self.base = self.url.removesuffix(ROUTE)
        self.pace = Pace(_number("VQG_SERVER_REQUESTS", IN_FLIGHT), _number("VQG_SERVER_DEADLINE", DEADLINE))
        self.client = _client(self.url)
        self.models: list[list[str]] = []
        self.refused_settings: set[str] = set()

    def fault(self, what: str) -> VqgError:
        return VqgError(f"The server at {self.base} {what}")

    async def check_name(self) -> None:
        """Before any picture is sent. llama.cpp would answer to any name, with the one model that it has."""
        try:
            async with self.pace.turn(0):
                _, body = await self._exchange("GET", f"{self.base}/models")
        except (Failure, TimeoutError) as failure:
            what = str(failure) or "gave no answer"
            raise self.fault(f"{what}. Check the address, and that the server is running.") from None
        self.models = models_in(body)
        if len(self.models) == 1 and _bare(self.model) not in map(_bare, self.models[0]):
            raise self.fault(f"has no model '{self.model}'. {self._choices()}")

    async def complete(self, request: dict[str, Any], place: int) -> Completion:
        def has_had_its_tries(state: RetryCallState) -> bool:
            failure = state.outcome and state.outcome.exception()
            return not isinstance(failure, Failure) or state.attempt_number >= failure.tries

        backoff = wait_exponential(multiplier=FIRST_BACKOFF, max=60) + wait_random(0, FIRST_BACKOFF)
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Failure), stop=has_had_its_tries, wait=backoff, reraise=True
        )
        return await retrying(self._try, request, place)

    async def _try(self, request: dict[str, Any], place: int) -> Completion:
        try:
            async with self.pace.turn(place):
                sent = self._adapted(request)
                self.used["requests"] += 1
                response, body = await self._exchange("POST", self.url, json.dumps(sent))
                if not response.is_success:
                    raise self._refusal(response, body, sent)
        except TimeoutError:
            raise Stalled(f"gave no whole answer within {self.pace.deadline} s (VQG_SERVER_DEADLINE)", 2) from None
        try:
            completion = completion_in(body)
        except MALFORMED:
            raise Failure(f"did not answer in OpenAI's protocol, but with: {complaint_in(body) or 'nothing'}") from None
        self.used.update(prompt_tokens=completion.prompt_tokens, reply_tokens=completion.reply_tokens)
        return completion

    async def _exchange(self, method: str, url: str, content: str | None = None) -> tuple[httpx.Response, bytes]:
        body = bytearray()
        try:
            async with self.client.stream(method, url, content=content) as response:
                async for chunk in response.aiter_bytes():
                    body += chunk
                    if len(body) > MAX_BYTES:
                        break
        except Exception as error:  # httpx lets some faults of TLS, sockets and proxies through as they are.
            raise Failure(f"could not be reached: {quoted(str(error)) or type(error).__name__}") from None
        return response, bytes(body)

    def _refusal(self, response: httpx.Response, body: bytes, sent: dict[str, Any]) -> Failure | VqgError:
        status, complaint = response.status_code, complaint_in(body)
        answered = f"answered HTTP {status} ({complaint})" if complaint else f"answered HTTP {status}"
        if 300 <= status < 400:
            target = quoted(response.headers.get("Location", "").partition("?")[0])
            return self.fault(f"redirects to '{target}'. No picture or key follows a redirect: give the final address.")
        if status == 401:  # Its words are left out, since they often hold a part of the key.
            return self.fault(f"{'refused the key' if api_key() else 'wants a key'}. Set VQG_API_KEY to a valid one.")
        if status == 402 or b"insufficient_quota" in body:
            return self.fault(f"{answered}. Check the account's credit.")
        if status in (404, 405):
            return self.fault(f"{answered} for the model '{self.model}'. {self._choices()}")
        if status in _BUSY:
            seconds = _retry_after(response)
            if seconds > self.pace.deadline:
                return self.fault(f"{answered}, and asks for a wait of {seconds:,.0f} s. Try again then.")
            if not self.pace.not_before:
                log.info("The server at %s is busy, so it is given time and fewer requests.", self.base)
            self.pace.push_back(seconds)
            return Stalled(answered, TRIES_WHILE_BUSY)
        if status in (400, 422) and self._learn(complaint, sent):
            return Failure(answered, TRIES + len(self.refused_settings))
        return Failure(answered, TRIES if status >= 500 or status == 408 else 1)

    def _learn(self, complaint: str, sent: dict[str, Any]) -> bool:
        """Whether it refused a setting that can be done without, as OpenAI's reasoning models do."""
        named = {name for name in ("max_tokens", "temperature", "seed") if name in sent and name in complaint}
        if len(named) != 1 or not _UNSUPPORTED.search(complaint):
            return False
        for name in named - self.refused_settings - {"max_tokens"}:
            log.warning("%s takes no %s, so its server's own is used.", self.model, name)
        self.refused_settings |= named
        return True

    def _adapted(self, request: dict[str, Any]) -> dict[str, Any]:
        sent = {name: value for name, value in request.items() if name not in self.refused_settings}
        if "max_tokens" not in sent:
            sent["max_completion_tokens"] = request["max_tokens"]
        return sent

    def _choices(self) -> str:
        if not self.models:
            return "Check the address and the model's name."
        return f"Name one that it has: {quoted(', '.join(names[0] for names in self.models))}."


def _client(url: str) -> httpx.AsyncClient:
    headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
    if api_key():
        headers["Authorization"] = f"Bearer {api_key()}"
    # A connection costs little beside a reply, and one that is never kept needs no closing and cannot go stale.
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
    try:
        # Given a transport, httpx uses no proxy, which would take the pictures off this machine.
        direct = httpx.AsyncHTTPTransport(limits=limits) if is_this_machine(httpx.URL(url).host) else None
        timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
        return httpx.AsyncClient(headers=headers, limits=limits, transport=direct, timeout=timeout)
    except (ValueError, OSError, httpx.InvalidURL):
        raise VqgError(
            f"No connection to {url} can be set up. Check it, any proxy in the environment, and SSL_CERT_FILE."
        ) from None


def _number(variable: str, default: int) -> int:
    value = os.environ.get(variable, "").strip() or str(default)
    if not value.isdecimal() or int(value) < 1:
        raise VqgError(f"{variable} must be a whole number above 0, such as {default}.")
    return int(value)


def _bare(name: str) -> str:
    return name.casefold().removesuffix(":latest")


def _retry_after(response: httpx.Response) -> float:
    value = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return float(value) if math.isfinite(float(value)) else 0
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return 0
