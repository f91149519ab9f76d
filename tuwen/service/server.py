"""The socket, and the HTTP server on it."""

import re
import socket
from collections.abc import Callable
from urllib.parse import quote

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from corpus.errors import InputError
from tuwen.service.access import Token
from tuwen.service.app import make_app
from tuwen.service.context import Service

MAX_HEAD = 512 << 10  # a whole post as the query, percent-encoded
KEEP_ALIVE = 75  # longer than proxies keep an idle connection, so that they close it first
GRACE = 10


class _Forgiving(H11Protocol):
    """curl sends `?q=合影` as it was typed, which h11 would refuse without a reason."""

    def data_received(self, data: bytes) -> None:
        if self.conn.their_state is h11.IDLE:  # so the first line is no part of a body
            line, end, rest = data.partition(b"\n")
            data = re.sub(rb"[\x80-\xff]+", lambda run: quote(run[0]).encode(), line) + end + rest
        super().data_received(data)


def listen(host: str, port: int) -> socket.socket:
    address = "127.0.0.1" if host == "localhost" else host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((address, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:  # the second is for a name that cannot be encoded
        raise InputError(f"cannot listen on {host} port {port}: {error}") from None
    # Connections inherit it. Without it, each answer's body waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def make_server(
    service: Service, token: Token | None, report: Callable[[str], None]
) -> uvicorn.Server:
    config = uvicorn.Config(
        make_app(service, token, report),
        http=_Forgiving,
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,  # queries are people's names
        server_header=False,
        h11_max_incomplete_event_size=MAX_HEAD,
        timeout_keep_alive=KEEP_ALIVE,
        timeout_graceful_shutdown=GRACE,
    )
    return uvicorn.Server(config)
