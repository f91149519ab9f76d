"""What a crawl remembers of a site, brought into line with the settings and the stored posts."""

from collections.abc import Mapping

from pydantic import Field

from corpus.batches import Version
from corpus.digests import digest
from corpus.ledger import Entry, Ledger, count_pages
from corpus.records import Document
from corpus.settings import CrawlSettings, Source
from corpus.workspace import LEDGERS, Workspace
from crawler import extraction
from crawler.profile import Profiles
from crawler.scope import Areas
from crawler.template import Template


class Site(Document):
    rules: str = ""
    """Names what decides which pages are read, and how."""
    is_mid_round: bool = False
    template: Template | None = None
    areas: Areas = Field(default_factory=dict)


class Memory:
    def __init__(
        self,
        workspace: Workspace,
        source: Source,
        settings: CrawlSettings,
        mask: bool,
        known: Mapping[str, Version],
    ) -> None:
        self.profiles = Profiles(settings.profiles, source.profile)
        self._ledger = Ledger(workspace.series(LEDGERS, source.name))
        self.entries = self._ledger.entries
        site = Site.model_validate(self._ledger.site)
        self.template = site.template
        patterns = [[rule.pattern for rule in rules] for rules in (source.scope, source.exclude)]
        self._rules = digest(
            source.urls,
            patterns,
            self.profiles.identity,
            settings.max_depth,
            mask,
            extraction.VERSION,
        )
        self.areas = dict(site.areas) if site.rules == self._rules else {}
        self.is_mid_round = site.is_mid_round
        heeded, self._ledger.takedowns = self._ledger.takedowns, workspace.takedowns.committed()
        self.why_all_due: str | None = None
        if self.entries and site.rules != self._rules:
            self.read_all_again("its settings or profiles changed, or tuwen's extraction did")
        elif heeded - self._ledger.takedowns:
            self.read_all_again("a takedown was lifted")
        self._reconcile(source.name, known)

    def read_all_again(self, why: str) -> None:
        self.why_all_due = why
        for entry in self.entries.values():
            entry.is_due, entry.is_list, entry.validator = True, False, {}

    def has_outgrown_template(self) -> bool:
        """A template is frozen, so that old posts do not shift; a tiny site's may be wrong."""
        if self.template is None or self.template.is_final:
            return False
        return count_pages(self.entries) >= 2 * max(1, self.template.pages)

    def save(self) -> None:
        site = Site(
            rules=self._rules,
            is_mid_round=self.is_mid_round,
            template=self.template,
            areas=self.areas,
        )
        self._ledger.site = site.model_dump(mode="json")
        self._ledger.save()

    def _reconcile(self, source: str, known: Mapping[str, Version]) -> None:
        """A page is asked for in full unless what it last gave is still what is stored."""
        for entry in self.entries.values():
            version = known.get(entry.post or "")
            is_ours = version is not None and version.source == source
            if entry.post and (
                not version or (is_ours and version.fingerprint != entry.fingerprint)
            ):
                entry.is_due, entry.validator = True, {}
                entry.post = entry.post if version else None
        tracked = {entry.post for entry in self.entries.values()}
        for post_id, version in known.items():
            if version.source == source and version.url and post_id not in tracked:
                self.entries[version.url] = Entry(post=post_id, fingerprint=version.fingerprint)
