"""Shards: one batch as a WebDataset tar of (media, post, OCR) tuples, with tables beside it.

The tar holds `KEY.jpg`, `KEY.txt` and `KEY.json` for each image of each post. The tables let later
steps find words and pictures without walking the tar, and hold the posts that have no image.
Each other kind of media has a tar of its own, since a reader expects the same members in every
tuple. So have the bands that a JPEG cannot hold, and the videos' sound tracks.
"""

import io
import json
import tarfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from corpus.digests import sha256
from corpus.parquet import read_parquet, to_parquet
from corpus.posts import POSTS, post_files, read_posts, with_outdated
from corpus.records import OTHER_KINDS, Kind, Line, Post, SetAside, Text
from corpus.units import Unit, Units
from corpus.words import segment

TUPLES = "tuples.tar"
TARS: dict[Kind, str] = {"image": TUPLES, **{kind: f"{kind}.tar" for kind in OTHER_KINDS}}
SUFFIXES = {"video": "{:02}.jpg", "audio": "wav", "image_b": "jpg"}
SCREENED: tuple[Kind, ...] = ("image", "video", "image_b")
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


Clips = Mapping[Kind, Mapping[str, Sequence[bytes]]]
"""A video's frames, a sound's waveform or an `image_b`'s JPEG, by the original's SHA-256."""


class Part(NamedTuple):
    """A picture, a waveform or some bands, and where it lies in its tar."""

    sha256: str
    offset: int
    size: int

    def read(self, shard: Unit, tar: str) -> bytes:
        return shard.read_parts(tar, {self.sha256: (self.offset, self.size)})[self.sha256]


@dataclass(frozen=True)
class PreparedImage:
    jpeg: bytes
    lines: Sequence[Line] | None
    """None when OCR was not run, which is not the same as no writing."""

    @property
    def signature(self) -> bytes:
        """By which its resized copies are recognised."""
        from corpus import copies, media  # a search reads shards, and needs no Pillow

        return copies.signature(media.decode(self.jpeg))

    @property
    def ocr(self) -> str | None:
        return None if self.lines is None else join_lines(self.lines)


class PreparedVideo(NamedTuple):
    """What it has besides its frames."""

    ocr: str | None
    track: bytes | None


def join_lines(lines: Iterable[Line]) -> str:
    return "\n".join(line.text for line in lines)


def screened_in(unit: Unit, kinds: Collection[Kind] = SCREENED) -> list[str]:
    """The SHA-256s of the media in its posts that OCR reads."""
    media = read_parquet(unit, POSTS, ["media"])["media"].combine_chunks().flatten()
    items = zip(media.field("sha256").to_pylist(), media.field("kind").to_pylist(), strict=True)
    return sorted({checksum for checksum, kind in items if kind in kinds})


