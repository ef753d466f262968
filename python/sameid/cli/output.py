"""Options and printing that the commands share."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what is already there.")]
Embeddings = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="Vectors (.npz, .npy, HDF5, CSV, Parquet, .ark, .scp); names are their keys.",
    ),
]
GalleryFile = Annotated[Path, typer.Argument(help="The gallery's file.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="STEP.OPTION=VALUE", help="Change a setting. May be repeated."),
]


def extra(*names: str, help: str, metavar: str | None = None) -> Any:
    """An option for what docs/extras.md describes."""
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Extras")


Rule = Annotated[str, extra(metavar="KIND", help="How to fuse: logistic, svm or mlp.")]
Confidence = Annotated[
    list[str] | None,
    extra(
        metavar="MEASURE", help="A further input to fusion: gaussian or histogram. May be repeated."
    ),
]


def print_json(results: object) -> None:
    """Print results for programs."""
    print(json.dumps(results, indent=2, allow_nan=False))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> None:
    """Print results for people: ``labels`` columns of text, then numbers. Cells stay plain text."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, heading in enumerate(headings):
        table.add_column(heading, justify="left" if number < labels else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000
    console.print(table)
