"""The corner of a large site that a start URL stands for, such as one team's pages."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from corpus.records import Document
from crawler.page import Page
from crawler.profile import PLACEHOLDER, Patterns, matches


class Area(Document):
    lists: Patterns
    posts: Patterns
    """Taken only from the area's lists: a post links to other people's posts too."""

    def holds(self, url: str) -> bool:
        return matches(self.lists, url) or matches(self.posts, url)

    def leads(self, url: str, link: str) -> bool:
        is_listed = matches(self.lists, url) and matches(self.posts, link)
        return is_listed or matches(self.lists, link)


def find_area(start_url: str, page: Page) -> Area | None:
    """None for the whole site. `page` is where the start URL has led."""
    urls = [start_url, page.url]
    for part in page.profile.parts if page.profile else ():
        if any(matches(part.start, url) for url in urls):
            values = _commonest(part.learn, page.links) | _commonest(part.start, urls)
            # The start page may be a post, and then it is no list.
            is_post = matches(_filled(part.posts, values), page.url) or not part.lists
            own = () if is_post else (re.compile(f"^{re.escape(page.url)}$"),)
            return Area(lists=_filled(part.lists, values) + own, posts=_filled(part.posts, values))
    return None


def _commonest(patterns: Patterns, urls: Iterable[str]) -> dict[str, str]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for found in filter(None, (pattern.search(url) for url in urls for pattern in patterns)):
        for name, value in found.groupdict().items():
            counts[name].update(filter(None, [value]))
    return {name: values.most_common(1)[0][0] for name, values in counts.items() if values}


def _filled(patterns: Patterns, values: dict[str, str]) -> Patterns:
    """Those whose placeholders all have a value."""
    return tuple(
        re.compile(PLACEHOLDER.sub(lambda found: re.escape(values[found[1]]), pattern.pattern))
        for pattern in patterns
        if values.keys() >= set(PLACEHOLDER.findall(pattern.pattern))
    )
