"""The peak memory of a process that decodes the largest allowed image and reads it, on Linux.

python -m benchmarks.image_memory
"""

import io
import re
import subprocess
import sys
from pathlib import Path

import pillow_heif
from PIL import Image, ImageDraw, ImageFont

from corpus import media
from corpus.settings import OcrSettings
from modeling.ocr import Reader
from modeling.weights import find_ocr_weights
from tests.ocr_weights import lay_out

SIDEWAYS = Image.Exif()
SIDEWAYS[0x0112] = 6
CASES = [
    ("JPEG", "RGB", 8000, {"exif": SIDEWAYS}),
    ("JPEG", "CMYK", 8000, {"progressive": True}),
    ("PNG", "RGBA", 8000, {"exif": SIDEWAYS}),
    ("PNG", "RGB", 750, {}),
    ("GIF", "P", 8000, {}),
    ("BMP", "1", 8000, {}),
    ("TIFF", "F", 8000, {"compression": "tiff_adobe_deflate", "strip_size": 1 << 30}),
    ("WEBP", "RGB", 8000, {"lossless": True, "method": 0}),
    ("AVIF", "RGBA", 8000, {"speed": 10, "subsampling": "4:4:4"}),
    ("HEIF", "RGB", 8000, {"tile_size": 512, "enc_params": {"preset": "ultrafast"}}),
]


def largest(format: str, mode: str, width: int, options: dict[str, object]) -> bytes:
    pixels = media.LOWER_MAX_PIXELS.get(format, media.MAX_PIXELS)
    image, sink = Image.new("L", (width, pixels // width), "white"), io.BytesIO()
    ImageDraw.Draw(image).text((50, 4000), "Meeting", "black", ImageFont.load_default(width // 10))
    image.convert(mode).save(sink, format, **options)
    return sink.getvalue()


def read(data: bytes) -> None:
    reader = Reader(find_ocr_weights(OcrSettings(model_dir=lay_out())), threads=1)
    reader.read(Image.new("RGB", (1580, 1580)))  # a worker has read other images before
    lines = reader.read(media.decode(data))
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(f"{int(peak[1]) >> 10} MB", [line.text for line in lines])


if __name__ == "__main__":
    if sys.argv[1:]:
        read(sys.stdin.buffer.read())
    else:
        pillow_heif.register_heif_opener()
        for case in CASES:
            print(*case[:3], end=" wide: ", flush=True)
            subprocess.run([sys.executable, "-m", __spec__.name, "-"], input=largest(*case))
