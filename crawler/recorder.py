"""Enter each reading in the batch and in the ledger. Only a page that shows a post changes one."""

from dataclasses import replace

from corpus.batches import BatchWriter
from corpus.ledger import Entry
from corpus.marks import Marks
from corpus.records import Post, url_id
from crawler.aliases import AliasMerger
from crawler.failures import (
    ElsewhereError,
    GarbledError,
    GoneError,
    LimitError,
    OutageError,
    WallError,
)
from crawler.galleries import Gallery
from crawler.listings import is_cut_short
from crawler.reading import Reading
from crawler.rewrites import Rewrites
from crawler.scope import Scope
from crawler.stand_ins import is_rewritten, is_wall

RETRIES = 2
HUB_LINKS = 3
KEPT = "the stored post is kept"


class Recorder:
    def __init__(
        self,
        source: str,
        scope: Scope,
        entries: dict[str, Entry],
        writer: BatchWriter,
        forgotten: Marks,
    ) -> None:
        self._source, self._scope = source, scope
        self._entries = entries
        self._writer = writer
        self._forgotten = forgotten
        self._merger = AliasMerger(writer, source)
        self._rewrites = Rewrites(entries)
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
            self._rewrites.hold(reading)
        else:
            self._record(reading)

    def judge_rewrites(self, is_confirmed: bool, pages_left: int) -> None:
        """`pages_left` counts those that are held here."""
        for reading, doubt in self._rewrites.judge(pages_left <= len(self._rewrites)):
            if is_confirmed or not doubt:
                self._record(reading)
            else:
                self._record(replace(reading, post=None, stand_in=reading.post))
                entry = self._entries[reading.visit.final_url]
                entry.is_retried, entry.problems = True, [f"{reading.visit.final_url}: {doubt}"]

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
        elif entry.headline and isinstance(error, ElsewhereError) and self._leads_away(error):
            title, published = entry.headline
            self._record_listed(
                Post(self._source, error.target, title=title, published=published), url_id(url)
            )
        elif isinstance(error, OutageError):
            entry.is_retried, entry.problems = True, [f"{url}: {error}"]
        else:
            self._miss(entry, f"{url}: {error}")
            entry.leads_on &= entry.is_retried or not entry.is_gone
            is_refusal = isinstance(error, (LimitError, GarbledError))
            if url in self._scope.start_urls or entry.is_walled or is_refusal or entry.headline:
                entry.problems = entry.problems or [f"{url}: {error}"]

    def _leads_away(self, error: ElsewhereError) -> bool:
        return error.target is not None and not self._scope.is_on_site(error.target)

    def _record_page(self, reading: Reading, entry: Entry) -> None:
        url, stand_in = reading.visit.final_url, reading.stand_in
        is_hub = reading.own_links >= HUB_LINKS
        entry.is_walled = bool(stand_in and is_wall(stand_in))
        for listed in reading.listed:
            self._record_listed(listed, url_id(url))
        for link, headline in reading.headlines.items():
            target = self._entries.get(link)
            if (
                target
                and target.is_due
                and not (target.post or self._forgotten.has_phrase_of(headline[0]))
            ):
                target.headline = headline
        if entry.post and not reading.post:
            entry.leads_on |= is_hub
            is_shown = stand_in and not self._forgotten.has_phrase_of(stand_in.title)
            shown = f'"{stand_in.title}"' if stand_in and is_shown else "no post"
            self._miss(entry, f"{url}: it shows {shown} now")
            return
        entry.own_links = reading.own_links
        entry.leads_on = is_hub or not (reading.post or reading.is_continuation)
        is_home = url in self._scope.start_urls and reading.own_links > 0
        entry.is_list |= reading.post is None and (is_hub or is_home)
        if stand_in:
            self._miss(entry, "")
            if stand_in.published or entry.is_walled or entry.headline:
                entry.problems = [f"{url}: it shows a login wall or an error, and no post"]
            return
        entry.misses = 0
        entry.validator = {} if entry.has_unfollowed_links else reading.visit.validator
        if entry.headline and not (reading.post or reading.own_links):
            entry.problems = [f"{url}: a list has it as an entry, but it shows no post"]
        if reading.gallery:
            self._record_post(reading, reading.gallery, entry)

    def _record_post(self, reading: Reading, gallery: Gallery, entry: Entry) -> None:
        entry.problems, entry.image_validators = (
            entry.problems + gallery.failures,
            gallery.validators,
        )
        entry.is_retried, entry.rewritten = gallery.is_worth_retrying, None
        entry.validator = {} if gallery.is_worth_rereading else entry.validator
        if not reading.post:
            return
        entry.headline = None
        if not (post := self._forgotten.censor(reading.post)):
            entry.problems, entry.image_validators = [], {}
            self.withheld += 1
            return
        stored = self._merger.as_stored(post)
        self.found.add(stored.id)
        if self._writer.is_anothers(stored) and entry.fingerprint == stored.fingerprint:
            return  # another source has the page too, and they would replace each other for ever
        if self._writer.is_news(stored):
            self.changed.add(stored.id)
        if entry.post and entry.post != stored.id:
            self.in_doubt.add(entry.post)
            self.drop_url(reading.visit.final_url)
        self._merger.add(post, gallery.data)
        entry.post, entry.fingerprint = stored.id, stored.fingerprint

    def _record_listed(self, post: Post, list_id: str) -> None:
        """Several lists may show an entry. The first stands, unless it cut the title short."""
        if self._writer.is_anothers(post) or not self._forgotten.censor(post):
            return
        assert post.url
        entry = self._entries.setdefault(post.url, Entry(is_due=False))
        old = self._writer.stored(post.id) if self._writer.is_news(post) else post
        is_correction = entry.listed_on == list_id or (old and not old.published and post.published)
        if (
            old is None
            or old.source != post.source
            or (
                old != post
                and (is_correction or (is_cut_short(old.title, post.title) and post.published))
            )
        ):
            self.changed.add(post.id)
            self._writer.add(post, {})
            entry.listed_on = list_id
        entry.post, entry.fingerprint = post.id, self._writer.known[post.id].fingerprint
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
