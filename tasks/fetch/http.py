"""What archives and photographs have in common: how a failure is told apart, and how long to wait after one."""

import re
import ssl
import time
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import Any, TypeVar

import httpx
from tenacity import RetryCallState, retry_if_exception, wait_exponential

from vqg_models.errors import VqgError

FIRST_BACKOFF = 0.5
THROTTLED = "HTTP 429"
# httpx lets a TLS fault in the middle of a read through as it is.
NETWORK_ERRORS = (httpx.HTTPError, ssl.SSLError)

Client = TypeVar("Client", httpx.Client, httpx.AsyncClient)


class Failure(Exception):
    """`outcome` is `passing` (worth asking again), `dead` or `refused`."""

    def __init__(self, outcome: str, detail: str, retry_after: float = 0.0) -> None:
        super().__init__(detail)
        self.outcome, self.detail, self.retry_after = outcome, detail, retry_after


def retrying(at_most: float) -> dict[str, Any]:
    """Tenacity's options, for failures that may pass within this many seconds."""

    def may_pass(error: BaseException) -> bool:
        return isinstance(error, Failure) and error.outcome == "passing" and error.retry_after <= at_most

    return {"retry": retry_if_exception(may_pass), "wait": _backoff, "reraise": True}


def _backoff(state: RetryCallState) -> float:
    """Twice as long after each try, and no less than the host asked for."""
    failure = state.outcome.exception() if state.outcome else None
    asked = failure.retry_after if isinstance(failure, Failure) else 0.0
    return max(asked, wait_exponential(multiplier=FIRST_BACKOFF, max=30)(state))


def client(kind: type[Client], contact: str | None = None, **options: Any) -> Client:
    about = "visual question generation"
    if contact:
        about += f"; {contact}"
    # Unencoded, so that sizes and byte ranges mean what they say.
    headers = {"User-Agent": f"vqg/{version('vqg')} ({about})", "Accept-Encoding": "identity"}
    try:
        return kind(headers=headers, **options)
    except (ValueError, httpx.InvalidURL):
        raise VqgError(
            "The proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. "
            "Its address must start with http://, https://, socks5:// or socks5h://."
        ) from None


def without_password(url: str) -> str:
    return re.sub(r"//[^/]*@", "//", url)


def check_status(response: httpx.Response) -> None:
    if not response.is_success:
        passing = response.status_code in (407, 408, 425, 429) or response.is_server_error
        raise Failure("passing" if passing else "dead", f"HTTP {response.status_code}", _retry_after(response))


def _retry_after(response: httpx.Response) -> float:
    value = response.headers.get("Retry-After", "0").strip()
    try:
        return float(value) if value.isdecimal() else parsedate_to_datetime(value).timestamp() - time.time()
    except ValueError:
        return 0.0
