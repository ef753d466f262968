from sameid.core.arrays import Array

def split(scores: Array, labels: Array, out: Array) -> int:
    """Copy the targets to the front of ``out`` and the rest behind them; count the targets."""

def sweep(targets: Array, nontargets: Array) -> tuple[Array, float]:
    """From sorted scores, the ROC's convex hull and the number of pairs in the right order.

    A vertex is (targets rejected, non-targets rejected). A tied pair counts as a half.
    """

def rank(scores: Array, labels: Array, probes: Array, count: int) -> tuple[Array, Array, Array]:
    """For each probe: the rank of its best target, that score, and its best non-target score."""

def tally(
    draws: Array, first: Array, second: Array, weights: Array, bins: Array, count: int
) -> Array:
    """``sums[bins[i]] += weights[i] * draws[first[i]] * draws[second[i]]``, in ``count`` rows."""
