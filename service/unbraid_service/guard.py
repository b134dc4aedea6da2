"""Who may call: a key's owner or, without keys, anything but another site's web page."""

import hashlib
import hmac
import re
import socket

from starlette.types import ASGIApp, Receive, Scope, Send

from unbraid_service.problems import Refusal, problem
from unbraid_store.settings import Settings

PROBES = frozenset({"/healthz", "/readyz"})
PAGES = frozenset({"/", "/docs", "/openapi.json"})
HOST = re.compile(r"((?P<address>(\d+\.){3}\d+|\[[\da-f:.]+\])|(?P<name>[^:]+))(:\d+)?")
# Who owns the jobs of a service that has no keys.
KEYLESS_OWNER = "local"


class Guard:
    """Puts the caller's name in `scope["owner"]`, or answers in the app's place."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._owners = [(_hashed(key.encode()), name) for key, name in settings.owners.items()]
        self._hosts = {"localhost", *settings.allowed_hosts.lower().replace(",", " ").split()}
        if settings.allow_anyone:
            self._hosts.add(socket.gethostname().lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in PROBES:
            try:
                scope["owner"] = self._caller(scope["path"], dict(scope["headers"]))
            except Refusal as refusal:
                challenge = {"WWW-Authenticate": "Bearer"} if self._owners else {}
                return await problem(refusal.code, str(refusal), challenge)(scope, receive, send)
        return await self._app(scope, receive, send)

    def _caller(self, path: str, headers: dict[bytes, bytes]) -> str | None:
        public = path in PAGES or path.startswith("/static/")
        if self._owners:
            return None if public else self._owner(headers.get(b"authorization", b""))
        self._check_host(headers.get(b"host", b"localhost").decode("latin-1"))
        if not public:
            _check_origin(headers)
        return KEYLESS_OWNER

    def _owner(self, authorization: bytes) -> str:
        scheme, _, key = authorization.partition(b" ")
        # Comparing every key, as digests of one length, takes the same time for any guess.
        given = _hashed(key.strip())
        found = [name for known, name in self._owners if hmac.compare_digest(known, given)]
        if not found or scheme.lower() != b"bearer":
            raise Refusal(
                "unauthorized",
                "The key is missing or unknown. Send it as Authorization: Bearer KEY.",
            )
        return found[0]

    def _check_host(self, host: str) -> None:
        """Refuse DNS rebinding: a hostile site can point its name at us, but not an address."""
        parts = HOST.fullmatch(host.lower())
        if parts and (parts["address"] or parts["name"] in self._hosts):
            return
        raise Refusal(
            "forbidden_host",
            f"Without keys, this service does not answer to the name {host[:80]!r}. Call it by "
            "its address, add the name to UNBRAID_ALLOWED_HOSTS, or set UNBRAID_API_KEYS.",
        )


def _check_origin(headers: dict[bytes, bytes]) -> None:
    origin = headers.get(b"origin")
    foreign = origin is not None and origin.partition(b"://")[2] != headers.get(b"host")
    # Browsers leave Origin out when they load an image or a script. Following a link is harmless.
    embedded = headers.get(b"sec-fetch-site") in (b"cross-site", b"same-site")
    if foreign or (embedded and headers.get(b"sec-fetch-dest") != b"document"):
        raise Refusal(
            "forbidden_origin",
            "A web page from another origin cannot use a service that has no keys. "
            "Use the service's own page, or call it from a program.",
        )


def _hashed(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()
