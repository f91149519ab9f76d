"""`demo`: every step on the bundled site, then metrics and searches."""

import shlex
from contextlib import suppress

from corpus import progress
from corpus.errors import InputError, ModelUnavailableError
from corpus.reports import read_standings
from corpus.settings import Source
from corpus.workspace import Workspace
from flows import main as flows
from flows.server import reporting
from modeling.weights import find_ocr_weights
from retrieval.request import Request
from retrieval.search import Searcher
from tuwen import display
from tuwen.demo.server import SITE, serving
from tuwen.evaluate import evaluate
from tuwen.invocation import Invocation
from tuwen.searches import search_image, search_texts
from tuwen.status import read_status
from tuwen.terminal import console

SOURCE = "demo"
MIN_POSTS = 20
QUERIES = ["戴红围巾的雪人", "a sailing boat at sunset", "量子计算讲座海报"]
NAME_ONLY_ON_A_POSTER = "欧阳星澜"
QUERY_IMAGE = SITE / "thumbnails" / "panda-visit.jpg"
WITHOUT_OCR = "OCR was not run; once its weights can be had, the next run fills it in."


def tour(invocation: Invocation, port: int) -> None:
    workspace = invocation.workspace
    _refuse_real_data(workspace)
    _go_without_ocr_if_need_be(invocation)
    invocation.override("train.min_posts", str(MIN_POSTS))
    settings = invocation.settings
    with serving(SITE, port) as url, reporting():
        outcome = flows.run(invocation.setup, [Source(name=SOURCE, urls=(url,), delay=0)])
    has_ocr = settings.ocr.enabled
    evaluation = None
    with suppress(InputError):  # splits follow URLs, and on a rare port no post is a test post
        evaluation = evaluate(workspace, settings)
    searcher = Searcher(workspace, settings)
    queries = [*QUERIES, NAME_ONLY_ON_A_POSTER] if has_ocr else QUERIES
    results = search_texts(searcher, queries, Request(find="images", k=2))
    results.append(search_image(searcher, QUERY_IMAGE, Request(find="posts", k=2)))

    def show() -> None:
        display.show_outcome(outcome, read_status(workspace, settings))
        if not has_ocr:
            console().print(WITHOUT_OCR, style="yellow")
        console().print()
        if evaluation:
            display.show_evaluation(evaluation)
        console().print(
            f"\nThe site's files are in {SITE}. Give your own sites another workspace.\n"
            f"Search as below with: tuwen search -w {shlex.quote(workspace.location)} 雪人"
        )
        display.show_results(results)

    document = {**dict(outcome), "ocr": has_ocr, "evaluation": evaluation, "results": results}
    invocation.answer(document, show)


def _refuse_real_data(workspace: Workspace) -> None:
    if any(standing.report.name != SOURCE for standing in read_standings(workspace)):
        raise InputError(
            f"{workspace.location} holds your own sources, and the demo's posts are fictional; "
            "name another workspace with -w"
        )


def _go_without_ocr_if_need_be(invocation: Invocation) -> None:
    try:
        find_ocr_weights(invocation.settings.ocr)
    except ModelUnavailableError as error:
        if invocation.settings.ocr.model_dir:
            raise
        progress.note(f"going on without OCR: {error}")
        invocation.override("ocr.enabled", "false")
