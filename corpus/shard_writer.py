"""Lay a batch's prepared posts and media out as a shard."""

import io
import json
import tarfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from corpus.digests import sha256
from corpus.parquet import to_parquet
from corpus.posts import post_files
from corpus.records import Kind, Line, Post, SetAside, Text
from corpus.shards import (
    BANDS,
    BANDS_TAR,
    IMAGES,
    IMAGES_SCHEMA,
    TARS,
    TEXTS,
    TEXTS_SCHEMA,
    TRACKS_TAR,
    TUPLES,
    VIDEOS,
    VIDEOS_SCHEMA,
    Part,
    join_lines,
)
from corpus.units import Units
from corpus.words import segment

SUFFIXES = {"video": "{:02}.jpg", "audio": "wav", "image_b": "jpg"}

Clips = Mapping[Kind, Mapping[str, Sequence[bytes]]]
"""A video's frames, a sound's waveform or an `image_b`'s JPEG, by the original's SHA-256."""


@dataclass(frozen=True)
class PreparedImage:
    jpeg: bytes
    signature: bytes
    """By which its resized copies are recognised."""
    lines: Sequence[Line] | None
    """None when OCR was not run, which is not the same as no writing."""

    @property
    def ocr(self) -> str | None:
        return None if self.lines is None else join_lines(self.lines)


class PreparedVideo(NamedTuple):
    """What it has besides its frames."""

    ocr: str | None
    track: bytes | None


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
