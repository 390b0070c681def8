"""Authentication and authorization, before any of a request's body is read."""

import hmac
from dataclasses import dataclass

from sqlalchemy.exc import SQLAlchemyError
from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from herdsight_gallery.system.keys import ApiKeyRepository, compute_digest

COOKIE, CSRF_HEADER = "herdsight_session", "X-CSRF-Token"
DOCS_FILES = "/docs/static"
_SIGN_IN_PAGE = ("/", "/web/sign-in.js", "/web/style.css", "/web/icon.svg")
_PUBLIC_PATHS = frozenset(("/health", "/docs", "/openapi.json", *_SIGN_IN_PAGE))
_READ_ONLY_POST_PATHS = frozenset(("/identify", "/identify/vote", "/session"))


@dataclass(frozen=True)
class Caller:
    key_digest: str
    read_only: bool
    cookie: str | None = None

    @property
    def csrf_token(self) -> str:
        """Another site can make a browser send the cookie, but cannot learn this from it."""
        return hmac.digest((self.cookie or "").encode(), b"csrf", "sha256").hex()


class AuthenticationMiddleware:
    def __init__(self, app: ASGIApp, key: str, keys: ApiKeyRepository) -> None:
        self._app, self._main_digest, self._keys = app, compute_digest(key), keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            request = HTTPConnection(scope)
            try:
                scope["caller"] = caller = await self._authenticate(request)
                denial = _check_access(request, caller)
            except SQLAlchemyError:
                denial = 503, "the database cannot be reached"
            if denial:
                status, detail = denial
                response = JSONResponse({"detail": detail}, status, {"WWW-Authenticate": "Bearer"})
                await response(scope, receive, send)
                return
        await self._app(scope, receive, send)

    async def _authenticate(self, request: HTTPConnection) -> Caller | None:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return await self._find_caller(compute_digest(key.strip()))
        cookie = request.cookies.get(COOKIE)
        key_digest = cookie and await run_in_threadpool(self._keys.get_key_digest, cookie)
        return await self._find_caller(key_digest, cookie) if key_digest else None

    async def _find_caller(self, key_digest: str, cookie: str | None = None) -> Caller | None:
        if hmac.compare_digest(key_digest, self._main_digest):
            return Caller(key_digest, False, cookie)
        key = await run_in_threadpool(self._keys.find_by_digest, key_digest)
        return Caller(key_digest, key.read_only, cookie) if key else None


def _check_access(request: HTTPConnection, caller: Caller | None) -> tuple[int, str] | None:
    is_read, path = request.scope.get("method") in ("GET", "HEAD"), request.scope["path"]
    if is_read and (caller or path in _PUBLIC_PATHS or path.startswith(f"{DOCS_FILES}/")):
        return None
    if not caller:
        return 401, "the API key is missing or wrong: send the header 'Authorization: Bearer KEY'"
    csrf_token = request.headers.get(CSRF_HEADER, "").encode()
    if caller.cookie and not hmac.compare_digest(csrf_token, caller.csrf_token.encode()):
        return 403, f"a change by cookie needs the header {CSRF_HEADER}, from GET /session"
    if caller.read_only and path not in _READ_ONLY_POST_PATHS:
        return 403, "this key may only read"
    return None
