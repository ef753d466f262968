"""From what the user names as DATA to features: every fault is found before any training."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from sameid.core.arrays import take
from sameid.core.errors import SameIdError, UnusableSamples, warn
from sameid.features.faces import FaceFrontEnd
from sameid.features.front_end import FrontEnd
from sameid.features.images import Photo
from sameid.io.bob_protocols import is_bob_protocol, read_bob_protocol
from sameid.io.embeddings import Embeddings, read_embeddings
from sameid.io.eyes import EYES
from sameid.io.files import PathLike
from sameid.io.folders import split_folder, training_folder
from sameid.io.kaldi_data import is_kaldi_data, split_data, training_data
from sameid.io.media import is_folder
from sameid.io.pairs import is_pair_list, read_pairs
from sameid.io.protocol import MODES, Protocol, read_protocol
from sameid.io.tables import LINE
from sameid.io.trials import read_trials
from sameid.models.chain import Chain
from sameid.models.fitting import share_step

# Up to this many files are decoded even when a header is bad, so that one message has every fault.
_FEW_FILES = 1000
_PAIRS = "pairs.txt"
_ADVICE = "Mend or remove them, or pass --skip-unreadable to count them as failures to acquire."


def open_protocol(
    data: PathLike,
    background: PathLike | None,
    allow_overlap: bool,
    keyed: bool = False,
    *,
    root: PathLike | None = None,
    trials: PathLike | None = None,
) -> Protocol:
    """A protocol of any layout or a folder of people, checked; ``background`` replaces its train.

    If ``keyed``, the paths are keys of embeddings, and name no files. ``root`` is the folder or
    zip where a protocol's paths start, and ``trials`` a list of the comparisons to make.
    """
    path, start, split = Path(data), None if root is None else Path(root), holds_people(data)
    of_kaldi = is_kaldi_data(path)
    if start is not None and ((split and not of_kaldi) or not is_folder(start)):
        raise SameIdError(f"--root {root} must be the folder or zip that holds a protocol's files")
    if of_kaldi:
        protocol = split_data(path, background is None, start, keyed)
    elif split:
        protocol = split_folder(path, train=background is None)
    elif is_bob_protocol(path):
        protocol = read_bob_protocol(path, start, keyed)
    elif path.is_dir() or is_pair_list(path):
        protocol = read_pairs(path / _PAIRS if path.is_dir() else path, start)
    else:
        protocol = read_protocol(path, root=start)
    if trials is not None:
        protocol = _with_trials(protocol, trials)
    if background is not None:
        protocol = _with_background(protocol, Path(background), keyed)
    protocol.check(allow_overlap or split)
    return protocol


def holds_people(data: PathLike) -> bool:
    """Whether this is a folder or zip of people or a Kaldi data directory, and no protocol."""
    path = Path(data)
    if is_kaldi_data(path):
        return True
    return is_folder(path) and not is_bob_protocol(path) and not is_pair_list(path / _PAIRS)


def training_protocol(data: PathLike, keyed: bool = False) -> Protocol:
    """A folder of people, a Kaldi data directory, a list of paths and identities, or a train group.

    If ``keyed``, the paths are keys of embeddings, and name no files.
    """
    path = Path(data)
    if is_kaldi_data(path):
        protocol = training_data(path, keyed)
    elif is_bob_protocol(path):
        protocol = read_bob_protocol(path, keyed=keyed)
    elif is_folder(path):
        protocol = training_folder(path)
    else:
        protocol = read_protocol(path, ["path", "identity"])
    if not len(protocol.rows("train")):
        raise SameIdError(f"{path} has no train group")
    return protocol.where(pl.col("group") == "train")


def _with_trials(protocol: Protocol, path: PathLike) -> Protocol:
    """Only the listed comparisons. If they name enrolment files, each of those is a model."""
    if protocol.trials is not None:
        raise SameIdError(f"--trials: {protocol.source} lists its own trials")
    trials = read_trials(path).drop("target", "identity", "template", "group", strict=False)
    enrolling = protocol.table.filter(role="enroll")
    for names in dict.fromkeys(["path", protocol.sample_names]):
        if trials["model"].is_in(enrolling[names].implode()).all():
            protocol = replace(protocol, table=protocol.table.with_columns(template=names))
    return protocol.with_trials(trials, path)


def _with_background(protocol: Protocol, path: Path, keyed: bool) -> Protocol:
    def names(source: Protocol) -> list[str]:
        paths = source.table["path"]
        return paths.to_list() if keyed else [str(file.resolve()) for file in source.files(paths)]

    background, others = training_protocol(path, keyed), protocol.where(pl.col("group") != "train")
    if background.bimodal != protocol.bimodal:
        raise SameIdError(f"{path} and {protocol.source} must both be bimodal, or neither")
    train, tested, files = background.table, others.table, names(background)
    if shared := set(files) & set(names(others)):
        raise SameIdError(
            f"{min(shared)} is in the background and is tested too; keep the two apart"
        )
    if alike := set(train["identity"]) & set(tested["identity"]):
        warn(
            f"{len(alike)} labels, such as {min(alike)!r}, are in the background and are tested"
            " too. They are taken for different people; if they are the same, the figures flatter"
        )
    train = train.with_columns(path=pl.Series(files), identity="background/" + pl.col("identity"))
    for mode in MODES if protocol.bimodal else ():
        anywhere = [x and str(background.files([x])[0].resolve()) for x in train[mode]]
        if shared := set(anywhere) & set(names(others.mode(mode))):
            raise SameIdError(f"{min(shared)} is in the background and is tested too")
        train = train.with_columns(pl.Series(mode, anywhere))
    table = pl.concat([train, tested], how="diagonal_relaxed").fill_null("")
    return replace(protocol, table=table, cross_trains=False)


def items_of(protocol: Protocol, paths: pl.Series, front_end: object) -> list[Any]:
    """The files; for faces, with their eyes, and to be alone in the picture if they enrol."""
    files = protocol.files(paths)
    if not isinstance(front_end, FaceFrontEnd):
        return files
    enrolling, eyes = set(protocol.table.filter(role="enroll")["path"]), {}
    if EYES[0] in protocol.metadata:
        marked = protocol.table.filter(pl.col(EYES[0]) != "")
        for path, *places in marked.select("path", pl.col(EYES).cast(pl.Float64)).iter_rows():
            eyes[path] = {"left_eye": tuple(places[:2]), "right_eye": tuple(places[2:])}
    return [
        Photo(file, **eyes.get(path, {}), alone=path in enrolling)
        for path, file in zip(paths, files, strict=True)
    ]


@dataclass(frozen=True)
class Corpus:
    """A protocol's usable rows, with the samples of each."""

    protocol: Protocol
    samples: Any
    positions: Mapping[str, int]  # of each path among the samples
    failures: dict[str, dict[str, int]]  # for each group: how many "failed", of how many "samples"

    @classmethod
    def extract(cls, protocol: Protocol, front_end: FrontEnd, skip_unreadable: bool) -> Corpus:
        """Fit the front end on the train group, and put every file through it once."""
        paths = protocol.table["path"].unique(maintain_order=True)
        files = items_of(protocol, paths, front_end)
        reasons = front_end.check(files)
        if len(reasons) == len(files) or (
            reasons and not skip_unreadable and len(files) > _FEW_FILES
        ):
            raise UnusableSamples(reasons, _ADVICE if len(reasons) < len(files) else "")
        training = protocol.rows("train").filter(
            ~pl.col("path").is_in(paths.gather(list(reasons)).implode())
        )
        front_end.fit(items_of(protocol, training["path"], front_end) or files)
        samples, reasons = front_end.extract(files)
        return cls._without(protocol, paths, samples, reasons, skip_unreadable)

    @classmethod
    def look_up(cls, protocol: Protocol, embeddings: Embeddings, skip_unreadable: bool) -> Corpus:
        """Take each path as a key into the embeddings; if they have no keys, go row by row."""
        embeddings = embeddings.keyed_by(protocol.table["path"], protocol.source)
        firsts = protocol.table.unique("path", keep="first", maintain_order=True)
        vectors, reasons = embeddings.find(firsts["path"], firsts[LINE], protocol.source)
        return cls._without(protocol, firsts["path"], vectors, reasons, skip_unreadable)

    @classmethod
    def _without(
        cls,
        protocol: Protocol,
        paths: pl.Series,
        samples: Any,
        reasons: dict[int, str],
        skip_unreadable: bool,
    ) -> Corpus:
        """``samples`` belong to those of ``paths`` whose positions have no reason for failing."""
        if reasons and (not skip_unreadable or not len(samples)):
            raise UnusableSamples(reasons, _ADVICE if len(samples) else "")
        if reasons:
            warn(f"counted as failures to acquire: {UnusableSamples(reasons)}")
        failed = pl.col("path").is_in(paths.gather(list(reasons)).implode())
        counts = protocol.table.group_by("group", maintain_order=True).agg(
            failed=failed.sum(), samples=pl.len()
        )
        usable = protocol.where(~failed)
        if protocol.tested:
            usable.check(allow_overlap=True)
        kept = [path for position, path in enumerate(paths) if position not in reasons]
        positions = {path: position for position, path in enumerate(kept)}
        return cls(usable, samples, positions, counts.rows_by_key("group", named=True, unique=True))

    def samples_of(self, rows: pl.DataFrame) -> Any:
        """The samples of some of the protocol's rows."""
        return take(self.samples, rows["path"].replace_strict(self.positions).to_numpy())


def corpora[Steps: Chain](
    protocol: Protocol, systems: Mapping[str, Steps], embeddings: PathLike | None, skip: bool
) -> list[tuple[Corpus, list[Steps]]]:
    """The samples of each distinct front end, with the systems that use it."""
    if protocol.bimodal:
        sides = {mode: protocol.mode(mode) for mode in MODES}
        for side in sides.values():
            side.check(allow_overlap=True)
        return [
            branch
            for mode, side in sides.items()
            for branch in corpora(
                side, {x: systems[x] for x in systems if x.startswith(mode)}, None, skip
            )
        ]
    for name, system in systems.items():
        if isinstance(system.steps[0], FrontEnd) != (embeddings is None):
            wrong = "must begin with" if embeddings is None else "is given embeddings, but has"
            raise SameIdError(f"the system {name} {wrong} a step that reads files, such as [mfcc]")
    if embeddings is not None:
        return [(Corpus.look_up(protocol, read_embeddings(embeddings), skip), [*systems.values()])]
    return [
        (Corpus.extract(protocol, front_end, skip), branch)
        for front_end, branch in share_step([*systems.values()], 0)
    ]
