"""The options of ``run`` and ``train`` that say where the work is done."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

from sameid.cli.output import parse_settings

Memory = Annotated[
    str | None,
    typer.Option(
        metavar="SIZE", help="Such as 4G; data past it go to disk. By default half the machine's."
    ),
]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler, or on local:N processes."),
]
NoCache = Annotated[
    bool, typer.Option("--no-cache", help="Neither reuse earlier work nor keep this.")
]


@contextmanager
def working(memory: str | None, cluster: str | None) -> Iterator[None]:
    """Show progress, and work within the budget and on the cluster."""
    import sameid

    with sameid.memory(memory), sameid.progress(), sameid.cluster(cluster):
        yield


def settings_and_search(given: list[str] | None) -> tuple[dict[str, Any], dict[str, list[Any]]]:
    """The values of ``--set``: the single ones, and those given as ``a,b,c``."""
    import re

    settings, search = {}, {}
    for key, value in parse_settings(given).items():
        # A comma within brackets belongs to one value, which is a list.
        texts = re.split(r",(?![^\[]*\])", value) if isinstance(value, str) else [value]
        if len(texts) > 1:
            search[key] = [parse_settings([f"{key}={text}"])[key] for text in texts]
        else:
            settings[key] = value
    return settings, search
