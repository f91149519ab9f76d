"""How many resized copies are recognised, and how many different pictures are taken for copies.

python -m benchmarks.resized_copies NotoSerifCJK-Regular.ttc
"""

import io
import random
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from benchmarks.data import site_posts
from corpus.copies import group_copies, signature, without_smaller_copies
from corpus.media import decode

FILTERS = [Image.Resampling[name] for name in ("LANCZOS", "BICUBIC", "BILINEAR", "BOX")]
ENCODINGS = [("PNG", 0), ("JPEG", 90), ("JPEG", 75), ("JPEG", 60), ("WEBP", 80)]
CHARACTERS = "王李张刘陈杨黄赵吴周明华建国伟芳娜敏静丽强磊军洋勇艳杰娟涛超"


def shrunk(image: Image.Image, scale: float, chance: random.Random) -> bytes:
    size = [max(1, round(side * scale)) for side in image.size]
    (format, quality), sink = chance.choice(ENCODINGS), io.BytesIO()
    image.resize(size, chance.choice(FILTERS)).save(sink, format, quality=quality)
    return sink.getvalue()


def signed(data: bytes) -> bytes:
    return signature(decode(data, at_least=384))


def is_dropped(copy: bytes, original: bytes) -> bool:
    return without_smaller_copies({"copy": copy, "original": original}) == ["original"]


def real_images(chance: random.Random) -> None:
    posts = [[path.read_bytes() for path in post["images"]] for post in site_posts()]
    originals = list(dict.fromkeys(data for images in posts for data in images))
    copies = [shrunk(decode(data), chance.uniform(0.25, 0.9), chance) for data in originals]
    count = len(originals)
    groups = group_copies([signed(data) for data in originals + copies])
    print(f"{count} real images, each with a copy at 25% to 90% of its width")
    print("  copies dropped:", sum(map(is_dropped, copies, originals)))
    print("  copies grouped with their original:", (groups[:count] == groups[count:]).sum())
    print("  originals grouped with another original:", count - len(set(groups[:count])))
    copy_of, lost, tried = dict(zip(originals, copies, strict=True)), 0, 0
    for images in map(list, map(dict.fromkeys, posts)):
        mixed = {str(n): copy_of[data] if n % 2 else data for n, data in enumerate(images)}
        tried, lost = tried + len(mixed), lost + len(mixed) - len(without_smaller_copies(mixed))
    print(f"  dropped from their posts when every other image is shrunk: {lost} of {tried}")


def certificates(font: Path, chance: random.Random) -> Iterator[dict[str, Image.Image]]:
    """One certificate, and others that differ from it in one way each."""

    def draw(name: str, day: int, paper: str, ink: str, small: int) -> Image.Image:
        image = Image.new("RGB", (1600, 1130), paper)
        pen = ImageDraw.Draw(image)
        pen.rectangle((30, 30, 1570, 1100), outline="#b8860b", width=14)
        for at, size, text in [
            ((560, 150), 120, "荣誉证书"),
            ((200, 420), 52, f"{name} 同学："),
            ((280, 540), 46, "在第十二届程序设计竞赛中荣获一等奖，特发此证。"),
            ((1050, 920), small, f"2023年6月1{day}日"),
        ]:
            pen.text(at, text, ink, ImageFont.truetype(font, size))
        return image

    inks = [("white", "black"), ("#fff8e0", "#555555"), ("#b01818", "#ffd860")]
    for style in [(*colours, small) for colours in inks for small in (20, 32)] * 5:
        names, (day, other_day) = "".join(chance.sample(CHARACTERS, 6)), chance.sample(range(10), 2)
        yield {
            "nothing": draw(names[:3], day, *style),
            "the name": draw(names[3:], day, *style),
            "one character": draw(names[:2] + names[3], day, *style),
            "one digit": draw(names[:3], other_day, *style),
        }


def drawn_certificates(font: Path, chance: random.Random) -> None:
    tried, dropped, grouped = Counter(), Counter(), Counter()
    for versions in certificates(font, chance):
        original = shrunk(versions["nothing"], 1, chance)
        for width in (1080, 640, 400, 160):
            for change, image in versions.items():
                copy, case = shrunk(image, width / image.width, chance), (change, width)
                tried[case] += 1
                dropped[case] += is_dropped(copy, original)
                grouped[case] += group_copies([signed(original), signed(copy)])[1] == 0
    print(
        "Certificates 1,600 wide against smaller ones\ndiffers in     width tried dropped grouped"
    )
    for case in sorted(tried):
        print(f"{case[0]:14} {case[1]:5} {tried[case]:5} {dropped[case]:7} {grouped[case]:7}")


def small_print(chance: random.Random) -> None:
    """The hardest case: one digit differs on a page 1,200 wide."""

    def draw(digit: int, size: int, ink: str, paper: str) -> Image.Image:
        image = Image.new("RGB", (1200, 800), paper)
        for top in range(50, 700, 60):
            text = f"Row {top} score 8{digit if top == 350 else 0} passed"
            ImageDraw.Draw(image).text((100, top), text, ink, ImageFont.load_default(size))
        return image

    for style in [(12, "black", "white"), (14, "#999999", "white")]:
        dropped = dict.fromkeys((0.8, 0.5, 0.33, 0.25), 0)
        for one, other in (chance.sample(range(10), 2) for _ in range(30)):
            original, changed = shrunk(draw(one, *style), 1, chance), draw(other, *style)
            for scale in dropped:
                dropped[scale] += is_dropped(shrunk(changed, scale, chance), original)
        print(f"One digit differs in {style}; dropped of 30, by scale: {dropped}")


if __name__ == "__main__":
    drawn_certificates(Path(sys.argv[1]), random.Random(0))
    small_print(random.Random(0))
    real_images(random.Random(0))
