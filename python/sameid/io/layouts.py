"""Which column is which, in lists of trials and of scores."""

import re
from collections.abc import Sequence

import polars as pl

from sameid.core.errors import SameIdError, near
from sameid.io.cells import LABELS, to_labels, to_numbers
from sameid.io.tables import column_name

_HEADINGS = {  # the first that is present wins
    "model": "model modelid model_id enrol enroll enrolment enrollment enrol_id enroll_id "
    "bio_ref_subject_id bio_ref_reference_id claimed_id reference file1 utt1",
    "probe": "probe probe_id segmentid segment_id test test_id segment probe_key "
    "probe_template_id file2 utt2",
    "identity": "identity probe_subject_id probe_reference_id real_id",
    "template": "template bio_ref_template_id",
    "target": "target targettype target_type is_target label labels same",
    "score": "score scores llr similarity distance",
}
_LAYOUTS = [
    layout.split()
    for layout in (
        "target score",
        "score target",
        "model probe",
        "model probe score",
        "score model probe",
        "model probe target",
        "target model probe",
        "model probe score target",
        "model probe target score",
        "target model probe score",
        "score model probe target",
        "score target model probe",
        "target score model probe",
        "model identity probe score",
        "model template identity probe score",
    )
]
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)|", re.I)


def is_number(cell: str) -> bool:
    """Whether a cell could stand in a column of scores, as an empty one can."""
    return len(cell) < 400 and bool(_NUMBER.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Whether a cell is a score or a label."""
    return bool(cell) and (is_number(cell) or cell.lower() in LABELS)


def _own_names(cells: list[str]) -> list[str]:
    names = [column_name(cell) for cell in cells]
    for role, headings in _HEADINGS.items():
        if found := next((heading for heading in headings.split() if heading in names), None):
            names[names.index(found)] = role
    return names


def from_header(cells: list[str], below: list[list[str]], scored: bool) -> list[str] | None:
    """The columns' names, with sameid's own for those it knows; None if this is no header."""
    names = _own_names([cell.removeprefix("#") for cell in cells])
    for place, name in enumerate(names):  # these may as well number the trials
        if name in ("trial", "key") and "target" not in names:
            values = [row[place].lower() for row in below if len(row) > place and row[place]]
            names[place] = "target" if set(values) <= set(LABELS) else name
    roles = set(names) & set(_HEADINGS)
    needed = {"score"} if scored else {"model", "probe"}
    return names if needed <= roles and len(roles) > 1 else None


def known_headings(cells: list[str]) -> list[str]:
    """The columns that these headings name."""
    return [name for name in _own_names(cells) if name in _HEADINGS]


def from_option(columns: str, option: str) -> list[str]:
    """The names in ``model,probe,-,score``, where ``-`` skips a column."""
    names = _own_names(["" if name.strip() == "-" else name for name in columns.split(",")])
    if not set(names) & {"score", "model"}:
        raise SameIdError(f"{option} names no known column{near(names[0], _HEADINGS)}")
    return names


def possible(rows: Sequence[Sequence[str]], scored: bool) -> list[list[str]]:
    """The layouts without a header that most of these rows, all of one width, would fit."""

    def mostly(test: Sequence[bool]) -> bool:
        return sum(test) > len(test) / 2

    columns = list(zip(*rows, strict=True))
    labels = [mostly([cell.lower() in LABELS for cell in column]) for column in columns]
    numbers = [mostly([is_number(cell) for cell in column]) for column in columns]
    layouts = [layout for layout in _LAYOUTS if len(layout) == len(columns)]
    if not scored and len(columns) > 3 and not any(map(is_number, columns[3])):  # NIST SRE 2010
        conditions = [f"condition_{number}" for number in range(1, len(columns) - 3)]
        layouts.append(["model", "probe", "side", "target", *conditions])
    fits = {"target": labels, "score": numbers}
    layouts = [
        layout
        for layout in layouts
        if all(fits[role][place] for place, role in enumerate(layout) if role in fits)
    ]
    if scored:
        return [layout for layout in layouts if "score" in layout]
    named = [layout for layout in layouts if "model" in layout]
    plain = [layout for layout in named if "score" not in layout]
    return plain or named


def choose(layouts: list[list[str]], cells: pl.DataFrame, place: str, option: str) -> list[str]:
    """The one layout that the whole file bears out."""
    for test in _agrees, _names_are_names, _trials_differ:
        if len(layouts) > 1:
            layouts = [layout for layout in layouts if test(layout, cells)] or layouts
    if len(layouts) > 1:
        choices = " or ".join(f"{option} {','.join(layout)}" for layout in layouts)
        raise SameIdError(f"{place}: the columns can be read in more than one way; pass {choices}")
    return layouts[0]


def _agrees(layout: list[str], cells: pl.DataFrame) -> bool:
    """Whether it gives numbers for scores, and trials of both kinds."""
    column = dict(zip(layout, cells, strict=False))
    if (
        "score" in column
        and to_numbers(column["score"]).null_count() > column["score"].null_count()
    ):
        return False
    if "identity" in column:
        return bool((column["model"] == column["identity"]).any())
    if "target" not in column:
        return True
    labels = to_labels(column["target"])
    return not labels.has_nulls() and labels.n_unique() == 2


def _names_are_names(layout: list[str], cells: pl.DataFrame) -> bool:
    """Whether no name is a fraction or a word such as ``nontarget``."""
    for role, column in zip(layout, cells, strict=False):
        if role not in ("score", "target"):
            numbers = to_numbers(column.head(1000))
            if not numbers.has_nulls() and (numbers % 1 != 0).any():
                return False
            if numbers.has_nulls() and not to_labels(column.head(1000)).has_nulls():
                return False
    return True


def _trials_differ(layout: list[str], cells: pl.DataFrame) -> bool:
    """Whether no trial comes twice, near the top."""
    names = [str(place) for place, role in enumerate(layout) if role not in ("score", "target")]
    return not names or not cells.head(1000).select(names).is_duplicated().any()
