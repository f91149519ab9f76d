"""The `prepare` step: OCR, words and one WebDataset shard for each batch."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from corpus import progress
from corpus.batches import Pack
from corpus.cache import OCR, Cache
from corpus.errors import InputError, UnreadableError
from corpus.garbage import collect_garbage
from corpus.media import to_shard_jpeg
from corpus.posts import read_posts, read_tombstones
from corpus.records import Post, SetAside
from corpus.rewriting import Rewrite, batches_to_compact
from corpus.selection import Selection
from corpus.settings import ShardSettings
from corpus.shards import PreparedImage, commit_shard, set_aside_in
from corpus.snapshots import Recipe
from corpus.units import Tally, Units
from corpus.workspace import Workspace, Writer
from modeling.weights import OcrWeights
from pipelines.caching import Plan
from pipelines.ocr import cached_lines, ocr_model, read_images
from pipelines.runner import Runner
from pipelines.tasks import Task

VERSION = 1


@dataclass(frozen=True)
class WriteShard(Task):
    workspace: Workspace
    recipe: Recipe
    batch: str
    located: dict[str, str]

    @property
    def target(self) -> tuple[Units, str]:
        return self.workspace.shards, self.recipe.shard_of(self.batch)

    def run(self, threads: int) -> None:
        batch = self.workspace.batches[self.batch]
        pack = Pack(batch)
        model = self.recipe.ocr
        lines = cached_lines(Cache(self.workspace.store, OCR, model), self.located) if model else {}
        images: dict[str, PreparedImage] = {}
        faults: dict[str, str] = {}
        for checksum, data in pack.read(pack.places).items():
            try:
                images[checksum] = PreparedImage(
                    to_shard_jpeg(data, self.recipe.shards), lines.get(checksum)
                )
            except UnreadableError as error:
                faults[checksum] = str(error)
        posts = read_posts(batch)
        set_aside = [record for post in posts for record in _set_aside(post, faults)]
        commit_shard(*self.target, posts, read_tombstones(batch), images, set_aside)


def recipe_for(settings: ShardSettings, weights: OcrWeights | None) -> Recipe:
    return Recipe(shards=settings, ocr=ocr_model(weights) if weights else None, version=VERSION)


def prepare(
    writer: Writer,
    runner: Runner,
    settings: ShardSettings,
    weights: OcrWeights | None,
    selection: Selection | None = None,
) -> Tally:
    """Of every batch or, with a selection, of those and the ones that are prepared already."""
    workspace, snapshot = writer.workspace, writer.snapshot
    if not (snapshot.batches or snapshot.recipe):
        raise InputError("there are no posts to prepare; run `tuwen crawl` or `tuwen import` first")
    rewrite = Rewrite(workspace.batches, snapshot)
    if selection:
        selection.add_to(rewrite)
    else:
        if small := batches_to_compact(workspace.batches, snapshot.batches):
            progress.note(f"compacting {len(small)} small batches")
            rewrite.replace(small, rewrite.copy(small))
        rewrite.prepared = set(rewrite.batches)
    recipe = recipe_for(settings, weights)
    images = _images_to_shard(workspace, recipe, rewrite.to_prepare)
    read = read_images(workspace, runner, weights, images) if weights else Plan([], {})
    tally = _write_shards(workspace, runner, recipe, images, read.located)
    writer.publish(batches=tuple(rewrite.batches), prepared=rewrite.to_prepare, recipe=recipe)
    if set(snapshot.batches) - set(rewrite.batches):
        collect_garbage(writer)
    set_aside = len(set_aside_in(workspace.shards, writer.snapshot.shards))
    reused = len(writer.snapshot.shards) - tally.made
    return read.tally + tally + Tally(reused=reused, set_aside=set_aside)


def reshard(writer: Writer, runner: Runner, batches: Sequence[str]) -> tuple[str, ...]:
    """Make shards by the last recipe, with no model. Returns the batches that have one.

    A batch whose OCR text is not all in the cache is left for the next `prepare`.
    """
    workspace, recipe = writer.workspace, writer.snapshot.recipe
    if recipe is None:
        return ()
    images = _images_to_shard(workspace, recipe, batches)
    located: dict[str, dict[str, str]] = {}
    unread: set[str] = set()
    if recipe.ocr:
        cache = Cache(workspace.store, OCR, recipe.ocr)
        found = cache.locate({key for keys in images.values() for key in keys})
        unread = {batch for batch, keys in images.items() if not found.keys() >= set(keys)}
        located = {b: {key: found[key] for key in images[b]} for b in images.keys() - unread}
    _write_shards(workspace, runner, recipe, images.keys() - unread, located)
    return tuple(batch for batch in batches if batch not in unread)


def _images_to_shard(
    workspace: Workspace, recipe: Recipe, batches: Iterable[str]
) -> dict[str, list[str]]:
    """For each batch that lacks its shard."""
    committed = workspace.shards.committed()
    return {
        batch: list(Pack(workspace.batches[batch]).places)
        for batch in batches
        if recipe.shard_of(batch) not in committed
    }


def _write_shards(
    workspace: Workspace,
    runner: Runner,
    recipe: Recipe,
    batches: Collection[str],
    located: Mapping[str, dict[str, str]],
) -> Tally:
    tasks = [WriteShard(workspace, recipe, batch, located.get(batch, {})) for batch in batches]
    runner.run("segment and write: shards", tasks)
    posts = sum(workspace.batches[batch].manifest.counts["posts"] for batch in batches)
    return Tally(made=len(tasks), posts=posts)


def _set_aside(post: Post, faults: dict[str, str]) -> list[SetAside]:
    page = f"{post.url}: " if post.url else ""
    return [
        SetAside(source=post.source, reason=f"{page}image {media.url}: {fault}", post=post.id)
        for media in post.media
        if (fault := faults.get(media.sha256))
    ]
