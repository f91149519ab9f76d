"""The shards that a coming snapshot lacks: what their OCR shows, and the tasks that write them."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from corpus.batches import Pack
from corpus.cache import Holders
from corpus.clips import to_shard_frames, to_shard_track, to_shard_wav
from corpus.copies import signature
from corpus.dictionary import kept_dictionary
from corpus.errors import UnreadableError
from corpus.keys import Checksums
from corpus.media import to_jpeg, to_shard_bands, to_shard_size
from corpus.posts import read_posts, read_tombstones
from corpus.records import OTHER_KINDS, Kind, Line, Post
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

# Even a worker that has one core uses two threads: the last shards would leave the others idle.
# More would hold too many large images.
AT_ONCE = 2

Key = tuple[Kind, str]


class Converted(NamedTuple):
    """An image, a video or a sound as a shard holds it."""

    parts: list[bytes]
    signature: bytes = b""
    bands: tuple[int, bytes] | None = None
    track: bytes | None = None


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
            self._convert_all(Pack(batch), [one for one in _keys(read_posts(batch)) if key in one])

    def run(self, threads: int) -> None:
        batch = self.workspace.batches[self.batch]
        posts, lines = read_posts(batch), self._lines(screened_in(batch))
        converted, faults = self._convert_all(Pack(batch), _keys(posts))
        images: dict[str, PreparedImage] = {}
        clips: dict[Kind, dict[str, list[bytes]]] = {kind: {} for kind in OTHER_KINDS}
        videos: dict[str, PreparedVideo] = {}
        for (kind, key), one in converted.items():
            if kind == "image":
                images[key] = PreparedImage(one.parts[0], one.signature, lines.get(key))
            else:
                clips[kind][key] = one.parts
            if kind == "video":
                writing = join_lines(lines[key]) if key in lines else None
                videos[key] = PreparedVideo(writing, one.track)
        bands = {key: one.bands for (_, key), one in converted.items() if one.bands}
        dictionary = kept_dictionary(self.workspace.dictionaries, self.recipe.dictionary)
        set_aside = set_aside_media(posts, faults) + set_aside_texts(posts, self.crashing)
        units, name = self.target
        contents = posts, read_tombstones(batch), images, clips, videos, bands, set_aside
        commit_shard(units, name, *contents, dictionary, self.crashing)

    def _convert_all(
        self, pack: Pack, keys: list[Key]
    ) -> tuple[dict[Key, Converted], dict[Key, str]]:
        """And why each of the others, held ones aside, is left out."""
        faults = {(kind, key): self.crashing[key] for kind, key in keys if key in self.crashing}
        shown = [one for one in keys if one not in faults and self.treatments.get(one[1]) != "held"]
        files, converted = pack.read(key for _, key in shown), {}

        def attempt(one: Key) -> Converted | str:
            try:
                return self._convert(one[0], files[one[1]])
            except UnreadableError as error:
                return str(error)

        # Each decoding puts back the filters that it found, so all must find the same.
        with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(AT_ONCE) as pool:
            for one, result in zip(shown, pool.map(attempt, shown), strict=True):
                if isinstance(result, str):
                    faults[one] = result
                else:
                    converted[one] = result
        return converted, faults

    def _convert(self, kind: Kind, data: bytes) -> Converted:
        settings = self.recipe.shards
        if kind == "audio":
            return Converted([to_shard_wav(data)])
        if kind == "video":
            frames = to_shard_frames(data, self.recipe.frames, settings)
            return Converted(
                frames, track=to_shard_track(data) if self.recipe.sound_tracks else None
            )
        image = to_shard_size(data, settings)
        return Converted(
            [to_jpeg(image, settings)], signature(image), to_shard_bands(data, settings)
        )

    def _lines(self, images: list[str]) -> dict[str, list[Line]]:
        store, model = self.workspace.store, self.recipe.ocr
        if model is None:
            return {}
        lines = cached_lines(masked_cache(store, model), images, self.masked)
        return lines | cached_lines(plain_cache(store, model), images, self.plain)


def _keys(posts: list[Post]) -> list[Key]:
    return sorted({(item.kind, item.sha256) for post in posts for item in post.media})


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
