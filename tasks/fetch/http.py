"""What archives and photographs have in common: how a failure is told apart, and how long to wait after one."""

import time
from email.utils import parsedate_to_datetime

import httpx

# Unencoded, so that sizes and byte ranges mean what they say.
HEADERS = {"User-Agent": "vqg (visual question generation)", "Accept-Encoding": "identity"}
FIRST_BACKOFF = 0.5


class Failure(Exception):
    """`outcome` is `passing` (worth asking again), `dead` or `refused`."""

    def __init__(self, outcome: str, detail: str, retry_after: float = 0.0) -> None:
        super().__init__(detail)
        self.outcome, self.detail, self.retry_after = outcome, detail, retry_after

    def wait(self, attempt: int) -> float:
        return max(self.retry_after, FIRST_BACKOFF * 2.0**attempt)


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
