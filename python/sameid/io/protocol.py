"""Protocols: which samples train, enrol and probe."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from sameid.core.errors import SameIdError, near
from sameid.io.files import PathLike
from sameid.io.tables import LINE, column_name, read_table, write_table

COLUMNS = "path", "identity", "group", "role"
TESTED = "dev", "eval"
MODES = {"face": "face", "voice": "speech"}
"""The columns of a bimodal protocol, and the kind of data in each."""
_SPELLINGS = {
    "group": {"training": "train", "world": "train", "development": "dev", "evaluation": "eval"},
    "role": {"enrol": "enroll", "enrolment": "enroll", "enrollment": "enroll"},
}


@dataclass(frozen=True)
class Protocol:
    """A ``table`` of text with ``COLUMNS``, metadata and ``LINE``; paths start at ``root``."""

    table: pl.DataFrame
    root: Path
    source: str

    @property
    def metadata(self) -> list[str]:
        """The names of the other columns."""
        return [name for name in self.table.columns if name not in (*COLUMNS, LINE)]

    @property
    def tested(self) -> list[str]:
        """Those of dev and eval that it has."""
        return [group for group in TESTED if len(self.rows(group))]

    @property
    def closed_set(self) -> bool:
        """Whether anyone is in two groups."""
        return len(self._in_two_groups()) > 0

    def rows(self, group: str, role: str | None = None) -> pl.DataFrame:
        """The rows of a group, or of one role in it."""
        return self.table.filter(group=group, **{"role": role} if role else {})

    def column(self, name: str, option: str) -> str:
        """The metadata column that an option names."""
        if column_name(name) not in self.metadata:
            raise SameIdError(
                f"{option}: {self.source} has no column {name!r}{near(name, self.metadata)}"
            )
        return column_name(name)

    def where(self, condition: pl.Expr) -> "Protocol":
        """With only the rows that meet a condition."""
        return replace(self, table=self.table.filter(condition))

    def files(self, paths: Iterable[str]) -> list[Path]:
        """Where these entries of the ``path`` column point."""
        return [self.root / path.replace("\\", "/") for path in paths]

    def write(self, path: Path) -> None:
        """Save as CSV, with paths that hold from anywhere."""
        files = [str(file.absolute()) for file in self.files(self.table["path"])]
        table = self.table.drop(LINE).with_columns(path=pl.Series(files))
        write_table(table, path, overwrite=True)

    def check(self, allow_overlap: bool = False) -> None:
        """Refuse a protocol that cannot be run, or whose figures would flatter."""
        if len(shared := self._in_two_groups()) and not allow_overlap:
            first, second = shared.head(2).iter_rows(named=True)
            others = shared["identity"].n_unique() - 1
            raise SameIdError(
                f"{self.source}: {first['identity']!r} is in {first['group']} (line {first[LINE]})"
                f" and in {second['group']} (line"
                f" {second[LINE]}){f', and {others} more are in two groups' * bool(others)}. Keep"
                " each person in one group, or pass --allow-overlap for closed-set figures"
            )
        probed = (pl.col("role") == "probe").any().over("path")
        self._refuse_repeats(pl.col("identity").n_unique().over("path") > 1, "has two identities")
        self._refuse_repeats(pl.len().over("path", "group", "role") > 1, "is listed twice")
        self._refuse_repeats(
            probed & (pl.col("role").n_unique().over("path", "group") > 1), "both enrols and probes"
        )
        if not len(self.rows("train")):
            raise SameIdError(
                f"{self.source} has no train group; add one, or pass --background DATA"
            )
        if not self.tested:
            raise SameIdError(
                f"{self.source} has no dev or eval group, so there is nothing to test"
            )
        for group in self.tested:
            enrolled, probed_people = (
                set(self.rows(group, x)["identity"]) for x in ("enroll", "probe")
            )
            for role, people in ("enroll", enrolled), ("probe", probed_people):
                if not people:
                    raise SameIdError(
                        f"{self.source}: {group} has no usable row with the role {role}"
                    )
            if not enrolled & probed_people:
                raise SameIdError(f"{self.source}: no probe of {group} is of an enrolled person")
            if len(enrolled | probed_people) < 2:
                raise SameIdError(
                    f"{self.source}: {group} has one person, so no trial is an impostor's"
                )

    def _in_two_groups(self) -> pl.DataFrame:
        firsts = self.table.unique(["identity", "group"], keep="first", maintain_order=True)
        return firsts.filter(pl.len().over("identity") > 1).sort("identity", LINE)

    def _refuse_repeats(self, condition: pl.Expr, fault: str) -> None:
        if len(wrong := self.table.filter(condition)):
            lines = wrong.filter(path=wrong["path"][0])[LINE].head(2)
            raise SameIdError(
                f"{self.source}, lines {lines[0]} and {lines[1]}: {wrong['path'][0]} {fault}"
            )


def read_protocol(path: PathLike, required: Iterable[str] = COLUMNS) -> Protocol:
    """A CSV file with the columns path, identity, group and role, then any metadata.

    Rows are ``train`` where the group is not required and not there.
    """
    table = read_table(path, list(required))
    for name, value in ("group", "train"), ("role", ""):
        given = pl.col(name) if name in table.columns else pl.lit(value)
        table = table.with_columns(given.str.to_lowercase().replace(_SPELLINGS[name]).alias(name))
    table = table.with_columns(pl.col("identity").str.normalize())  # an accent has two encodings
    trains = pl.col("group") == "train"
    table = table.with_columns(role=pl.when(trains).then(pl.lit("")).otherwise("role"))
    for name, sound, wanted in (
        ("path", pl.col("path") != "", "a file's name"),
        ("identity", pl.col("identity") != "", "the person's label"),
        ("group", pl.col("group").is_in(["train", *TESTED]), "train, dev or eval"),
        ("role", trains | pl.col("role").is_in(["enroll", "probe"]), "enroll or probe"),
    ):
        if len(wrong := table.filter(~sound)):
            found = repr(wrong[name][0]) if wrong[name][0] else "empty"
            raise SameIdError(
                f"{path}, line {wrong[LINE][0]}: the {name} is {found}; it must be {wanted}"
            )
    if not len(table):
        raise SameIdError(f"{path} has a header but no rows")
    return Protocol(table, Path(path).parent, str(path))
