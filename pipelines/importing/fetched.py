"""A table or a shard that is given by its URL: read from a copy, and spoken of by its address."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlsplit

from corpus.errors import InputError, UnreadableError
from corpus.logins import without_credentials
from corpus.settings import Source
from pipelines.importing import chinese_clip, limits
from pipelines.importing.downloader import Order, downloading
from pipelines.importing.formats import read_rows
from pipelines.importing.guard import Guard
from pipelines.importing.rows import Row

PARTNERS = {chinese_clip.IMAGES: chinese_clip.TEXTS, chinese_clip.TEXTS: chinese_clip.IMAGES}


def read(url: str, source: Source, guard: Guard, folder: Path) -> Iterator[Row]:
    """The copy goes into `folder`, which must last until the images inside it are stored."""
    parts = urlsplit(url)
    base = parts._replace(path=parts.path.rpartition("/")[0] + "/", query="", fragment="").geturl()
    copy = folder / Path(unquote(parts.path)).name
    _download(url, copy, source, guard)

    def shown(text: str) -> str:
        return text.replace(f"{folder}/", base)

    try:
        for row in read_rows(copy, source):
            embedded = tuple(item._replace(place=shown(item.place)) for item in row.embedded)
            yield row._replace(where=shown(row.where), folder=base, embedded=embedded)
    except InputError as error:
        raise InputError(shown(str(error))) from None


def _download(url: str, copy: Path, source: Source, guard: Guard) -> None:
    with downloading(source, guard) as downloader:
        try:
            downloader.start(Order(url, copy, limits.MAX_FETCHED_TABLE)).result()
        except UnreadableError as error:
            raise InputError(f"{without_credentials(url)}: {error}") from None
        for ending, partner in PARTNERS.items():
            if copy.name.endswith(ending):
                other = copy.with_name(copy.name.removesuffix(ending) + partner)
                order = Order(url.replace(ending, partner), other, limits.MAX_FETCHED_TABLE)
                with suppress(UnreadableError):  # a plain table may have such a name
                    downloader.start(order).result()
    with copy.open("rb") as file:
        if file.read(1024).lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise InputError(
                f"{without_credentials(url)} gives a web page; use the link to the raw file"
            )
