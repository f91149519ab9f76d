"""The `tuwen` command. Each command imports what it needs, so that the others start at once."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from tuwen.invocation import Invocation, with_invocation

app = typer.Typer(
    help="Turn Chinese academic-social sites into a trained, searchable image↔post index.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
export_app = typer.Typer(help="Copy data out of the workspace.", no_args_is_help=True)

Targets = Annotated[
    list[str] | None,
    typer.Argument(help="URLs, paths or names of sources; by default the sources in the settings."),
]
Encoding = Annotated[
    str | None, typer.Option(help="Of imported tables, such as gb18030.", show_default="utf-8")
]


@app.command()
@with_invocation
def demo(
    invocation: Invocation,
    port: Annotated[int, typer.Option(min=1, max=65535, help="For the site, on loopback.")] = 18642,
) -> None:
    """Run every step on a bundled fictional site, and show searches."""
    from tuwen.demo.tour import tour

    tour(invocation, port)


@app.command()
@with_invocation
def run(invocation: Invocation, targets: Targets = None, encoding: Encoding = None) -> None:
    """Run every step, doing only what is missing."""
    _run_flow(invocation, "run", targets, encoding)


@app.command()
@with_invocation
def crawl(invocation: Invocation, targets: Targets = None) -> None:
    """Get new and changed posts from sites."""
    _run_flow(invocation, "crawl", targets)


@app.command("import")
@with_invocation
def import_(invocation: Invocation, targets: Targets = None, encoding: Encoding = None) -> None:
    """Get posts from CSV or JSONL tables, or from folders of images."""
    _run_flow(invocation, "import_", targets, encoding)


@app.command()
@with_invocation
def prepare(invocation: Invocation) -> None:
    """OCR the images, segment the text and write WebDataset shards."""
    _run_flow(invocation, "prepare")


@app.command()
@with_invocation
def train(invocation: Invocation) -> None:
    """Fit a model to the shards."""
    _run_flow(invocation, "train")


@app.command()
@with_invocation
def embed(invocation: Invocation) -> None:
    """Compute the shards' vectors with the model."""
    _run_flow(invocation, "embed")


@app.command()
@with_invocation
def index(invocation: Invocation) -> None:
    """Index the vectors and words, and make the result live."""
    _run_flow(invocation, "index")


@app.command()
@with_invocation
def search(
    invocation: Invocation,
    text: Annotated[list[str] | None, typer.Argument(help="What to look for.")] = None,
    image: Annotated[Path | None, typer.Option(help="Search by this picture.")] = None,
    queries: Annotated[Path | None, typer.Option(help="A file with a query on each line.")] = None,
    find: Annotated[
        Literal["images", "posts"] | None,
        typer.Option(help="What a hit is.", show_default="images for a text, posts for an image"),
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="Hits for each query.")] = 10,
    min_score: Annotated[float | None, typer.Option(help="Leave out weaker hits.")] = None,
    site: Annotated[str | None, typer.Option(help="Only this source's or host's posts.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="DATE", help="Published on or after.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Published on or before.")
    ] = None,
) -> None:
    """Find images or posts, by text or by image."""
    from corpus.dates import read_date
    from corpus.errors import InputError
    from retrieval.request import Request
    from retrieval.search import Searcher
    from tuwen.display import show_results
    from tuwen.searches import read_queries, search_image, search_texts

    if [bool(text), bool(image), bool(queries)].count(True) != 1:
        raise InputError("give exactly one of TEXT, --image FILE and --queries FILE")
    request = Request(
        find=find or ("posts" if image else "images"),
        k=k,
        min_score=min_score,
        site=site,
        since=None if since is None else read_date("--since", since),
        until=None if until is None else read_date("--until", until),
    )
    texts = read_queries(queries) if queries else [" ".join(text or ())]
    searcher = Searcher(invocation.workspace, invocation.settings)
    results = (
        [search_image(searcher, image, request)]
        if image
        else search_texts(searcher, texts, request)
    )
    invocation.answer({"results": results}, lambda: show_results(results))


@app.command()
@with_invocation
def evaluate(
    invocation: Invocation,
    pairs: Annotated[
        Path | None, typer.Option(help="A table to measure on, in place of the test split.")
    ] = None,
    encoding: Encoding = None,
) -> None:
    """Measure the live model's recall, beside the untrained baseline."""
    from tuwen.display import show_evaluation
    from tuwen.evaluate import evaluate, evaluate_table

    if pairs:
        settings = invocation.settings.with_targets([str(pairs.absolute())], encoding)
        evaluation = evaluate_table(invocation.workspace, settings)
    else:
        evaluation = evaluate(invocation.workspace)
    invocation.answer(dict(evaluation), lambda: show_evaluation(evaluation))


@app.command()
@with_invocation
def status(invocation: Invocation) -> None:
    """Show what the workspace holds, and what was set aside."""
    from tuwen.display import show_status
    from tuwen.status import read_status

    found = read_status(invocation.workspace)
    invocation.answer(dict(found), lambda: show_status(found))


@export_app.command("posts")
@with_invocation
def export_posts(
    invocation: Invocation,
    to: Annotated[Path | None, typer.Option(help="A .parquet, .jsonl or .csv file.")] = None,
) -> None:
    """Print the current posts as JSON, or write them to a file."""
    from tuwen.export import post_records, write_document, write_file

    records = post_records(invocation.workspace)
    if to:
        count = write_file(records, to)
        invocation.answer({"file": str(to), "count": count}, lambda: print(f"{to}: {count} posts"))
    else:
        write_document(records, sys.stdout)


app.add_typer(export_app, name="export")


def _run_flow(
    invocation: Invocation, name: str, targets: list[str] | None = None, encoding: str | None = None
) -> None:
    from corpus.errors import InputError

    settings = invocation.settings.with_targets(targets or (), encoding)
    for source in settings.sources if targets else ():
        if (name, bool(source.urls)) in (("crawl", False), ("import_", True)):
            if source.path and not source.path.exists():
                raise InputError(
                    f"{source.path.name} is not a URL, which starts with http:// or https://"
                )
            right = "crawl" if source.urls else "import"
            raise InputError(f"{source.name} is for `tuwen {right}`; `tuwen run` takes both kinds")

    from flows import main
    from flows.outcome import Outcome, SourcesFailedError
    from flows.server import prefect_server
    from tuwen.display import show_outcome
    from tuwen.status import read_status

    def answer(outcome: Outcome) -> None:
        workspace = invocation.workspace
        invocation.answer(dict(outcome), lambda: show_outcome(outcome, read_status(workspace)))

    try:
        with prefect_server():
            answer(getattr(main, name)(invocation.workspace.location, settings))
    except SourcesFailedError as error:
        answer(error.outcome)
        raise
