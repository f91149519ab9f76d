"""Every setting and its default: `tuwen.toml`, then `TUWEN_SECTION__KEY` variables, then flags."""

import difflib
import os
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from corpus.addresses import is_url
from corpus.columns import COLUMNS
from corpus.errors import InputError
from corpus.logins import without_credentials
from corpus.records import storable

DEFAULT_FILE = Path("tuwen.toml")
MINUTE, HOUR, DAY = 60, 3600, 86_400
IMPORTED_URLS = (".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx", ".xlsm", ".parquet", ".txt", ".tar")
"""A URL whose path ends so is a file to import; any other is a site."""


def _to_seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (match := re.fullmatch(r"(\d*\.?\d+) ?([smhd]?)", value.strip().lower())):
        raise ValueError(f'"{value}" is not a duration such as 30s, 90m, 8h or 2d')
    return float(match[1]) * {"m": MINUTE, "h": HOUR, "d": DAY}.get(match[2], 1)


def _to_flags(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


Seconds = Annotated[float, Field(ge=0), BeforeValidator(_to_seconds)]
Word = Annotated[str, Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


AnySection = TypeVar("AnySection", bound=Section)


def _check_url(url: str) -> None:
    parts = urlsplit(url)
    if parts.username is not None:
        raise ValueError(f"the URL of {parts.hostname} holds a login, which is never stored")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f'"{without_credentials(url)}" is not an http(s) URL')


def _is_file_url(url: str) -> bool:
    path = re.split(r"[?#]", url)[0].partition("://")[2].partition("/")[2]
    return path.lower().endswith(IMPORTED_URLS)


class Source(Section):
    name: str = Field(min_length=1)
    urls: tuple[str, ...] = ()
    path: Path | str | None = None
    """A text is a URL."""
    scope: tuple[re.Pattern[str], ...] = ()
    exclude: tuple[re.Pattern[str], ...] = ()
    image_hosts: tuple[str, ...] = ()
    profile: str | None = None
    delay: float | None = Field(None, ge=0)
    cookies: Path | None = None
    verify_tls: bool = True
    budget: Seconds | None = None
    max_age: Seconds | None = None
    encoding: str = "utf-8-sig"
    columns: dict[str, tuple[str, ...]] = {}

    @property
    def places(self) -> list[str]:
        return [url.rstrip("/") for url in self.urls] or [str(self.path)]

    @field_validator("urls")
    @classmethod
    def _are_web_addresses(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        for url in urls:
            _check_url(url)
        return urls

    @field_validator("path")
    @classmethod
    def _is_a_file(cls, path: Path | str | None) -> Path | str | None:
        if not isinstance(path, str):
            return path
        if "://" not in path:
            return Path(path)
        _check_url(path)
        if not _is_file_url(path):
            raise ValueError(f"the path of a URL to import must end in {', '.join(IMPORTED_URLS)}")
        return path

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError as error:
            raise ValueError(str(error)) from None
        return encoding

    @field_validator("columns", mode="before")
    @classmethod
    def _are_importable(cls, columns: object) -> object:
        if not isinstance(columns, dict):
            return columns
        if unknown := next((f'"{column}"' for column in columns if column not in COLUMNS), None):
            raise ValueError(f"{unknown} is not one of {', '.join(COLUMNS)}; write it as text=NAME")
        return {key: [name] if isinstance(name, str) else name for key, name in columns.items()}

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if bool(self.urls) == bool(self.path):
            raise ValueError("a source needs either `urls` or `path`")
        return self


class CrawlSettings(Section):
    delay: float | None = Field(None, ge=0)
    timeout: float = Field(30, gt=0)
    budget: Seconds | None = None
    recheck: int = Field(50, ge=1)
    rotation: int = Field(30, ge=1)
    max_pages: int = Field(100_000, ge=1)
    max_depth: int = Field(1000, ge=1)
    profiles: Path | None = None
    user_agent: str = "tuwen/0.1 (image and text research crawler)"


class OcrSettings(Section):
    enabled: bool = True
    model_dir: Path | None = None


class PrivacySettings(Section):
    mask: bool = True
    hold_images: bool = True


class WordSettings(Section):
    dictionary: Path | None = None


class ShardSettings(Section):
    image_size: int = Field(384, ge=32, le=4096)
    quality: int = Field(95, ge=1, le=100)


class BackboneSettings(Section):
    name: str = Field("google/siglip2-base-patch16-224", min_length=1)
    revision: str | None = None
    engine: Literal["auto", "openvino", "torch"] = "auto"


class MediaSettings(Section):
    frames: int = Field(8, ge=1, le=64)
    sound_tracks: bool = True
    audio_encoder: str = Field("openai/whisper-small", min_length=1)


class TrainSettings(Section):
    method: Literal["adapter", "multiview", "soft-margin", "transition"] = "adapter"
    epochs: int = Field(30, ge=0)
    patience: int = Field(5, ge=1)
    batch_size: int = Field(256, ge=2)
    learning_rate: float = Field(3e-4, gt=0)
    hidden_size: int = Field(512, ge=1)
    dropout: float = Field(0.2, ge=0, lt=1)
    seed: int = Field(0, ge=0)
    min_posts: int = Field(100, ge=2)
    max_posts: int = Field(100_000, ge=2)
    retrain_growth: float = Field(0.2, ge=0)
    checkpoint_interval: Seconds = 30
    processes: int | None = Field(None, ge=1, le=64)
    work_pool: str | None = None
    pool_wait: Seconds = HOUR
    start_from: str | None = None
    transfer: bool = True
    writing_weight: float | None = Field(None, ge=0)
    lexical_weight: float | None = Field(None, ge=0)
    corrections: bool = True
    fine_tune: Literal["none", "embedding", "lora", "full"] = "none"
    fine_tune_on: Literal["pairs", "texts", "images"] = "pairs"
    word_model: str = Field("google-bert/bert-base-multilingual-cased", min_length=1)
    fine_tune_epochs: int = Field(5, ge=1)
    fine_tune_rate: float | None = Field(None, gt=0)
    lora_rank: int = Field(8, ge=1)
    chunk_size: int = Field(32, ge=1)
    views: int = Field(0, ge=0, le=16)
    synonyms: tuple[Annotated[tuple[Word, ...], Field(min_length=2)], ...] = ()
    weight_text: float = Field(1.0, ge=0)
    weight_media: float = Field(1.0, ge=0)
    weight_text_to_media: float = Field(1.0, ge=0)
    weight_media_to_text: float = Field(1.0, ge=0)
    margin: float = Field(0.05, ge=0)
    margin_spread: float = Field(0.025, ge=0)
    hardest_after: int = Field(2, ge=0)
    text_expert: str | None = None
    image_expert: str | None = None
    extractor: Literal["scratch", "backbone"] = "scratch"
    input_size: int = Field(64, ge=32, le=512)
    symmetry: Literal["none", "mirror", "overhead"] = "mirror"
    margin_across: float = Field(0.3, ge=0)
    margin_within: float = Field(0.3, ge=0)
    max_condition: float = Field(10, gt=1, le=1000)
    common_space: bool = False

    @model_validator(mode="after")
    def _suits_the_method(self) -> Self:
        if self.method == "transition" and (self.fine_tune != "none" or self.start_from):
            raise ValueError('method = "transition" takes neither fine_tune nor start_from')
        return self

    @model_validator(mode="after")
    def _has_something_to_fine_tune(self) -> Self:
        if self.fine_tune_on != "pairs" and self.fine_tune not in ("lora", "full"):
            raise ValueError(
                f'fine_tune_on = "{self.fine_tune_on}" needs fine_tune = "lora" or "full"'
            )
        return self

    @property
    def shaping(self) -> dict[str, object]:
        """Those that have a say in the model's weights."""
        where = {"processes", "chunk_size", "work_pool", "pool_wait"}
        return self.model_dump(exclude={"retrain_growth", "checkpoint_interval", *where})


class IndexSettings(Section):
    recall: float = Field(0.95, ge=0.5, le=1)


class BeamSettings(Section):
    workers: int | None = Field(None, ge=1)
    scheduler: str | None = None
    options: Annotated[tuple[str, ...], BeforeValidator(_to_flags)] = ()
    wait: Seconds = 10 * MINUTE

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


class WriterSettings(Section):
    wait: Seconds = 0


class StatusSettings(Section):
    max_age: Seconds = 2 * DAY


class ScheduleSettings(Section):
    cron: str = "0 2 * * *"
    timezone: str | None = None
    retries: int = Field(2, ge=0)
    retry_delay: Seconds = MINUTE
    wait: Seconds = 6 * HOUR

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, timezone: str | None) -> str | None:
        if timezone is not None and timezone not in available_timezones():
            raise ValueError(f'"{timezone}" is not a time zone such as Asia/Shanghai')
        return timezone


class Settings(Section):
    sources: tuple[Source, ...] = ()
    crawl: CrawlSettings = CrawlSettings()
    ocr: OcrSettings = OcrSettings()
    privacy: PrivacySettings = PrivacySettings()
    words: WordSettings = WordSettings()
    shards: ShardSettings = ShardSettings()
    backbone: BackboneSettings = BackboneSettings()
    media: MediaSettings = MediaSettings()
    train: TrainSettings = TrainSettings()
    index: IndexSettings = IndexSettings()
    beam: BeamSettings = BeamSettings()
    writer: WriterSettings = WriterSettings()
    status: StatusSettings = StatusSettings()
    schedule: ScheduleSettings = ScheduleSettings()

    @field_validator("sources")
    @classmethod
    def _have_distinct_names(cls, sources: tuple[Source, ...]) -> tuple[Source, ...]:
        names = [source.name for source in sources]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f'two sources are named "{twice}"')
        return sources

    @property
    def on_this_machine(self) -> Self:
        """For work in a scratch folder, which no cluster can see."""
        return self.model_copy(update={"beam": BeamSettings()}) if self.beam.is_remote else self

    def with_targets(
        self,
        targets: Sequence[str | Source],
        encoding: str | None = None,
        budget: str | None = None,
        columns: Sequence[str] | None = None,
    ) -> Self:
        """These settings for the given source names, URLs and paths; none means every source."""
        chosen = [self.source_for(item) if isinstance(item, str) else item for item in targets]
        sources = {source.name: dict(source) for source in chosen or self.sources}.values()
        given = {"encoding": encoding, "budget": budget}
        override = {key: value for key, value in given.items() if value}
        mapped: dict[str, list[str]] = {}
        for flag in columns or ():
            column, equals, name = flag.partition("=")
            if not equals:
                raise InputError(f'--column "{flag}": write it as text=NAME')
            mapped.setdefault(column.strip().lower(), []).append(name)
        changed = [item | override | {"columns": item["columns"] | mapped} for item in sources]
        return _validated(type(self), dict(self, sources=changed))

    def source_for(self, target: str) -> Source:
        """A configured source keeps its rules, whether it is named or its place is given."""
        if named := next((source for source in self.sources if source.name == target), None):
            return named
        default = _default_source(target)
        return next((source for source in self.sources if source.places == default.places), default)


