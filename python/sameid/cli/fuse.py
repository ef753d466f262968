"""``sameid fuse``."""

from pathlib import Path
from typing import Annotated

import typer

from sameid.cli import evaluate
from sameid.cli.output import Confidence, Force, Json, Rule, print_json, print_table


def command(
    scores: evaluate.Scores,
    out: Annotated[
        Path,
        typer.Option(
            metavar="SCORES", help="The result: a .csv, a .parquet, or else Kaldi's lines."
        ),
    ],
    key: evaluate.Key = None,
    dev: evaluate.Dev = None,
    dev_key: evaluate.DevKey = None,
    columns: evaluate.Columns = None,
    key_columns: evaluate.KeyColumns = None,
    distances: evaluate.Distances = False,
    skip_missing: evaluate.SkipMissing = False,
    prior: Annotated[
        float, typer.Option(metavar="P", help="The share of training weight on targets.")
    ] = 0.5,
    quality: Annotated[
        list[str] | None,
        typer.Option(
            help="A numeric column that calibration may depend on. May be repeated.",
            metavar="COLUMN",
        ),
    ] = None,
    p_known: Annotated[
        float, typer.Option(metavar="P", help="The chance that an impostor is enrolled too.")
    ] = 0.0,
    rule: Rule = "logistic",
    confidence: Confidence = None,
    json: Json = False,
    force: Force = False,
) -> None:
    """Calibrate one system's scores, or fuse several, into log-likelihood ratios."""
    from sameid.core.errors import check_number, warn
    from sameid.evaluation.findings import check_columns
    from sameid.experiment.combine import Combiner, compound
    from sameid.io.files import check_writable
    from sameid.io.scores import write_scores
    from sameid.io.tables import column_name
    from sameid.scoring.rules import chosen_rule

    check_writable(out, force)
    check_number("--p-known", p_known, most=1)
    learnt = chosen_rule(rule, confidence or ())
    options = {"columns": columns, "key_columns": key_columns}
    flags = {"distances": distances, "skip_missing": skip_missing}
    groups = evaluate.read_groups(scores, key, dev, dev_key, labelled=not dev, **options, **flags)
    training = groups.get("dev", groups["eval"])
    measures = [column_name(name) for name in quality or ()]
    check_columns(measures, list(training.values()))
    combiner = Combiner(training, measures, prior, learnt)
    fused = combiner.apply(groups["eval"])
    if p_known:
        fused = compound(fused, p_known)
    write_scores(fused.rename({"llr": "score"}), out, overwrite=force)
    if not dev:
        warn("the weights were learnt on these same trials; for a fair test, learn them on --dev")

    found = combiner.describe()
    if json:
        print_json({"trials": len(fused)} | found)
    elif "weights" in found:
        terms = [*found["weights"].items(), ("(offset)", found["offset"])]
        print_table(["system", "weight"], [[name, f"{weight:.5g}"] for name, weight in terms])
    else:
        print(f"{len(fused):,} trials, by the rule {found['rule']}")
