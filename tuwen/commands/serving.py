"""The command that serves searches over HTTP."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from tuwen.invocation import Invocation, with_invocation

app = typer.Typer()


@app.command()
@with_invocation
def serve(
    invocation: Invocation,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8642,
    token_file: Annotated[
        Path | None, typer.Option(help="Holds the token.", show_default="TUWEN_TOKEN")
    ] = None,
    searches: Annotated[
        int | None, typer.Option(min=1, help="Searches that run at once.", show_default="cores")
    ] = None,
    queue: Annotated[int, typer.Option(min=0, help="Searches that may wait.")] = 512,
    upload_megabytes: Annotated[
        int, typer.Option(min=1, max=64, help="Limit of an uploaded image.")
    ] = 20,
    upload_megapixels: Annotated[
        int, typer.Option(min=1, max=120, help="Limit of an uploaded image.")
    ] = 64,
    refresh: Annotated[
        float,
        typer.Option(min=0.05, max=3600, help="Seconds between looks for a new index or takedown."),
    ] = 1,
) -> None:
    """Serve the search page and the HTTP API."""
    from tuwen.service.access import token_for

    token = token_for(host, token_file)

    from corpus.machine import cores
    from tuwen.service.context import Limits, Service
    from tuwen.service.live import LiveIndex
    from tuwen.service.server import listen, make_server, url_of
    from tuwen.terminal import Terminal

    limits = Limits(searches or cores(), queue, upload_megabytes << 20, upload_megapixels * 10**6)
    report = Terminal().note
    with listen(host, port) as listener:
        live, url = LiveIndex(invocation.workspace, invocation.settings, report), url_of(listener)
        server = make_server(Service(live, limits), token, report)
        invocation.answer({"url": url}, lambda: print(f"Search at {url}", flush=True))
        with live.following(refresh), suppress(KeyboardInterrupt):
            server.run([listener])
