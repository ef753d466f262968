"""A whole experiment: train on train, then enrol and score dev and eval."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sameid.core.errors import SameIdError
from sameid.core.reporting import remark
from sameid.experiment.cache import caching
from sameid.experiment.corpus import Corpus, holds_people, open_protocol
from sameid.experiment.recipes import choose_bimodal, choose_systems
from sameid.experiment.results import FORMS, write_results
from sameid.experiment.search import NEEDS_DEV, Search
from sameid.experiment.testing import check_split, train_and_test
from sameid.features.front_end import FrontEnd
from sameid.io.embeddings import read_embeddings
from sameid.io.files import PathLike, check_writable, remove_partials
from sameid.io.protocol import MODES, Protocol
from sameid.io.storage import save
from sameid.models.fitting import share_step
from sameid.models.system import System

_MARK = ".sameid-run"  # in a folder that a run has written, and may write again


def run(
    data: PathLike,
    out: PathLike,
    systems: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    *,
    search: Mapping[str, Sequence[Any]] | None = None,
    embeddings: PathLike | None = None,
    background: PathLike | None = None,
    root: PathLike | None = None,
    trials: PathLike | None = None,
    split_by: str | None = None,
    by: Sequence[str] = (),
    quality: Sequence[str] = (),
    allow_overlap: bool = False,
    skip_unreadable: bool = False,
    parquet: bool = False,
    cache: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Do what ``sameid run`` does, and return the content of ``results.json``.

    ``data`` is a protocol or a folder of people. ``systems`` are recipes or TOML files, and
    ``settings`` such as ``{"gmm.n_components": 64}`` apply to each system that has the step.
    ``root`` is the folder or zip where a protocol's paths start, and ``trials`` lists the
    comparisons to make. ``search``, such as ``{"isv.rank": [20, 50]}``, tries each combination and
    keeps the best on dev. ``cache`` reuses and keeps work, as the command does.
    """
    keyed, split = embeddings is not None, holds_people(data)
    protocol = open_protocol(data, background, allow_overlap, keyed, root=root, trials=trials)
    names = [systems] if isinstance(systems, str) else systems
    if protocol.bimodal and keyed:
        raise SameIdError("--embeddings needs a protocol with a path column, not face and voice")
    if protocol.folded and (split_by or quality):
        raise SameIdError("a pair list in folds takes neither --split-by nor --quality")
    if search and (protocol.folded or "dev" not in protocol.tested):
        raise SameIdError(NEEDS_DEV)

    def choose(tried: dict[str, Any]) -> dict[str, System]:
        given = {**(settings or {}), **tried}
        if protocol.bimodal:
            return choose_bimodal(names, given)
        return choose_systems(names, given, "embedding" if keyed else protocol.kind)

    variants = Search(choose, search or {})
    by = [protocol.column(name, "--by") for name in by]
    quality = [protocol.column(name, "--quality") for name in quality]
    if split_by is not None:
        split_by = protocol.column(split_by, "--split-by")
        check_split(protocol, split_by)
        by = list(dict.fromkeys([*by, split_by]))
    folder = _claim(Path(out), variants.names, split, overwrite)
    remark(_summary(protocol))

    with caching(cache):
        branches = corpora(protocol, variants.systems, embeddings, skip_unreadable)
        outcomes = variants.best(
            tested
            for _ in range(len(branches))
            for tested in train_and_test(*branches.pop(0), split_by)
        )

    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    (folder / "results.json").unlink(missing_ok=True)  # it must never describe other models
    for name in _own_files(variants.names, split):
        remove_partials(folder / name)  # of a run that was killed
    if split:
        protocol.write(folder / "protocol.csv")
    for name, outcome in outcomes.items():
        (folder / name).mkdir(exist_ok=True)
        save(outcome.model, folder / name / "model.h5", overwrite=True)
    return write_results(
        folder,
        {name: outcome.run for name, outcome in outcomes.items()},
        title=str(data),
        notes=[_summary(protocol)],
        by=by,
        quality=quality,
        closed_set=protocol.closed_set,
        listed=protocol.trials is not None,
        folded=protocol.folded,
        parquet=parquet,
    )


def corpora(
    protocol: Protocol, systems: Mapping[str, System], embeddings: PathLike | None, skip: bool
) -> list[tuple[Corpus, list[System]]]:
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


def _claim(folder: Path, names: Sequence[str], writes_protocol: bool, overwrite: bool) -> Path:
    """Refuse to replace files that no run has written."""
    existing = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not existing.is_dir():
        raise SameIdError(f"{existing} is a file; --out needs a folder")
    for name in _own_files(names, writes_protocol):
        if (folder / name).exists():
            check_writable(folder / name, overwrite or (folder / _MARK).exists())
    return folder


def _own_files(names: Sequence[str], writes_protocol: bool) -> list[str]:
    each = "model.h5", *(f"scores-{group}.{form}" for group in ("dev", "eval") for form in FORMS)
    own = [f"{name}/{file}" for name in [*names, "fusion"] for file in each]
    return ["results.json", "report.html", *["protocol.csv"] * writes_protocol, *own]


def _summary(protocol: Protocol) -> str:
    if protocol.trials is not None and protocol.folded:
        return (
            f"{len(protocol.trials)} pairs in {protocol.trials['fold'].n_unique()} folds, from"
            f" {len(protocol.table)} samples of {protocol.table['identity'].n_unique()} people"
        )
    groups = {group: protocol.rows(group) for group in ("train", *protocol.tested)}
    return "; ".join(
        f"{group}: {len(rows)} samples of {rows['identity'].n_unique()} people"
        for group, rows in groups.items()
    )
