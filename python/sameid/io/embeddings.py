"""Files of embeddings: NumPy, HDF5, CSV, Parquet, and Kaldi's ark and scp."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from sameid.core.arrays import Array, as_matrix
from sameid.core.errors import SameIdError, near
from sameid.io import kaldi
from sameid.io.arrays import read_arrays
from sameid.io.cells import LINE, SPACES, split_cells, split_line, to_numbers
from sameid.io.files import PathLike
from sameid.io.tables import SEPARATORS, TITLE_LINES, column_name, is_parquet, read_parquet
from sameid.io.text import read_text

# What the keys, and the vectors, are taken to be called where a file has several candidates.
_KEY_NAMES = (
    "key",
    "path",
    "file",
    "filename",
    "utterance",
    "utt",
    "utt_id",
    "segment",
    "id",
    "name",
)
_VECTOR_NAMES = "embedding", "vector", "xvector", "ivector", "feature", "x", "data"
_MOST_LISTED = 20


@dataclass(frozen=True)
class Embeddings:
    """``(N, D)`` vectors, with a key each unless the file has none."""

    vectors: Array
    keys: pl.Series | None
    source: str

    def __post_init__(self) -> None:
        if self.keys is not None and (self.keys.has_nulls() or not self.keys.is_unique().all()):
            key = self.keys.filter(self.keys.is_duplicated() | self.keys.is_null())[0]
            fault = (
                "a vector has no key" if key is None else f"the key {key!r} stands more than once"
            )
            raise SameIdError(f"{self.source}: {fault}")

    @classmethod
    def joined(cls, parts: Sequence[Embeddings]) -> Embeddings:
        """The vectors of several files as one."""
        for part in parts[1:]:
            if (
                part.keys is None
                or parts[0].keys is None
                or part.vectors.shape[1] != parts[0].vectors.shape[1]
            ):
                raise SameIdError(
                    f"{parts[0].source} and {part.source} must both have keys, and vectors of one"
                    " size"
                )
        if len(parts) == 1:
            return parts[0]
        keys = pl.concat([part.keys for part in parts if part.keys is not None])
        return cls(
            np.vstack([x.vectors for x in parts]), keys, " and ".join(x.source for x in parts)
        )

    def keyed_by(self, names: pl.Series, source: str) -> Embeddings:
        """Vectors without keys take those of a list, row by row."""
        if self.keys is not None:
            return self
        if len(names) != len(self.vectors):
            raise SameIdError(
                f"{self.source} has no keys, so its {len(self.vectors)} rows must match the"
                f" {len(names)} of {source}"
            )
        firsts = names.is_first_distinct()
        return replace(self, vectors=self.vectors[firsts.to_numpy()], keys=names.filter(firsts))

    def find(
        self, names: pl.Series, lines: pl.Series | None = None, source: str = ""
    ) -> tuple[Array, dict[int, str]]:
        """The sound vectors of these keys, and by position why the others have none.

        ``lines`` says where in ``source`` each name stands. Without keys, names are row numbers.
        """
        numbers = pl.int_range(len(self.vectors), eager=True)
        keys = numbers.cast(pl.String) if self.keys is None else self.keys
        rows = names.replace_strict(keys, numbers, default=-1).to_numpy()
        vectors = self.vectors[rows]
        sound = (rows >= 0) & np.isfinite(vectors).all(1) & vectors.any(1)
        reasons = {}
        for count, position in enumerate(np.flatnonzero(~sound).tolist()):
            name, fault = names[position], "is all zeros, or holds NaN or infinity"
            if rows[position] < 0:
                hint = near(name, keys) if not count else ""
                hint = hint or ("" if count else f"; its keys are like {keys[0]!r}")
                fault = f"is not a key of {self.source}{hint}"
            place = "" if lines is None else f"{source}, line {lines[position]}: "
            reasons[position] = f"{place}{name!r} {fault}"
        return vectors if sound.all() else vectors[sound], reasons


def is_embeddings(path: Path) -> bool:
    """Whether this is a file of vectors, rather than a folder or a list with identities."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return not path.is_dir()
    top = read_text(path).split("\n", TITLE_LINES)[:TITLE_LINES]
    return not any(re.search(r"(?i)\bidentity\b", line) for line in top)


