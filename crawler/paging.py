"""Tell a pager's links, which lead to older entries of the same list, from all others."""

import re
from functools import lru_cache

LABEL = re.compile(
    r"\W*((?!(19|20)\d\d\b)第?\s*\d+\s*页?|[上下前后]\S{0,2}页|[首尾末]页|"
    r"(next|prev(ious)?|first|last|older|newer)( (page|posts|entries))?)?\W*",
    re.IGNORECASE,
)
MAX_LABEL_LENGTH = 40
PAGE_NUMBER = re.compile(
    r"[?&](c?page|paged|page_?(no|num|index)|pn)=\d+|page/\d+/?|(?<=index)[_-]?\d+", re.IGNORECASE
)
NOT_THE_LISTS_NAME = re.compile(r"page|index|\.\w{2,5}(?=$|\?)|[\W\d_]", re.IGNORECASE)


def is_pager_link(url: str, target: str, label: str) -> bool:
    """In doubt it is not one: that costs a request a night, where the opposite misses posts."""
    if url != target and _unnumbered(url) == _unnumbered(target):
        return True
    return is_pager_label(label) and _list_name(url) == _list_name(target)


def is_pager_label(label: str) -> bool:
    return 0 < len(label) < MAX_LABEL_LENGTH and bool(LABEL.fullmatch(label))


@lru_cache(maxsize=1 << 12)  # a page's own URL, and its menus', come again and again
def _unnumbered(url: str) -> str:
    return re.sub(r"[?&/]", "", PAGE_NUMBER.sub("", url))


def _list_name(url: str) -> str:
    return NOT_THE_LISTS_NAME.sub("", PAGE_NUMBER.sub("", url))
