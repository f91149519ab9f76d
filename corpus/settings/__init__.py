"""Every setting, with its default and its meaning.

A field's docstring is its row in docs/settings.md, so its links start from docs/. It may end with
"Unset: …", which says what stands in for no value. scripts/settings_page.py writes the rows.
"""

from corpus.settings.operating import ScheduleSettings
from corpus.settings.section import DAY, HOUR, Section
from corpus.settings.source import IMPORTED_URLS, Source
from corpus.settings.steps import (
    BackboneSettings,
    BeamSettings,
    CrawlSettings,
    IndexSettings,
    MediaSettings,
    OcrSettings,
    PrivacySettings,
    ShardSettings,
)
from corpus.settings.training import TrainSettings
from corpus.settings.tree import DEFAULT_FILE, SECTIONS, Settings, load_settings

__all__ = [
    "DAY",
    "DEFAULT_FILE",
    "HOUR",
    "IMPORTED_URLS",
    "SECTIONS",
    "BackboneSettings",
    "BeamSettings",
    "CrawlSettings",
    "IndexSettings",
    "MediaSettings",
    "OcrSettings",
    "PrivacySettings",
    "ScheduleSettings",
    "Section",
    "Settings",
    "ShardSettings",
    "Source",
    "TrainSettings",
    "load_settings",
]
