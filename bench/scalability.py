"""PLDA's time and memory against the samples of a person: ``python -m bench.scalability PLOT``.

The scalable form is ``sameid.PLDA``; the dense one, which stacks the samples, ``sameid.reference``.
"""

import functools
import sys
import tracemalloc

import numpy as np
from matplotlib.figure import Figure

import sameid
from bench.common import agree, fastest
from sameid.reference import plda as dense

WIDTH, RANK, PEOPLE = 50, 25, 30
SIZES = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000]
MOST_DENSE = 100


def measure(job):
    """Seconds, and the peak MB of arrays beyond the input."""
    seconds, _ = fastest(job)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


def jobs(size):
    """For each task, its scalable and dense forms."""
    rng = np.random.default_rng(0)
    identity, session = rng.normal(0, 0.3, (2, WIDTH, RANK))
    between, within = identity @ identity.T, session @ session.T + np.eye(WIDTH)
    people = np.repeat(np.arange(PEOPLE), size)
    noise = rng.standard_normal((len(people), WIDTH)) @ np.linalg.cholesky(within).T
    vectors = (rng.standard_normal((PEOPLE, RANK)) @ identity.T)[people] + noise
    model = sameid.PLDA.from_covariances(np.zeros(WIDTH), between, within)
    scalable = functools.partial(model.log_likelihood, vectors[:size])
    stacked = functools.partial(dense.log_likelihood, between, within, vectors[:size])
    if size <= MOST_DENSE:
        agree(scalable(), stacked(), 1e-9)
    yield "Likelihood of one person", scalable, stacked
    if size > 1:
        trainer = sameid.PLDA(RANK, RANK, shrinkage=0, max_iter=1)
        yield (
            f"Training on {PEOPLE} people, one iteration",
            lambda: trainer.fit(vectors, people),
            lambda: dense.em_step(identity, session, np.ones(WIDTH), np.split(vectors, PEOPLE)),
        )


curves = {}
for size in SIZES:
    for task, *forms in jobs(size):
        for form, job in zip(["scalable", "dense"], forms, strict=True):
            if form == "scalable" or size <= (
                MOST_DENSE if "Likelihood" in task else MOST_DENSE / 2
            ):
                curves.setdefault(task, {}).setdefault(form, []).append((size, *measure(job)))

figure = Figure((9, 6), layout="constrained")
for column, (task, forms) in zip(figure.subplots(2, 2, sharex=True).T, curves.items(), strict=True):
    for form, points in forms.items():
        sizes, *values = np.transpose(points)
        print(
            f"{task}, {form}, {sizes[-1]:.0f} samples: {values[0][-1]:.3g} s,"
            f" {values[1][-1]:.3g} MB"
        )
        for axes, value, unit in zip(
            column, values, ["seconds", "MB beyond the input"], strict=True
        ):
            axes.loglog(sizes, value, "o-", label=form, markersize=4)
            axes.set_ylabel(unit)
            axes.grid(alpha=0.3)
    column[0].set_title(task)
    column[0].legend()
    column[1].set_xlabel("samples per person")
figure.savefig(sys.argv[1], dpi=80)
