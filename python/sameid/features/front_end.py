"""What the front ends share: files in parallel, and every failure reported at once."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sameid.core.arrays import Array, blocks
from sameid.core.errors import SameIdError, UnusableSamples
from sameid.core.estimator import Transformer
from sameid.core.parallel import parallel_map
from sameid.core.reporting import stage
from sameid.core.stores import Stored, kept, mapped
from sameid.core.workplace import computed, is_plain
from sameid.features.archives import split_archive
from sameid.features.audio import Excerpt
from sameid.features.images import Photo

_BATCH_FILES = 16  # in one entry of the cache, and one task of a cluster
_GLANCES = "headers", "framing"  # stages too light for either


class FrontEnd(Transformer):
    """Base of the steps that read the user's files. They work unfitted."""

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def transform(self, X: Any) -> Any:
        """The features of each item. If any cannot be used, ``UnusableSamples`` lists them all."""
        features, failures = self.extract(X)
        if failures:
            raise UnusableSamples(failures)
        return features

    def extract(self, X: Any) -> tuple[Any, dict[int, str]]:
        """The features of the usable items, and by position why each of the others failed."""
        raise NotImplementedError

    def check(self, X: Any) -> dict[int, str]:
        """Those failures of ``extract`` that the files' headers show."""
        raise NotImplementedError


def as_items(X: Any) -> list[Any]:
    """A list of samples; a lone one is a list of one."""
    return [X] if isinstance(X, str) or not isinstance(X, Iterable) else list(X)


def attempt_each(
    function: Callable[[Any], Any],
    items: list[Any],
    name: str,
    source: Callable[[Any], Any] = lambda item: item,
) -> tuple[list[Any], dict[int, str]]:
    """The results for the items that ``function`` accepts, and by position why not the rest.

    A reason begins with the name of the item's ``source``.
    """
    if is_plain() or name in _GLANCES:
        outcomes = []
        with stage(name, len(items)) as advance:
            for outcome in parallel_map(partial(_attempt, function), items):
                outcomes.append(outcome if isinstance(items[0], Photo) else kept(outcome))
                advance(1)
    else:
        jobs = [_Files(items[part], source) for part in blocks(len(items), _BATCH_FILES)]
        batches = computed(partial(_attempt_all, function), jobs, name, parallel_map, _lasting)
        outcomes = [outcome for batch in batches for outcome in batch]
        if items and isinstance(items[0], Photo):  # aligned faces are small, and stay in memory
            outcomes = mapped(lambda x: np.asarray(x) if isinstance(x, Stored) else x, outcomes)
    failures = {
        position: f"{name_of(source(items[position]), position)}: {reason}"
        for position, (_, reason) in enumerate(outcomes)
        if reason is not None
    }
    return [result for result, reason in outcomes if reason is None], failures


def _attempt(function: Callable[[Any], Any], item: Any) -> tuple[Any, str | None]:
    """The result, or why there is none."""
    try:
        return function(item), None
    except SameIdError as error:
        return None, str(error)


def _lasting(files: _Files, outcomes: list[tuple[Any, str | None]]) -> bool:
    """Not after a failure, nor if a name is no file's: the cache could not tell of a change."""
    return files.whole and all(reason is None for _, reason in outcomes)


class _Files:
    """Items whose files have names that hold in any process; ``present`` lists those that exist."""

    def __init__(self, items: list[Any], source: Callable[[Any], Any]) -> None:
        self.items = [*map(_located, items)]
        paths = [x for x in map(source, self.items) if isinstance(x, Path)]
        files = [Path(Excerpt.of(path).file) for path in paths]
        self.excerpted = sorted({*files} - {*paths})  # the cache goes by the content of every Path
        holders = (str(_holder(file)) for file in files)
        self.present = [name for name in holders if os.access(name, os.R_OK)]
        self.whole = len(self.present) == len(paths)

    def __len__(self) -> int:
        return len(self.items)


def _located(item: Any) -> Any:
    if isinstance(item, Photo):
        return replace(item, image=_located(item.image))
    return Path(os.fsdecode(item)).absolute() if isinstance(item, str | os.PathLike) else item


def _holder(path: Path) -> Path:
    """The file itself, or the zip that it is in."""
    return path if (inside := split_archive(path)) is None else inside[0]


def _attempt_all(function: Callable[[Any], Any], files: _Files) -> list[tuple[Any, str | None]]:
    for path in files.present:
        if not os.access(path, os.R_OK):  # this is no failure of the sample's
            raise SameIdError(
                f"cannot read {path}, which was there when the work began; a cluster's workers"
                " must all see the files under the same names"
            )
    return [_attempt(function, item) for item in files.items]


def name_of(item: object, position: int) -> str:
    """How messages refer to a sample."""
    return os.fsdecode(item) if isinstance(item, str | os.PathLike) else f"sample {position}"


def front_end_depth(steps: Sequence[Any]) -> int:
    """1 if the first of a system's steps reads files, and else 0."""
    return int(isinstance(steps[0], FrontEnd)) if steps else 0


def standardise(frames: Array, what: str | None) -> None:
    """Take each feature's ``"mean"`` or ``"mean-variance"`` out of ``(frames, D)``, in place."""
    if what is not None:
        frames -= (np.einsum("ij->j", frames, dtype=np.float64) / len(frames)).astype(frames.dtype)
    if what == "mean-variance":
        frames /= np.sqrt(np.einsum("ij,ij->j", frames, frames, dtype=float) / len(frames)) + 1e-8
