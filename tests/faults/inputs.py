"""Tables and queries. Captions name their picture's colour, so that training has something to learn."""

import io

from PIL import Image, ImageDraw

from tests.parts import COLOURS, encode, picture, write_table

QUERIES = ["红色图片", "蓝色 picture8", "第3次学术报告会", "topic7", "topic16 改期", "room 21"]
# One lower-case ASCII word looks the same when it is segmented, folded or escaped.
PHRASE = "zanzibarquokka"


def table(path, numbers):
    """Two posts in five are for validation, and post 4 holds the phrase."""
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = []
    for n in numbers:
        name, colour = list(COLOURS.items())[n % len(COLOURS)]
        (path.parent / f"{n}.png").write_bytes(_poster(n, colour))
        rows.append(
            {
                "url": f"https://posts.example/{n}",
                "image": f"{n}.png",
                "text": f"{name}色图片 picture{n}" + f" {PHRASE}" * (n == 4),
                "published": f"2026-01-{n % 28 + 1:02}",
                "split": "val" if n % 5 < 2 else "train",
            }
        )
    return write_table(path, rows)


def _poster(number, colour):
    blots = Image.open(io.BytesIO(picture(number)))
    image = Image.blend(blots, Image.new("RGB", blots.size, colour), 0.8)
    ImageDraw.Draw(image).text(
        (20, 8), f"room {number}", "white", font_size=28, stroke_width=2, stroke_fill="black"
    )
    return encode(image)
