"""The commands that judge the live model, and pairs by it."""

from pathlib import Path
from typing import Annotated

import typer

from tuwen.commands.options import Column, Encoding, local
from tuwen.invocation import Invocation, with_invocation

app = typer.Typer()


@app.command()
@with_invocation
def evaluate(
    invocation: Invocation,
    pairs: Annotated[
        Path | None, typer.Option(help="A table to measure on, in place of the test split.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(
            help="Also write an HTML page, with pictures of hits and misses.", callback=local
        ),
    ] = None,
    encoding: Encoding = None,
    column: Column = None,
) -> None:
    """Measure the live model's retrieval, beside the untrained baseline."""
    from tuwen.display import show_evaluation
    from tuwen.evaluate import evaluate, evaluate_table
    from tuwen.evaluation_report import check_destination

    if report:
        check_destination(report)
    settings = invocation.settings
    if pairs:
        settings = settings.with_targets([str(pairs.absolute())], encoding, columns=column)
    evaluation = (evaluate_table if pairs else evaluate)(invocation.workspace, settings, report)
    invocation.answer(evaluation.to_json(), lambda: show_evaluation(evaluation))


@app.command()
@with_invocation
def entail(
    invocation: Invocation,
    text: Annotated[list[str] | None, typer.Argument(help="What is claimed of the image.")] = None,
    image: Annotated[Path | None, typer.Option(help="The picture.")] = None,
    pairs: Annotated[Path | None, typer.Option(help="A table of images and texts.")] = None,
    encoding: Encoding = None,
    column: Column = None,
) -> None:
    """Label an image and a text as entailment, neutral or contradiction."""
    from corpus.errors import InputError
    from tuwen.display import show_entailments
    from tuwen.entail import Judge

    claim = " ".join(text or ()).strip()
    if (image or claim) if pairs else not (image and claim):
        raise InputError("give either --image FILE and a TEXT, or --pairs FILE")
    settings = invocation.settings
    if pairs:
        settings = settings.with_targets([str(pairs.absolute())], encoding, columns=column)
    with invocation.workspace.reading() as snapshot:
        judge = Judge(invocation.workspace, snapshot, settings)
        found = judge.pair(image, claim) if image else judge.table()
    invocation.answer(dict(found), lambda: show_entailments(found))
