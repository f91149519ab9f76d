"""Recognise a login wall or an error page that is served with status 200."""

import re
from itertools import pairwise

from corpus.dates import find_date
from corpus.records import Post
from crawler.page import Page

EXCUSES = re.compile(
    r"登[录陆]|权限|无权|校内(网|访问|IP)|验证码|密码|会员|不存在|未找到|找不到|已被?删除|维护|升级中|"
    r"出错|错误|异常|失败|超时|繁忙|稍[后候]|频繁|加载中|"
    r"\b(log ?in|sign ?in|password|subscribe\w*|forbidden|denied|not found|error|exception|warning|"
    r"unavailable|maintenance|captcha|loading|timed? ?out)\b",
    re.IGNORECASE,
)
REFUSALS = re.compile(
    r"登[录陆]后|请先登[录陆]|(页面|内容|文章|信息)(不存在|已被?删除)|密码保护|无权|没有权限|"
    r"password.protected|not found|access denied",
    re.IGNORECASE,
)
THIS_PAGE = re.compile(r"[本该此全][文页帖]|内容|文章|页面|阅读|访问|this|page", re.IGNORECASE)
CHALLENGES = re.compile(
    r"过于频繁|输入.{,12}验证码|(安全|人机|滑[动块])验证|captcha", re.IGNORECASE
)
LOGIN_WORDS = re.compile(r"登[录陆]|认证|log ?[io]n|sign ?in", re.IGNORECASE)
SHORT = 300
TERSE = 80


def is_login_form(page: Page) -> bool:
    """A login box in the corner of a real page does not count."""
    if not page.asks_password:
        return False
    headings = [block.text for block in page.blocks if block.box.tag in ("h1", "h2")]
    text = " ".join(block.text for block in page.blocks)
    is_bare = len(text) < SHORT and len(page.links) < 3
    is_named = any(map(LOGIN_WORDS.search, (page.title, *headings[:1])))
    return (is_bare or is_named) and not find_date(text)


def is_wall(post: Post) -> bool:
    """Of a stand-in."""
    return _is_challenge(post) or any(map(LOGIN_WORDS.search, (post.title, *post.texts)))


def is_stand_in(post: Post, old: Post | None) -> bool:
    text = "".join(post.texts)
    if old is None:
        return _is_challenge(post) or (len(text) <= TERSE and not post.media and _is_excuse(post))
    if _is_challenge(post) and not _is_challenge(old):
        return True
    old_text = "".join(old.texts)
    keeps_image = not {item.sha256 for item in old.media}.isdisjoint(i.sha256 for i in post.media)
    if _excuses(post) - _excuses(old) and (len(text) < max(SHORT, len(old_text) / 2)):
        return not (_keeps_text(post, old) if old_text else keeps_image)
    if old.texts and not (post.texts or post.media):
        return True
    return not (_keeps_text(post, old) or keeps_image or post.published or post.title == old.title)


def is_rewritten(post: Post, old: Post) -> bool:
    """Whether the edit leaves no image and little of the text, as an unknown error page would."""
    return not (post.media or _keeps_text(post, old)) and post.texts != old.texts


def is_gutted(post: Post, old: Post) -> bool:
    """Of a rewritten post: it has lost its images, or breaks off early."""
    return bool(old.media) or "".join(old.texts).startswith("".join(post.texts))


def _is_challenge(post: Post) -> bool:
    text = "".join((post.title, *post.texts))
    return not post.published and len(text) < SHORT and bool(CHALLENGES.search(text))


def _is_excuse(post: Post) -> bool:
    """A dated notice may well tell students to log in; a wall speaks of the page itself."""
    text = "".join(post.texts)
    if not post.published:
        return bool(EXCUSES.search(post.title + text))
    return bool(REFUSALS.search(post.title + text) and (len(text) < 16 or THIS_PAGE.search(text)))


def _excuses(post: Post) -> set[str]:
    return {match[0].lower() for match in EXCUSES.finditer(" ".join((post.title, *post.texts)))}


def _keeps_text(post: Post, old: Post) -> bool:
    """At least half of its pairs of characters."""
    before, after = (set(pairwise("".join(item.texts))) for item in (old, post))
    return bool(before) and len(before & after) >= len(before) / 2
