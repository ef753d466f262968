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
        str,
        typer.Option(
            metavar="FORMAT", help="sameid, kaldi, wespeaker, vbx, pyannote, bob or bob2."
        ),
    ] = "sameid",
    ubm: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The UBM of a model that is stored without it."),
    ] = None,
    step: Annotated[
        str | None, typer.Option(metavar="NAME", help="Write only this step of a system: gmm, say.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a model in another toolkit's format, or in sameid's."""
    import sameid
    from sameid.core.errors import check_choice
    from sameid.io.export import FORMATS

    check_choice("--to", to.lower(), ["sameid", *FORMATS])
    model, files, use = sameid.load(source, ubm=ubm), [target], ""
    if step is not None:
        if not isinstance(model, sameid.System):
            raise sameid.SameIdError(
                f"--step is for a system; {source} is a {type(model).__name__}"
            )
        check_choice("--step", step.lower(), model.named_steps)
        model = model.named_steps[step.lower()]
    if to.lower() == "sameid":
        sameid.save(model, target, overwrite=force)
    else:
        files, use = sameid.export(model, target, to.lower(), overwrite=force)
    if json:
        print_json({"files": list(map(str, files)), "use": use})
    else:
        print(f"Wrote {', '.join(map(str, files))}. {use}".strip())
