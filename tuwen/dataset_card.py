"""The card that goes with an exported WebDataset."""

from collections import Counter
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from corpus import markdown
from corpus.selection import Period
from corpus.settings import PrivacySettings
from corpus.snapshots import Snapshot

TEMPLATE = Path(__file__).with_suffix(".md")
MEMBERS = {"video": "00.jpg", "audio": "wav"}


@dataclass
class Contents:
    samples: Counter[str] = field(default_factory=Counter)
    """By split, such as "train" or, for clips, "video-train"."""
    sources: Counter[str] = field(default_factory=Counter)
    posts: set[str] = field(default_factory=set)
    dates: set[str] = field(default_factory=set)

    def add(self, split: str, fields: dict[str, Any]) -> None:
        self.samples[split] += 1
        self.sources[fields["source"]] += 1
        self.posts.add(fields["id"])
        self.dates.update(filter(None, [fields["published"]]))


def dataset_card(contents: Contents, period: Period, snapshot: Snapshot) -> str:
    recipe = snapshot.recipe
    assert recipe
    dates = "No post is dated."
    if contents.dates:
        dates = f"The dated posts are from {min(contents.dates)} to {max(contents.dates)}."
    if period.since or period.until:
        dates += (
            f" They were chosen from {period.since or 'the first'} to {period.until or 'the last'}."
        )
    split = contents.samples.most_common(1)[0][0]
    return TEMPLATE.read_text("utf-8").format(
        samples=contents.samples.total(),
        posts=len(contents.posts),
        version=version("tuwen"),
        dates=dates,
        splits=markdown.table(("split", "samples"), sorted(contents.samples.items())),
        sources=markdown.table(("source", "samples"), sorted(contents.sources.items())),
        split=split,
        member=MEMBERS.get(split.partition("-")[0], "jpg"),
        frames=recipe.frames,
        size=recipe.shards.image_size,
        quality=recipe.shards.quality,
        ocr="`ocr` is the writing that PaddleOCR read in the original image, unchecked."
        if recipe.ocr
        else "OCR was not run, so `ocr` is null.",
        privacy=_privacy(snapshot.screening.settings, has_ocr=bool(recipe.ocr)),
    )


def _privacy(settings: PrivacySettings, has_ocr: bool) -> str:
    texts = "are replaced by stars where they were found" if settings.mask else "are not masked"
    images = "Images were not screened for them."
    if settings.hold_images and has_ocr:
        images = "Images in which OCR read one are left out, unless the exporter released them."
    return f"Resident-ID, mobile and candidate numbers {texts}. {images}"
