"""Find the parameters with which a site marks each visit, whatever they are called."""

import re
from collections import Counter
from collections.abc import Mapping

from crawler.urls import canonical, site_of

LONG_VALUE = re.compile(r"[?&]([^=&]+)=(?=[^&]*\d)[^&]{8}")

Links = Mapping[str, str]
"""Their labels by their URLs."""


def suspects(url: str, links: Links) -> set[str]:
    """The parameters that have a long value in most of a page's links to its own site."""
    own = [link for link in links if site_of(link) == site_of(url)]
    counts = Counter(name for link in own for name in set(LONG_VALUE.findall(link)))
    return {name for name, count in counts.items() if count >= len(own) / 2}


def changing(names: set[str], first: Links, second: Links) -> set[str]:
    """Those of them that alone tell the links of two visits to one page apart."""
    return {name for name in names if _alone_differs({name}, first, second)} or (
        names if _alone_differs(names, first, second) else set()
    )


def _alone_differs(names: set[str], first: Links, second: Links) -> bool:
    before, after = (
        {(canonical(link, names), label) for link, label in links.items() if link not in other}
        for links, other in ((first, second), (second, first))
    )
    # Links that are nothing without the parameter are told apart by it, so it must stay.
    is_distinct = len({link for link, _ in before}) > len(first.keys() - second.keys()) / 2
    return is_distinct and len(before & after) > len(before) / 2
