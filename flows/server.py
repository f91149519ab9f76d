"""The Prefect server that a command's flow reports to: the user's own, or a private one.

Prefect's temporary server is a child process that outlives a killed parent and writes to the
user's own database. Ours is a thread, on a throwaway copy of an empty database.
"""

import contextvars
import logging
import os
import secrets
import shutil
import socket
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.request import getproxies_environment

import httpx
import prefect
import uvicorn
from prefect.client.orchestration import get_client
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker, PrefectConsoleHandler
from prefect.settings import get_current_settings, temporary_settings

from corpus.errors import TuwenError
from corpus.machine import cache_folder, scratch_folder
from flows.loading import loading


@contextmanager
def prefect_server() -> Iterator[None]:
    if url := get_current_settings().api.url:
        check_server(url)
    with _explaining_failures(url) if url else _private_server():
        # Commands report their own errors; Prefect's console would repeat them with tracebacks.
        for logger in (logging.getLogger(), logging.getLogger("prefect")):
            for handler in logger.handlers:
                if isinstance(handler, PrefectConsoleHandler):
                    handler.setLevel(logging.CRITICAL)
        try:
            yield
        finally:
            EventsWorker.drain_all()
            APILogWorker.drain_all()


def check_server(url: str) -> None:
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


def empty_database() -> Path:
    """Creating Prefect's tables takes seconds, so the first private server leaves them here."""
    return cache_folder("prefect") / f"{prefect.__version__}.db"


@contextmanager
def _private_server() -> Iterator[None]:
    # A proxy that is set for crawling cannot reach our loopback.
    bypassed = getproxies_environment().get("no", "")
    os.environ["no_proxy"] = "*" if bypassed == "*" else f"{bypassed},127.0.0.1".lstrip(",")
    empty = empty_database()
    with (
        scratch_folder() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        database = folder / "prefect.db"
        is_new = not empty.exists()
        if not is_new:
            shutil.copyfile(empty, database)
        password = f"tuwen:{secrets.token_hex(16)}"
        overrides = {
            "PREFECT_API_URL": f"http://127.0.0.1:{listener.getsockname()[1]}/api",
            "PREFECT_API_AUTH_STRING": password,
            "PREFECT_SERVER_API_AUTH_STRING": password,
            "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database}",
            "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": is_new,
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": False,
            "PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED": False,
            "PREFECT_SERVER_UI_ENABLED": False,
            "PREFECT_LOCAL_STORAGE_PATH": folder,  # Prefect writes a failed run's error there
            "PREFECT_LOGGING_TO_API_ENABLED": False,
        }
        with (
            temporary_settings({getattr(prefect.settings, k): v for k, v in overrides.items()}),
            _serving(listener),
        ):
            if is_new:
                _keep(database, empty)
            yield


@contextmanager
def _serving(listener: socket.socket) -> Iterator[None]:
    server, thread = _start(listener)
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(5)


@loading()
def _start(listener: socket.socket) -> tuple[uvicorn.Server, threading.Thread]:
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, webserver_only=True)
    server = uvicorn.Server(
        uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=1)
    )
    thread = threading.Thread(
        target=contextvars.copy_context().run, args=(server.run, [listener]), daemon=True
    )
    thread.start()
    while not server.started:
        if not thread.is_alive():
            raise TuwenError("Prefect's server did not start")
        time.sleep(0.01)
    return server, thread


def _keep(database: Path, target: Path) -> None:
    draft = target.with_suffix(f".{secrets.token_hex(8)}")
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("vacuum into ?", [str(draft)])
    draft.replace(target)
