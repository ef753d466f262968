"""Bob's protocols: a folder of CSV files, or of the older lists."""

from pathlib import Path

import polars as pl

from sameid.core.errors import SameIdError, warn
from sameid.io.cells import SPACES, split_cells
from sameid.io.eyes import with_eyes
from sameid.io.media import kind_of_file, list_media
from sameid.io.protocol import TESTED, Protocol
from sameid.io.tables import LINE, read_table
from sameid.io.text import read_bytes

_FILES = {
    "train": ["for_background_model.csv", "../norm/train_world.lst"],
    "enroll": ["for_enrolling.csv", "for_models.lst"],
    "probe": ["for_probing.csv", "for_probes.lst", "for_scores.lst"],
}
_LISTS = {
    "train_world.lst": ["path", "identity"],
    "for_models.lst": ["path", "template", "identity"],
    "for_probes.lst": ["path", "identity"],
    "for_scores.lst": ["path", "#model", "#claimed", "identity"],
}


def is_bob_protocol(folder: Path) -> bool:
    """Whether a folder has Bob's enrolment file for dev or eval."""
    return any(_find(folder, group, "enroll") for group in TESTED)


def read_bob_protocol(folder: Path, root: Path | None = None, keyed: bool = False) -> Protocol:
    """Paths start at ``root``, by default the folder. Unless ``keyed``, they gain their endings.

    The cohort files are not read: a system takes its cohort from the train group.
    """
    parts, trials = [], []
    for group, role in [("train", "train"), *((g, r) for g in TESTED for r in ("enroll", "probe"))]:
        if (path := _find(folder, group, role)) is None:
            continue
        part = _read(path).with_columns(group=pl.lit(group), role=pl.lit(role * (role != "train")))
        if "#model" in part.columns:
            trials.append(part.select("group", model="#model", probe="path", **{LINE: LINE}))
            part = part.drop("#model", "#claimed").unique(["path", "identity"], maintain_order=True)
        elif path.name == "for_probes.lst" and path.with_name("for_scores.lst").exists():
            warn(f"{path} asks for all comparisons, so for_scores.lst beside it is not used")
        elif role == "probe" and (matching := path.with_name("for_matching.csv")).exists():
            sides = {"model": "enroll_template_id", "probe": "probe_template_id"}
            listed = read_table(matching, list(sides.values()))
            trials.append(listed.select(group=pl.lit(group), **sides, **{LINE: LINE}))
        parts.append(part)
    table = pl.concat(parts, how="diagonal_relaxed").fill_null("")
    table = table.with_columns(pl.col("identity").str.normalize())  # an accent has two encodings
    protocol = Protocol(table, root or folder, str(folder))
    if trials:
        protocol = protocol.with_trials(pl.concat(trials, how="vertical_relaxed"), folder)
    return protocol if keyed else _with_endings(protocol)


def _find(folder: Path, group: str, role: str) -> Path | None:
    paths = (folder / (x[3:] if x[0] == "." else f"{group}/{x}") for x in _FILES[role])
    return next((path for path in paths if path.is_file()), None)


def _read(path: Path) -> pl.DataFrame:
    if path.suffix == ".csv":
        table = with_eyes(read_table(path, ["path", "subject_id"]), path)
        table = table.drop("identity", "template", strict=False)
        table = table.rename({"subject_id": "identity", "template_id": "template"}, strict=False)
        needed = ["path", "identity"]
    else:
        needed = _LISTS[path.name]
        table = split_cells(read_bytes(path), SPACES, len(needed), 1, path)
        table.columns = [*needed, LINE]
        if path.name == "for_probes.lst":  # Bob's own example repeats lines
            table = table.unique(needed, keep="first", maintain_order=True)
    if len(wrong := table.filter(pl.any_horizontal(pl.col(needed).fill_null("") == ""))):
        names = ", ".join(name.lstrip("#") for name in needed)
        raise SameIdError(f"{path}, line {wrong[LINE][0]}: each row needs {names}")
    return table


def _with_endings(protocol: Protocol) -> Protocol:
    bare = [path for path in protocol.table["path"] if not kind_of_file(path)]
    found: dict[str, list[str]] = {}
    for name in list_media(protocol.root) if bare else ():
        found.setdefault(name.rpartition(".")[0], []).append(name)
    if bare and not any(path in found for path in bare):
        raise SameIdError(
            f"{protocol.source}: {protocol.root} has no audio or image file {bare[0]}.*; give the"
            " files' folder with --root"
        )
    if several := [found[path] for path in bare if len(found.get(path, ())) > 1]:
        raise SameIdError(f"{protocol.root} has both {' and '.join(several[0][:2])}; keep one")
    whole = {path: found[path][0] for path in bare if path in found}
    return protocol.reading(pl.col("path").replace(whole))