def read_embeddings(path: PathLike) -> Embeddings:
    """Read a file by its name's ending; see docs/formats.md for the layouts."""
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    keys: pl.Series | None
    if suffix in (".ark", ".scp"):
        keys, vectors = _stacked(
            (kaldi.read_ark if suffix == ".ark" else kaldi.read_scp)(path), path
        )
    elif suffix in (".npy", ".npz", ".h5", ".hdf5", ".hdf"):
        keys, vectors = _from_arrays(read_arrays(path), path)
    elif is_parquet(path):
        keys, vectors = _from_parquet(path)
    elif suffix in (".csv", ".tsv", ".txt"):
        text = read_text(path)
        in_kaldis_form = re.match(r"\s*\S+\s+\[\s", text)
        keys, vectors = (
            _stacked(kaldi.read_ark(path), path) if in_kaldis_form else _from_text(text, path)
        )
    else:
        raise SameIdError(
            f"{path}: embeddings must be in a .npz, .npy, .h5, .csv, .parquet, .ark or .scp file"
        )
    if not len(vectors):
        raise SameIdError(f"{path} holds no vectors")
    return Embeddings(as_matrix(vectors, str(path)), keys, str(path))


def _stacked(entries: Iterable[tuple[str, Array]], path: PathLike) -> tuple[pl.Series, Array]:
    keys: list[str] = []
    vectors: list[Array] = []
    for key, values in entries:
        if values.ndim not in (1, 2) or not 0 < values.size == max(values.shape):
            raise SameIdError(
                f"{path}: {key!r} has the shape {values.shape}; an embedding is one vector"
            )
        if vectors and values.size != vectors[0].size:
            raise SameIdError(
                f"{path}: {key!r} has {values.size} dimensions, but {keys[0]!r} has"
                f" {vectors[0].size}"
            )
        keys.append(key)
        vectors.append(values.ravel())
    return pl.Series(keys, dtype=pl.String), np.array(vectors)


def _the_one(names: Sequence[str], usual: Sequence[str], what: str, path: PathLike) -> str:
    """The only name, or else the first that is usual for ``what``."""
    by_stem = {column_name(name.rsplit("/")[-1]).removesuffix("s"): name for name in names}
    chosen = (
        names[0] if len(names) == 1 else next((by_stem[x] for x in usual if x in by_stem), None)
    )
    if chosen is None:
        raise SameIdError(
            f"{path}: which of {', '.join(names[:9])} holds the {what}? Name it {usual[0]!r}"
        )
    return chosen


def _from_arrays(arrays: Mapping[str, Array], path: PathLike) -> tuple[pl.Series | None, Array]:
    """A matrix and perhaps its keys, or one array for each key."""
    matrices = [
        name for name, x in arrays.items() if x.ndim == 2 and len(x) > 1 and x.dtype.kind in "fiu"
    ]
    if not matrices or len(matrices) > _MOST_LISTED:
        return _stacked(arrays.items(), path)
    vectors = arrays[_the_one(matrices, _VECTOR_NAMES, "vectors", path)]
    lists = [name for name, x in arrays.items() if x.ndim == 1 and x.dtype.kind in "OSUiu"]
    texts = [name for name in lists if arrays[name].dtype.kind in "OSU"]
    candidates = texts or [x for x in lists if column_name(x).removesuffix("s") in _KEY_NAMES]
    if not candidates:
        return None, vectors
    keys = arrays[name := _the_one(candidates, _KEY_NAMES, "keys", path)]
    if len(keys) != len(vectors):
        raise SameIdError(f"{path}: {name} has {len(keys)} keys for {len(vectors)} vectors")
    keys = np.strings.decode(keys, errors="replace") if keys.dtype.kind == "S" else keys
    return pl.Series(keys.astype(str).tolist(), dtype=pl.String), vectors


