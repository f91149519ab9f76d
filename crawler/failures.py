"""The ways in which a URL can give nothing."""


class FetchError(Exception):
    """The URL gives nothing, and asking again would not help."""


class OutageError(FetchError):
    """The URL gives nothing just now."""


class DisallowedError(FetchError):
    """The URL is not ours to fetch."""


class GoneError(FetchError):
    """The site says that there is no such page."""
