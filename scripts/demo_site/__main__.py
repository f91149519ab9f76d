"""Rebuild the demo site: python -m scripts.demo_site --font NotoSansCJK-Bold.ttc"""

import argparse
import shutil
from pathlib import Path

from .images import image_files
from .pages import page_files
from .posts import read_posts
from .writing import chinese_face

SITE_FOLDER = Path(__file__).resolve().parents[2] / "tuwen" / "demo" / "site"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.demo_site", description=__doc__)
    parser.add_argument(
        "--font",
        type=Path,
        required=True,
        help="a Chinese font; the committed site uses NotoSansCJK-Bold.ttc (SIL OFL) "
        "from Debian's fonts-noto-cjk",
    )
    font_path = parser.parse_args().font
    try:
        face = chinese_face(font_path)
    except (OSError, ValueError) as error:
        parser.error(f"--font {font_path}: {error} (give a Chinese .ttf, .otf or .ttc file)")

    posts = read_posts()
    # Everything is rendered first, so that a mistake in the data leaves the old site in place.
    files = dict(image_files(posts, face)) | {
        name: text.encode() for name, text in page_files(posts)
    }
    if SITE_FOLDER.exists():
        shutil.rmtree(SITE_FOLDER)
    for name, content in files.items():
        path = SITE_FOLDER / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    size = sum(map(len, files.values()))
    print(f"{SITE_FOLDER}: {len(posts)} posts, {len(files)} files, {size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
