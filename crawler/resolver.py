"""Check the very addresses that are connected to, since a name can answer twice and differently."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, ClassVar

from scrapy.resolver import CachingHostnameResolver

from corpus.addresses import is_public_address


class GuardedResolver(CachingHostnameResolver):
    """Scrapy's default resolver gives one address of a host, and no IPv6 one."""

    own_hosts: ClassVar[Collection[str]] = ()
    """The sources' and the proxies', which may be private, as on a campus."""

    def resolveHostName(self, receiver: Any, name: str, *rest: Any, **options: Any) -> Any:  # type: ignore[override]
        sieve: Any = _Sieve(receiver, is_own=name.removeprefix("www.") in self.own_hosts)
        return super().resolveHostName(sieve, name, *rest, **options)


@dataclass
class _Sieve:
    """Passes on the addresses that may be connected to."""

    receiver: Any
    is_own: bool
    addresses: list[Any] = field(default_factory=list)

    def resolutionBegan(self, resolution: object) -> None:
        self.receiver.resolutionBegan(resolution)

    def addressResolved(self, address: Any) -> None:
        if self.is_own or is_public_address(address.host):
            self.addresses.append(address)

    def resolutionComplete(self) -> None:
        # IPv4 first: Twisted waits 0.3 s before it tries the next, even after a refusal.
        for address in sorted(self.addresses, key=lambda address: ":" in address.host):
            self.receiver.addressResolved(address)
        self.receiver.resolutionComplete()
