"""The commands that judge the live model, and pairs by it."""

from pathlib import Path
from typing import Annotated

import typer

from tuwen.commands.options import Column, Encoding
from tuwen.invocation import Invocation, with_invocation

app = typer.Typer()


@app.command()
@with_invocation
def evaluate(
    invocation: Invocation,
    pairs: Annotated[
        Path | None, typer.Option(help="A table to measure on, in place of the test split.")
    ] = None,
    encoding: Encoding = None,
    column: Column = None,
) -> None:
    """Measure the live model's recall, beside the untrained baseline."""
    from tuwen.display import show_evaluation
    from tuwen.evaluate import evaluate, evaluate_table

    if pairs:
        settings = invocation.settings.with_targets(
            [str(pairs.absolute())], encoding, columns=column
        )
        evaluation = evaluate_table(invocation.workspace, settings)
    else:
        evaluation = evaluate(invocation.workspace, invocation.settings)
    invocation.answer(dict(evaluation), lambda: show_evaluation(evaluation))
