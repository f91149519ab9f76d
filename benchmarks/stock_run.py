"""What people write today, from sites to an index: Scrapy, trafilatura, PaddleOCR, jieba,
WebDataset, transformers in fp32 and autofaiss.

    python -m benchmarks.stock_run FOLDER PYTHON_WITH_AUTOFAISS URL...

It does tuwen's work: each distinct image is read and encoded once, and a text is encoded in at most
as many windows as tuwen takes. It trains nothing, and resumes nothing.
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import jieba
import numpy as np
import webdataset
from PIL import Image
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.http import Response

from benchmarks.stock import Stock
from benchmarks.stock_ocr import StockOcr
from benchmarks.stock_spider import SETTINGS, StockSpider, stock_extraction
from corpus.settings import load_settings
from modeling.encoder import MAX_WINDOWS
from modeling.weights import find_backbone, find_ocr_weights

MIN_SIDE = 100
BUILD = (
    "import sys, autofaiss; autofaiss.build_index(sys.argv[1], sys.argv[1] + '.index', "
    "sys.argv[1] + '.json', metric_type='ip', verbose=40)"
)


class ImageSpider(StockSpider):
    def read(self, response: Response) -> Iterator[dict[str, Any]]:
        if found := stock_extraction(response.text, response.url):
            urls = [urljoin(response.url, i.get("src", "")) for i in found.body.iter("graphic")]
            own = [url for url in urls if urlsplit(url).hostname in self.allowed_domains]
            text = " ".join(found.body.itertext())
            yield {"url": response.url, "title": found.title or "", "text": text, "file_urls": own}


def crawl(folder: Path, urls: list[str]) -> list[dict[str, Any]]:
    own = {
        "FEEDS": {folder / "posts.jsonl": {"format": "jsonlines"}},
        "ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1},
        "FILES_STORE": folder,
    }
    process = AsyncCrawlerProcess(SETTINGS | own)
    process.crawl(ImageSpider, start_urls=urls, allowed_domains=[urlsplit(urls[0]).hostname])
    process.start()
    return list(map(json.loads, (folder / "posts.jsonl").read_bytes().splitlines()))


def is_picture(file: Path) -> bool:
    try:
        with Image.open(file) as image:
            return min(image.convert("RGB").size) >= MIN_SIDE
    except OSError:
        return False


def write_shards(
    folder: Path, posts: list[dict[str, Any]], files: dict[str, Path], writing: dict[str, str]
) -> None:
    jieba.setLogLevel("ERROR")
    jieba.dt.tmp_dir = folder
    with webdataset.ShardWriter(str(folder / "%05d.tar"), verbose=0) as shards:
        for number, post in enumerate(posts):
            words = jieba.lcut_for_search(f"{post['title']} {post['text']}")
            for key in {file["checksum"] for file in post["files"]} & files.keys():
                image = Image.open(files[key]).convert("RGB")
                image.thumbnail((384, 384))
                described = {"words": words, "ocr": jieba.lcut_for_search(writing[key])}
                shards.write({"__key__": f"{number}-{key}", "jpg": image, "json": described})


@contextmanager
def phase(name: str, seconds: dict[str, float]) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[name] = round(time.perf_counter() - start)


def main(folder: Path, peer: str, urls: list[str]) -> None:
    settings, seconds = load_settings(), {}
    with phase("crawl", seconds):
        posts = crawl(folder, urls)
        files = {file["checksum"]: folder / file["path"] for p in posts for file in p["files"]}
        files = {key: file for key, file in files.items() if is_picture(file)}
    with phase("OCR", seconds):
        ocr = StockOcr(find_ocr_weights(settings.ocr))
        writing = {key: "\n".join(ocr.read(file)) for key, file in files.items()}
    with phase("shards", seconds):
        write_shards(folder, posts, files, writing)
    with phase("encode", seconds):
        stock = Stock(find_backbone(settings.backbone))
        texts = [*(post[part] for post in posts for part in ("title", "text")), *writing.values()]
        windows = [stock.windows(text)[:MAX_WINDOWS] for text in dict.fromkeys(texts) if text]
        encoded = iter(stock.texts([window for own in windows for window in own]))
        vectors = {
            "texts": np.stack([np.mean([next(encoded) for _ in own], 0) for own in windows if own]),
            "images": stock.files(list(files.values())),
        }
    with phase("index", seconds):
        for name, matrix in vectors.items():
            (folder / name).mkdir()
            np.save(folder / name / "0.npy", matrix)
            subprocess.run([peer, "-c", BUILD, folder / name], check=True, stdout=sys.stderr)
    counts = {"posts": len(posts), "images": len(files), "windows": sum(map(len, windows))}
    print(json.dumps(counts | {"seconds": seconds}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
