"""Check the very address that is connected to, since a name can answer twice and differently."""

from collections.abc import Collection, Sequence
from ipaddress import ip_address
from typing import ClassVar

from scrapy.resolver import CachingThreadedResolver
from twisted.internet.defer import Deferred
from twisted.internet.error import DNSLookupError


class GuardedResolver(CachingThreadedResolver):
    own_hosts: ClassVar[Collection[str]] = ()
    """The sources' and the proxies', which may be private, as on a campus."""

    def getHostByName(self, name: str, timeout: Sequence[int] = ()) -> Deferred[str]:
        def check(address: str) -> str:
            if name.removeprefix("www.") in self.own_hosts or ip_address(address).is_global:
                return address
            raise DNSLookupError(f"{name} is not a public host")

        return super().getHostByName(name, timeout).addCallback(check)
