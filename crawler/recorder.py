"""Enter each reading in the batch and in the ledger. Only a page that shows a post changes one."""

from collections import Counter
from dataclasses import replace

from corpus.batches import BatchWriter
from corpus.ledger import Entry
from corpus.marks import Marks
from corpus.records import Post, url_id
from crawler.aliases import AliasMerger
from crawler.failures import GoneError, LimitError, OutageError, WallError
from crawler.reading import Reading
from crawler.stand_ins import asks_for_login, is_gutted, is_rewritten

RETRIES = 2
HUB_LINKS = 3
KEPT = "the stored post is kept"
GUTTED = f"most of its content is gone; {KEPT} until a crawl with --confirm-removals"


class Recorder:
    def __init__(
        self,
        source: str,
        start_urls: list[str],
        entries: dict[str, Entry],
        writer: BatchWriter,
        forgotten: Marks,
    ) -> None:
        self._start_urls = start_urls
        self._entries = entries
        self._writer = writer
        self._forgotten = forgotten
        self._merger = AliasMerger(writer, source)
        self._rewritten: list[Reading] = []
        self.done: set[str] = set()
        self.answered = 0
        self.withheld = 0
        self.found: set[str] = set()
        self.changed: set[str] = set()
        self.rechecked: set[str] = set()
        self.in_doubt: set[str] = set()
        """Posts that one of their URLs no longer shows; their other URLs will tell."""

    def record(self, reading: Reading) -> None:
        if reading.post and reading.old and is_rewritten(reading.post, reading.old):
            self._rewritten.append(reading)
        else:
            self._record(reading)

    def judge_rewrites(self, is_confirmed: bool) -> None:
        """They are judged together, since several posts never turn into one same text."""
        pairs = [(item, item.post, item.old) for item in self._rewritten if item.post and item.old]
        texts = Counter(texts for texts, _ in {(post.texts, old.id) for _, post, old in pairs})
        for reading, post, old in pairs:
            if is_confirmed or not (texts[post.texts] > 1 or is_gutted(post, old)):
                self._record(reading)
            else:
                self._record(replace(reading, post=None, stand_in=post))
                entry = self._entries[reading.visit.final_url]
                entry.is_retried = True
                entry.problems = [f"{post.url}: {GUTTED}"]
        self._rewritten = []

    def _record(self, reading: Reading) -> None:
        visit = reading.visit
        self.answered += visit.error is None
        is_redirect = visit.final_url != visit.url
        if visit.page or not is_redirect:
            entry = self._begin(visit.final_url, keeps_problems=not (visit.page or visit.error))
            if reading.error:
                self._record_error(reading, entry)
            elif visit.page:
                self._record_page(reading, entry)
            elif entry.post:
                self.found.add(entry.post)
        if is_redirect:
            self._record_redirect(visit.url, visit.final_url)

    def drop_url(self, url: str, is_last: bool = False) -> None:
        """Take a URL from its post. With `is_last`, no other one shows the post either."""
        old, self._entries[url].post = self._entries[url].post, None
        assert old
        if is_last:
            self._writer.remove(old)
        elif (version := self._writer.known.get(old)) and (new := self._merger.drop_url(old, url)):
            for other in (version.url, *version.aliases):
                if (entry := self._entries.get(other or "")) and entry.post == old:
                    entry.post = new

    def _begin(self, url: str, keeps_problems: bool = False) -> Entry:
        entry = self._entries[url]
        entry.is_walled &= keeps_problems
        entry.is_due = entry.is_retried = entry.is_in_full_walk = entry.is_gone = False
        entry.problems = entry.problems if keeps_problems else []
        self.done.add(url)
        self.rechecked.update(filter(None, [entry.post]))
        return entry

    def _record_error(self, reading: Reading, entry: Entry) -> None:
        url, error = reading.visit.final_url, reading.error
        entry.is_gone = isinstance(error, GoneError)
        entry.is_walled = isinstance(error, WallError) and not entry.is_map
        if entry.is_gone and entry.post:
            entry.is_retried = True  # until its post is removed, or it returns
            self.in_doubt.add(entry.post)
        elif isinstance(error, OutageError):
            entry.is_retried, entry.problems = True, [f"{url}: {error}"]
        else:
            self._miss(entry, f"{url}: {error}")
            entry.leads_on &= entry.is_retried or not entry.is_gone
            if url in self._start_urls or entry.is_walled or isinstance(error, LimitError):
                entry.problems = entry.problems or [f"{url}: {error}"]

    def _record_page(self, reading: Reading, entry: Entry) -> None:
        visit, gallery = reading.visit, reading.gallery
        entry.is_walled = bool(reading.stand_in and asks_for_login(reading.stand_in))
        for listed in reading.listed:
            self._record_listed(listed)
        if entry.post and not reading.post:
            shown = f'"{reading.stand_in.title}"' if reading.stand_in else "no post"
            self._miss(entry, f"{visit.final_url}: it shows {shown} now")
            return
        entry.own_links = reading.own_links
        entry.leads_on = reading.post is None or reading.own_links >= HUB_LINKS
        entry.is_list |= reading.post is None and reading.own_links > 0
        entry.misses = entry.misses + 1 if reading.stand_in else 0
        entry.is_retried = 0 < entry.misses <= RETRIES
        if reading.stand_in and (reading.stand_in.published or entry.is_walled):
            entry.problems = [f"{visit.final_url}: it shows a login wall or an error, and no post"]
        entry.validator = visit.validator if reading.stand_in is None else {}
        if gallery:
            entry.problems, entry.image_validators = gallery.failures, gallery.validators
            entry.is_retried |= gallery.is_worth_retrying
            entry.validator = {} if gallery.is_worth_rereading else entry.validator
        post = reading.post and self._forgotten.censor(reading.post)
        if post and gallery:
            stored = self._merger.as_stored(post)
            if self._writer.is_news(stored):
                self.changed.add(stored.id)
            if entry.post and entry.post != stored.id:
                self.in_doubt.add(entry.post)
                self.drop_url(visit.final_url)
            self._merger.add(post, gallery.data)
            entry.post, entry.fingerprint = stored.id, stored.fingerprint
            self.found.add(stored.id)
        elif reading.post:
            entry.problems, entry.image_validators = [], {}
            self.withheld += 1

    def _record_listed(self, post: Post) -> None:
        """Several lists may show an entry, some with its title cut short: the longest stands."""
        assert post.url
        known = self._writer.known.get(post.id)
        if (known and known.source != post.source) or not self._forgotten.censor(post):
            return
        is_other = known and known.fingerprint != post.fingerprint
        old = self._writer.stored(post.id) if is_other else None
        if old and (old.texts or old.media or _length(old.title) >= _length(post.title)):
            post = old
        if self._writer.is_news(post):
            self.changed.add(post.id)
            self._writer.add(post, {})
        entry = self._entries.setdefault(post.url or "", Entry(is_due=False))
        entry.post, entry.fingerprint = post.id, post.fingerprint
        self.found.add(post.id)

    def _record_redirect(self, url: str, target_url: str) -> None:
        entry, target = self._begin(url), self._entries.get(target_url, Entry())
        entry.validator = {}
        old, new = (self._writer.stored(item.post or "") for item in (entry, target))
        if old and new and (new.title, new.published) == (old.title, old.published):
            self.rechecked.discard(old.id)
            if url_id(url) != url_id(target_url):
                self.drop_url(url)  # the post has moved
            entry.post = None
        elif old or not new:
            self._miss(entry, f"{url}: it redirects to another page now")

    def _miss(self, entry: Entry, problem: str) -> None:
        """The next few crawls ask again, and after that the rotation does."""
        entry.misses += 1
        entry.is_retried, entry.validator = entry.misses <= RETRIES, {}
        entry.problems = [f"{problem}; {KEPT}"] if entry.post else []


def _length(title: str) -> int:
    return len(title.rstrip(".…"))
