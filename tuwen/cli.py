"""The `tuwen` command."""

import typer

from tuwen.commands import building, evaluating, exporting, operating, querying, serving

# To validate a group's --help that was not given, typer loads pydantic, unless it has a default.
WITHOUT_PYDANTIC = {"default_map": {"help": False, "export": {"help": False}}}

app = typer.Typer(
    help="Turn Chinese academic-social sites into a trained, searchable image↔post index.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings=WITHOUT_PYDANTIC,
)
for group in (building, querying, serving, evaluating, operating):
    app.add_typer(group.app)
app.add_typer(exporting.app, name="export")
