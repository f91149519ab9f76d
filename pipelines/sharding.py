"""The shards that a coming snapshot lacks: what their OCR shows, and the tasks that write them."""

from dataclasses import dataclass
from typing import NamedTuple

from corpus.batches import Pack
from corpus.cache import Holders
from corpus.clips import to_shard_frames, to_shard_track, to_shard_wav
from corpus.dictionary import kept_dictionary
from corpus.errors import UnreadableError
from corpus.keys import Checksums
from corpus.media import to_shard_bands, to_shard_jpeg
from corpus.posts import read_posts, read_tombstones
from corpus.records import CLIPS, KINDS, Kind, Line, Post
from corpus.screening import Treatment
from corpus.set_aside import set_aside_media, set_aside_texts
from corpus.shard_writer import PreparedImage, PreparedVideo, commit_shard
from corpus.shards import join_lines
from corpus.snapshots import Recipe, Snapshot
from corpus.surveys import screened_in
from corpus.units import Tally, Units
from corpus.workspace import Workspace
from corpus.writing import (
    cached_lines,
    locate_by_batch,
    masked_cache,
    numbers_shown,
    plain_cache,
)
from pipelines.runner import Runner
from pipelines.tasks import FallibleTask


class Converted(NamedTuple):
    """A batch's media as a shard holds them, by SHA-256."""

    parts: dict[Kind, dict[str, list[bytes]]]
    videos: dict[str, PreparedVideo]
    bands: dict[str, tuple[int, bytes]]
    faults: dict[tuple[Kind, str], str]


@dataclass(frozen=True)
class WriteShard(FallibleTask):
    workspace: Workspace
    recipe: Recipe
    batch: str
    name: str
    treatments: dict[str, Treatment]
    crashing: dict[str, str]
    masked: tuple[str, ...]
    plain: tuple[str, ...]
    """The units of each cache that hold its images' lines."""

    @property
    def target(self) -> tuple[Units, str]:
        return self.workspace.shards, self.name

    def inputs(self) -> list[str]:
        return sorted(Pack(self.workspace.batches[self.batch]).places)

    def rehearse(self, key: str | None, threads: int) -> None:
        if key is not None:
            batch = self.workspace.batches[self.batch]
            self._convert(Pack(batch), read_posts(batch), {}, only=key)

    def run(self, threads: int) -> None:
        batch = self.workspace.batches[self.batch]
        posts, lines = read_posts(batch), self._lines(screened_in(batch))
        parts, videos, bands, faults = self._convert(Pack(batch), posts, lines)
        images = {
            key: PreparedImage(jpeg, lines.get(key)) for key, (jpeg,) in parts.pop("image").items()
        }
        dictionary = kept_dictionary(self.workspace.dictionaries, self.recipe.dictionary)
        set_aside = set_aside_media(posts, faults) + set_aside_texts(posts, self.crashing)
        units, name = self.target
        contents = posts, read_tombstones(batch), images, parts, videos, bands, set_aside
        commit_shard(units, name, *contents, dictionary, self.crashing)

    def _convert(
        self,
        pack: Pack,
        posts: list[Post],
        lines: dict[str, list[Line]],
        only: str | None = None,
    ) -> Converted:
        parts: dict[Kind, dict[str, list[bytes]]] = {kind: {} for kind in KINDS}
        videos: dict[str, PreparedVideo] = {}
        bands: dict[str, tuple[int, bytes]] = {}
        faults: dict[tuple[Kind, str], str] = {}
        for kind in KINDS:
            wanted = {media.sha256 for post in posts for media in post.media_of(kind)}
            wanted &= wanted if only is None else {only}
            faults |= {(kind, key): self.crashing[key] for key in wanted & self.crashing.keys()}
            sound = sorted(wanted - self.crashing.keys())
            shown = (key for key in sound if self.treatments.get(key) != "held")
            for checksum, data in pack.read(shown).items():
                try:
                    if kind not in CLIPS and (own := to_shard_bands(data, self.recipe.shards)):
                        bands[checksum] = own
                    parts[kind][checksum] = self._parts(kind, data)
                    if kind == "video":
                        videos[checksum] = PreparedVideo(
                            join_lines(lines[checksum]) if checksum in lines else None,
                            to_shard_track(data) if self.recipe.sound_tracks else None,
                        )
                except UnreadableError as error:
                    faults[kind, checksum] = str(error)
        return Converted(parts, videos, bands, faults)

    def _parts(self, kind: Kind, data: bytes) -> list[bytes]:
        if kind == "audio":
            return [to_shard_wav(data)]
        if kind == "video":
            return to_shard_frames(data, self.recipe.frames, self.recipe.shards)
        return [to_shard_jpeg(data, self.recipe.shards)]

    def _lines(self, images: list[str]) -> dict[str, list[Line]]:
        store, model = self.workspace.store, self.recipe.ocr
        if model is None:
            return {}
        lines = cached_lines(masked_cache(store, model), images, self.masked)
        return lines | cached_lines(plain_cache(store, model), images, self.plain)


