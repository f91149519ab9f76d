"""What a command's processes do with sockets, as strace sees it, in native code too."""

import re
from collections import defaultdict

CALLS = "bind,getsockname,connect,sendto,sendmsg,sendmmsg"
ADDRESS = re.compile(r'sa_family=AF_INET6?, sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"')
LOOPBACK = {"127.0.0.1", "::1"}


def tracing(log):
    """The words to put before the command. With seccomp, no other call is slowed."""
    options = f"--follow-forks --seccomp-bpf --trace={CALLS} --signal=none"
    return ["strace", *options.split(), f"--output={log}"]


def outside_contacts(log):
    """Each `host:port` that it sent to, its own aside, or was bound to beyond loopback."""
    addresses = defaultdict(set)
    for line in log.read_text().splitlines():
        is_own = re.match(r"\d+ +(<\.\.\. )?(bind|getsockname)", line)
        addresses[bool(is_own)].update(ADDRESS.findall(line))
    own = {(port, host) for port, host in addresses[True] if host in LOOPBACK}
    return {f"{host}:{port}" for port, host in (addresses[True] | addresses[False]) - own}
