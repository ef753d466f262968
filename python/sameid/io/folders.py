"""A folder with a subfolder for each person, as a protocol."""

import os
from collections.abc import Collection
from pathlib import Path

import numpy as np
import polars as pl

from sameid.core.errors import SameIdError, warn
from sameid.io.protocol import COLUMNS, TESTED, Protocol
from sameid.io.tables import LINE

AUDIO_SUFFIXES = frozenset(
    [
        ".aif",
        ".aifc",
        ".aiff",
        ".au",
        ".caf",
        ".flac",
        ".mp3",
        ".nist",
        ".oga",
        ".ogg",
        ".opus",
        ".rf64",
        ".snd",
        ".sph",
        ".voc",
        ".w64",
        ".wav",
        ".wave",
        ".aac",
        ".amr",
        ".m4a",
        ".mp4",
        ".webm",
        ".wma",
    ]
)  # libsndfile cannot read these, which must be said
_MOST_ENROLLED = 3
_LEAST_TESTED = 2  # people in dev, in eval and in train

Row = tuple[str, str, str, str]


def list_people(folder: Path, suffixes: Collection[str] = AUDIO_SUFFIXES) -> dict[str, list[str]]:
    """Each person's files at any depth, sorted, relative to the folder, hidden ones apart."""
    people: dict[str, list[str]] = {}
    seen = set()
    for place, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(place)
        folders[:] = sorted(
            x for x in folders if x[0] != "." and x != "__MACOSX" and real not in seen
        )
        seen.add(real)
        within = Path(place).relative_to(folder)
        files = [
            (within / x).as_posix()
            for x in sorted(names)
            if x[0] != "." and Path(x).suffix.lower() in suffixes
        ]
        if files and not within.parts:
            warn(
                f"{len(files)} files directly in {folder} belong to nobody's subfolder, and are"
                " left out"
            )
        elif files:
            people.setdefault(within.parts[0], []).extend(files)
    if not people:
        raise SameIdError(
            f"{folder} has no subfolder with recordings; it needs one for each person"
        )
    return people


def training_folder(folder: Path) -> Protocol:
    """Everything in the folder, as the train group."""
    people = list_people(folder)
    return _protocol(
        folder, [(x, name, "train", "") for name, files in people.items() for x in files]
    )


def split_folder(folder: Path, train: bool = True) -> Protocol:
    """Split by person: half train (unless not wanted), a quarter dev, a quarter eval.

    With too few people for that, split by recording: a person's first ones train and enrol, and
    the rest probe. The split depends on the files' names alone.
    """
    people = list_people(folder)
    testable = [name for name, files in people.items() if len(files) > 1]
    if len(testable) < 2:
        raise SameIdError(
            f"{folder} needs at least 2 people with 2 files each; it has {len(testable)}"
        )
    size = min(len(testable) // 2, max(_LEAST_TESTED, len(people) // 4) if train else len(people))
    by_person = size >= _LEAST_TESTED and (not train or len(people) - 2 * size >= _LEAST_TESTED)
    rows: list[Row] = []
    if by_person:
        order = np.random.default_rng(0).permutation(len(testable))[: 2 * size if train else None]
        groups = {testable[person]: TESTED[turn % 2] for turn, person in enumerate(order)}
        for name, files in people.items():
            enrolled = _enrolled(files, min(_MOST_ENROLLED, max(1, len(files) // 3)))
            if name in groups:
                rows += [
                    (x, name, groups[name], "enroll" if x in enrolled else "probe") for x in files
                ]
            elif train:
                rows += [(x, name, "train", "") for x in files]
        return _protocol(folder, rows)
    probes: list[Row] = []
    for name, files in people.items():
        enrolled = _enrolled(files, max(1, len(files) // 2 if len(files) > 3 else 1))
        rows += [(x, name, "train", "") for x in enrolled if train]
        others = [x for x in files if x not in enrolled]
        probes += [
            (x, name, TESTED[turn % 2], "probe") for turn, x in enumerate(others, len(probes))
        ]
        rows += [(x, name, group, "enroll") for group in TESTED for x in enrolled]
    return _protocol(folder, rows + probes)


def _enrolled(files: list[str], count: int) -> dict[str, None]:
    """The first files. Where a person has several subfolders, they come from the first alone."""
    first = Path(files[0]).parent
    return dict.fromkeys([x for x in files[:count] if Path(x).parent == first])


def _protocol(folder: Path, rows: list[Row]) -> Protocol:
    rows = sorted(rows, key=lambda row: ("train", *TESTED).index(row[2]))
    table = pl.DataFrame(rows, list(COLUMNS), orient="row").with_row_index(LINE, 2)
    sessions = table["path"].str.replace("/[^/]*$", "")
    if (sessions != table["identity"]).any():  # person/sitting/file
        table = table.with_columns(session=sessions)
    return Protocol(table, folder, str(folder))
