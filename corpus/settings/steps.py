"""The sections of the steps, but for `train`."""

import shlex
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from corpus.settings.section import MINUTE, Seconds, Section


def _to_flags(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


class CrawlSettings(Section):
    delay: float | None = Field(None, ge=0)
    """Seconds between requests to a site; a longer `Crawl-delay` wins. Unset: 1, or 0 on
    loopback."""
    timeout: float = Field(30, gt=0)
    """Seconds for one download."""
    budget: Seconds | None = None
    """The time for one crawl of a source; the next one goes on from there."""
    recheck: int = Field(50, ge=1)
    """The fewest old posts that a crawl rechecks."""
    rotation: int = Field(30, ge=1)
    """Every old post is rechecked within this many crawls."""
    max_pages: int = Field(100_000, ge=1)
    """Pages for one crawl of a source; the next one goes on from there."""
    max_depth: int = Field(1000, ge=1)
    """Links from a start URL; see [limits](crawling.md#limits)."""
    profiles: Path | None = None
    """A folder of your own [profiles](profiles.md)."""
    user_agent: str = "tuwen/0.1 (image and text research crawler)"
    """Add your contact address to it."""


class OcrSettings(Section):
    enabled: bool = True
    """Read the writing in images and videos."""
    model_dir: Path | None = None
    """Holds `det/` and `rec/`, each with `inference.onnx` and `inference.yml`. Unset: the hub."""


class PrivacySettings(Section):
    mask: bool = True
    """Mask resident-ID, mobile and candidate numbers in text and OCR; see [privacy](privacy.md)."""
    hold_images: bool = True
    """Keep images that show such numbers out of search and exports until they are released."""


class WordSettings(Section):
    dictionary: Path | None = None
    """A jieba user dictionary; see [ranking](ranking.md#words)."""


class ShardSettings(Section):
    image_size: int = Field(384, ge=32, le=4096)
    """The most pixels on an image's shorter side; OCR reads the original."""
    quality: int = Field(95, ge=1, le=100)
    """JPEG quality."""


class BackboneSettings(Section):
    name: str = Field("google/siglip2-base-patch16-224", min_length=1)
    """A dual encoder that transformers loads, by hub name or folder."""
    revision: str | None = None
    """A commit, branch or tag on the hub. Unset: pinned for the default backbone, otherwise the
    newest at the first download."""
    engine: Literal["auto", "openvino", "torch"] = "auto"
    """`auto`, `openvino` or `torch`; see [ranking](ranking.md#encoders)."""


class MediaSettings(Section):
    frames: int = Field(8, ge=1, le=64)
    """Frames taken evenly from each video."""
    sound_tracks: bool = True
    """False ignores [videos' sound](ranking.md#a-videos-sound-track), which then never calls for
    the audio encoder."""
    audio_encoder: str = Field("openai/whisper-small", min_length=1)
    """A Whisper model, by hub name or folder; fetched only if there is audio."""


class IndexSettings(Section):
    recall: float = Field(0.95, ge=0.5, le=1)
    """The share of the exact ten best hits that [a large index](indexing.md#tuning) must find; 1
    makes every search exact."""


class BeamSettings(Section):
    workers: int | None = Field(None, ge=1)
    """Cores are shared out among the workers; 1 works inside the command's own process. On a
    cluster, it only says for how many workers to cut a small job (16). Unset: one for each core and
    3 GB of memory."""
    scheduler: str | None = None
    """The address of a [Dask cluster](cluster.md), such as `tls://dask:8786`."""
    options: Annotated[tuple[str, ...], BeforeValidator(_to_flags)] = ()
    """Pipeline options for [another Beam runner](cluster.md#other-runners), as a list or one
    line."""
    wait: Seconds = 10 * MINUTE
    """The time that a job waits while its cluster has no worker."""

    @property
    def is_remote(self) -> bool:
        return bool(self.scheduler or self.options)

    @model_validator(mode="after")
    def _names_one_runner(self) -> Self:
        if self.scheduler and self.options:
            raise ValueError("give either scheduler or options")
        # Beam's default runner is a download.
        if self.options and not any(flag.startswith("--runner") for flag in self.options):
            raise ValueError("options must name a runner, as in --runner=FlinkRunner")
        return self
