"""The `prepare` step: OCR, words and one WebDataset shard for each batch."""

from dataclasses import dataclass

from corpus.batches import Pack
from corpus.cache import Cache
from corpus.digests import digest
from corpus.errors import InputError, UnreadableError
from corpus.media import to_shard_jpeg
from corpus.posts import read_posts, read_tombstones
from corpus.records import Post, SetAside
from corpus.settings import ShardSettings
from corpus.shards import PreparedImage, commit_shard, set_aside_in
from corpus.units import Tally, Units
from corpus.workspace import Workspace, Writer
from modeling.weights import OcrWeights
from pipelines.caching import Plan
from pipelines.ocr import cached_lines, ocr_cache, read_images
from pipelines.runner import Runner
from pipelines.tasks import Task

VERSION = 1


@dataclass(frozen=True)
class WriteShard(Task):
    workspace: Workspace
    settings: ShardSettings
    batch: str
    name: str
    ocr: Cache | None
    located: dict[str, str]

    @property
    def target(self) -> tuple[Units, str]:
        return self.workspace.shards, self.name

    def run(self, threads: int) -> None:
        batch = self.workspace.batches[self.batch]
        pack = Pack(batch)
        lines = cached_lines(self.ocr, self.located) if self.ocr else {}
        images: dict[str, PreparedImage] = {}
        faults: dict[str, str] = {}
        for checksum, data in pack.read(pack.places).items():
            try:
                images[checksum] = PreparedImage(
                    to_shard_jpeg(data, self.settings), lines.get(checksum)
                )
            except UnreadableError as error:
                faults[checksum] = str(error)
        posts = read_posts(batch)
        set_aside = [record for post in posts for record in _set_aside(post, faults)]
        commit_shard(*self.target, posts, read_tombstones(batch), images, set_aside)


def prepare(
    writer: Writer, runner: Runner, settings: ShardSettings, weights: OcrWeights | None
) -> Tally:
    workspace = writer.workspace
    if not writer.snapshot.batches:
        raise InputError("there are no posts to prepare; run `tuwen crawl` or `tuwen import` first")
    cache = ocr_cache(workspace.store, weights) if weights else None
    recipe = digest(settings.model_dump(), cache and cache.model, VERSION)
    wanted = {batch: digest(batch, recipe) for batch in writer.snapshot.batches}
    committed = workspace.shards.committed()
    images = {
        batch: list(Pack(workspace.batches[batch]).places)
        for batch, shard in wanted.items()
        if shard not in committed
    }
    read = read_images(workspace, runner, weights, images) if weights else Plan([], {})
    tasks = [
        WriteShard(workspace, settings, batch, wanted[batch], cache, read.located.get(batch, {}))
        for batch in images
    ]
    runner.run("segment and write: shards", tasks)
    shards = tuple(wanted.values())
    writer.publish(shards=shards, shard_recipe=recipe)
    set_aside = len(set_aside_in(workspace.shards, shards))
    return read.tally + Tally(made=len(tasks), reused=len(wanted) - len(tasks), set_aside=set_aside)


def _set_aside(post: Post, faults: dict[str, str]) -> list[SetAside]:
    page = f"{post.url}: " if post.url else ""
    return [
        SetAside(source=post.source, reason=f"{page}image {media.url}: {fault}", post=post.id)
        for media in post.media
        if (fault := faults.get(media.sha256))
    ]
