"""Protocols: which samples train, enrol and probe."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from sameid.core.errors import SameIdError, near
from sameid.io.eyes import with_eyes
from sameid.io.feature_files import holds_features
from sameid.io.files import PathLike
from sameid.io.media import file_of, kind_of, root_beside
from sameid.io.tables import LINE, column_name, read_table, write_table

COLUMNS = "path", "identity", "group", "role"
TESTED = "dev", "eval"
MODES = {"face": "face", "voice": "speech"}
"""The columns of a bimodal protocol, and the kind of data in each."""
NAME = "#name"
"""The added column that says which model or probe a row belongs to."""
_SAMPLE = "#sample"  # a row's name, where that is not its path
_SPELLINGS = {
    "group": {"training": "train", "world": "train", "development": "dev", "evaluation": "eval"},
    "role": {"enrol": "enroll", "enrolment": "enroll", "enrollment": "enroll"},
}


@dataclass(frozen=True)
class Protocol:
    """A ``table`` of text with ``COLUMNS``, metadata and ``LINE``; paths start at ``root``.

    ``trials`` (``group``, ``model``, ``probe`` and metadata) limits the comparisons of the groups
    that it names. In a pair list it has ``fold``, eval rows have no role, and ``cross_trains``
    lets each fold train on the people of the others. ``label`` names a column to predict, and then
    no row has a role. ``password`` names one that a true claim must match too.
    """

    table: pl.DataFrame
    root: Path
    source: str
    trials: pl.DataFrame | None = None
    cross_trains: bool = False
    label: str | None = None
    password: str | None = None

    @property
    def kind(self) -> str:
        """``speech``, ``face`` or ``features``: by the files' names, or else the first's bytes."""
        if kind := kind_of(self.table["path"], self.source):
            return kind
        files = map(file_of, self.files(self.table["path"].head(1)))
        return "features" if any(map(holds_features, files)) else "speech"

    @property
    def sample_names(self) -> str:
        """The column that names each row's sample in scores and trials."""
        return _SAMPLE if _SAMPLE in self.table.columns else "path"

    @property
    def bimodal(self) -> bool:
        """Whether each row has a face and a voice in place of a path."""
        return _SAMPLE in self.table.columns and set(MODES) <= set(self.table.columns)

    @property
    def folded(self) -> bool:
        """Whether it is a pair list in folds."""
        return self.trials is not None and self.trials.schema.get("fold") == pl.Int64

    @property
    def metadata(self) -> list[str]:
        """The names of the other columns."""
        own = *COLUMNS, LINE, _SAMPLE, "template"
        return [name for name in self.table.columns if name not in own]

    @property
    def tested(self) -> list[str]:
        """Those of dev and eval that it has."""
        return [group for group in TESTED if len(self.rows(group))]

    @property
    def closed_set(self) -> bool:
        """Whether anyone is in two groups."""
        return len(self._in_two_groups()) > 0

    @property
    def summary(self) -> str:
        """How many samples and people each group has."""
        if self.trials is not None and self.folded:
            return (
                f"{len(self.trials)} pairs in {self.trials['fold'].n_unique()} folds, from"
                f" {len(self.table)} samples of {self.table['identity'].n_unique()} people"
            )
        groups = {group: self.rows(group) for group in ("train", *self.tested)}
        return "; ".join(
            f"{group}: {len(rows)} samples of {rows['identity'].n_unique()} people"
            for group, rows in groups.items()
        )

    def rows(self, group: str, role: str | None = None) -> pl.DataFrame:
        """The rows of a group, or of one role in it."""
        return self.table.filter(group=group, **{"role": role} if role else {})

    def named(self, group: str, role: str) -> pl.DataFrame:
        """Those rows with ``NAME``: the template, or else a model's person or a probe's path."""
        names = ["template", *(["identity"] if role == "enroll" else [_SAMPLE, "path"])]
        given = [pl.col(x).replace("", None) for x in names if x in self.table.columns]
        return self.rows(group, role).with_columns(pl.coalesce(given).alias(NAME))

    def listed(self, group: str) -> pl.DataFrame | None:
        """A group's trials, or None if every probe meets every model."""
        trials = None if self.trials is None else self.trials.filter(group=group)
        return trials if trials is not None and len(trials) else None

    def with_trials(self, trials: pl.DataFrame, source: PathLike) -> Protocol:
        """With only these comparisons. Each goes to the group that has its model and its probe."""
        parts = []
        for group in self.tested:
            models, probes = (self.named(group, x)[NAME].implode() for x in ("enroll", "probe"))
            own = trials.filter(group=group) if "group" in trials.columns else trials
            own = own.filter(pl.col("model").is_in(models), pl.col("probe").is_in(probes))
            parts.append(own.with_columns(group=pl.lit(group)))
        found = pl.concat(parts or [trials.clear()]).drop(LINE)
        if len(lost := trials.join(found, ["model", "probe"], how="anti", maintain_order="left")):
            raise SameIdError(
                f"{source}, line {lost[LINE][0]}: no group of {self.source} both enrols"
                f" {lost['model'][0]!r} and probes with {lost['probe'][0]!r}"
            )
        key = ["group", "model", "probe"]
        return replace(self, trials=found.unique(key, keep="first", maintain_order=True))

    def reading(self, files: pl.Expr) -> Protocol:
        """With other files behind its rows, which keep their names; rows without one go."""
        table = self.table.with_columns(pl.col(self.sample_names).alias(_SAMPLE), path=files)
        return replace(self, table=table.filter(pl.col("path") != ""))

    def mode(self, name: str) -> Protocol:
        """The ``face`` or the ``voice`` side of a bimodal protocol."""
        side = self.reading(pl.col(name))
        return replace(side, table=side.table.drop(*MODES), source=f"{self.source} ({name})")

    def column(self, name: str, option: str) -> str:
        """The metadata column that an option names."""
        if column_name(name) not in self.metadata:
            raise SameIdError(
                f"{option}: {self.source} has no column {name!r}{near(name, self.metadata)}"
            )
        return column_name(name)

    def where(self, condition: pl.Expr) -> Protocol:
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
        listed = [group for group in self.tested if self.listed(group) is not None]
        probed = (pl.col("role") == "probe").any().over("path") & ~pl.col("group").is_in(listed)
        self.check_repeats()
        if self.folded:
            return
        self._refuse_repeats(
            probed & (pl.col("role").n_unique().over("path", "group") > 1), "both enrols and probes"
        )
        for group in listed:
            self._refuse_self_comparison(group)
        if not len(self.rows("train")):
            raise SameIdError(
                f"{self.source} has no train group; add one, or pass --background DATA"
            )
        if not self.tested:
            raise SameIdError(
                f"{self.source} has no dev or eval group, so there is nothing to test"
            )
        if self.label is not None:
            self._check_classes(self.label)
        for group in self.tested if self.label is None else ():
            for role in "enroll", "probe":
                named = self.named(group, role)
                if len(mixed := named.filter(pl.col("identity").n_unique().over(NAME) > 1)):
                    raise SameIdError(
                        f"{self.source}, line {mixed[LINE][0]}: {mixed[NAME][0]!r} is the name of"
                        " samples of several people"
                    )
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

    def check_repeats(self) -> None:
        """Refuse a file that is listed twice in one part, or under two people."""
        self._refuse_repeats(pl.col("identity").n_unique().over("path") > 1, "has two identities")
        key = [x for x in ("path", "group", "role", "template", _SAMPLE) if x in self.table.columns]
        self._refuse_repeats(pl.len().over(key) > 1, "is listed twice")

    def _check_classes(self, column: str) -> None:
        trained = (pl.col("group") == "train").sum().over(column)
        if len(wrong := self.table.filter(trained < 2)):
            name = wrong[column][0]
            count = len(self.rows("train").filter(pl.col(column) == name))
            raise SameIdError(
                f"{self.source}, line {wrong[LINE][0]}: the {column} {name!r} has"
                f" {'one' if count else 'no'} training sample, and needs at least 2; add some, or"
                " leave that class out"
            )

    def _in_two_groups(self) -> pl.DataFrame:
        firsts = self.table.unique(["identity", "group"], keep="first", maintain_order=True)
        return firsts.filter(pl.len().over("identity") > 1).sort("identity", LINE)

    def _refuse_self_comparison(self, group: str) -> None:
        """With listed trials a file may both enrol and probe, but not in one trial."""
        assert self.trials is not None
        models = self.named(group, "enroll").select("path", model=NAME)
        shared = models.join(self.named(group, "probe").select("path", probe=NAME), "path")
        if len(wrong := shared.join(self.trials.filter(group=group), ["model", "probe"])):
            raise SameIdError(f"{self.source}: a trial compares {min(wrong['path'])} with itself")

    def _refuse_repeats(self, condition: pl.Expr, fault: str) -> None:
        if len(wrong := self.table.filter(condition)):
            lines = wrong.filter(path=wrong["path"][0])[LINE].head(2)
            raise SameIdError(
                f"{self.source}, lines {lines[0]} and {lines[1]}: {wrong['path'][0]} {fault}"
            )


