"""``sameid run``."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from sameid.cli.output import Confidence, Embeddings, Force, Json, Rule, Settings, extra, print_json
from sameid.cli.scale import Cluster, Memory, NoCache, settings_and_search, working


def command(
    data: Annotated[
        Path,
        typer.Argument(help="A folder or zip of people, a protocol, a pair list, or Kaldi's data."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where models, scores and results go.")],
    system: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A recipe, such as gmm, or a TOML file. May be repeated."
        ),
    ] = None,
    setting: Settings = None,
    embeddings: Embeddings = None,
    background: Annotated[
        Path | None, typer.Option(metavar="DATA", help="Train on this data instead.")
    ] = None,
    root: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder or zip where the protocol's paths start."),
    ] = None,
    trials: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Make only these comparisons.")
    ] = None,
    split_by: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="Train and test each value, such as each gender, apart, over one UBM.",
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Break results down by a column. May be repeated."),
    ] = None,
    quality: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Calibrate given a numeric column. May be repeated."),
    ] = None,
    predict: Annotated[
        str | None, extra(metavar="COLUMN", help="Classify this column, such as gender, instead.")
    ] = None,
    skip_missing: Annotated[
        bool, extra("--skip-missing", help="With --predict, leave out samples with no label.")
    ] = False,
    password: Annotated[
        str | None, extra(metavar="COLUMN", help="What is said; a true claim must match it too.")
    ] = None,
    rule: Rule = "logistic",
    confidence: Confidence = None,
    allow_overlap: Annotated[
        bool, typer.Option("--allow-overlap", help="Let a person be in two groups (closed-set).")
    ] = False,
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="Count unusable files as failures to acquire.")
    ] = False,
    parquet: Annotated[
        bool, typer.Option("--parquet", help="Write the scores as Parquet, not CSV.")
    ] = False,
    memory: Memory = None,
    cluster: Cluster = None,
    no_cache: NoCache = False,
    force: Force = False,
    json: Json = False,
) -> None:
    """Train on some people, test on others, and report the errors.

    --set isv.rank=20,50,100 tries each value, and keeps the best on dev.
    """
    gc.disable()  # collecting would be a fifth of the imports' time
    from sameid.cli.evaluate import print_results
    from sameid.core.reporting import remark
    from sameid.experiment.run import run

    gc.enable()
    settings, search = settings_and_search(setting)
    with working(memory, cluster):
        results = run(
            data,
            out,
            system or (),
            settings,
            search=search,
            embeddings=embeddings,
            background=background,
            root=root,
            trials=trials,
            split_by=split_by,
            by=by or (),
            quality=quality or (),
            predict=predict,
            password=password,
            rule=rule,
            confidence=confidence or (),
            skip_missing=skip_missing,
            allow_overlap=allow_overlap,
            skip_unreadable=skip_unreadable,
            parquet=parquet,
            cache=not no_cache,
            overwrite=force,
        )
        remark(f"Models, scores and report.html are in {out}")
    print_json(results) if json else print_results(results)