def commit_shard(
    shards: Units,
    name: str,
    posts: Sequence[Post],
    tombstones: Sequence[str],
    images: Mapping[str, PreparedImage],
    clips: Clips,
    videos: Mapping[str, PreparedVideo],
    bands: Mapping[str, tuple[int, bytes]],
    set_aside: Sequence[SetAside],
    dictionary: str,
    crashing: Collection[str],
) -> None:
    """`images` are those that are readable and not held, by the SHA-256 of their original bytes.

    A text whose key is among the `crashing` keeps its terms, and is blank to the encoder.
    """
    texts = {text: segment(text, dictionary) for post in posts for text in post.titled_texts}
    writing = {key: segment(Text("", image.ocr or ""), dictionary) for key, image in images.items()}
    words = {text: segmented.words for text, segmented in texts.items()}
    sink = io.BytesIO()
    offsets: dict[str, int] = {}
    tuples = 0
    with tarfile.open(fileobj=sink, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for post in posts:
            fields, caption = _post_fields(post, words), _caption(post)
            for number, media in enumerate(post.images):
                if image := images.get(media.sha256):
                    key = f"{post.id}-{number:04}"  # a dot would split the key
                    offsets[media.sha256] = tar.offset + tarfile.BLOCKSIZE
                    own = {"sha256": media.sha256, "image_url": media.url, "ocr": image.ocr}
                    own_words = {"ocr_words": writing[media.sha256].words}
                    document = json.dumps(fields | own | own_words, ensure_ascii=False)
                    add_member(tar, f"{key}.jpg", image.jpeg)
                    add_member(tar, f"{key}.txt", caption.encode())
                    add_member(tar, f"{key}.json", document.encode())
                    tuples += 1
    text_rows = [
        {"key": key, **encoded._asdict(), **_term_columns(segmented.terms)}
        for text, segmented in texts.items()
        for key in [text.key]
        for encoded in [Text("", "") if key in crashing else text]
    ]
    image_rows = [
        {
            "sha256": key,
            "jpeg_sha256": sha256(image.jpeg),
            "signature": image.signature,
            "offset": offsets[key],
            "size": len(image.jpeg),
            "ocr": image.ocr,
            "lines": None if image.lines is None else [line._asdict() for line in image.lines],
            **_term_columns(writing[key].terms),
        }
        for key, image in sorted(images.items(), key=lambda item: offsets[item[0]])
    ]
    files = post_files(posts, tombstones) | {
        TUPLES: sink.getvalue(),
        TEXTS: to_parquet(pa.Table.from_pylist(text_rows, TEXTS_SCHEMA)),
        IMAGES: to_parquet(pa.Table.from_pylist(image_rows, IMAGES_SCHEMA)),
    }
    counts = {"posts": len(posts), "tombstones": len(tombstones), "tuples": tuples}
    for kind in (kind for kind in clips if clips[kind]):
        files |= _clip_files(kind, clips[kind], posts, words)
    files |= _video_files(videos, dictionary) if videos else {}
    files |= _band_files(bands) if bands else {}
    shards.commit(name, files, counts, set_aside)


def _clip_files(
    kind: Kind,
    clips: Mapping[str, Sequence[bytes]],
    posts: Sequence[Post],
    words: Mapping[Text, object],
) -> dict[str, bytes]:
    sink = io.BytesIO()
    places: dict[str, list[Part]] = {}
    with tarfile.open(fileobj=sink, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for post in posts:
            for number, media in enumerate(post.media_of(kind)):
                if media.sha256 not in clips:
                    continue
                key, parts = f"{post.id}-{kind}{number:04}", []
                for place, data in enumerate(clips[media.sha256]):
                    parts.append(_add_part(tar, f"{key}.{SUFFIXES[kind].format(place)}", data))
                places[media.sha256] = parts
                own = {"sha256": media.sha256, f"{kind}_url": media.url}
                document = json.dumps(_post_fields(post, words) | own, ensure_ascii=False)
                add_member(tar, f"{key}.txt", _caption(post).encode())
                add_member(tar, f"{key}.json", document.encode())
    rows = [{"clip": key, **part._asdict()} for key, parts in places.items() for part in parts]
    return {TARS[kind]: sink.getvalue(), f"{kind}.parquet": to_parquet(pa.Table.from_pylist(rows))}


def _video_files(videos: Mapping[str, PreparedVideo], dictionary: str) -> dict[str, bytes]:
    sink, rows = io.BytesIO(), []
    with tarfile.open(fileobj=sink, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for key, (ocr, wav) in videos.items():
            track = _add_part(tar, f"{key}.wav", wav)._asdict() if wav else None
            terms = _term_columns(segment(Text("", ocr or ""), dictionary).terms)
            rows.append({"sha256": key, "ocr": ocr, "track": track, **terms})
    table = pa.Table.from_pylist(rows, VIDEOS_SCHEMA)
    return {TRACKS_TAR: sink.getvalue(), VIDEOS: to_parquet(table)}


def _band_files(bands: Mapping[str, tuple[int, bytes]]) -> dict[str, bytes]:
    sink, rows = io.BytesIO(), []
    with tarfile.open(fileobj=sink, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for key, (count, data) in sorted(bands.items()):
            part = _add_part(tar, f"{key}.npz", data)
            rows.append({"image": key, "count": count, **part._asdict()})
    return {BANDS_TAR: sink.getvalue(), BANDS: to_parquet(pa.Table.from_pylist(rows))}


def clip_kinds(shards: Units, names: Sequence[str]) -> set[Kind]:
    """Those of which a current post has a readable clip."""
    if not any(Shard(unit).clip_kinds for unit in shards.each(names)):
        return set()
    found: set[Kind] = set()
    for unit, outdated in with_outdated(shards, names):
        for kind in set(Shard(unit).clip_kinds) - found:
            readable, posts = Shard(unit).clips(kind), read_posts(unit, without=outdated)
            if any(media.sha256 in readable for post in posts for media in post.media_of(kind)):
                found.add(kind)
    return found


def posts_with_sound_tracks(shards: Units, names: Sequence[str]) -> int:
    """Those that a model would be trained on."""
    if not any(shards.map(lambda unit: Shard(unit).tracks, names)):
        return 0
    return sum(
        any(media.sha256 in tracks for media in post.media_of("video"))
        for unit, outdated in with_outdated(shards, names)
        if (tracks := Shard(unit).tracks)
        for post in read_posts(unit, without=outdated)
        if post.titled_texts and post.assigned_split == "train"
    )


def set_aside_in(
    shards: Units, names: Sequence[str], made_from: Mapping[str, Unit] | None = None
) -> list[SetAside]:
    """The media of current posts that the shards, or the units made from them, could not take."""
    units = zip(names, shards.each(names), strict=True) if made_from is None else made_from.items()
    records = {name: unit.manifest.set_aside for name, unit in units}
    if not any(records.values()):
        return []
    return [
        record
        for unit, outdated in with_outdated(shards, names)
        for record in records.get(unit.name, ())
        if record.post not in outdated
    ]


def set_aside_media(
    posts: Iterable[Post], faults: Mapping[tuple[Kind, str], str]
) -> list[SetAside]:
    """`faults` are by kind and SHA-256."""
    return [
        SetAside(
            source=post.source, reason=f"{page}{media.kind} {media.url}: {fault}", post=post.id
        )
        for post in posts
        for page in [f"{post.url}: " if post.url else ""]
        for media in post.media
        if (fault := faults.get((media.kind, media.sha256)))
    ]


def set_aside_texts(posts: Iterable[Post], faults: Mapping[str, str]) -> list[SetAside]:
    """`faults` are by the text's key."""
    return [
        SetAside(
            source=post.source,
            reason=f"{post.url or post.id}: a text is found by its words alone, since {fault}",
            post=post.id,
        )
        for post in (posts if faults else ())
        for text in post.titled_texts
        if (fault := faults.get(text.key))
    ]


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


def _caption(post: Post) -> str:
    return "\n".join(filter(None, next(iter(post.titled_texts), ())))


def _post_fields(post: Post, words: Mapping[Text, object]) -> dict[str, object]:
    return {
        "id": post.id,
        "source": post.source,
        "url": post.url,
        "title": post.title,
        "texts": post.texts,
        "author": post.author,
        "published": post.published and post.published.isoformat(),
        "label": post.label,
        "split": post.assigned_split,
        "words": [words[text] for text in post.titled_texts],
    }


def _term_columns(terms: Mapping[int, int]) -> dict[str, list[int]]:
    return {"terms": list(terms), "counts": list(terms.values())}


def _add_part(tar: tarfile.TarFile, name: str, data: bytes) -> Part:
    part = Part(sha256(data), tar.offset + tarfile.BLOCKSIZE, len(data))
    add_member(tar, name, data)
    return part


def add_member(tar: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)  # its time and owner are zero, so equal shards are equal bytes
    member.size = len(data)
    tar.addfile(member, io.BytesIO(data))
