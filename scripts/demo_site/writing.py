"""Pictures with writing (posters, certificates, the logo), described in layouts.toml."""

import tomllib
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from .posts import Writing
from .shapes import paint

DESIGN = tomllib.loads(Path(__file__).with_name("layouts.toml").read_text("utf-8"))
SMALLEST_LEGIBLE_SIZE = 16


def chinese_face(path: Path) -> ImageFont.FreeTypeFont:
    """The Simplified Chinese face of a font collection, or else the file's first face."""
    # The basic engine gives the same pixels whether or not Pillow has found libraqm.
    face = ImageFont.FreeTypeFont(path, layout_engine=ImageFont.Layout.BASIC)
    if bytes(face.getmask("图")) == bytes(face.getmask("文")):  # both are the missing-glyph box
        raise ValueError("the font has no Chinese characters")
    candidate = face
    while not (candidate.getname()[0] or "").endswith(" SC"):
        try:
            candidate = face.font_variant(index=candidate.index + 1)
        except OSError:  # past the last face
            return face
    return candidate


def render_writing(writing: Writing, face: ImageFont.FreeTypeFont) -> Image.Image:
    layout, palette = DESIGN["layouts"][writing.layout], DESIGN["palettes"][writing.palette]
    image = paint(layout, palette)
    draw = ImageDraw.Draw(image)
    for slot, text in zip(layout["slots"], writing.texts, strict=True):
        for size in range(slot["size"], SMALLEST_LEGIBLE_SIZE - 1, -1):
            font = face.font_variant(size=size)
            if max(map(font.getlength, text.splitlines())) <= slot["width"]:
                break
        else:
            raise ValueError(f"{text!r} is too wide for layout {writing.layout}: break the line")
        align = slot.get("align", "center")
        anchor = {"left": "lm", "center": "mm", "right": "rm"}[align]
        colour = palette.get(slot["fill"], slot["fill"])
        draw.multiline_text(slot["at"], text, colour, font, anchor, size * 0.4, align)
    return image
