"""What a model supplies in order to be scored: two vector maps, and what it keeps of a person.

score(i, j) = <model i, probe j> * scale_j + offset_i + offset(kind of i, j)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sameid.core.arrays import Array, Groups, Identities, take
from sameid.core.errors import SameIdError
from sameid.core.estimator import Estimator

if TYPE_CHECKING:
    from sameid.scoring.cohort import Cohort
    from sameid.scoring.gallery import Gallery


@dataclass(frozen=True)
class Models:
    """Enrolled people, as the engine reads them. All arrays have one row for each stored model.

    ``offsets`` ``(M, 2)`` holds a model's own offset and its place in ``kinds``; ``norm``
    ``(M, 2)`` its gain and shift under a cohort; ``picks`` the rows in use, in order, if not all.
    """

    vectors: Array
    offsets: Array | None = None
    kinds: tuple[int, ...] = (0,)
    norm: Array | None = None
    picks: Array | None = None

    @classmethod
    def with_offsets(cls, vectors: Array, offsets: Array, kinds: Array) -> Models:
        """Models with an offset each, and an integer kind on which the probes' offsets depend."""
        distinct, places = np.unique(kinds, return_inverse=True)
        columns = np.column_stack([offsets, places]).astype(np.float32)
        return cls(vectors, columns, tuple(distinct.tolist()))

    def __len__(self) -> int:
        return len(self.vectors if self.picks is None else self.picks)

    def select(self, rows: Array | slice) -> Models:
        """Those of the models in use, with nothing else stored."""
        stored = rows if self.picks is None else self.picks[rows]
        offsets, norm = (None if x is None else x[stored] for x in (self.offsets, self.norm))
        return Models(self.vectors[stored], offsets, self.kinds, norm)


@dataclass(frozen=True)
class Probes:
    """Samples to be scored, as the engine reads them: a float32 row each.

    ``sizes`` ``(P,)`` counts the samples in each joined probe, if the models depend on that.
    """

    vectors: Any
    scales: Array | None = None
    sizes: Array | None = None

    def __len__(self) -> int:
        return len(self.vectors)

    def by_size(self) -> list[tuple[int, Array]]:
        """Each size that occurs, and the positions of the probes that have it."""
        if self.sizes is None or not len(self):
            return [(1, np.arange(len(self)))]
        return [(x, np.flatnonzero(self.sizes == x)) for x in np.unique(self.sizes).tolist()]

    def select(self, columns: Array) -> Probes:
        """Some of the probes."""
        scales, sizes = (None if x is None else x[columns] for x in (self.scales, self.sizes))
        return replace(self, vectors=take(self.vectors, columns), scales=scales, sizes=sizes)


def check_width(given: Array, enrolled: Array) -> None:
    """Refuse vectors of another size than a gallery's; a scorer that learns nothing cannot tell."""
    if given.shape[1] != enrolled.shape[1]:
        raise SameIdError(
            f"vectors of {given.shape[1]} dimensions do not compare with the gallery's"
            f" {enrolled.shape[1]}"
        )


class Scorer(Estimator):
    """Base of the models that compare samples. A higher score means more alike."""

    _pooled: ClassVar[bool] = True
    """Whether a person's records are added up, or each is kept."""

    _probe_batch: ClassVar[int] = 0
    """If probes are large copies of the samples: how many a thread should have at a time."""

    _tile: Callable[[Array, Any], Array] | None = None
    """In place of the dot product: float32 ``(M, P)`` from model vectors and probe vectors."""

    def enroll(self, X: Any, identities: Identities) -> "Gallery":  # noqa: UP037
        """A gallery with one model for each identity, from the samples that bear its label."""
        return self._gallery((), None).add(X, identities)

    def _gallery(self, front_end: Sequence[Any], cohort: Cohort | None) -> Gallery:
        """An empty gallery."""
        from sameid.scoring.gallery import Gallery

        return Gallery(self, front_end, cohort)

    def _records(self, X: Any) -> Array:
        """What is kept of each enrolment sample: a float32 row."""
        raise NotImplementedError

    def _lengths(self, records: Array) -> Array | None:
        """How many records each sample gave, for a scorer that keeps several."""
        return None

    def _models(self, records: Array, starts: Array) -> Models:
        """The model of each person, whose records are ``records[starts[i]:starts[i + 1]]``."""
        raise NotImplementedError

    def _probes(self, X: Any) -> Probes:
        """Each sample as a probe."""
        raise NotImplementedError

    def _joined(self, probes: Probes, groups: Groups) -> Probes:
        """Each group of probes as one."""
        raise NotImplementedError

    def _check_trials(self, models: Models, probes: Probes) -> None:
        """Refuse probes that cannot be compared with these models."""
        if self._tile is None:
            check_width(probes.vectors, models.vectors)

    def _probe_offsets(self, probes: Probes, kinds: tuple[int, ...]) -> Array | None:
        """``(kinds, P)``, for a scorer that has them."""
        return None

    def _against(self, models: Models, size: int) -> Models:
        """The models for probes of ``size`` samples, from those for single samples."""
        return models
