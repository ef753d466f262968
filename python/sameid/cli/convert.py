"""``sameid convert``."""

from pathlib import Path
from typing import Annotated

import typer

from sameid.cli.output import Force, Json, print_json


def command(
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="A model file, or a folder with a back end.")
    ],
    target: Annotated[
        Path, typer.Argument(metavar="OUT", help="A file, or a folder if the format has several.")
    ],
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="sameid, kaldi, wespeaker, vbx or pyannote.")
    ] = "sameid",
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a model in another toolkit's format, or in sameid's."""
    import sameid
    from sameid.core.errors import check_choice
    from sameid.io.export import WRITERS

    check_choice("--to", to.lower(), ["sameid", *WRITERS])
    model, files, use = sameid.load(source), [target], ""
    if to.lower() == "sameid":
        sameid.save(model, target, overwrite=force)
    else:
        files, use = sameid.export(model, target, to.lower(), overwrite=force)
    if json:
        print_json({"files": list(map(str, files)), "use": use})
    else:
        print(f"Wrote {', '.join(map(str, files))}. {use}".strip())
