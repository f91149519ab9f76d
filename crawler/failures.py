"""The ways in which a URL can give nothing."""

LOG_IN = "if you have an account there, give its cookies in sources.cookies"


class FetchError(Exception):
    """The URL gives nothing, and asking again would not help."""


class OutageError(FetchError):
    """The URL gives nothing just now."""


class DisallowedError(FetchError):
    """The URL is not ours to fetch."""


class ElsewhereError(DisallowedError):
    """It redirects to a page that is not ours to fetch."""

    def __init__(self, message: str, target: str | None) -> None:
        super().__init__(message)
        self.target = target


class GoneError(FetchError):
    """The site says that there is no such page."""


class LimitError(FetchError):
    """It is more than we take."""


class GarbledError(FetchError):
    """Its bytes are not in the encoding that it declares."""


class WallError(FetchError):
    """The site wants a login, or refuses us."""