def load_settings(file: Path | None = None, flags: Sequence[str] = ()) -> Settings:
    """Layer the file, the environment and `section.key=value` flags."""
    tree = _read(file or DEFAULT_FILE) if file or DEFAULT_FILE.exists() else {}
    for section, key, value in _overrides(os.environ, flags):
        if not isinstance(table := tree.setdefault(section, {}), dict):
            raise InputError(f"setting {section}.{key} cannot be set: {section} is not a section")
        table[key] = value
    return _validated(Settings, tree)


def _read(file: Path) -> dict[str, Any]:
    try:
        tree = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{file}: cannot read the settings as UTF-8 TOML ({error})") from None
    # A scheduled run starts in any folder, so paths follow the file.
    sources = tree["sources"] if isinstance(tree.get("sources"), list) else []
    places = [(source, key) for source in sources for key in ("path", "cookies")]
    keys = {"crawl": "profiles", "ocr": "model_dir", "words": "dictionary"}
    for table, key in [*((tree.get(section), key) for section, key in keys.items()), *places]:
        if isinstance(table, dict) and isinstance(table.get(key), str) and not is_url(table[key]):
            table[key] = (file.parent / Path(table[key]).expanduser()).resolve()
    return tree


def _overrides(variables: Mapping[str, str], flags: Sequence[str]) -> Iterator[tuple[str, ...]]:
    for name, value in variables.items():
        if value and (match := re.fullmatch(r"tuwen_(\w+?)__(\w+)", name.lower())):
            yield *match.groups(), value
    for flag in flags:
        if not (match := re.fullmatch(r"(\w+)\.(\w+)=(.*)", flag)):
            raise InputError(f'--set "{flag}": write it as section.key=value')
        yield match.groups()


