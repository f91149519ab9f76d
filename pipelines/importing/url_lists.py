"""Lists of images to download, as img2dataset takes them."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from corpus import media, progress
from corpus.addresses import is_url
from corpus.errors import InputError
from corpus.settings import Source
from pipelines.importing.cells import clean
from pipelines.importing.columns import Columns
from pipelines.importing.rows import Row
from pipelines.importing.text_files import Lines, open_text

SAMPLE = 100


def read_lines(path: Path, source: Source) -> Iterator[Row]:
    with open_text(path, source.encoding) as file:
        lines, is_first = Lines(file, path.name), True
        for number, line in enumerate(lines.rows(), 1):
            if not (url := clean(line.lstrip("\ufeff"))):
                continue
            if is_first and not is_url(url):
                raise InputError(
                    f"{path.name} row {number} is not a URL; a .txt file is read as a list of "
                    "images' URLs, and a table needs the ending .csv or .tsv"
                )
            is_first = False
            yield Row(f"{path} row {number}", {"image": [url]}, path.parent)


def with_urls_as_images(rows: Iterator[Row], columns: Columns, file: str) -> Iterator[Row]:
    """In a table with no media column, `url` may be the address of an image and not of a post."""
    sample = []
    for row in islice(rows, SAMPLE):
        sample.append(row)
        if not columns.may_be_url_list:  # and its rows may hold whole files
            break
    is_list = columns.may_be_url_list and _lists_images(sample, columns.has_seen("caption"))
    if is_list:
        progress.note(f"{file}: read url as image; --column image= reads it as the post's address")
    for row in chain(sample, rows):
        if is_list and "url" in row.cells and "image" not in row.cells:
            row.cells["image"] = row.cells.pop("url")
        yield row


def _lists_images(sample: Sequence[Row], has_captions: bool) -> bool:
    urls = [url.partition("?")[0] for row in sample for url in row.cells.get("url", ())]
    filled = {column for row in sample for column in row.cells}
    if 2 * sum(map(media.is_image_name, urls)) > len(urls):
        return True
    return bool(urls) and "title" not in filled and (has_captions or "text" not in filled)
