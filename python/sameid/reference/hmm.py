"""Left-to-right HMMs, by trying every path (Idiap 2003, 2.2 and 2.4)."""

import itertools

import numpy as np

from sameid.core.arrays import Array


def best_path(emissions: Array) -> Array:
    """Each frame's state, for ``(frames, states)`` log-likelihoods; every state gets a frame."""
    frames, states = emissions.shape
    paths = (
        np.searchsorted(moves, np.arange(frames), side="right")
        for moves in itertools.combinations(range(1, frames), states - 1)
    )
    return max(paths, key=lambda path: along(emissions, path))


def along(emissions: Array, path: Array) -> float:
    """The mean log-likelihood of the frames on a path."""
    return float(emissions[np.arange(len(path)), path].mean())


def decode(client: Array, world: Array, world_weight: float | None) -> tuple[float, float]:
    """Each model along its own best path or, given a weight, both along one."""
    if world_weight is None:
        return along(client, best_path(client)), along(world, best_path(world))
    path = best_path((1 - world_weight) * client + world_weight * world)
    return along(client, path), along(world, path)
