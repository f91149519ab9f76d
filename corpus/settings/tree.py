"""All sections together: `tuwen.toml`, then `TUWEN_SECTION__KEY` variables, then flags."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar, get_args

from pydantic import ValidationError, field_validator

from corpus.addresses import is_url
from corpus.errors import InputError
from corpus.settings.operating import ScheduleSettings, StatusSettings, WriterSettings
from corpus.settings.section import Section
from corpus.settings.source import Source, default_name, is_file_url
from corpus.settings.steps import (
    BackboneSettings,
    BeamSettings,
    CrawlSettings,
    IndexSettings,
    MediaSettings,
    OcrSettings,
    PrivacySettings,
    ShardSettings,
    WordSettings,
)
from corpus.settings.training import TrainSettings

DEFAULT_FILE = Path("tuwen.toml")
AnySection = TypeVar("AnySection", bound=Section)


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
    _passed_over: tuple[Source, ...] = ()

    @field_validator("sources")
    @classmethod
    def _have_distinct_names(cls, sources: tuple[Source, ...]) -> tuple[Source, ...]:
        names = [source.name for source in sources]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f'two sources are named "{twice}"')
        return sources

    @property
    def every_source(self) -> tuple[Source, ...]:
        """With the configured ones that `with_targets` passed over."""
        return self.sources + self._passed_over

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
        sources = {source.name: dict(source) for source in chosen or self.sources}
        given = {"encoding": encoding, "budget": budget}
        override = {key: value for key, value in given.items() if value}
        mapped: dict[str, list[str]] = {}
        for flag in columns or ():
            column, equals, name = flag.partition("=")
            if not equals:
                raise InputError(f'--column "{flag}": write it as text=NAME')
            mapped.setdefault(column.strip().lower(), []).append(name)
        changed = [
            item | override | {"columns": item["columns"] | mapped} for item in sources.values()
        ]
        settings = _validated(type(self), dict(self, sources=changed))
        settings._passed_over = tuple(one for one in self.every_source if one.name not in sources)
        return settings

    def source_for(self, target: str) -> Source:
        """A configured source keeps its rules, whether it is named or its place is given."""
        if named := next((source for source in self.sources if source.name == target), None):
            return named
        default = _default_source(target)
        return next((source for source in self.sources if source.places == default.places), default)


SECTIONS: dict[str, Any] = {
    name: next(iter(get_args(field.annotation)), field.annotation)
    for name, field in Settings.model_fields.items()
}
"""Each section's class, by its name."""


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
    if "://" not in target:
        path = Path(target).expanduser().resolve()
        return Source(name=default_name(path), path=path)
    place = {"path": target} if is_file_url(target) else {"urls": [target]}
    return _validated(Source, {"name": default_name(target)} | place)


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
        known = [f"{name}.{key}" for name, model in SECTIONS.items() for key in model.model_fields]
        misplaced = [key for key in known if key.split(".")[-1] == where.split(".")[-1]]
        closest = difflib.get_close_matches(where, misplaced or known, n=1, cutoff=0)
        return f'unknown setting "{where}"; did you mean "{closest[0]}"?'
    if problem["type"] == "value_error":
        return f"setting {where}: {problem['ctx']['error']}"
    given = "" if problem["type"] == "missing" else f" (got {problem['input']!r})"
    return f"setting {where}: {problem['msg']}{given}"
