"""Tell this machine's and private addresses from public ones."""

import ipaddress
import socket

BAD_CERTIFICATE = (
    "its TLS certificate cannot be verified; give your CA in SSL_CERT_FILE or, if you trust the "
    "way there, set the source's verify_tls to false"
)
NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_url(place: str) -> bool:
    return place[:8].lower().startswith(("http://", "https://"))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def is_public(host: str) -> bool:
    """Whether every address of the host is public. Blocks on DNS; raises OSError if that fails."""
    return all(map(is_public_address, addresses_of(host)))


def addresses_of(host: str) -> list[str]:
    answers = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    return [str(answer[4][0]) for answer in answers]


def is_public_address(address: str) -> bool:
    """An IPv4 address within an IPv6 one counts as itself."""
    parsed = ipaddress.ip_address(address)
    if parsed.version == 6 and (parsed.ipv4_mapped or parsed in NAT64):
        parsed = ipaddress.IPv4Address(parsed.packed[-4:])
    return parsed.is_global and not parsed.is_multicast
