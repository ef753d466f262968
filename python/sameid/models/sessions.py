"""What ISV and JFA share: a session subspace U, enrolment by sweeps, and compensated probes."""

import numpy as np

from sameid.core import native
from sameid.core.arrays import Array, Groups
from sameid.core.errors import SameIdError, check_choice, check_count, check_number
from sameid.core.estimator import derived
from sameid.core.parallel import thread_count
from sameid.models.map import LinearScorer
from sameid.models.statistics import Statistics
from sameid.models.subspace import Items, Subspace, check_rank, choose_rank, factors_of
from sameid.models.training import check_schedule

_MOST_SWEEPS = 2000


class SessionScorer(LinearScorer):
    """A recording's offset is its person's plus ``U x``, which scoring removes (thesis 3.47)."""

    _pooled = False
    _probe_batch = 252

    session_loading_: Array
    sweeps: int | None
    sweep_tol: float
    max_iter: int
    tol: float

    def session_factors(self, X: Statistics) -> Array:
        """Each recording's x against the UBM alone, float32 ``(N, rank)``."""
        return factors_of(self._statistics(X), self._sessions())

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("sweeps", self.sweeps, optional=True)
        check_number("sweep_tol", self.sweep_tol, positive=True, most=1)
        check_schedule(self.max_iter, self.tol)
        for name, value in self.get_params(deep=False).items():
            if name.endswith("rank"):
                check_rank(name, value)
            elif name.startswith("update_"):
                check_choice(name, value, [False, True])

    @derived
    def _sessions(self) -> Subspace:
        return Subspace(self.session_loading_, self.ubm_.variances_)

    def _compensated(self, statistics: Statistics) -> Array:
        items = Items(statistics.counts, statistics.supervectors)
        return self._sessions().residuals(items, self._sessions().infer(items))

    def _sweep(
        self, items: Items, starts: Array, prior: Array, identities: Subspace | None = None
    ) -> Array:
        """Each person's offset by Algorithm 3; ``prior`` is d^2 over the UBM's variances."""
        out = np.empty((len(starts) - 1, prior.size), np.float32)
        native.gauss_seidel(
            self._sessions().parts,
            None if identities is None else identities.parts,
            prior.astype(np.float32),
            (1 / self.ubm_.variances_).astype(np.float32),
            items,
            starts,
            self.sweeps or _MOST_SWEEPS,
            0 if self.sweeps else self.sweep_tol,
            out,
            thread_count(),
        )
        return out


def repeated_people(people: Groups) -> tuple[Array, Groups]:
    """The rows of those with several recordings, and their groups: only they show sessions."""
    rows = np.flatnonzero(people.sizes[people.codes] > 1)
    if not len(rows):
        raise SameIdError(
            f"each of the {len(people)} training people has a single recording, so session"
            " variation cannot be estimated; give several of some people, or use MAP (--system"
            " gmm)"
        )
    return rows, Groups.of(people.codes[rows], len(rows))


def session_rank(name: str, given: int | None, people: Groups, statistics: Statistics) -> int:
    """The rank of U: as given, or by how many recordings the people have beyond their first."""
    spare = len(people.codes) - len(people)
    limits = (
        (spare, f"{spare} repeated recordings"),
        (statistics.ubm.means_.size, "a UBM of this size"),
    )
    return choose_rank(name, given, min(200, spare**0.5 / 2), limits)
