"""Keep what is public from steering a download to what is not."""

from corpus.addresses import is_public_address
from corpus.errors import UnreadableError


class Guard:
    """One for a whole import, the download of its table included."""

    def __init__(self) -> None:
        self._public: set[str] = set()

    def is_public(self, name: str) -> bool:
        """Of a name that has been checked."""
        return name in self._public

    def check(self, name: str, addresses: list[str], may_be_private: bool) -> list[str]:
        """Those that may be used. A name that has once been public must stay so."""
        public = list(filter(is_public_address, addresses))
        if public or not addresses:
            self._public.add(name)
            return public
        if name in self._public:
            raise UnreadableError(f"{name} was a public host and now has a private address")
        if not may_be_private:
            raise UnreadableError(
                f"{name} is a private host, which only your own table may lead to"
            )
        return addresses
