"""Pair lists in folds, in the layout of Labeled Faces in the Wild."""

import re
from pathlib import Path

import polars as pl

from sameid.core.errors import SameIdError
from sameid.io.cells import SPACES, split_line
from sameid.io.media import list_media
from sameid.io.protocol import Protocol
from sameid.io.tables import LINE, SEPARATORS
from sameid.io.text import read_text

_NUMBERED = re.compile(r"(?:.*/)?([^/]+)_(\d{1,9})\.\w+")


def is_pair_list(path: Path) -> bool:
    """Whether a file begins with two whole numbers: the folds, and the pairs of each kind."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        first = stream.read(200).decode("utf-8-sig", "replace").strip().splitlines()[:1]
    cells = _cells("".join(first))
    return len(cells) == 2 and all(map(_is_number, cells))


def read_pairs(path: Path, root: Path | None = None) -> Protocol:
    """Every ``Name_0001`` file under ``root``: eval if a pair names its person, else train.

    By default the files are in the list's own folder, or else in the only zip there.
    """
    lines = [(n, x) for n, line in enumerate(read_text(path).split("\n"), 1) if (x := _cells(line))]
    folds, half = map(int, lines.pop(0)[1])
    if folds < 2 or not half or len(lines) != folds * 2 * half:
        raise SameIdError(
            f"{path} announces {folds} folds of 2 x {half} pairs and has {len(lines)} pairs; it"
            " needs 2 folds or more, all complete"
        )
    root, files = _numbered_files(path, root)
    trials, tested = [], set()
    for number, (line, cells) in enumerate(lines):
        sides = [cells[0], cells[1], cells[0], cells[2]] if len(cells) == 3 else cells
        if len(sides) != 4 or not all(map(_is_number, sides[1::2])):
            raise SameIdError(f"{path}, line {line}: a pair is 'name i j' or 'name i other j'")
        keys = [(sides[at], int(sides[at + 1])) for at in (0, 2)]
        for name, index in keys:
            if (name, index) not in files:
                raise SameIdError(f"{path}, line {line}: {root} has no file {name}_{index:04}")
            tested.add(name)
        trials.append(("eval", files[keys[0]], files[keys[1]], number // (2 * half) + 1))
    rows = [(x, name, "eval" if name in tested else "train", "") for (name, _), x in files.items()]
    table = pl.DataFrame(rows, ["path", "identity", "group", "role"], orient="row")
    listed = pl.DataFrame(trials, ["group", "model", "probe", "fold"], orient="row")
    return Protocol(table.with_row_index(LINE, 1), root, str(path), listed, cross_trains=True)


def _numbered_files(path: Path, root: Path | None) -> tuple[Path, dict[tuple[str, int], str]]:
    archives = list(path.parent.glob("*.zip"))
    for place in [root] if root else [path.parent, *archives * (len(archives) == 1)]:
        files: dict[tuple[str, int], str] = {}
        for match in filter(None, map(_NUMBERED.fullmatch, list_media(place))):
            if (first := files.setdefault((match[1], int(match[2])), match[0])) != match[0]:
                raise SameIdError(f"{place} has both {first} and {match[0]}; choose with --root")
        if files:
            return place, files
    raise SameIdError(
        f"{path}: no files named like Name_0001.jpg are in {root or path.parent}; give their folder"
        " or zip with --root"
    )


def _cells(line: str) -> list[str]:
    separator = next((mark for mark in SEPARATORS if mark in line.strip()), SPACES)
    return [cell for cell in split_line(line, separator) if cell]


def _is_number(cell: str) -> bool:
    return cell.isdecimal() and len(cell) < 10
