"""Recognise a login wall or an error page that is served with status 200."""

import re

from corpus.records import Post

EXCUSES = re.compile(
    r"登[录陆]|权限|无权|校内(网|访问|IP)|验证码|不存在|未找到|找不到|已被?删除|维护|升级中|出错|错误|异常|繁忙|稍后|频繁|"
    r"\b(log ?in|sign ?in|forbidden|denied|not found|error|unavailable|maintenance|captcha)\b",
    re.IGNORECASE,
)
SHORT = 300
TERSE = 80


def is_stand_in(post: Post, old: Post | None) -> bool:
    text = "".join(post.texts)
    excuses = _excuses(post)
    if old is None:
        return bool(excuses) and len(text) < TERSE and not (post.published or post.media)
    old_text = "".join(old.texts)
    keeps_text = _share_kept(old_text, text) >= 0.5
    keeps_image = not {item.sha256 for item in old.media}.isdisjoint(i.sha256 for i in post.media)
    if excuses - _excuses(old) and (len(text) < max(SHORT, len(old_text) / 2)):
        return not (keeps_text if old_text else keeps_image)
    if old.texts and not (post.texts or post.media):
        return True
    return not (keeps_text or keeps_image or post.published or post.title == old.title)


def _excuses(post: Post) -> set[str]:
    return {match[0].lower() for match in EXCUSES.finditer(" ".join((post.title, *post.texts)))}


def _share_kept(old: str, new: str) -> float:
    before, after = ({text[at : at + 2] for at in range(len(text) - 1)} for text in (old, new))
    return len(before & after) / max(1, len(before))