def read_protocol(
    path: PathLike, required: Iterable[str] = COLUMNS, root: Path | None = None
) -> Protocol:
    """A CSV file with the columns path, identity, group and role, then any metadata.

    Rows are ``train`` where the group is not required and not there, and likewise ``probe``. The
    columns face and voice may stand in for path. Paths start at ``root``, by default the file's
    own folder.
    """
    table = with_eyes(_read_rows(path, list(required)), path)
    for name, value in ("group", "train"), ("role", "probe"):
        given = pl.col(name) if name in table.columns else pl.lit(value)
        table = table.with_columns(given.str.to_lowercase().replace(_SPELLINGS[name]).alias(name))
    person = pl.col("identity").str.normalize()  # an accent has two encodings, and a space many
    table = table.with_columns(person.first().over(person.str.replace_all(r"\s", " ")))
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
    return Protocol(table, root or root_beside(Path(path), table["path"][0]), str(path))


def _read_rows(path: PathLike, required: list[str]) -> pl.DataFrame:
    try:
        return read_table(path, required)
    except SameIdError as error:
        if "has no column 'path'" not in str(error):
            raise
        try:
            table = read_table(path, [*MODES, *required[1:]])
        except SameIdError as other:
            raise (error if "has no column" in str(other) else other) from None
    files = (pl.col(mode).replace("", None) for mode in MODES)
    name = pl.concat_str(files, separator=" + ", ignore_nulls=True)
    return table.with_columns(name.alias("path"), name.alias(_SAMPLE))


def sessions_of(rows: pl.DataFrame) -> pl.Series | None:
    """The session column of a protocol's rows, if it has one."""
    return rows.get_column("session", default=None)
