"""Tell whether another machine runs the same code. A unit's name vouches for how it was made."""

import socket
from functools import cache
from pathlib import Path

from corpus.digests import digest, sha256
from corpus.errors import InputError

PACKAGES = ("corpus", "modeling", "pipelines", "retrieval")


@cache
def source_identity() -> str:
    root = Path(__file__).parents[1]
    files = (file for package in PACKAGES for file in (root / package).rglob("*.py"))
    return digest(sorted(sha256(file.read_bytes()) for file in files))


def require_source(identity: str) -> None:
    if identity != source_identity():
        raise InputError(
            f"the worker on {socket.gethostname()} runs another version of tuwen; "
            "install this one there, and restart the worker"
        )
