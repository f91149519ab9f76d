"""Check the very address that is connected to, since a name can answer twice and differently."""

from collections.abc import Collection, Sequence
from typing import ClassVar

from scrapy.resolver import CachingThreadedResolver
from twisted.internet.defer import Deferred
from twisted.internet.error import DNSLookupError

from corpus.addresses import is_public_address


class GuardedResolver(CachingThreadedResolver):
    own_hosts: ClassVar[Collection[str]] = ()
    """The sources' and the proxies', which may be private, as on a campus."""

    def getHostByName(self, name: str, timeout: Sequence[int] = ()) -> Deferred[str]:
        def check(address: str) -> str:
            if name.removeprefix("www.") in self.own_hosts or is_public_address(address):
                return address
            raise DNSLookupError(f"{name} is not a public host")

        return super().getHostByName(name, timeout).addCallback(check)
