"""The `tuwen` command."""

import typer

from tuwen.commands import building, evaluating, exporting, operating, querying, serving

app = typer.Typer(
    help="Turn Chinese academic-social sites into a trained, searchable image↔post index.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (building, querying, serving, evaluating, operating):
    app.add_typer(group.app)
app.add_typer(exporting.app, name="export")
