"""Tell that two images are one picture, resized or recompressed.

Signatures find likely copies among very many images. They cannot see one changed character,
so before an image is dropped its pixels are compared too.
"""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from corpus import media
from corpus.errors import UnreadableError

GREY_SIDE, COLOUR_SIDE = 24, 4
SIGNATURE = np.dtype(
    [("size", "<i4", 2), ("grey", "u1", GREY_SIDE**2), ("colour", "u1", 2 * COLOUR_SIDE**2)]
)
MAX_CELL_GAP = 5
NEIGHBOURS = 8
SIGNATURES_AT_ONCE = 4096

# Outside these, too little is left to compare, or comparing takes too much memory.
MIN_SIDE, MAX_COPY_PIXELS, MAX_ORIGINAL_PIXELS = 48, 16_000_000, 64_000_000
SIGNED_SIDE = 384
ORIGINALS_TRIED = 2
FILTERS = [Image.Resampling[name] for name in ("LANCZOS", "BICUBIC", "BILINEAR", "BOX", "NEAREST")]
# Shrunk further, one digit in small print can change without a trace.
MAX_PAGE_SHRINKING = 4
BLOCK = 8
MAX_BLOCK_GAP, MAX_MEAN_GAP, MAX_COLOUR_GAP = 64, 12, 16
# A gap this small is noise, as is one not far above those of many other blocks.
NOISE, NOISE_PER_CONTRAST = 8, 0.015
MANY_BLOCKS, MAX_STANDING_OUT = 20, 1.3


