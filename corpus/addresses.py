"""Tell this machine's and private addresses from public ones."""

import ipaddress
import socket


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def is_public(host: str) -> bool:
    """Whether every address of the host is public. Blocks on DNS; raises OSError if that fails."""
    answers = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    return all(ipaddress.ip_address(answer[4][0]).is_global for answer in answers)
