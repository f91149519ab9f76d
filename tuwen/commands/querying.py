"""The commands that ask the live model."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tuwen.commands.options import Since, Until, read_period
from tuwen.invocation import Invocation, with_invocation

app = typer.Typer()


@app.command()
@with_invocation
def search(
    invocation: Invocation,
    text: Annotated[list[str] | None, typer.Argument(help="What to look for.")] = None,
    image: Annotated[Path | None, typer.Option(help="Search by this picture.")] = None,
    image_b: Annotated[
        Path | None, typer.Option(help="Search by this second-modality image.")
    ] = None,
    queries: Annotated[Path | None, typer.Option(help="A file with a query on each line.")] = None,
    find: Annotated[
        Literal["images", "posts", "videos", "audio", "image_b"] | None,
        typer.Option(help="What a hit is.", show_default="posts for --image, or else images"),
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="Hits for each query.")] = 10,
    min_score: Annotated[float | None, typer.Option(help="Leave out weaker hits.")] = None,
    site: Annotated[str | None, typer.Option(help="Only this source's or host's posts.")] = None,
    author: Annotated[str | None, typer.Option(help="Only posts by this author.")] = None,
    since: Since = None,
    until: Until = None,
    sort: Annotated[
        Literal["score", "date"], typer.Option(help="By date, the k best come newest first.")
    ] = "score",
) -> None:
    """Find images, posts, videos, audio or second-modality images, by text or by image."""
    from corpus.errors import InputError
    from retrieval.search import Searcher
    from tuwen.display import show_results
    from tuwen.searches import read_queries, read_request, search_image, search_texts

    if [bool(text), bool(image), bool(image_b), bool(queries)].count(True) != 1:
        raise InputError(
            "give exactly one of TEXT, --image FILE, --image-b FILE and --queries FILE"
        )
    first, last = read_period(since, until)
    filters = {"site": site, "author": author, "since": first, "until": last}
    find = find or ("posts" if image else "images")
    request = read_request({"find": find, "k": k, "min_score": min_score, "sort": sort, **filters})
    texts = read_queries(queries) if queries else [" ".join(text or ())]
    searcher = Searcher(invocation.workspace, invocation.settings)
    results = (
        [search_image(searcher, path, request, is_b=not image)]
        if (path := image or image_b)
        else search_texts(searcher, texts, request)
    )
    invocation.answer({"results": results}, lambda: show_results(results))