def signature(image: Image.Image) -> bytes:
    """616 bytes for an image from `media.decode`: its size, and a grey and a colour miniature."""
    size = GREY_SIDE, GREY_SIDE
    miniature = image.resize(size, Image.Resampling.BILINEAR, reducing_gap=4).convert("YCbCr")
    grey = np.asarray(miniature)[:, :, 0]
    colour = np.asarray(miniature.reduce(GREY_SIDE // COLOUR_SIDE))[:, :, 1:]
    return np.array((image.size, grey.ravel(), colour.ravel()), SIGNATURE).tobytes()


def group_copies(signatures: Sequence[bytes]) -> NDArray[np.intp]:
    """For each signature, the position of the first one that shows the same picture."""
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    if not len(signatures):
        return np.zeros(0, np.intp)
    # Equal signatures are taken once, or they would be all of each other's neighbours.
    numbers: dict[bytes, int] = {}
    rows = np.array([numbers.setdefault(one, len(numbers)) for one in signatures])
    distinct = np.frombuffer(b"".join(numbers), SIGNATURE)
    count = len(distinct)
    thirds = distinct["grey"].reshape(count, 3, GREY_SIDE // 3, 3, GREY_SIDE // 3)
    points = thirds.mean(axis=(2, 4)).reshape(count, -1)
    tree, links = KDTree(points), []
    for start in range(0, count, SIGNATURES_AT_ONCE):
        some = tree.indices[start : start + SIGNATURES_AT_ONCE]  # in this order, near each other
        _, near = tree.query(
            points[some], NEIGHBOURS + 1, eps=1, distance_upper_bound=2 * MAX_CELL_GAP
        )
        asked, rank = np.nonzero(near < count)
        pairs = np.stack([some[asked], near[asked, rank]])
        links.append(pairs[:, _look_alike(distinct[pairs[0]], distinct[pairs[1]])])
    ends = np.concatenate(links, axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (count, count))
    groups = csgraph.connected_components(graph, directed=False)[1][rows]
    firsts: NDArray[np.intp] = np.unique(groups, return_index=True)[1][groups]
    return firsts


def without_smaller_copies(images: Mapping[str, bytes]) -> list[str]:
    """The keys to keep, in order. A picture's largest copy takes the place of its first."""
    originals = _find_originals(images)
    return list(dict.fromkeys(originals.get(key, key) for key in images))


def _find_originals(images: Mapping[str, bytes]) -> dict[str, str]:
    signatures = {}
    for key in _suspects(images):
        with suppress(UnreadableError):
            signatures[key] = signature(media.decode(images[key], at_least=SIGNED_SIDE))
    keys = list(signatures)
    signed = np.frombuffer(b"".join(signatures.values()), SIGNATURE)
    areas = np.array([np.prod(media.measure(images[key])) for key in keys])
    is_kept = np.ones(len(keys), bool)
    originals = {}
    for copy in np.argsort(-areas, kind="stable"):
        if areas[copy] > MAX_COPY_PIXELS:
            continue
        larger = np.flatnonzero(is_kept & (areas > areas[copy]))
        alike = larger[_look_alike(signed[larger], signed[[copy]])]
        gaps = np.square(signed["grey"][alike] - signed["grey"][copy].astype(int)).sum(axis=1)
        for original in alike[np.argsort(gaps, kind="stable")[:ORIGINALS_TRIED]]:
            with suppress(UnreadableError):
                if _is_shrunk_from(images[keys[copy]], images[keys[original]]):
                    originals[keys[copy]], is_kept[copy] = keys[original], False
                    break
    return originals


def _suspects(images: Mapping[str, bytes]) -> list[str]:
    """Those whose shape another image has at another size, going by the headers."""
    sizes = {}
    for key, data in images.items():
        with suppress(UnreadableError):
            width, height = media.measure(data)
            if min(width, height) >= MIN_SIDE and width * height <= MAX_ORIGINAL_PIXELS:
                sizes[key] = width, height
    distinct = np.array(list(set(sizes.values())))
    return [key for key, size in sizes.items() if _same_shape(distinct, np.array(size)).sum() > 1]


def _same_shape(sizes: NDArray[Any], others: NDArray[Any]) -> NDArray[np.bool_]:
    """But for the rounding of each side to whole pixels."""
    (width, height), (other_width, other_height) = sizes.T.astype(int), others.T.astype(int)
    slack = np.maximum(width + height, other_width + other_height)
    return np.asarray(np.abs(width * other_height - height * other_width) <= slack)


def _look_alike(signed: NDArray[Any], others: NDArray[Any]) -> NDArray[np.bool_]:
    def gap(part: str) -> Any:
        return np.abs(signed[part].astype(np.int16) - others[part]).max(axis=1)

    # Pages of text are all a similar pale grey in miniature, so they have to agree better.
    allowed = np.clip(np.ptp(signed["grey"], axis=1) // 16, 1, MAX_CELL_GAP)
    is_close = (gap("grey") <= allowed) & (gap("colour") <= MAX_CELL_GAP)
    return np.asarray(is_close & _same_shape(signed["size"], others["size"]))


def _is_shrunk_from(copy_data: bytes, original_data: bytes) -> bool:
    """Whether shrinking and compressing the original accounts for every block of the copy."""
    copy, original = media.decode(copy_data), media.decode(original_data)
    original_grey = original.convert("L")
    if original.width > MAX_PAGE_SHRINKING * (copy.width + 1) and _is_page(original_grey):
        return False
    grey = _blocks(copy)
    errors = (np.square(grey - _blocks(original_grey.resize(copy.size, f))).sum() for f in FILTERS)
    shrunk = original.resize(copy.size, FILTERS[np.argmin(list(errors))])
    expected, options = _blocks(shrunk), media.jpeg_options(copy_data)
    steps = options["qtables"][0] if options else [0] * BLOCK**2
    gaps = _block_gaps(grey - expected, steps)
    # The further an image is shrunk, the fainter the trace of a changed character.
    trace = min(1, 2 * copy.width / original.width)
    if gaps.max() > MAX_BLOCK_GAP * trace or gaps.mean() > MAX_MEAN_GAP:
        return False
    if options:  # JPEG adds more than its rounding where it overshoots black or white
        shrunk.save(sink := io.BytesIO(), "JPEG", **options)
        gaps -= _block_gaps(_blocks(Image.open(sink)) - expected, steps)
    noise = NOISE + NOISE_PER_CONTRAST * BLOCK * expected.std(axis=(1, 3))
    worst = np.sort(gaps / noise, axis=None)[-MANY_BLOCKS:]
    is_even = worst[-1] <= max((1 + trace) / 2, MAX_STANDING_OUT * worst[0])
    return is_even and _colour_gap(copy, shrunk) <= MAX_COLOUR_GAP


def _is_page(grey: Image.Image) -> bool:
    """Whether much of it is one shade, like the ground of a certificate, slide or table."""
    shades = np.convolve(grey.histogram(), np.ones(16))
    return bool(shades.max() > 0.4 * grey.width * grey.height)


def _colour_gap(copy: Image.Image, shrunk: Image.Image) -> int:
    size = copy.width // BLOCK, copy.height // BLOCK
    one, other = (
        np.asarray(image.resize(size, Image.Resampling.BILINEAR).convert("YCbCr"), np.int16)
        for image in (copy, shrunk)
    )
    return int(np.abs(one - other)[:, :, 1:].max())


def _blocks(image: Image.Image) -> NDArray[Any]:
    """Its brightness in JPEG's blocks, which lie along axes 1 and 3."""
    grey = np.asarray(image.convert("L"))
    padded = np.pad(grey, [(0, -side % BLOCK) for side in grey.shape], "edge")
    return padded.reshape(-1, BLOCK, padded.shape[1] // BLOCK, BLOCK).astype(np.float32)


def _block_gaps(difference: NDArray[Any], steps: Sequence[int]) -> NDArray[Any]:
    """How much of each block's difference is more than JPEG's rounding to these steps."""
    from scipy.fft import dctn

    excess = np.abs(dctn(difference, axes=(1, 3), norm="ortho", overwrite_x=True))
    excess -= np.reshape(steps, (BLOCK, 1, BLOCK)) / 2
    return np.asarray(np.sqrt(np.square(excess.clip(0)).sum(axis=(1, 3))))
