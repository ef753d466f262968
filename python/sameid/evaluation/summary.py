"""Results as rows of text, the same for the terminal and the page.

Each function takes ``{system: {group: results}}``, the form of ``results.json``.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

Results = Mapping[str, Mapping[str, Any]]

CLOSED_SET = "Closed set: the people tested were trained on; new people will fare worse."
HEADINGS = {
    "samples": "samples",
    "accuracy": "accuracy %",
    "balanced_accuracy": "mean of classes %",
    "targets": "targets",
    "nontargets": "non-targets",
    "eer": "EER %",
    "eer_nearest": "EER %, nearest",
    "eer_hull": "EER %, convex hull",
    "eer_threshold": "EER threshold",
    "min_dcf": "minDCF",
    "actual_dcf": "actDCF",
    "cllr": "Cllr",
    "min_cllr": "minCllr",
    "auc": "AUC",
    "threshold": "threshold",
    "far": "FAR %",
    "frr": "FRR %",
    "hter": "HTER %",
    "rank1": "rank 1 %",
    "detection_rate": "open-set found %",
    "false_alarm_rate": "open-set false alarms %",
    "people": "people",
    "failures_to_acquire": "samples refused",
}


class Cell(NamedTuple):
    """A value, and its interval if it has one."""

    text: str
    interval: str = ""


class Table(NamedTuple):
    """Rows under headings. The first ``labels`` columns are text, the others numbers."""

    headings: list[str]
    rows: list[list[Cell]]
    labels: int


def number(heading: str, value: float, digits: int) -> str:
    """A value as it is shown under this heading, with ``digits`` decimals for a percentage."""
    if isinstance(value, int):
        return f"{value:,}"
    if "%" in heading:
        return f"{100 * value:.{digits}f}"
    return f"{value:.6g}" if "threshold" in heading or value >= 1e4 else f"{value:.{digits + 1}f}"


def _cell(results: Mapping[str, Any], measure: str, digits: int) -> Cell:
    if measure not in results:
        return Cell("-")
    values = [results[measure], *results.get("intervals", {}).get(measure, ())]
    text, *ends = (number(HEADINGS[measure], value, digits) for value in values)
    return Cell(text, "-".join(ends))


def groups_of(results: Results) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """(system, group, its results) for each that exists."""
    for system, entry in results.items():
        yield from ((system, group, entry[group]) for group in ("dev", "eval") if group in entry)


def _table(
    labels: list[str], rows: list[tuple[list[str], Mapping[str, Any]]], measures: Sequence[str]
) -> Table:
    present = [name for name in measures if any(name in found for _, found in rows)]
    cells = [[*map(Cell, names), *(_cell(found, m, 2) for m in present)] for names, found in rows]
    return Table([*labels, *(HEADINGS[name] for name in present)], cells, len(labels))


def overview(results: Results, measures: Sequence[str]) -> Table:
    """A row for each system and group, with those of the measures that any of them has.

    Predictions of classes have their accuracies instead.
    """
    rows = [([system, group], found) for system, group, found in groups_of(results)]
    if any("samples" in found for _, found in rows):
        measures = "accuracy", "balanced_accuracy"
    return _table(["system", "set"], rows, measures)


def details(columns: Mapping[str, Mapping[str, Any]]) -> Table:
    """A row for each measure, and a column for each named set of results."""
    rows = [
        [Cell(heading), *(_cell(found, measure, 3) for found in columns.values())]
        for measure, heading in HEADINGS.items()
        if any(measure in found for found in columns.values())
    ]
    rates = [found.get("acceptance_at_far", {}) for found in columns.values()]
    for far in dict.fromkeys(far for rate in rates for far in rate):
        cells = [Cell(number("%", rate[far], 3) if far in rate else "-") for rate in rates]
        rows.append([Cell(f"accepted % at FAR {100 * float(far):g}%"), *cells])
    return Table(["measure", *columns], rows, 1)


def breakdowns(results: Results) -> dict[str, Table]:
    """For each metadata column, a row for each value and system, on the last group."""
    last = {system: found for system, _, found in groups_of(results) if "by" in found}
    tables = {}
    for column in dict.fromkeys(column for found in last.values() for column in found["by"]):
        rows = [
            ([system, value], rates)
            for system, found in last.items()
            for value, rates in found["by"].get(column, {}).items()
        ]
        measures = "samples", "accuracy", "balanced_accuracy", "targets", "eer", "far", "frr"
        tables[column] = _table(["system", column], rows, measures)
    return tables


def comparisons(results: Results) -> Table:
    """A row for each two systems that were compared."""
    rows = []
    for system, _, found in groups_of(results):
        for other, outcome in found.get("versus", {}).items():
            ends = " to ".join(f"{100 * end:+.2f}" for end in outcome.get("interval", ()))
            p_value = outcome.get("p_value")
            rows.append(
                [
                    Cell(system),
                    Cell(other),
                    Cell(f"{100 * outcome['eer_difference']:+.2f}", ends),
                    Cell(
                        "-" if p_value is None else "<0.001" if p_value < 1e-3 else f"{p_value:.3f}"
                    ),
                    Cell(number("%", outcome["relative_common_error"], 1)),
                ]
            )
    return Table(["system", "against", "EER change", "p", "common errors %"], rows, 2)


def reading_notes(results: Results) -> list[str]:
    """What a reader must know of scores that were never calibrated."""
    gaps = (found.get("cllr", 0) - found.get("min_cllr", 0) for *_, found in groups_of(results))
    uncalibrated = (
        "Cllr and actDCF suggest poorly calibrated scores; 'sameid fuse' calibrates them."
    )
    return [uncalibrated] if max(gaps, default=0) > 0.1 else []


def notes(by_system: Mapping[str, Sequence[str]]) -> list[str]:
    """Each note once, with the systems it concerns unless that is all of them."""
    systems: dict[str, list[str]] = {}
    for system, sentences in by_system.items():
        for note in sentences:
            systems.setdefault(note, []).append(system)
    return [
        note if len(names) == len(by_system) else f"{', '.join(names)}: {note}"
        for note, names in systems.items()
    ]
