"""A run that predicts a column, such as gender, in place of comparing people (thesis B)."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError
from sameid.core.reporting import remark
from sameid.evaluation.classes import measure_classes
from sameid.evaluation.findings import Findings, Group
from sameid.evaluation.report import render_page
from sameid.evaluation.summary import CLOSED_SET
from sameid.experiment.corpus import Corpus, corpora
from sameid.experiment.recipes import settings_of
from sameid.experiment.results import SystemRun, results_entry
from sameid.experiment.run_folder import FUSION, RunFolder
from sameid.features.front_end import front_end_depth
from sameid.io.files import PathLike
from sameid.io.kaldi_data import is_kaldi_data, training_data
from sameid.io.labels import with_classes
from sameid.io.media import is_folder
from sameid.io.protocol import Protocol, read_protocol
from sameid.io.tables import LINE
from sameid.models.classifier import AttributeClassifier, leads_of
from sameid.models.fitting import Batch, fit_steps
from sameid.scoring.discriminants import classes_of
from sameid.scoring.fusion import Fusion
from sameid.scoring.posteriors import class_priors, posteriors

_LEADS = "#leads"
_UNCALIBRATED = "no probabilities or fusion: those need every class in dev. The best score wins"


def open_labelled(
    data: PathLike, column: str, root: PathLike | None, keyed: bool, skip_missing: bool
) -> tuple[Protocol, bool]:
    """The protocol with that column as its label, and whether it was split here."""
    if is_kaldi_data(path := Path(data)):
        given = training_data(path, keyed)
    elif is_folder(path):
        raise SameIdError(f"--predict needs a list with the columns path, identity and {column}")
    else:
        given = read_protocol(path, ["path", "identity"], None if root is None else Path(root))
    return with_classes(given, column, skip_missing), not given.tested


def predict_classes(
    protocol: Protocol,
    classifiers: Mapping[str, AttributeClassifier],
    embeddings: PathLike | None,
    skip_unreadable: bool,
) -> dict[str, SystemRun]:
    """Train each on train and calibrate it on dev. Its tables have a row for each sample."""
    names, runs = {id(x): name for name, x in classifiers.items()}, dict[str, SystemRun]()
    branches = corpora(protocol, classifiers, embeddings, skip_unreadable)
    while branches:
        runs |= {names[id(x)]: run for x, run in _train_and_test(*branches.pop(0))}
    return {name: runs[name] for name in classifiers}


def write_predictions(
    folder: RunFolder, protocol: Protocol, runs: dict[str, SystemRun], by: Sequence[str]
) -> dict[str, Any]:
    """Fuse, measure and write them, and return the content of ``results.json``."""
    assert protocol.label is not None
    if len(runs) > 1 and not any(_UNCALIBRATED in run.notes for run in runs.values()):
        runs = runs | {FUSION: SystemRun(_fused(protocol, runs))}
    tables = {
        name: {group: x.drop(_LEADS, LINE, strict=False) for group, x in run.trials.items()}
        for name, run in runs.items()
    }
    systems, columns = {}, [_heading(name) for name in by if name != protocol.label]
    for name, run in runs.items():
        systems[name] = Findings(settings=run.settings, notes=[*run.notes])
        for group, table in tables[name].items():
            found = measure_classes(table, protocol.label, columns)
            systems[name].groups[group] = Group(table, None, found)
    results = {x: results_entry(systems[x], runs[x], protocol.closed_set) for x in systems}
    notes = [protocol.summary, *[CLOSED_SET] * protocol.closed_set]
    page = render_page(systems, [], f"{protocol.label} in {protocol.source}", notes)
    folder.write_results(tables, page, results)
    return results


def _train_and_test(
    corpus: Corpus, classifiers: list[AttributeClassifier]
) -> Iterator[tuple[AttributeClassifier, SystemRun]]:
    protocol, failures = corpus.protocol, corpus.failures
    train, *tested = (protocol.rows(group) for group in ("train", *protocol.tested))
    classes, codes = classes_of(train[str(protocol.label)], len(train))
    parts = [corpus.samples_of(rows) for rows in (train, *tested)]
    batch = Batch.of(
        parts, codes, protocol.files(train["path"]), front_end_depth(classifiers[0].steps)
    )
    del corpus  # the features can go once the next step has used them
    for classifier, seen in fit_steps(classifiers, batch, lambda x: len(x.steps) - 1):
        remark(f"training {type(classifier.steps[-1]).__name__} on {len(classes)} classes")
        classifier._fit_last(seen, classes, codes)
        run = SystemRun({}, settings_of(classifier), failures=failures)
        for group, rows, samples in zip(protocol.tested, tested, seen.parts[1:], strict=True):
            scores, labels = classifier._scores(samples), rows[str(protocol.label)]
            if group == "dev" and labels.n_unique() == len(classes):
                classifier._calibrate(scores, labels)
            calibrated = bool(classifier.calibrations_)
            values = classifier._posteriors(scores) if calibrated else scores
            table = _table(
                protocol, rows, classes, values, "probability" if calibrated else "score"
            )
            run.trials[group] = table.with_columns(pl.Series(_LEADS, leads_of(scores)))
        run.notes += [_UNCALIBRATED] * (not classifier.calibrations_)
        yield classifier, run


def _fused(protocol: Protocol, runs: Mapping[str, SystemRun]) -> dict[str, pl.DataFrame]:
    """By logistic regression on dev, over whichever systems have scored a sample."""
    label = str(protocol.label)
    classes = np.unique(protocol.rows("train")[label].to_list())
    sides = {}
    for group in protocol.tested:
        rows = protocol.rows(group).sort(LINE)
        leads = np.full((len(rows), len(runs), len(classes) - 1), np.nan)
        for system, table in enumerate(run.trials.get(group) for run in runs.values()):
            if table is not None:
                leads[rows[LINE].search_sorted(table[LINE]), system] = table[_LEADS].to_numpy()
        scored = ~np.isnan(leads).all((1, 2))
        sides[group] = rows.filter(scored), leads[scored].reshape(scored.sum(), -1)

    codes = classes.searchsorted(sides["dev"][0][label].to_list())
    priors = class_priors(codes, len(classes))
    fusions = [Fusion(sides["dev"][1], codes == k, prior=x) for k, x in enumerate(priors)]
    return {
        group: _table(
            protocol, rows, classes, posteriors([x.transform(leads) for x in fusions], priors)
        )
        for group, (rows, leads) in sides.items()
    }


def _table(
    protocol: Protocol, rows: pl.DataFrame, classes: Array, values: Array, kind: str = "probability"
) -> pl.DataFrame:
    """Each sample with its true and its predicted class, and a value for each class."""
    return rows.select(
        pl.col(protocol.sample_names).alias("probe"),
        "identity",
        pl.col(str(protocol.label)).alias("label"),
        pl.Series("predicted", classes[values.argmax(1)]),
        *(pl.Series(f"{kind}_{name}", x) for name, x in zip(classes, values.T, strict=True)),
        *(pl.col(x).alias(_heading(x)) for x in protocol.metadata if x != protocol.label),
        LINE,
    )


def _heading(column: str) -> str:
    """Of a metadata column, which must not be one of the table's own."""
    taken = column in ("probe", "label", "predicted") or column.startswith(
        ("probability_", "score_")
    )
    return f"probe_{column}" if taken else column
