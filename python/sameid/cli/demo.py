"""``sameid demo``."""

from pathlib import Path
from typing import Annotated

import typer

from sameid.cli.output import Json, print_json


def command(
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the recordings and the report in this new folder."),
    ] = None,
    json: Json = False,
) -> None:
    """Watch sameid recognise synthetic voices. Needs no data."""
    from contextlib import nullcontext
    from tempfile import TemporaryDirectory

    import sameid
    from sameid.cli.evaluate import print_results
    from sameid.core.reporting import remark
    from sameid.experiment.voices import synthesize

    if out is not None and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise sameid.SameIdError(f"{out} exists; give the demo a new folder")
    with nullcontext(out) if out else TemporaryDirectory() as place, sameid.progress():
        folder = Path(str(place))
        remark("Making synthetic voices, with another microphone and noise in each recording.")
        synthesize(folder / "synthetic-voices")
        results = sameid.run(folder / "synthetic-voices", folder / "results")
    if json:
        return print_json(results)
    print()
    print_results(results)
    tested = next(iter(results.values()))["eval"]
    print(
        f"\nOf the eval recordings, from voices that training never heard, {tested['rank1']:.0%}"
        " were\nmatched to the right person. The voices are synthetic: real speech is harder."
        + (f"\nThe report is {out / 'results' / 'report.html'}" if out else "")
        + "\n\nFor your own recordings, with a subfolder for each person:"
        "\n\n    sameid run recordings/ --out results/"
    )
    return None
