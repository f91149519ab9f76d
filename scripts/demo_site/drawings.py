"""Textless pictures, described in drawings.toml."""

import tomllib
from pathlib import Path

from PIL import Image

from .shapes import paint

DRAWINGS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def render_drawing(name: str) -> Image.Image:
    return paint(DRAWINGS[name], palette={})
