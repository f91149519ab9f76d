"""Take the credentials out of URLs before they are stored or shown."""

import re

from corpus.digests import digest

URL = re.compile(r"""://[^\s"]+""")
LOGIN = re.compile(r"^://[^/?#]*@")
PARAMETER = re.compile(r"(?<=[?&])([\w-]+)=([^&#]*)")
SIGNING = re.compile(
    r"x-(amz|goog|oss|cos)-(credential|signature|security-token|date|expires)|q-(ak|signature)|"
    r"q-(sign|key)-time|(aws|oss)accesskeyid|security-token|expires|pass(word|wd)?|pwd",
    re.IGNORECASE,
)
# One of these may be all that tells two files apart, so a hash of it stays.
SECRET = re.compile(
    r".*(token|secret|signature)|sign?|auth|(api|auth|access|app)?[_-]?key|jwt|ticket",
    re.IGNORECASE,
)


def without_credentials(url: str) -> str:
    """A login is dropped, and the value of a parameter that is named like a secret is hidden."""
    scheme, mark, rest = url.partition("://")
    return scheme + PARAMETER.sub(_hide, LOGIN.sub("://", mark + rest))


def hide_credentials_in(message: str) -> str:
    return URL.sub(lambda url: without_credentials(url[0]), message)


def _hide(parameter: re.Match[str]) -> str:
    name, value = parameter.groups()
    if SIGNING.fullmatch(name):
        return f"{name}=hidden"
    if SECRET.fullmatch(name) and not value.startswith("hidden-"):
        return f"{name}=hidden-{digest(value)[:16]}"
    return parameter[0]
