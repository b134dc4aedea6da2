"""Where events may go, and how they are signed: as Standard Webhooks 1.0 has it."""

import base64
import hmac
import re
import secrets
from collections.abc import Sequence

import httpx

from unbraid_core.errors import UnbraidError

SECRET_PREFIX = "whsec_"
PORTS = {"http": 80, "https": 443}
HOST_AND_PORT = re.compile(r"(\[[\da-fA-F:.]+\]|[\w.-]+):\d{1,5}")

Address = tuple[bytes, int]


class WebhookRefused(UnbraidError):
    code = "invalid_request"


def parse_hosts(setting: str) -> set[Address]:
    """The addresses in UNBRAID_WEBHOOK_HOSTS."""
    addresses = set()
    for number, entry in enumerate(setting.replace(",", " ").split(), 1):
        if not (HOST_AND_PORT.fullmatch(entry) and (address := _address(f"http://{entry}"))):
            raise ValueError(f"Entry {number} is not host:port. Write a.example:443,10.0.0.5:9000.")
        addresses.add(address)
    return addresses


def check_url(url: str, setting: str) -> None:
    if (address := _address(url)) is None:
        raise WebhookRefused(
            "webhook_url must be an http:// or https:// address, with no user name or password, "
            "at a host that is listed in UNBRAID_WEBHOOK_HOSTS."
        )
    if address not in parse_hosts(setting):
        raise WebhookRefused(
            f"webhook_url: events may not go to {address[0].decode()[:100]}:{address[1]}. "
            "The service's operator must list that host and port in UNBRAID_WEBHOOK_HOSTS."
        )


def _address(url: str) -> Address | None:
    """Read by the parser that also sends, so that the two cannot disagree."""
    try:
        parts = httpx.URL(url)
    except (httpx.InvalidURL, UnicodeError):
        return None
    if (
        parts.scheme not in PORTS
        or parts.userinfo
        or not parts.raw_host
        or (parts.port or 0) > 65535
    ):
        return None
    return parts.raw_host, PORTS[parts.scheme] if parts.port is None else parts.port


def new_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def signed_headers(event_id: str, sent_at: int, body: bytes, keys: Sequence[str]) -> dict[str, str]:
    """One signature for each secret in `keys`. `sent_at` is in seconds since 1970."""
    content = f"{event_id}.{sent_at}.".encode() + body
    digests = (
        hmac.digest(base64.b64decode(key.removeprefix(SECRET_PREFIX)), content, "sha256")
        for key in keys
    )
    return {
        "webhook-id": event_id,
        "webhook-timestamp": str(sent_at),
        "webhook-signature": " ".join(f"v1,{base64.b64encode(d).decode()}" for d in digests),
    }
