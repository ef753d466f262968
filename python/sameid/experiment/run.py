"""A whole experiment: train on train, then enrol and score dev and eval."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sameid.core.errors import SameIdError
from sameid.core.reporting import remark
from sameid.evaluation.trials import ATTEMPT
from sameid.experiment.attributes import open_labelled, predict_classes, write_predictions
from sameid.experiment.cache import caching
from sameid.experiment.corpus import corpora, holds_people, open_protocol
from sameid.experiment.recipes import attribute_recipe, choose_bimodal, choose_systems, recipe
from sameid.experiment.results import write_results
from sameid.experiment.run_folder import RunFolder
from sameid.experiment.search import NEEDS_DEV, Search
from sameid.experiment.testing import check_split, train_and_test
from sameid.io.files import PathLike
from sameid.io.labels import with_passwords
from sameid.io.protocol import Protocol
from sameid.models.chain import Chain
from sameid.scoring.rules import chosen_rule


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
    predict: str | None = None,
    password: str | None = None,
    rule: str = "logistic",
    confidence: Sequence[str] = (),
    allow_overlap: bool = False,
    skip_missing: bool = False,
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

    ``predict`` names a column to classify, and ``password`` one that a claim must match too.
    ``rule`` and ``confidence`` say how systems are fused. The other arguments are the
    command's options of the same names, and ``overwrite`` is ``--force``; see docs/commands.md.
    """
    keyed, fusion = embeddings is not None, chosen_rule(rule, confidence)
    if predict is None:
        if skip_missing:
            raise SameIdError(
                "--skip-missing belongs to --predict; for files, see --skip-unreadable"
            )
        protocol = open_protocol(data, background, allow_overlap, keyed, root=root, trials=trials)
        split = holds_people(data)
    else:
        others: dict[str, Any] = {"background": background, "trials": trials, "split-by": split_by}
        others |= {"quality": quality, "password": password, "rule": fusion, "set a,b": search}
        if given := [name for name, value in others.items() if value]:
            raise SameIdError(f"--predict does not go with --{given[0]}")
        protocol, split = open_labelled(data, predict, root, keyed, skip_missing)
        protocol.check(allow_overlap)
    names = [systems] if isinstance(systems, str) else systems
    choose = partial(_chosen, protocol, keyed, settings or {})
    by = [protocol.column(name, "--by") for name in by]

    def claim(chosen: Sequence[str]) -> RunFolder:
        folder = RunFolder(Path(out), chosen, protocol if split else None, parquet)
        folder.claim(overwrite)
        remark(protocol.summary)
        return folder

    if predict is not None:
        classifiers = choose(names, attribute_recipe, {})
        folder = claim([*classifiers])
        with caching(cache):
            runs = predict_classes(protocol, classifiers, embeddings, skip_unreadable)
        folder.write_models(classifiers)
        return write_predictions(folder, protocol, runs, by)

    if protocol.folded and (split_by or quality):
        raise SameIdError("a pair list in folds takes neither --split-by nor --quality")
    if search and (protocol.folded or "dev" not in protocol.tested):
        raise SameIdError(NEEDS_DEV)
    if password is not None:
        protocol, by = with_passwords(protocol, password), [ATTEMPT, *by]
        names = names or ["default" if keyed or protocol.bimodal else "password"]
    variants = Search(partial(choose, names, recipe), search or {})
    if fusion is not None and len(variants.names) < 2:
        raise SameIdError(
            "--rule and --confidence fuse several systems; for one, see the system gmm-svm"
        )
    quality = [protocol.column(name, "--quality") for name in quality]
    if split_by is not None:
        split_by = protocol.column(split_by, "--split-by")
        check_split(protocol, split_by)
        by = list(dict.fromkeys([*by, split_by]))
    folder = claim(variants.names)
    with caching(cache):
        branches = corpora(protocol, variants.systems, embeddings, skip_unreadable)
        outcomes = variants.best(
            tested
            for _ in range(len(branches))
            for tested in train_and_test(*branches.pop(0), split_by)
        )
    folder.write_models({name: outcome.model for name, outcome in outcomes.items()})
    return write_results(
        folder,
        {name: outcome.run for name, outcome in outcomes.items()},
        title=str(data),
        notes=[protocol.summary],
        by=by,
        quality=quality,
        rule=fusion,
        closed_set=protocol.closed_set,
        listed=protocol.trials is not None,
        folded=protocol.folded,
    )


def _chosen[Steps: Chain](
    protocol: Protocol,
    keyed: bool,
    settings: Mapping[str, Any],
    names: Sequence[str],
    make: Callable[[str, str], Steps],
    tried: Mapping[str, Any],
) -> dict[str, Steps]:
    """The unfitted systems for this kind of data, by name."""
    if protocol.bimodal and keyed:
        raise SameIdError("--embeddings needs a protocol with a path column, not face and voice")
    if protocol.bimodal:
        return choose_bimodal(names, {**settings, **tried}, make)
    return choose_systems(
        names, {**settings, **tried}, "embedding" if keyed else protocol.kind, make
    )
