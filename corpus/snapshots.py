"""A snapshot says which units are current."""

from functools import lru_cache

from corpus.crashes import Crashes
from corpus.digests import digest
from corpus.errors import InputError
from corpus.records import Document
from corpus.screening import Screening
from corpus.settings import MediaSettings, ShardSettings

VECTORS_VERSION = 1
USUAL_FRAMES = MediaSettings().frames


class Recipe(Document):
    """Everything that shapes a shard, besides its batch and the screening of its images."""

    shards: ShardSettings
    ocr: str | None
    """The model of the OCR cache; None when OCR is off."""
    dictionary: str | None = None
    frames: int = USUAL_FRAMES
    sound_tracks: bool = True
    version: int

    @property
    def name(self) -> str:
        return _name_of(self)

    def changes_since(self, old: "Recipe") -> list[str]:
        changes = describe_changes("shards", old.shards.model_dump(), self.shards.model_dump())
        media = (one.model_dump(include={"frames", "sound_tracks"}) for one in (old, self))
        changes += describe_changes("media", *media)
        if self.ocr != old.ocr:
            switched = f"ocr.enabled is now {str(bool(self.ocr)).lower()}"
            changes.append("the OCR weights changed" if self.ocr and old.ocr else switched)
        changes += ["words.dictionary changed"] * (self.dictionary != old.dictionary)
        return changes + ["tuwen's shard format changed"] * (self.version != old.version)


@lru_cache(8)
def _name_of(recipe: Recipe) -> str:
    """It is asked for once for every shard."""
    return digest(recipe.model_dump(exclude={"frames"} if recipe.frames == USUAL_FRAMES else None))


class Live(Document):
    """A model and the index of its vectors; they are only ever switched together."""

    model: str
    index: str


class Snapshot(Document):
    number: int = 0
    batches: tuple[str, ...] = ()
    """Oldest first: a later batch's version of a post replaces an earlier one's."""
    prepared: tuple[str, ...] = ()
    """The batches that have a shard."""
    recipe: Recipe | None = None
    screening: Screening = Screening()
    crashes: Crashes = Crashes()
    trained: str | None = None
    """The model that `train` last made, accepted or not."""
    accepted: str | None = None
    """The model that `embed` and `index` work with."""
    live: Live | None = None
    rollback: Live | None = None
    barred: tuple[str, ...] = ()
    """Models that were rejected or rolled back."""
    lost: tuple[str, ...] = ()
    """Models that were damaged. A name is never used twice, or vectors could be mixed up."""
    flagged: tuple[str, ...] = ()
    """Models that were fitted on something that has been forgotten."""
    erased: tuple[str, ...] = ()
    """The takedowns that have been carried out."""

    @property
    def shards(self) -> tuple[str, ...]:
        """In their batches' order."""
        if self.recipe is None:
            return ()
        prepared = set(self.prepared)
        return tuple(self.shard_of(batch) for batch in self.batches if batch in prepared)

    def shard_of(self, batch: str) -> str:
        """A release, a crash or new privacy settings rename only the shards that they alter."""
        assert self.recipe
        treatments = self.screening.treatments_in(batch) | self.crashes.reasons_in(batch)
        return digest(batch, self.recipe.name, treatments)

    @property
    def shards_name(self) -> str:
        return digest(self.shards)

    @property
    def searchable(self) -> list[Live]:
        """What is live, and what may be again."""
        return [pair for pair in (self.live, self.rollback) if pair]

    @property
    def models(self) -> set[str]:
        names = [self.trained, self.accepted, *(pair.model for pair in self.searchable)]
        return set(filter(None, names))

    def model_to_index(self) -> str:
        if self.accepted is None:
            raise InputError("there is no model yet; run `tuwen train` first")
        return self.accepted

    def vectors(self, model: str) -> dict[str, str]:
        """The name of each shard's vectors under a model."""
        return {shard: digest(shard, model, VECTORS_VERSION) for shard in self.shards}


def describe_changes(section: str, old: dict[str, object], new: dict[str, object]) -> list[str]:
    return [
        f"{section}.{key} changed from {old[key]} to {value}"
        for key, value in new.items()
        if old[key] != value
    ]
