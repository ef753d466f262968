"""What the scorers of frames share: a UBM of their own, and recordings as probes or records."""

from typing import Any, Self

import numpy as np
from sklearn.base import clone

from sameid.core.arrays import Array, Groups, Identities, check_finite
from sameid.core.errors import SameIdError
from sameid.core.estimator import is_fitted
from sameid.models.frames import Frames
from sameid.models.gmm import GMM
from sameid.scoring.scorer import Scorer


class FrameScorer(Scorer):
    """Base of the scorers that take ``(frames, D)`` recordings.

    The setting ``ubm`` is a fitted GMM, used as it is, or one that ``fit`` trains.
    """

    ubm: GMM | None

    def fit(self, X: Any, identities: Identities | None = None) -> Self:
        """Train the UBM on these recordings, unless it is fitted already."""
        self._check_settings()
        ubm = GMM() if self.ubm is None else self.ubm
        self.ubm_: GMM = (ubm if is_fitted(ubm) else clone(ubm).fit(X))._snapshot()
        return self

    def _check_settings(self) -> None:
        if not isinstance(self.ubm, GMM | None):
            raise SameIdError(f"ubm must be a GMM, not {type(self.ubm).__name__}")

    def _recordings(self, X: Any) -> list[Array]:
        """Each recording, checked."""
        self._check_fitted()
        frames = Frames(X, self.ubm_.means_.shape[1])
        frames.refuse_empty()
        recordings = [frames[number] for number in range(len(frames))]
        for number, recording in enumerate(recordings):
            check_finite(recording, f"recording {number}")
        return recordings


class FrameKeeper(FrameScorer):
    """A gallery keeps each person's frames: a record is one, and a 1 if its recording starts."""

    _pooled = False

    def _as_records(self, recordings: list[Array]) -> Array:
        lengths = np.array([len(recording) for recording in recordings], np.int64)
        records = np.zeros((lengths.sum(), self.ubm_.means_.shape[1] + 1), np.float32)
        if recordings:
            np.concatenate(recordings, out=records[:, :-1])
        records[np.cumsum(lengths) - lengths, -1] = 1
        return records

    def _lengths(self, records: Array) -> Array:
        return np.diff(np.flatnonzero(records[:, -1]), append=len(records))

    def _recordings_in(self, records: Array) -> list[Array]:
        return np.split(records[:, :-1], np.flatnonzero(records[:, -1])[1:])


def end_to_end(recordings: list[Array], groups: Groups) -> list[Array]:
    """Each group's recordings as one."""
    return [np.concatenate([recordings[row] for row in rows]) for _, rows, _ in groups.batches(1)]
