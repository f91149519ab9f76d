"""Find resident-ID, mobile and candidate numbers in text, by their shape and what stands by."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

Kind = Literal["resident ID", "mobile", "candidate"]

VERSION = 1
"""Raise it when other numbers are found, since OCR text is cached masked."""
MIN_DIGITS, MAX_DIGITS = 6, 20
MAX_MERGED = 64
CONTEXT = 60
MIN_LIST = 3

# OCR reads 0 as O and 1 as l, so those count as digits where they stand between digits.
_GROUP = r"\d++(?:[OoIl]{1,2}\d++)*+"
_GAP = r"[ \xa0\u2002-\u200d\u3000\ufeff\-\u2010-\u2015－.·]{1,3}+"
_CHECK_LETTER = r"[XxＸｘ×Ⅹ](?![A-Za-z])"
GROUP = re.compile(rf"{_GROUP}(?:{_CHECK_LETTER})?|{_CHECK_LETTER}")
RUN = re.compile(rf"{_GROUP}(?:{_GAP}{_GROUP})*+(?:(?:{_GAP})?{_CHECK_LETTER})?")
TO_PLAIN = str.maketrans("０１２３４５６７８９OoIlxＸｘ×Ⅹ", "01234567890011XXXXX")

_PROVINCE = r"(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|71|8[1-3])"
_YEAR = r"(?:19\d\d|20[0-4]\d)"
_DAY = r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
ID_PARTS = [re.compile(part) for part in (_PROVINCE, rf".{{6}}{_YEAR}", rf".{{10}}{_DAY}")]
SURE_ID = re.compile(rf"{_PROVINCE}\d{{4}}{_YEAR}{_DAY}\d{{3}}[\dX]")
OLD_ID = re.compile(rf"{_PROVINCE}\d{{6}}{_DAY}\d{{3}}")
SLIPPED_ID = re.compile(rf"{_PROVINCE}\d{{3,5}}{_YEAR}{_DAY}\d{{2,4}}[\dX]")
MOBILE = re.compile(r"(?:(?:00)?86)?1[3-9]\d{9}")
MERGED_MOBILES = re.compile(r"(?:1[3-9]\d{9}){2,}")
MOBILE_GROUPS = {(11,), (3, 4, 4), (3, 8), (7, 4), (4, 4, 3), (4, 3, 4)}
# Postgraduate and CET numbers have 15 digits; those of the gaokao 14, from a year and a province.
CANDIDATE = re.compile(rf"[1-9]\d{{14}}|[0-3]\d{_PROVINCE}\d{{10}}")
MOMENT = re.compile(rf"{_YEAR}{_DAY}(?:(?:[01]\d|2[0-3])(?:[0-5]\d){{1,2}}\d{{0,3}})?")
LANDLINE = re.compile(r"0[1-9]\d{8,10}|[48]00\d{7}")


def _before(words: str, filler: str = "(?!)") -> re.Pattern[str]:
    """Matches up to a number that these words introduce."""
    link = r"号码?|编号|为|是|ID|No|numbers?|[ \t\xa0\u3000:：.#=+\[\]【】()（）]"
    return re.compile(rf"(?:{words})(?:{filler}|{link})*+[A-Z]{{0,4}}\Z", re.I)


_CANDIDATE_WORDS = (
    r"考\s?生\s?[编編]?\s?[号號]|[准準]\s?考\s?[证證]\s?[编編]?[号號]?|[报報]\s?名\s?[编編序]?[号號]"
    r"|(?<![参參])考\s?[号號]|考[试試籍][编編]?[号號]"
    r"|(?:candidate|examinee|admission ticket) (?:number|no\b|id)"
)
CANDIDATE_HEADER = re.compile(_CANDIDATE_WORDS, re.I)
CANDIDATE_LABEL = _before(_CANDIDATE_WORDS, r"[\n码碼]")
ID_LABEL = _before("身份[证證]件?|[证證]件|公民身份", r"[\n號碼]")
_PHONE_WORDS = "手[机機]|电话|電話|联系方式|tel|phone|mobile"
PHONE_HEADER = re.compile(_PHONE_WORDS, re.I)
PHONE_LABEL = _before(_PHONE_WORDS)
PUBLIC_LABEL = _before(
    r"会议室?(?=[号:： ]|ID)|meeting|zoom|webex|ISBN|ISSN|DOI|专利|patent|(?:申请|公开|公告|授权)号"
    r"|\b(?:ZL|CN)|订单|流水号|发票|(?:信用|机构)代码|识别号|税号|[¥￥$]|RMB|人民币|金额"
)
GRANT_LABEL = _before(
    r"(?:项目|课题|基金|资助|合同|批准|立项)编?号|(?:项目|课题|基金|计划|专项|资助) ?[(（]|grants?",
    r"Nos|and|[A-Z]*\d[\dA-Z-]*|[,，、;；和*]",
)
OTHER_LABEL = _before(
    "电话|传真|座机|热线|tel|phone|fax|[账帐卡学工]号|账户|群|QQ|邮编|密码|代码", r"\d{2,4}[-)）]"
)
AREA_CODE = re.compile(r"(?<!\d)0\d{2,3}(?:\s*[-－—)）]\s*| )\Z")
AMOUNT = re.compile(r"(?:\.\d\d?)? ?[万亿]?[美港欧日]?元(?!老师|旦)|\.00(?!\d)")
FRACTION = re.compile(r"(?:(?<!\d)0|(?<=[^\d\n])\d{1,4})\.\Z")  # but not the "1." of a list
ADDRESS = re.compile(
    r"(?:https?://|www\.|(?<!\d)10\.\d{4,9}/)[A-Za-z0-9/.?&=%#_~:+@!-]++"
    r"|(?<![0-9a-f])(?=\d*+[a-f])[0-9a-f]{24,}+"  # or a checksum
)


class Number(NamedTuple):
    kind: Kind
    start: int
    end: int


def find_numbers(text: str) -> list[Number]:
    """In order, and in linear time."""
    runs = [run for run in RUN.finditer(text) if len(run[0]) >= MIN_DIGITS]
    page = _Page(text)
    return [number for run in runs for number in page.numbers_in(run)]


def is_surely_id(number: str) -> bool:
    return bool(SURE_ID.fullmatch("".join(GROUP.findall(number)).translate(TO_PLAIN)))


class _Page:
    def __init__(self, text: str) -> None:
        self._text = text

    def numbers_in(self, run: re.Match[str]) -> Iterator[Number]:
        """A run may be one number in groups, or a table's row of several."""
        groups = list(GROUP.finditer(self._text, run.start(), run.end() + 1))
        groups = [group for group in groups if group.end() <= run.end()]
        plain = [group[0].translate(TO_PLAIN) for group in groups]
        first = 0
        while first < len(groups):
            found, digits = None, ""
            start, following = groups[first].start(), first + 1
            for last in range(first, len(groups)):
                digits += plain[last]
                if len(digits) > (MAX_DIGITS if last > first else MAX_MERGED):
                    break
                end = groups[last].end()
                if kind := self._kind(digits, plain[first : last + 1], start, end):
                    found, following = Number(kind, start, end), last + 1
                    if last == first and len(digits) >= 11 and len(digits) != 17:
                        break  # it is whole, and what follows is the next cell
            if found:
                yield found
            first = following

    def _kind(self, digits: str, groups: list[str], start: int, end: int) -> Kind | None:
        if len(digits) < MIN_DIGITS:
            return None
        if self._is_id(digits, groups, start):
            kind: Kind = "resident ID"
        elif self._is_mobile(digits, groups, start):
            kind = "mobile"
        elif self._is_candidate(digits, groups, start, end):
            kind = "candidate"
        else:
            return None
        is_public = not SURE_ID.fullmatch(digits) and (
            AMOUNT.match(self._text, end)
            or any(self._follows(label, start) for label in (PUBLIC_LABEL, GRANT_LABEL))
            or (len(groups) == 1 and self._follows(FRACTION, start))
        )
        return None if is_public or self._is_in_address(start) else kind

    def _is_id(self, digits: str, groups: list[str], start: int) -> bool:
        """The checksum is not asked for, and one part may be wrong: OCR and typists slip."""
        is_whole = len(groups) == 1
        if is_whole and SURE_ID.search(digits):  # OCR runs a table's narrow cells together
            return True
        if not 15 <= len(digits) <= 19:
            return False
        if len(digits) == 18:
            sound = sum(bool(part.match(digits)) for part in ID_PARTS)
            if sound >= (2 if is_whole or len(groups[0]) == 6 == len(groups[1]) - 2 else 3):
                return is_whole or len(groups[0]) >= 3 or self._follows(ID_LABEL, start)
        if OLD_ID.fullmatch(digits) and (is_whole or list(map(len, groups)) == [6, 6, 3]):
            return not self._follows(CANDIDATE_LABEL, start)
        if is_whole and len(digits) >= 17 and SLIPPED_ID.fullmatch(digits):
            return True
        return (is_whole or len(digits) in (15, 18)) and self._follows(ID_LABEL, start)

    def _is_mobile(self, digits: str, groups: list[str], start: int) -> bool:
        if not MOBILE.fullmatch(digits):
            return len(groups) == 1 and bool(MERGED_MOBILES.fullmatch(digits))
        sizes = [len(group) for group in groups]
        sizes[0] -= len(digits) - 11
        return tuple(filter(None, sizes)) in MOBILE_GROUPS or self._follows(PHONE_LABEL, start)

    def _is_candidate(self, digits: str, groups: list[str], start: int, end: int) -> bool:
        is_listed = self._header < start
        is_one = min(map(len, groups)) >= 3 and (len(groups) == 1 or len(digits) <= 16)
        if is_listed and is_one and self._follows(CANDIDATE_LABEL, start):
            return True
        if len(groups) > 1 or len(digits) < 8 or MOMENT.fullmatch(digits):
            return False
        is_listed = is_listed and not LANDLINE.fullmatch(digits) and self._is_row(start, end)
        if not (is_listed or CANDIDATE.fullmatch(digits)):
            return False
        return not self._follows(OTHER_LABEL, start)

    def _is_row(self, start: int, end: int) -> bool:
        """Outside a sentence, or one of several of its length."""
        before = self._text[max(0, start - CONTEXT) : start].rpartition("\n")[2]
        after = self._text[end : end + CONTEXT].partition("\n")[0]
        if end - start == 8 and self._follows(AREA_CODE, start):
            return False
        return "。" not in before + after or self._lengths[end - start] >= MIN_LIST

    def _follows(self, label: re.Pattern[str], start: int) -> bool:
        return bool(label.search(self._text, max(0, start - CONTEXT), start))

    def _is_in_address(self, start: int) -> bool:
        return bisect_right(self._address_edges, start) % 2 == 1

    @cached_property
    def _header(self) -> int:
        """Where candidate numbers are first spoken of."""
        found = CANDIDATE_HEADER.search(self._text)
        return found.start() if found else len(self._text)

    @cached_property
    def _lengths(self) -> Counter[int]:
        return Counter(map(len, GROUP.findall(self._text)))

    @cached_property
    def _address_edges(self) -> list[int]:
        return [edge for address in ADDRESS.finditer(self._text) for edge in address.span()]
