"""Who may call: a key's owner or, without keys, anything but another site's web page.

A program sends its key with each request. A browser sends it once, to sign in, and then a cookie.
"""

import hashlib
import hmac
import re
import socket

from fastapi import Request
from redis import RedisError
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unbraid_core.errors import UnbraidError
from unbraid_service import problems
from unbraid_service.context import Context
from unbraid_service.problems import Refusal

PROBES = frozenset({"/healthz", "/readyz"})
PAGES = frozenset({"/", "/docs", "/openapi.json"})
HOST = re.compile(r"((?P<address>(\d+\.){3}\d+|\[[\da-f:.]+\])|(?P<name>[^:]+))(:(?P<port>\d+))?")
# Who owns the jobs of a service that has no keys.
KEYLESS_OWNER = "local"


class Guard:
    """Puts the caller's name in `scope["owner"]`, or answers in the app's place."""

    def __init__(self, app: ASGIApp, context: Context) -> None:
        settings = context.settings
        self._app, self._sessions = app, context.sessions
        self._owners = [(_hashed(key), key, name) for key, name in settings.owners.items()]
        self._hosts = {"localhost", *settings.allowed_hosts.lower().replace(",", " ").split()}
        if settings.allow_anyone:
            self._hosts.add(socket.gethostname().lower())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in PROBES:
            return await self._app(scope, receive, send)
        request = Request(scope)
        public = scope["path"] in PAGES or scope["path"].startswith("/static/")
        try:
            if not self._owners:
                scope["owner"] = self._anyone(request.headers, public)
            elif public:
                scope["owner"] = None
            elif "authorization" in request.headers or not (cookie := session_cookie(request)):
                scope["owner"] = self._key_owner(request.headers)
            else:
                scope["owner"] = await self._session_owner(request.headers, *cookie)
                send = _never_cached(send)
        except (UnbraidError, RedisError) as error:
            response = await problems.answer(request, error)
            if self._owners:
                response.headers["WWW-Authenticate"] = "Bearer"
            return await response(scope, receive, send)
        return await self._app(scope, receive, send)

    def _anyone(self, headers: Headers, public: bool) -> str:
        # Refuse DNS rebinding: a hostile site can point its name at us, but not an address.
        parts = HOST.fullmatch((host := headers.get("host", "localhost")).lower())
        if not (parts and (parts["address"] or parts["name"] in self._hosts)):
            raise Refusal(
                "forbidden_host",
                f"Without keys, this service does not answer to the name {host[:80]!r}. Call it by "
                "its address, add the name to UNBRAID_ALLOWED_HOSTS, or set UNBRAID_API_KEYS.",
            )
        if not public:
            _refuse_other_sites(headers)
        return KEYLESS_OWNER

    def _key_owner(self, headers: Headers) -> str:
        # Comparing every key, as digests of one length, takes the same time for any guess.
        given = _hashed(bearer_key(headers))
        found = [name for known, _, name in self._owners if hmac.compare_digest(known, given)]
        if not found:
            raise Refusal(
                "unauthorized",
                "The key is missing or unknown. Send it as Authorization: Bearer KEY.",
            )
        return found[0]

    async def _session_owner(self, headers: Headers, token: str, signature: str) -> str:
        # A browser that vouches for its own page is believed also where a proxy rewrites Host.
        if headers.get("sec-fetch-site") != "same-origin":
            _refuse_other_sites(headers)
        given = _hashed(signature)
        found = [
            name
            for _, key, name in self._owners
            if hmac.compare_digest(_hashed(signed(token, key)), given)
        ]
        if not found or await self._sessions.find(token) != found[0]:
            raise Refusal("unauthorized", "The session has ended. Sign in again.")
        return found[0]


def bearer_key(headers: Headers) -> str:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else ""


def signed(token: str, key: str) -> str:
    """Ties a session to the key that opened it, so that removing a key ends its sessions."""
    return hmac.new(key.encode(), token.encode(), "sha256").hexdigest()


def cookie_name(request: Request) -> str:
    """Browsers share cookies between a host's ports, and each port may be another service."""
    parts = HOST.fullmatch(request.headers.get("host", "").lower())
    return f"unbraid-session{(parts and parts['port']) or ''}"


def session_cookie(request: Request) -> tuple[str, str] | None:
    """The token and its signature."""
    token, _, signature = request.cookies.get(cookie_name(request), "").partition(".")
    return (token, signature) if token else None


def _refuse_other_sites(headers: Headers) -> None:
    origin = headers.get("origin")
    foreign = origin is not None and origin.partition("://")[2] != headers.get("host")
    # Browsers leave Origin out when they load an image or a script. Following a link is harmless.
    embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site")
    if foreign or (embedded and headers.get("sec-fetch-dest") != "document"):
        raise Refusal(
            "forbidden_origin",
            "A web page from another origin cannot use this service without a key. Use the "
            "service's own page, or call it from a program. A proxy must keep the Host header.",
        )


def _never_cached(send: Send) -> Send:
    """What a session fetched must be gone from Back, and from proxies, once it has ended."""

    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message)["Cache-Control"] = "no-store"
        await send(message)

    return sending


def _hashed(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()
