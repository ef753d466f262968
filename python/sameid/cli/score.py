"""``sameid score``."""

from pathlib import Path
from typing import Annotated

import typer

from sameid.cli.output import Force


def command(
    model: Annotated[
        Path,
        typer.Argument(
            help="A model file, a folder with another toolkit's back end, or the word cosine."
        ),
    ],
    trials: Annotated[
        Path, typer.Argument(help="A list of trials: Kaldi's, VoxCeleb's, NIST's or CSV.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="SCORES", help="A .csv, a .parquet, or else Kaldi's lines.")
    ],
    embeddings: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Vectors, whose keys the names are. May be repeated."),
    ] = None,
    enroll: Annotated[
        Path | None,
        typer.Option(
            metavar="SPK2UTT", help="Each person's samples; a CSV needs identity and path."
        ),
    ] = None,
    cohort: Annotated[
        Path | None,
        typer.Option(
            metavar="DATA", help="Other people, for --norm: a protocol, a folder or vectors."
        ),
    ] = None,
    norm: Annotated[
        str | None,
        typer.Option(metavar="METHOD", help="z, t, zt, s or as, with --cohort; or none."),
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="How many cohort scores 'as' uses.")
    ] = None,
    length_norm: Annotated[
        str | None,
        typer.Option(
            metavar="KIND", help="Inside the PLDA: model (Kaldi's default), simple or none."
        ),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES", help="What the list's columns are, such as target,model,probe."
        ),
    ] = None,
    force: Force = False,
) -> None:
    """Score a list of trials with a stored model."""
    import sameid
    from sameid.core.reporting import remark
    from sameid.experiment.trial_list import score_trials, set_length_norm
    from sameid.io.files import check_writable
    from sameid.io.scores import write_scores

    check_writable(out, force)
    loaded = (
        sameid.Cosine() if str(model) == "cosine" and not model.exists() else sameid.load(model)
    )
    if length_norm is not None:
        set_length_norm(loaded, length_norm.lower())
    with sameid.progress():
        table = score_trials(
            loaded,
            trials,
            embeddings or (),
            enroll=enroll,
            cohort=cohort,
            norm=norm and norm.lower(),
            top=top,
            columns=columns,
        )
        write_scores(table, out, overwrite=force)
        remark(f"{len(table):,} scores are in {out}")
