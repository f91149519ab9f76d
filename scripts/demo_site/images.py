"""The site's image files: page furniture, post images and thumbnails."""

import io
from collections.abc import Iterator

from PIL import Image, ImageFont, ImageOps

from .drawings import render_drawing
from .posts import Post, Writing
from .writing import render_writing

FURNITURE: dict[str, Writing | str] = {
    "static/logo.png": Writing("logo", "navy", ["子虚大学", "信息与设计学院"]),
    "static/banner.jpg": Writing("banner", "navy", ["格物致知  图文并茂"]),
    "static/icon-home.png": "icon-home",
    "static/icon-mail.png": "icon-mail",
    "static/icon-clock.png": "icon-clock",
}
THUMBNAIL_SIZE = (120, 90)


def image_files(posts: list[Post], face: ImageFont.FreeTypeFont) -> Iterator[tuple[str, bytes]]:
    pictures = dict(FURNITURE)
    for post in posts:
        pictures.update(zip(post.image_urls, post.pictures, strict=True))
    images = {
        url: render_drawing(picture) if isinstance(picture, str) else render_writing(picture, face)
        for url, picture in pictures.items()
    }
    for post in posts:
        if post.thumbnail_url:
            images[post.thumbnail_url] = ImageOps.fit(images[post.image_urls[0]], THUMBNAIL_SIZE)
    for url, image in images.items():
        encoded = io.BytesIO()
        if url.endswith(".png"):
            image.quantize(128, Image.Quantize.MAXCOVERAGE).save(encoded, "PNG", optimize=True)
        else:
            image.save(encoded, "JPEG", quality=82, optimize=True)
        yield url, encoded.getvalue()
