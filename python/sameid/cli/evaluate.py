"""``sameid eval``."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sameid.cli.output import Force, Json, print_json, print_table

if TYPE_CHECKING:
    import polars as pl

    from sameid.evaluation.findings import Findings
    from sameid.evaluation.summary import Table

_SHORT_NAME = 14  # leaves room in 80 columns for the interval of the EER


def _reading(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Reading")


def _measuring(*names: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Measuring")


Scores = Annotated[list[Path], typer.Argument(help="A score file for each system.")]
Key = Annotated[
    Path | None, _reading(metavar="FILE", help="The labelled trials, if the scores have no labels.")
]
Dev = Annotated[
    list[Path] | None,
    _reading(help="Development scores: once for each system, in order.", metavar="FILE"),
]
DevKey = Annotated[Path | None, _reading(metavar="FILE", help="The labelled trials of --dev.")]
Columns = Annotated[
    str | None, _reading(help="What each column is, as in model,probe,-,score.", metavar="NAMES")
]
KeyColumns = Annotated[str | None, _reading(help="What each column of a key is.", metavar="NAMES")]
Distances = Annotated[bool, _reading("--distances", help="Lower scores mean more alike.")]
SkipMissing = Annotated[bool, _reading("--skip-missing", help="Leave out trials with no score.")]


def command(
    scores: Scores,
    key: Key = None,
    dev: Dev = None,
    dev_key: DevKey = None,
    columns: Columns = None,
    key_columns: KeyColumns = None,
    distances: Distances = False,
    skip_missing: SkipMissing = False,
    p_target: Annotated[
        float, _measuring(metavar="P", help="The prior of a target, for DCF.")
    ] = 0.01,
    c_miss: Annotated[float, _measuring(metavar="COST", help="The cost of a false reject.")] = 1.0,
    c_fa: Annotated[float, _measuring(metavar="COST", help="The cost of a false accept.")] = 1.0,
    threshold: Annotated[
        float | None,
        _measuring(metavar="SCORE", help="Count errors here, not at the EER threshold of --dev."),
    ] = None,
    far: Annotated[
        list[float] | None,
        _measuring(
            help="Give the acceptance at these false-accept rates, not at 0.01 and 0.001.",
            metavar="RATE",
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        _measuring(help="Break results down by a column. May be repeated.", metavar="COLUMN"),
    ] = None,
    intervals: Annotated[
        bool, _measuring("--intervals", help="Add 95% intervals, and paired tests of systems.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an HTML report here.")
    ] = None,
    plots: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the plots here, as PDF.")
    ] = None,
    json: Json = False,
    force: Force = False,
) -> None:
    """Measure the errors in score files from any system."""
    from sameid.core.errors import SameIdError, check_number
    from sameid.evaluation import summary
    from sameid.evaluation.findings import Findings, Questions, check_columns, compare
    from sameid.evaluation.roc import Costs
    from sameid.io.files import check_writable, writing
    from sameid.io.tables import column_name

    for path in filter(None, [report, plots]):
        check_writable(path, force)
    for rate in far or ():
        check_number("--far", rate, positive=True, most=1)
    if plots and plots.suffix.lower() != ".pdf":
        raise SameIdError(f"--plots writes a PDF file; give a name that ends in .pdf, not {plots}")
    questions = Questions(
        Costs(p_target, c_miss, c_fa),
        threshold=-threshold if distances and threshold is not None else threshold,
        fars=far or Questions.fars,
        by=[column_name(name) for name in by or ()],
        intervals=intervals or bool(report),
    )
    options = {"columns": columns, "key_columns": key_columns}
    flags = {"distances": distances, "skip_missing": skip_missing}
    groups = read_groups(scores, key, dev, dev_key, labelled=True, **options, **flags)
    check_columns(questions.by, list(groups["eval"].values()))

    systems = {}
    for number, name in enumerate(groups["eval"]):
        files = {"scores": scores[number], "key": key, "dev": dev and dev[number]}
        settings = files | {"dev_key": dev_key} | options | flags | vars(questions.costs)
        systems[name] = Findings(settings={k: value for k, value in settings.items() if value})
        systems[name].measure({group: groups[group][name] for group in groups}, questions)
        if distances:
            _restore_thresholds(systems[name])
    pairs = compare(systems)
    results = {name: system.groups["eval"].results for name, system in systems.items()}
    for note in summary.notes({name: system.notes for name, system in systems.items()}):
        print(f"warning: {note}", file=sys.stderr)
    if report:
        from sameid.evaluation.report import render_page

        notes = summary.reading_notes({name: {"eval": found} for name, found in results.items()})
        page = render_page(systems, pairs, f"Evaluation of {', '.join(systems)}", notes)
        with writing(report, overwrite=force) as partial:
            partial.write_text(page, encoding="utf-8")
    if plots:
        from sameid.evaluation.report import write_plots

        with writing(plots, overwrite=force) as partial:
            write_plots(systems, pairs, partial)

    if json:
        print_json(results if len(results) > 1 else next(iter(results.values())))
    else:
        _print_details(results)


def _restore_thresholds(system: Findings) -> None:
    """Give thresholds as distances, which is how the user will apply them."""
    system.notes.append("thresholds are distances (accept up to them); scores are shown negated")
    for group in system.groups.values():
        group.results |= {k: -x for k, x in group.results.items() if k.endswith("threshold")}


def read_groups(
    scores: Sequence[Path],
    key: Path | None,
    dev: Sequence[Path] | None,
    dev_key: Path | None,
    *,
    labelled: bool,
    **options: Any,
) -> dict[str, dict[str, pl.DataFrame]]:
    """Each system's table in ``eval`` and, if given, ``dev``. Dev always needs labels."""
    from sameid.core.errors import SameIdError
    from sameid.io.scores import read_scores
    from sameid.scoring.labels import as_labels

    if (dev or dev_key) and len(dev or ()) != len(scores):
        raise SameIdError(f"give --dev once for each of the {len(scores)} score files, in order")

    def read(path: Path, key: Path | None, option: str | None) -> pl.DataFrame:
        table = read_scores(path, key, **options)
        if option and "target" not in table.columns:
            raise SameIdError(f"{path} has no labels; give the list of trials with {option}")
        if option:
            try:
                as_labels(table["target"], (len(table),))
            except SameIdError as error:
                raise SameIdError(f"{key or path}: {error}") from None
        return table

    names = _short_names(scores)
    sources = {
        "eval": (scores, key, "--key" if labelled else None),
        "dev": (dev, dev_key, "--dev-key"),
    }
    return {
        group: {name: read(path, key, option) for name, path in zip(names, paths, strict=True)}
        for group, (paths, key, option) in sources.items()
        if paths
    }


