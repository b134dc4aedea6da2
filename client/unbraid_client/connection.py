"""HTTP that outlasts a busy or restarting service. Every request sent here is safe to repeat."""

import logging
import random
import time
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import httpx

from unbraid_client.errors import Refused, UnbraidError, Unreachable

PASSING_STATUSES = (408, 429, 502, 503, 504)
PASSING_FAULTS = (
    httpx.NetworkError,
    httpx.TimeoutException,
    httpx.RemoteProtocolError,
    httpx.ProxyError,
)
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 10.0

log = logging.getLogger("unbraid_client")


class Connection:
    def __init__(self, http: httpx.Client, retry_for: float) -> None:
        self.http, self.retry_for = http, retry_for

    def request(self, method: str, path: str, **content: Any) -> httpx.Response:
        """A successful answer. Faults that may pass are retried for `retry_for` seconds."""
        backoff, first_fault = FIRST_PAUSE, None
        while True:
            error: UnbraidError
            try:
                answer = self.http.request(method, path, **content)
            except PASSING_FAULTS as fault:
                detail = f"No answer to {method} {path} from {self.http.base_url.host}: {fault!r}"
                error, asked = Unreachable("unreachable", detail), None
            else:
                # An earlier try may have deleted it, and its answer been lost.
                deleted = first_fault and method == "DELETE" and answer.status_code == 404
                if answer.is_success or deleted:
                    return answer
                error = refusal = _refusal(answer)
                if refusal.status not in PASSING_STATUSES:
                    raise refusal
                asked = refusal.retry_after
            first_fault = first_fault or time.monotonic()
            # The jitter keeps many callers from all coming back at once.
            pause = (asked or 0) + backoff * random.uniform(0.5, 1)
            if time.monotonic() + pause > first_fault + self.retry_for:
                raise error
            log.warning("Trying again in %.1f s. %s", pause, error)
            time.sleep(pause)
            backoff = min(2 * backoff, LONGEST_PAUSE)


def _refusal(answer: httpx.Response) -> Refused:
    status, retry_after = answer.status_code, _seconds(answer.headers.get("Retry-After", ""))
    try:
        problem = answer.json()
        return Refused(problem["code"], problem["detail"], status, retry_after)
    except (ValueError, KeyError, TypeError):  # a proxy's own page
        detail = f"{answer.url.path} answered {status} {answer.reason_phrase}."
        return Refused("http_error", detail, status, retry_after)


def _seconds(retry_after: str) -> float | None:
    """The header is a number of seconds, or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return None if date is None else max(0.0, mktime_tz(date) - time.time())
