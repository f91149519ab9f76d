"""Any number of distinct images, in the sizes and formats of the web, cut from the sites' own."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from benchmarks.data import data_set
from corpus import media
from corpus.errors import UnreadableError
from corpus.machine import cache_folder, cores

WALL = 6000
SHAPES = [3 / 4, 2 / 3, 9 / 16, 1]


class Sort(NamedTuple):
    percent: int
    suffix: str
    longer_side: tuple[int, int]
    quality: tuple[int, int] = (75, 92)
    is_progressive: bool = False


WEB = [
    Sort(15, "jpg", (200, 500)),
    Sort(40, "jpg", (500, 1280)),
    Sort(10, "jpg", (500, 1280), is_progressive=True),
    Sort(15, "jpg", (1280, 2560)),
    Sort(5, "jpg", (3200, 4600), (88, 95)),  # as a camera leaves them
    Sort(10, "png", (400, 1400)),
    Sort(5, "webp", (500, 1280)),
]
THUMBNAILS = [Sort(100, "jpg", (200, 500))]
MIXES = {"web": WEB, "thumbnails": THUMBNAILS}


def web_images(count: int, mix: str = "web") -> list[Path]:
    """They are made once, and kept in the user's cache."""
    folder, sorts = cache_folder(f"benchmarks/{mix}-images"), MIXES[mix]
    drawn = random.Random(0).choices(sorts, [sort.percent for sort in sorts], k=count)
    wanted = {folder / f"{number:06}.{sort.suffix}": sort for number, sort in enumerate(drawn)}
    if missing := [path for path in wanted if not path.exists()]:
        photos, drawings = wall_of("jpg"), wall_of("png")
        walls = (drawings if path.suffix == ".png" else photos for path in missing)
        with ThreadPoolExecutor(cores()) as pool:
            list(pool.map(cut, walls, map(wanted.get, missing), missing))
    return list(wanted)


def wall_of(suffix: str) -> Image.Image:
    """The sites' images, pasted unscaled over each other, so that a large piece has real detail."""
    wall, draw = Image.new("RGB", (WALL, WALL), "white"), random.Random(0)
    for path in sorted(data_set("sites").rglob(f"*.{suffix}")):
        with suppress(UnreadableError):
            place = draw.randrange(-300, WALL), draw.randrange(-300, WALL)
            wall.paste(media.decode(path.read_bytes()), place)
    return wall


def cut(wall: Image.Image, sort: Sort, path: Path) -> None:
    draw = random.Random(path.name)
    longer = draw.randint(*sort.longer_side)
    shorter = round(longer * draw.choice(SHAPES))
    width, height = (longer, shorter) if draw.random() < 0.75 else (shorter, longer)
    left, top = draw.randrange(WALL - width), draw.randrange(WALL - height)
    draft = path.with_stem(f"draft-{path.stem}")
    wall.crop((left, top, left + width, top + height)).save(
        draft,
        quality=draw.randint(*sort.quality),
        progressive=sort.is_progressive,
        comment=path.name,  # two pieces of a blank stretch still differ
        compress_level=3,
        method=1,
    )
    draft.rename(path)
