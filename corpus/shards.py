"""Shards: one batch as a WebDataset tar of (media, post, OCR) tuples, with tables beside it.

The tar holds `KEY.jpg`, `KEY.txt` and `KEY.json` for each image of each post. The tables let later
steps find words and pictures without walking the tar, and hold the posts that have no image.
Each other kind of media has a tar of its own, since a reader expects the same members in every
tuple. So have the bands that a JPEG cannot hold, and the videos' sound tracks.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from corpus.parquet import read_parquet
from corpus.records import OTHER_KINDS, Kind, Line, Text
from corpus.units import Unit

TUPLES = "tuples.tar"
TARS: dict[Kind, str] = {"image": TUPLES, **{kind: f"{kind}.tar" for kind in OTHER_KINDS}}
BANDS_TAR, BANDS = "bands.tar", "bands.parquet"
TRACKS_TAR, VIDEOS = "tracks.tar", "videos.parquet"
TEXTS = "texts.parquet"
IMAGES = "images.parquet"
LINES_TYPE = pa.list_(pa.struct({"text": pa.string(), "box": pa.list_(pa.float32())}))
_TERMS = {"terms": pa.list_(pa.int64()), "counts": pa.list_(pa.int32())}
TEXTS_SCHEMA = pa.schema({"key": pa.string(), "title": pa.string(), "body": pa.string(), **_TERMS})
IMAGES_SCHEMA = pa.schema(
    {
        "sha256": pa.string(),
        "jpeg_sha256": pa.string(),
        "signature": pa.binary(),
        "offset": pa.int64(),
        "size": pa.int64(),
        "ocr": pa.string(),
        "lines": LINES_TYPE,
        **_TERMS,
    }
)
VIDEOS_SCHEMA = pa.schema(
    {
        "sha256": pa.string(),
        "ocr": pa.string(),
        "track": pa.struct({"sha256": pa.string(), "offset": pa.int64(), "size": pa.int64()}),
        **_TERMS,
    }
)


class Part(NamedTuple):
    """A picture, a waveform or some bands, and where it lies in its tar."""

    sha256: str
    offset: int
    size: int

    def read(self, shard: Unit, tar: str) -> bytes:
        return shard.read_parts(tar, {self.sha256: (self.offset, self.size)})[self.sha256]


def join_lines(lines: Iterable[Line]) -> str:
    return "\n".join(line.text for line in lines)


class Shard:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit

    @cached_property
    def texts(self) -> pa.Table:
        """A row for each distinct text."""
        return read_parquet(self.unit, TEXTS)

    @cached_property
    def encoded_texts(self) -> list[Text]:
        """What the encoder is given for each of those rows."""
        return [Text(**row) for row in self.texts.select(["title", "body"]).to_pylist()]

    @cached_property
    def images(self) -> pa.Table:
        """A row for each distinct image that is readable and not held, in the tar's order."""
        return read_parquet(self.unit, IMAGES)

    @cached_property
    def videos(self) -> pa.Table:
        """Their writing and sound tracks, in the order of `checksums`."""
        if "video" not in self.clip_kinds:
            return VIDEOS_SCHEMA.empty_table()
        table = read_parquet(self.unit, VIDEOS)
        rows = {key: row for row, key in enumerate(table["sha256"].to_pylist())}
        return table.take([rows[key] for key in self.checksums("video")])

    @property
    def tracks(self) -> dict[str, Part]:
        """By the SHA-256 of each video that has sound."""
        rows = self.videos.select(["sha256", "track"]).to_pylist()
        return {row["sha256"]: Part(**row["track"]) for row in rows if row["track"]}

    @property
    def sounds(self) -> list[str]:
        """The SHA-256 of every waveform, of audio or of a video."""
        return [part.sha256 for part in (*self.parts("audio"), *self.tracks.values())]

    @property
    def writing(self) -> dict[str, str | None]:
        """What OCR read, by SHA-256."""
        tables = (table.select(["sha256", "ocr"]) for table in (self.images, self.videos))
        return {row["sha256"]: row["ocr"] for table in tables for row in table.to_pylist()}

    @property
    def clip_kinds(self) -> list[Kind]:
        return [kind for kind in OTHER_KINDS if TARS[kind] in self.unit.manifest.files]

    def clips(self, kind: Kind) -> dict[str, list[Part]]:
        """The parts of each distinct readable video, sound or `image_b`, by its SHA-256."""
        found: dict[str, list[Part]] = {}
        if kind in self.clip_kinds:
            for row in read_parquet(self.unit, f"{kind}.parquet").to_pylist():
                found.setdefault(row.pop("clip"), []).append(Part(**row))
        return found

    def pictures(self, kind: Kind) -> dict[str, Part]:
        """The JPEG of each `image` or `image_b`, by its SHA-256."""
        if kind != "image":
            return {key: part for key, (part,) in self.clips(kind).items()}
        columns = self.images.select(["sha256", "jpeg_sha256", "offset", "size"]).to_pydict()
        return {key: Part(*place) for key, *place in zip(*columns.values(), strict=True)}

    @cached_property
    def bands(self) -> dict[str, tuple[int, Part]]:
        """How many there are and where, for each image that has more than its JPEG shows."""
        has_any = BANDS in self.unit.manifest.files
        rows = read_parquet(self.unit, BANDS).to_pylist() if has_any else ()
        return {r["image"]: (r["count"], Part(r["sha256"], r["offset"], r["size"])) for r in rows}

    def checksums(self, kind: Kind) -> list[str]:
        """Of its media of a kind, in the order of their features and vectors."""
        return list(self.images["sha256"].to_pylist() if kind == "image" else self.clips(kind))

    def parts(self, kind: Kind) -> list[Part]:
        return [part for parts in self.clips(kind).values() for part in parts]

    def members(self) -> Iterator[tuple[str, str, Part]]:
        """Every picture and waveform, after the SHA-256 of its original and its tar."""
        yield from ((key, TUPLES, part) for key, part in self.pictures("image").items())
        for kind in self.clip_kinds:
            yield from ((key, TARS[kind], p) for key, own in self.clips(kind).items() for p in own)
        yield from ((key, TRACKS_TAR, part) for key, part in self.tracks.items())

    def read_members(self, checksums: Collection[str]) -> dict[str, bytes]:
        """Pictures or waveforms by their own SHA-256, with one request for each tar."""
        every = {part.sha256: (tar, part) for _, tar, part in self.members()} if checksums else {}
        places: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)
        for tar, part in map(every.__getitem__, checksums):
            places[tar][part.sha256] = part.offset, part.size
        parts = (self.unit.read_parts(tar, own) for tar, own in places.items())
        return {key: data for own in parts for key, data in own.items()}