def with_crashes_located(batches: Units, before: Snapshot, wanted: Snapshot) -> Snapshot:
    reasons, homes = wanted.crashes.reasons, dict[str, tuple[str, ...]]()
    searched = set(before.prepared if reasons == before.crashes.reasons else ())
    for name in wanted.prepared if reasons else ():
        found = before.crashes.homes.get(name, ())
        if name not in searched:
            posts = read_posts(batches[name])
            keys = {item.sha256 for post in posts for item in post.media}
            keys.update(text.key for post in posts for text in post.titled_texts)
            found = tuple(sorted(keys & reasons.keys()))
        homes |= {name: found} if found else {}
    crashes = wanted.crashes.model_copy(update={"homes": homes})
    return wanted.model_copy(update={"crashes": crashes})


class Sharding:
    def __init__(self, workspace: Workspace, before: Snapshot, wanted: Snapshot) -> None:
        self.snapshot = wanted = with_crashes_located(workspace.batches, before, wanted)
        assert wanted.recipe
        self._workspace = workspace
        self._recipe = wanted.recipe
        self._committed = workspace.shards.committed()
        screened, crashing = set(before.prepared), wanted.crashes.reasons
        waiting = [
            batch
            for batch in wanted.prepared
            if batch not in screened or wanted.shard_of(batch) not in self._committed
        ]
        self.images = {
            batch: Checksums(key for key in keys if key not in crashing)
            for batch, keys in zip(
                waiting, workspace.batches.map(screened_in, waiting), strict=True
            )
        }
        """Of each batch that may lack its shard; what its images show has a say in the name."""
        self.masked, self.plain = Holders(), Holders()

    @property
    def missing(self) -> list[str]:
        """The batches that lack their shard."""
        return [b for b in self.images if self.snapshot.shard_of(b) not in self._committed]

    @property
    def wanted_plain(self) -> dict[str, tuple[str, ...]]:
        screening = self.snapshot.screening
        return {} if screening.settings.mask else screening.homes

    def screen(self, holders: Holders) -> None:
        """Take in what OCR has read."""
        self.masked = holders
        store, model = self._workspace.store, self._recipe.ocr
        found = numbers_shown(masked_cache(store, model), self.images, holders) if model else {}
        screening = self.snapshot.screening.extended(found, self.images, self.snapshot.prepared)
        self.snapshot = self.snapshot.model_copy(update={"screening": screening})

    def screen_from_cache(self) -> dict[str, Checksums]:
        """With no OCR. Returns the images that the caches lack, by batch."""
        store, model = self._workspace.store, self._recipe.ocr
        if model is None:
            self.screen({})
            return {}
        masked, unread = locate_by_batch(masked_cache(store, model), self.images)
        self.screen(masked)
        self.plain, unread_plain = locate_by_batch(plain_cache(store, model), self.wanted_plain)
        return unread | {
            batch: Checksums({*own, *unread.get(batch, ())}) for batch, own in unread_plain.items()
        }

    def write(self, runner: Runner, batches: list[str]) -> Tally:
        workspace, snapshot = self._workspace, self.snapshot
        tasks = [
            WriteShard(
                workspace,
                self._recipe,
                batch,
                snapshot.shard_of(batch),
                snapshot.screening.treatments_in(batch),
                snapshot.crashes.reasons_in(batch),
                self.masked.get(batch, ()),
                self.plain.get(batch, ()),
            )
            for batch in batches
        ]
        runner.run("segment and write: shards", tasks)
        posts = sum(unit.manifest.counts["posts"] for unit in workspace.batches.each(batches))
        return Tally(made=len(tasks), posts=posts)