def _from_parquet(path: PathLike) -> tuple[pl.Series | None, Array]:
    table = read_parquet(path)
    if nested := [
        name for name, kind in table.schema.items() if isinstance(kind, pl.List | pl.Array)
    ]:
        column = table[_the_one(nested, _VECTOR_NAMES, "vectors", path)]
        lists = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
        lengths = lists.list.len().fill_null(0)
        if table.is_empty() or (uneven := (lengths != lengths[0]) | (lengths == 0)).any():
            row = 0 if table.is_empty() else uneven.arg_true()[0]
            raise SameIdError(f"{path}: the vector in row {row} is missing, or of another length")
        vectors, features = lists.explode().to_numpy().reshape(len(table), -1), nested
    else:
        features = _numbered(table.columns) or [
            x for x, kind in table.schema.items() if kind.is_float()
        ]
        vectors = table.select(features).to_numpy(order="c")
    others = [name for name in table.columns if name not in features]
    keys = table[_the_one(others, _KEY_NAMES, "keys", path)].cast(pl.String) if others else None
    return keys, vectors


def _numbered(headings: Sequence[str]) -> list[str]:
    """The largest family of headings such as e0, e1, e2, ..., in order: those of the features."""
    families = defaultdict(list)
    for name in headings:
        if found := re.fullmatch(r"(.*?)([0-9]{1,9})", name):
            families[found[1].lower()].append((int(found[2]), name))
    family = max(families.values(), key=len, default=[])
    return [name for _, name in sorted(family)] if len(family) > 1 else []


def _from_text(text: str, path: PathLike) -> tuple[pl.Series | None, Array]:
    """A row for each vector; a header and keys are optional."""
    top = text.split("\n", TITLE_LINES + 1)[:TITLE_LINES]

    def numbers_in(line: str, separator: str) -> int:
        cells = pl.Series(split_line(line, separator), dtype=pl.String).str.replace(",", ".")
        return cells.cast(pl.Float64, strict=False).count()

    # A comma comes last, since it may be a decimal one.
    last = max(top, key=len)
    separator = next((x for x in SEPARATORS + SPACES if numbers_in(last, x) > 1), None)
    last = (
        last if separator else next((x for x in reversed(top) if x.strip(SEPARATORS + SPACES)), "")
    )
    separator = separator or next((x for x in SEPARATORS + SPACES if numbers_in(last, x) > 1), ",")
    width = len(split_line(last, separator))
    first = next(
        (n for n, x in enumerate(top) if sum(map(bool, split_line(x, separator))) > width / 2), 0
    )
    body = text.split("\n", first)[-1].encode()
    table = split_cells(body, separator, max(width, 1), first + 1, path)
    if table.is_empty():
        return None, np.empty((0, 1))

    columns, head = table.columns[:-1], [cell or "" for cell in table.row(0)[:-1]]
    counted = [x for x in head if x.isdecimal()]
    counts_up = len(counted) > 1 and counted == [
        str(n) for n in range(int(counted[0]), int(counted[0]) + len(counted))
    ]
    has_header = to_numbers(pl.Series(head)).count() < len(head) / 2 or (
        counts_up and len(counted) > len(head) / 2
    )
    table = table.slice(int(has_header))
    numbers = {name: to_numbers(table[name]) for name in columns}
    headings = dict(zip(head if has_header else columns, columns, strict=True))
    if has_header and len(headings) < len(columns):
        raise SameIdError(f"{path}, line {first + 1}: two columns have the same heading")
    if not (features := _numbered(head) if has_header else []):
        features = [x for x, name in headings.items() if numbers[name].count() > len(table) / 2]
        # Whole numbers in front of fractions are keys, as is a column that is named so.
        whole = [table[headings[x]].str.contains(r"^\d+$").all() for x in features]
        counting = bool(whole) and whole[0] and table[headings[features[0]]].is_unique().all()
        if features and (column_name(features[0]) in _KEY_NAMES or (counting and not all(whole))):
            features = features[1:]
    for name in (headings[x] for x in features):
        if numbers[name].has_nulls():
            row = table.filter(numbers[name].is_null()).row(0, named=True)
            raise SameIdError(
                f"{path}, line {row[LINE]}, column {int(name) + 1}: {row[name] or ''!r} is not a"
                " number"
            )
    if not features:
        raise SameIdError(f"{path} has no columns of numbers")
    others = [x for x, name in headings.items() if x not in features and table[name].count()]
    key = (
        (_the_one(others, _KEY_NAMES, "keys", path) if has_header else others[0])
        if others
        else None
    )
    vectors = np.column_stack([numbers[headings[x]].to_numpy() for x in features])
    return None if key is None else table[headings[key]], vectors
