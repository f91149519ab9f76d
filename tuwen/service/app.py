"""Put the routes, the page and the guard together, and turn errors into statuses."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from urllib.parse import unquote_to_bytes

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from corpus.errors import InputError, ModelUnavailableError, TuwenError, UnreadableError
from corpus.records import storable
from tuwen.service import media_routes, search_routes
from tuwen.service.access import Guard, Token, failure
from tuwen.service.context import Service
from tuwen.service.documents import Failure, Health
from tuwen.service.metrics import Measuring, Metrics

PAGE = Path(__file__).with_name("page")


def make_app(service: Service, token: Token | None, report: Callable[[str], None]) -> ASGIApp:
    app = FastAPI(
        title="tuwen",
        version=version("tuwen"),
        docs_url=None,  # both of FastAPI's viewers come from a CDN
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        responses=dict.fromkeys(("4XX", "5XX"), {"model": Failure}),  # noqa: RUF024
    )
    app.state.service = service
    metrics, own = Metrics(service), APIRouter()

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    @app.head("/health", include_in_schema=False)  # as uptime monitors ask
    @app.get("/health")
    async def health(response: Response) -> Health:
        """`stale` still answers from an older index. `closed` answers nothing, and is a 503."""
        if service.live.is_closed:
            response.status_code = 503
            return Health(status="closed")
        return Health(status="stale" if service.live.fault else "ok")

    @own.get("/metrics", response_class=PlainTextResponse)
    def prometheus_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @own.post("/api/session", status_code=204, response_class=Response)
    async def start_session(request: Request, response: Response) -> None:
        """Trades the token for a cookie, since a browser sends no header with a picture."""
        if token:
            token.set_cookie(request, response)

    async def explain(_: Request, error: Exception) -> Response:
        return _failure_of(error, report)

    for kind in (HTTPException, RequestValidationError, TuwenError, ClientDisconnect, Exception):
        app.add_exception_handler(kind, explain)
    described = [Depends(HTTPBearer(auto_error=False))] if token else []  # the guard enforces it
    for router in (search_routes.router, media_routes.router, own):
        app.include_router(router, dependencies=[*described, Depends(_check_encoding)])
    app.mount("/page", StaticFiles(directory=PAGE))
    return Measuring(Guard(app, token), metrics)


async def _check_encoding(request: Request) -> None:
    """A Chinese Windows console sends GBK, which would be searched for as nonsense."""
    try:
        unquote_to_bytes(request.scope["query_string"]).decode()
    except UnicodeError:
        raise InputError("the parameters are not UTF-8") from None


def _failure_of(error: Exception, report: Callable[[str], None]) -> Response:
    match error:
        case HTTPException():
            return failure(error.status_code, error.detail, dict(error.headers or {}))
        case RequestValidationError():
            problems = (f"{problem['loc'][-1]}: {problem['msg']}" for problem in error.errors())
            return failure(400, storable("; ".join(problems)))
        case ClientDisconnect():
            return failure(400, "the upload was broken off")
        case UnreadableError():
            return failure(415, str(error))
        case InputError() if not isinstance(error, ModelUnavailableError):
            return failure(400, str(error))
        case TuwenError():  # its message names the server's files
            report(str(error))
            return failure(503, "the workspace or a model cannot be read; see the server's log")
    return failure(500, "the server failed; see its log")
