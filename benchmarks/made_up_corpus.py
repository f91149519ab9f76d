"""A workspace whose index holds any number of made-up posts, under the default backbone.

Their vectors are those of `made_up_vectors`. Their words are drawn by their frequency in jieba's
dictionary, so that real queries meet postings of real lengths. There are no pictures.
"""

import io
import time
from collections.abc import Iterator
from datetime import date
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy import sparse

from benchmarks.command import tuwen
from benchmarks.made_up_vectors import EVENTS, IMAGES_PER_POST, POSTS_AT_ONCE, World
from benchmarks.stand_ins import append_posts
from corpus.digests import digest, sha256
from corpus.indexes import Contents, Tuning
from corpus.mapping import to_arrow
from corpus.posts import to_table
from corpus.records import Media, Post, Text
from corpus.settings import IndexSettings
from corpus.words import TERM_IDS, segment
from corpus.workspace import Workspace
from modeling.engine import Ints
from modeling.items import Items
from modeling.model import Model
from modeling.model_unit import Fitted, commit_model, read_card
from retrieval.assembly import Piece, Rows, commit_segment
from retrieval.duplicates import SIDE
from retrieval.index import commit_index
from retrieval.segment import POST_ROWS, SEGMENT_ROWS
from retrieval.step import tuned

VOCABULARY = 100_000
COMMON_WORDS, EVENT_WORDS = 270, 30
WRITTEN_WORDS, SHARE_WITH_WRITING = 24, 0.7
SITES, AUTHORS = 50, 5000


class Language:
    def __init__(self) -> None:
        lines = io.StringIO((files("jieba") / "dict.txt").read_text("utf-8"))
        entries = sorted((line.split() for line in lines), key=lambda entry: -int(entry[1]))
        self.words = np.array([word for word, *_ in entries[:VOCABULARY]])
        shares = np.cumsum([int(count) for _, count, _ in entries[:VOCABULARY]])
        self._shares = shares / shares[-1]
        self._of_events = np.random.default_rng(0).integers(VOCABULARY, size=(EVENTS, EVENT_WORDS))
        own = [segment(Text("", word)).terms for word in self.words]
        self._ids, columns = np.unique([i for terms in own for i in terms], return_inverse=True)
        starts = np.cumsum([0, *map(len, own)])
        self._terms = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts))

    def draw(self, random: np.random.Generator, events: Ints) -> Ints:
        """A row of words for each post."""
        common = self._shares.searchsorted(random.random((len(events), COMMON_WORDS)))
        return random.permuted(np.hstack([common, self._of_events[events]]), axis=1)

    def spell(self, words: Ints) -> str:
        return "".join(self.words[words])

    def count(self, documents: list[Ints]) -> sparse.csr_array:
        words, starts = np.concatenate(documents), np.cumsum([0, *map(len, documents)])
        parts = (np.ones(len(words), np.float32), words, starts)
        counts = sparse.csr_array(parts, (len(documents), VOCABULARY)) @ self._terms
        parts = (counts.data, self._ids[counts.indices], counts.indptr)
        return sparse.csr_array(parts, (len(documents), TERM_IDS))


def make_shard(world: World, language: Language, number: int) -> tuple[list[Post], Rows, Rows]:
    """Its posts, and the features of their texts and of their images."""
    drawn, random = world.draw(number), np.random.default_rng(number)
    words = language.draw(random, drawn.events)
    lengths = random.geometric(1 / WRITTEN_WORDS, len(drawn.images))
    lengths *= random.random(len(lengths)) < SHARE_WITH_WRITING
    written = [
        random.choice(words[row // IMAGES_PER_POST], length) for row, length in enumerate(lengths)
    ]
    keys = [sha256(f"{number} {row}".encode()) for row in range(len(written))]
    posts = [
        Post(
            source=(site := f"site{event % SITES}.example"),
            url=f"https://{site}/{number}/{row}",
            title=language.spell(words[row, :8]),
            texts=(language.spell(words[row, 8:]),),
            media=tuple(
                Media(key, f"https://{site}/{key}.jpg")
                for key in keys[row * IMAGES_PER_POST : (row + 1) * IMAGES_PER_POST]
            ),
            author=f"作者{random.integers(AUTHORS):04}",
            published=date.fromordinal(734_000 + int(random.integers(5000))),
        )
        for row, event in enumerate(drawn.events)
    ]
    texts = Items.features(drawn.texts, language.count(list(words)))
    writing = drawn.texts.repeat(IMAGES_PER_POST, axis=0)
    images = Items.features(drawn.images, language.count(written), writing)
    miniatures = [random.bytes(SIDE**2) for _ in keys]
    details = pa.table({"ocr": list(map(language.spell, written)), "miniature": miniatures})
    return (
        posts,
        Rows("text", [post.titled_texts[0].key for post in posts], texts, pa.table({})),
        Rows("image", keys, images, details),
    )


def make_workspace(folder: Path, images: int) -> tuple[float, Tuning]:
    """In `folder`/workspace. Returns the seconds that the index took, and its tuning."""
    append_posts(folder / "posts.csv", range(2))
    tuwen("run", folder / "posts.csv", "-w", folder / "workspace", "--set=ocr.enabled=false")
    workspace, world, language = Workspace(str(folder / "workspace")), World(), Language()
    _, texts, pictures = make_shard(world, language, 1)
    model = Model.fit(texts.items, pictures.items)
    card, name = read_card(workspace.models[workspace.snapshot().live.model]), digest("made up")
    commit_model(workspace.models, name, card, {"image": Fitted(model, model, card, ())})

    def embed(number: int) -> Piece:
        """Its rows wait on disk, as a shard's vectors do."""
        posts, *galleries = make_shard(world, language, number)
        for rows in galleries:
            table = model.embed(rows.items).to_table().append_column("key", [rows.keys])
            for column in rows.details.schema.names:
                table = table.append_column(column, rows.details[column])
            (folder / f"{number}.{rows.gallery}").write_bytes(to_arrow(table))
        return Piece(to_table(posts), partial(read, number))

    def read(number: int) -> Iterator[Rows]:
        for gallery in ("text", "image"):
            path = folder / f"{number}.{gallery}"
            table = pa.ipc.open_file(path.read_bytes()).read_all()
            path.unlink()
            yield Rows(gallery, table["key"].to_pylist(), Items.from_table(table), table)

    shards = range(1, 1 + images // (IMAGES_PER_POST * POSTS_AT_ONCE))
    step = -(-SEGMENT_ROWS // (POSTS_AT_ONCE * (POST_ROWS + IMAGES_PER_POST)))
    seconds, hidden = 0.0, {digest(start): set() for start in range(0, len(shards), step)}
    for place, segment_name in enumerate(hidden):
        pieces = list(map(embed, shards[place * step : (place + 1) * step]))
        start = time.perf_counter()
        commit_segment(workspace.segments, segment_name, pieces)
        seconds += time.perf_counter() - start
    start = time.perf_counter()
    contents = Contents(model=name, recipe="", made_of=None, segments=())
    contents = tuned(workspace, contents, hidden, None, IndexSettings().recall)
    with workspace.writing() as writer:
        writer.publish(live=commit_index(workspace, contents, hidden))
    return seconds + time.perf_counter() - start, contents.tuning