def _short_names(paths: Sequence[Path]) -> list[str]:
    """The least of each path that tells the systems apart."""
    from sameid.core.errors import SameIdError

    for parts in zip(*((path.stem, path.parent.name, str(path)) for path in paths), strict=True):
        names = [os.fsencode(part).decode(errors="replace") for part in parts]
        if all(names) and len(set(names)) == len(names):
            return names
    raise SameIdError("the same score file is given twice")


def print_results(results: Mapping[str, Any]) -> None:
    """Print the content of ``results.json`` in 80 columns."""
    from sameid.evaluation import summary

    table = summary.overview(results, ["eer", "hter", "min_dcf", "cllr", "rank1"])
    _print(table, beside=2 if max(map(len, results), default=0) <= _SHORT_NAME else None)
    for table in summary.breakdowns(results).values():
        print()
        _print(table)
    notes = summary.notes({name: entry.get("notes", ()) for name, entry in results.items()})
    if any(entry.get("closed_set") for entry in results.values()):
        notes.insert(0, summary.CLOSED_SET)
    _print_notes(notes)


def _print_details(results: Mapping[str, Mapping[str, Any]]) -> None:
    from sameid.evaluation import summary

    nested = {name: {"eval": found} for name, found in results.items()}
    _print_tall(summary.details(results))
    if (comparisons := summary.comparisons(nested)).rows:
        print()
        _print(comparisons, beside=2)
    for table in summary.breakdowns(nested).values():
        print()
        _print_tall(table)
    prior = next(iter(results.values()))["p_target"]
    _print_notes([f"DCF is at a target prior of {prior:g}.", *summary.reading_notes(nested)])


def _print(table: Table, beside: int | None = None) -> None:
    """Print a table, with the intervals of one column beside it."""
    headings, rows = [*table.headings], [[cell.text for cell in row] for row in table.rows]
    if beside is not None and any(cell.interval for row in table.rows for cell in row[beside:][:1]):
        headings.insert(beside + 1, "95% CI")
        for texts, row in zip(rows, table.rows, strict=True):
            texts.insert(beside + 1, row[beside].interval)
    print_table(headings, rows, table.labels)


def _print_tall(table: Table) -> None:
    """Print a table, with each row's intervals beneath it."""
    rows = []
    for row in table.rows:
        rows.append([cell.text for cell in row])
        if any(cell.interval for cell in row):
            rows.append(["  95% CI", *(cell.interval for cell in row[1:])])
    print_table(table.headings, rows, table.labels)


def _print_notes(notes: Sequence[str]) -> None:
    import textwrap

    if notes:
        print("", *(textwrap.fill(note, 80, subsequent_indent="  ") for note in notes), sep="\n")
