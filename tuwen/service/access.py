"""Who is answered, and what a browser may do with the answers."""

import hmac
import os
import re
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from corpus.errors import InputError

VARIABLE = "TUWEN_TOKEN"
MIN_TOKEN, MAX_TOKEN = 16, 512
PAGE = re.compile(r"/|/page/[\w.-]+")
PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "media-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'"
)
DATA_POLICY = "default-src 'none'; frame-ancestors 'none'; sandbox allow-downloads"
HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",  # the page's address holds the query
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Token:
    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        # A browser sends a cookie to every port of a host, so this must not be the token itself.
        self._session = hmac.new(self._secret, b"session", "sha256").hexdigest()

    def admits(self, request: Request) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return hmac.compare_digest(given.strip().encode(), self._secret)
        cookie = request.cookies.get(_cookie_name(request), "")
        return hmac.compare_digest(cookie.encode(), self._session.encode())

    def set_cookie(self, request: Request, response: Response) -> None:
        name, secure = _cookie_name(request), request.url.scheme == "https"
        response.set_cookie(name, self._session, httponly=True, samesite="strict", secure=secure)


def _cookie_name(request: Request) -> str:
    return f"tuwen-{request.scope['server'][1]}"


def token_for(host: str, file: Path | None) -> Token | None:
    origin = f"--token-file {file}" if file else VARIABLE
    try:
        secret = _read_start(file) if file else os.environ.get(VARIABLE)
    except OSError as error:
        raise InputError(f"{origin}: {error.strerror}") from None
    if secret is None:
        if is_loopback(host):
            return None
        raise InputError(
            f'--host "{host}" can be reached from other machines, so it needs a token: set '
            f"{VARIABLE} or give --token-file (`openssl rand -hex 32` makes one)"
        )
    if not re.fullmatch(f"[!-~]{{{MIN_TOKEN},{MAX_TOKEN}}}", secret.strip()):
        raise InputError(
            f"{origin}: a token is {MIN_TOKEN} to {MAX_TOKEN} ASCII characters without spaces"
        )
    return Token(secret.strip())


def _read_start(file: Path) -> str:
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        return stream.read(2 * MAX_TOKEN)


def is_loopback(host: str) -> bool:
    """By its spelling, since what another name resolves to may change."""
    with suppress(ValueError):
        return host == "localhost" or ip_address(host).is_loopback
    return False


class Guard:
    def __init__(self, app: ASGIApp, token: Token | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_page = bool(PAGE.fullmatch(scope["path"]))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers["Content-Security-Policy"] = PAGE_POLICY if is_page else DATA_POLICY
                headers.setdefault("Cache-Control", "no-cache" if is_page else "no-store")
            await send(message)

        refusal = self._refusal(Request(scope), is_page or scope["path"] == "/health")
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request, is_public: bool) -> Response | None:
        # Any site can point its own name at loopback. It cannot know a token.
        if self._token is None and not _names_loopback(request.headers.get("host", "")):
            return failure(421, "without a token, only localhost is served; see --token-file")
        if is_public:
            return None
        if request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return failure(403, "other sites' pages may not call this service")
        if self._token and not self._token.admits(request):
            message = "send the service's token as `Authorization: Bearer TOKEN`"
            return failure(401, message, {"WWW-Authenticate": "Bearer"})
        return None


def _names_loopback(header: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{header}").hostname or "")
    return False


def failure(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)
