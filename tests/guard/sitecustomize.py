"""On PYTHONPATH, this stops and logs every connection, look-up or listener beyond loopback."""

import os
import sys

LOOPBACK = ("127.0.0.1", "::1", "localhost")


def guard(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.sendto"):
        host = arguments[1][0] if isinstance(arguments[1], tuple) else "localhost"
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    host = host.decode() if isinstance(host, bytes) else host
    if host not in LOOPBACK:
        with open(os.environ["GUARD_LOG"], "a") as log:  # noqa: PTH123
            print(event, repr(host), sys.argv, file=log)
        raise OSError(f"{host} is not on loopback")


if "GUARD_LOG" in os.environ:
    sys.addaudithook(guard)
