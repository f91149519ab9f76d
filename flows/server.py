"""The user's Prefect server, to which a command's flow reports if there is one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from prefect.client.orchestration import get_client
from prefect.context import FlowRunContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from prefect.settings import get_current_settings

from corpus.errors import InputError, TuwenError


def server_url() -> str | None:
    return get_current_settings().api.url


def is_in_flow_run() -> bool:
    return FlowRunContext.get() is not None


@contextmanager
def reporting() -> Iterator[None]:
    """Around a command's flow."""
    # Commands report their own errors; Prefect's console would repeat them with tracebacks.
    for logger in (logging.getLogger(), logging.getLogger("prefect")):
        for handler in logger.handlers:
            if isinstance(handler, PrefectConsoleHandler):
                handler.setLevel(logging.CRITICAL)
    if not (url := server_url()):
        yield
        return
    _greet(url)
    with _explaining_failures(url):
        try:
            yield
        finally:
            EventsWorker.drain_all()
            APILogWorker.drain_all()


def require_server(what: str) -> None:
    if not (url := server_url()):
        raise InputError(
            f"{what} needs a Prefect server: start one with `prefect server start`, and set "
            "PREFECT_API_URL=http://127.0.0.1:4200/api"
        )
    _greet(url)


def _greet(url: str) -> None:
    """Not by its health check, which passes without a password."""
    with _explaining_failures(url), get_client(sync_client=True) as client:
        client.hello()


@contextmanager
def _explaining_failures(url: str) -> Iterator[None]:
    """Prefect's client retries for about a minute, and then raises httpx's errors."""
    try:
        yield
    except httpx.HTTPError as error:
        server = httpx.URL(url).netloc
        if error.request.url.netloc != server:
            raise
        raise TuwenError(
            f"the Prefect server at {server.decode()} {_fault(error)}, or unset PREFECT_API_URL to "
            "run without one; any finished work is kept"
        ) from None


def _fault(error: httpx.HTTPError) -> str:
    if not isinstance(error, httpx.HTTPStatusError):
        return f"does not answer ({error}); start it"
    status = error.response.status_code
    if status in (401, 403):
        return f"answers {status}; check PREFECT_API_AUTH_STRING or PREFECT_API_KEY"
    return f"answers {status} to {error.request.url.path}; check its address and its log"
