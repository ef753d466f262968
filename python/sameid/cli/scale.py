"""The options of ``run`` and ``train`` that say where the work is done, and their ``--set``."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer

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
    settings, search = {}, {}
    for key, text in dict(map(_split_setting, given or ())).items():
        value = _value(text)
        # A comma within brackets belongs to one value, which is a list.
        texts = re.split(r",(?![^\[]*\])", value) if isinstance(value, str) else [value]
        if len(texts) > 1:
            search[key] = [_value(part.strip()) for part in texts]
        else:
            settings[key] = value
    return settings, search


def _split_setting(text: str) -> tuple[str, str]:
    from sameid import SameIdError

    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or "." not in key:
        raise SameIdError(
            f"--set takes STEP.OPTION=VALUE, such as gmm.n_components=64, not {text!r}"
        )
    return key.lower(), value


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower())
    except ValueError:
        return text
