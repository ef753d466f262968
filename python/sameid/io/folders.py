"""A folder with a subfolder for each person, as a protocol."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from sameid.core.errors import SameIdError, warn
from sameid.io.media import kind_of, list_media
from sameid.io.protocol import COLUMNS, TESTED, Protocol
from sameid.io.tables import LINE

_MOST_ENROLLED = 3
_LEAST_TESTED = 2  # people in dev, in eval and in train

Row = tuple[str, str, str, str]


def list_people(folder: Path) -> dict[str, list[str]]:
    """Each person's files at any depth, sorted, relative to the folder or zip."""
    paths = list_media(folder)
    tops = {path.partition("/")[0] for path in paths}
    # Zipping a folder of people puts that folder itself around them.
    depth = int(not folder.is_dir() and len(tops) == 1 and any(x.count("/") > 1 for x in paths))
    people: dict[str, list[str]] = {}
    for path in paths:
        if path.count("/") > depth:
            people.setdefault(path.split("/")[depth], []).append(path)
    if not people:
        raise SameIdError(
            f"{folder} has no subfolder with recordings or images (or features); it needs one for"
            " each person"
        )
    if loose := len(paths) - sum(map(len, people.values())):
        warn(f"{loose} files directly in {folder} belong to nobody's subfolder, and are left out")
    kind_of((path for files in people.values() for path in files), folder)
    return people


def training_folder(folder: Path) -> Protocol:
    """Everything in the folder, as the train group."""
    people = list_people(folder)
    return _protocol(
        folder, [(x, name, "train", "") for name, files in people.items() for x in files]
    )


def split_folder(folder: Path, train: bool = True) -> Protocol:
    """The folder's people, split by ``split_people``. Their subfolders are sessions."""
    rows = split_people(list_people(folder), lambda x: x.rpartition("/")[0], train, folder)
    return _protocol(folder, rows)


def split_people(
    people: dict[str, list[str]], session_of: Callable[[str], str], train: bool, source: Path
) -> list[Row]:
    """Split by person: half train (unless not wanted), a quarter dev, a quarter eval.

    With too few people for that, split by recording: a person's first ones train and enrol, and
    the rest probe. The split depends on the files' names alone.
    """
    testable = [name for name, files in people.items() if len(files) > 1]
    if len(testable) < 2:
        raise SameIdError(
            f"{source} needs at least 2 people with 2 files each; it has {len(testable)}"
        )
    size = min(len(testable) // 2, max(_LEAST_TESTED, len(people) // 4) if train else len(people))
    by_person = size >= _LEAST_TESTED and (not train or len(people) - 2 * size >= _LEAST_TESTED)
    rows: list[Row] = []
    if by_person:
        order = np.random.default_rng(0).permutation(len(testable))[: 2 * size if train else None]
        groups = {testable[person]: TESTED[turn % 2] for turn, person in enumerate(order)}
        for name, files in people.items():
            enrolled = _enrolled(files, session_of, min(_MOST_ENROLLED, max(1, len(files) // 3)))
            if name in groups:
                rows += [
                    (x, name, groups[name], "enroll" if x in enrolled else "probe") for x in files
                ]
            elif train:
                rows += [(x, name, "train", "") for x in files]
        return rows
    probes: list[Row] = []
    for name, files in people.items():
        enrolled = _enrolled(files, session_of, max(1, len(files) // 2 if len(files) > 3 else 1))
        rows += [(x, name, "train", "") for x in enrolled if train]
        others = [x for x in files if x not in enrolled]
        probes += [
            (x, name, TESTED[turn % 2], "probe") for turn, x in enumerate(others, len(probes))
        ]
        rows += [(x, name, group, "enroll") for group in TESTED for x in enrolled]
    return rows + probes


def _enrolled(files: list[str], session_of: Callable[[str], str], count: int) -> dict[str, None]:
    """The first files. Where a person has several sessions, they come from the first alone."""
    return dict.fromkeys([x for x in files[:count] if session_of(x) == session_of(files[0])])


def as_table(rows: list[Row]) -> pl.DataFrame:
    """A protocol's table, in the order of the groups."""
    rows = sorted(rows, key=lambda row: ("train", *TESTED).index(row[2]))
    return pl.DataFrame(rows, list(COLUMNS), orient="row").with_row_index(LINE, 2)


def _protocol(folder: Path, rows: list[Row]) -> Protocol:
    table = as_table(rows)
    sessions = table["path"].str.replace("/[^/]*$", "")
    if not all(map(str.endswith, sessions, table["identity"], strict=True)):  # person/sitting/file
        table = table.with_columns(session=sessions)
    return Protocol(table, folder, str(folder))