def _default_source(target: str) -> Source:
    if "://" in target:
        if _is_file_url(target):
            name = without_credentials(target).partition("://")[2]
            return _validated(Source, {"name": name, "path": target})
        name = target.partition("://")[2].rstrip("/")
        return _validated(Source, {"name": name or target, "urls": [target]})
    path = Path(target).expanduser().resolve()
    return Source(name=storable(str(path)), path=path)


def _validated(model: type[AnySection], tree: dict[str, Any]) -> AnySection:
    try:
        return model.model_validate(tree)
    except ValidationError as error:
        raise InputError("\n".join(map(_explain, error.errors()))) from None


def _explain(problem: Mapping[str, Any]) -> str:
    where = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        given = problem["input"]
        where += f".{next(iter(given))}" if isinstance(given, dict) and given else ""
        known = list(setting_names())
        misplaced = [key for key in known if key.split(".")[-1] == where.split(".")[-1]]
        closest = difflib.get_close_matches(where, misplaced or known, n=1, cutoff=0)
        return f'unknown setting "{where}"; did you mean "{closest[0]}"?'
    if problem["type"] == "value_error":
        return f"setting {where}: {problem['ctx']['error']}"
    given = "" if problem["type"] == "missing" else f" (got {problem['input']!r})"
    return f"setting {where}: {problem['msg']}{given}"


def setting_names() -> Iterator[str]:
    for name, field in Settings.model_fields.items():
        section: Any = next(iter(get_args(field.annotation)), field.annotation)
        yield from (f"{name}.{key}" for key in section.model_fields)
