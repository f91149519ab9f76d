"""From a table of image URLs or files to shards, with OCR off, beside img2dataset.

python -m benchmarks.shard_speed PYTHON_WITH_IMG2DATASET [--images N] [--mix thumbnails]
"""

import argparse
import csv
import math
import tarfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.command import TUWEN, tuwen
from benchmarks.costs import Cost, run
from benchmarks.data import data_set
from benchmarks.web_images import MIXES, web_images
from corpus.machine import cores
from corpus.settings import ShardSettings

IMAGES = 5000
ORIGINS = ("urls", "files")
SWITCHES = {
    "TUWEN_OCR__ENABLED": "false",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "WANDB_MODE": "disabled",
}


def compare(
    peer: str, images: int = IMAGES, mix: str = "web", origins: Sequence[str] = ORIGINS
) -> dict[str, dict[str, Cost]]:
    """For each origin, the cost of `import`, of `prepare` and of `img2dataset`."""
    files, costs = web_images(images, mix), {}
    with serving(files[0].parent) as site:
        for origin in origins:
            urls = [f"{site}/{file.name}" if origin == "urls" else file.as_uri() for file in files]
            warm(files)
            costs[origin] = run_tuwen(urls if origin == "urls" else files)
            warm(files)
            costs[origin]["img2dataset"] = run_img2dataset(peer, urls)
    return costs


def warm(files: Iterable[Path]) -> None:
    """So that neither side pays for bringing them from the disk."""
    for file in files:
        file.read_bytes()


def run_tuwen(images: Sequence[object]) -> dict[str, Cost]:
    with TemporaryDirectory() as folder:
        table, workspace = write_table(folder, images), ("-w", f"{folder}/workspace")
        costs = {
            "import": measure(*TUWEN, "import", table, *workspace),
            "prepare": measure(*TUWEN, "prepare", *workspace),
        }
        check_shards(tuwen("status", *workspace)["shards"], len(images))
    return costs


def run_img2dataset(python: str, urls: Sequence[str]) -> Cost:
    """Set to make what tuwen makes, and to leave out what it may."""
    shards = ShardSettings()
    with TemporaryDirectory() as folder:
        options = {
            "url_list": write_table(folder, urls),
            "input_format": "csv",
            "url_col": "image",
            "caption_col": "text",
            "output_folder": f"{folder}/shards",
            "output_format": "webdataset",
            "image_size": shards.image_size,
            "encode_quality": shards.quality,
            "resize_mode": "keep_ratio",
            "resize_only_if_bigger": True,
            "skip_reencode": True,
            "extract_exif": False,
            "processes_count": cores(),
            "thread_count": 4,  # on loopback, more only contend
            # An even share for each process, which it would restart after five.
            "number_sample_per_shard": math.ceil(len(urls) / (4 * cores())),
        }
        flags = (f"--{name}={value}" for name, value in options.items())
        cost = measure(python, "-c", "from img2dataset import main; main()", *flags)
        check_shards(Path(folder, "shards").glob("*.tar"), len(urls))
    return cost


def write_table(folder: str, images: Sequence[object]) -> str:
    with (data_set("flickr8k-cn") / "pairs.csv").open(encoding="utf-8") as file:
        captions = [row["text"] for row in csv.DictReader(file)]
    with (table := Path(folder, "images.csv")).open("w", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "text"), *zip(images, cycle(captions))])
    return str(table)


def check_shards(tars: Iterable[str | Path], images: int) -> None:
    written = 0
    for path in tars:
        with tarfile.open(path) as tar:
            written += sum(name.endswith(".jpg") for name in tar.getnames())
    if written != images:
        raise SystemExit(f"the shards hold {written} images of {images}")


def measure(*command: object) -> Cost:
    with TemporaryDirectory() as litter:
        return run(*command, variables=SWITCHES | {"TMPDIR": litter})[0]


class _Files(SimpleHTTPRequestHandler):
    """It shares the cores with what is timed, so it keeps connections and copies nothing."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def copyfile(self, source: Any, _: Any) -> None:
        self.connection.sendfile(source)

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def serving(folder: Path) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server:
        server.socket.listen(128)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer")
    parser.add_argument("--images", type=int, default=IMAGES)
    parser.add_argument("--mix", choices=MIXES, default="web")
    parser.add_argument("--origins", choices=ORIGINS, nargs="+", default=ORIGINS)
    for origin, costs in compare(**vars(parser.parse_args())).items():
        for name, cost in costs.items():
            print(f"{origin}, {name}: {cost}")
        ours = costs["import"].seconds + costs["prepare"].seconds
        print(f"{origin}: {costs['img2dataset'].seconds / ours:.2f} times as fast")


if __name__ == "__main__":
    main()
