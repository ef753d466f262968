"""Evaluation against its peers.

Kaldi's ``compute-eer`` is looked for on PATH.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import sameid
from bench.common import fastest


def trials(count, target_share):
    random = np.random.default_rng(0)
    labels = random.random(count, np.float32) < target_share
    return random.standard_normal(count, np.float32) + np.float32(3) * labels, labels


def run(*command):
    if shutil.which("taskset"):  # a pipeline would otherwise have a core for each of its programs
        command = "taskset", "-c", str(min(os.sched_getaffinity(0))), *command
    return subprocess.run(command, capture_output=True, check=True).stdout


def words(labels):
    return pl.Series(["nontarget", "target"]).gather(labels.astype(np.int32))


def against_kaldi(arguments, command):
    ours, output = fastest(
        lambda: run(sys.executable, "-m", "sameid", "eval", *arguments, "--json")
    )
    if not shutil.which("compute-eer"):
        return {"sameid": ours, "Kaldi": None}
    theirs, percent = fastest(lambda: run(*command), repeat=2)
    assert abs(100 * json.loads(output)["eer"] - float(percent)) < 0.01
    return {"sameid": ours, "Kaldi": theirs}


def arrays(count=10_000_000, target_share=0.01):
    """Every measure, against scikit-learn's ROC alone."""
    from sklearn.metrics import roc_curve

    scores, labels = trials(count, target_share)
    ours, result = fastest(lambda: sameid.evaluate(scores, labels))
    theirs, (far, accepted, _) = fastest(lambda: roc_curve(labels, scores), repeat=2)
    assert abs(result.eer - np.interp(0, far - (1 - accepted), far)) < 1e-9
    return {"sameid": ours, "scikit-learn": theirs}


def balanced():
    """The same with as many targets as non-targets, where the sweep has most to do."""
    return arrays(target_share=0.5)


def text(count=10_000_000):
    """``sameid eval`` against Kaldi on one file of scores and labels, start-up included."""
    scores, labels = trials(count, 0.01)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scores")
        table = pl.DataFrame({"score": scores, "label": words(labels)})
        table.write_csv(path, include_header=False, separator=" ")
        return against_kaldi([path], ["compute-eer", path])


def keyed(count=10_000_000):
    """The same from named trials and a key, which Kaldi must be given pasted together."""
    scores, labels = trials(count, 0.01)
    row = pl.int_range(count)
    names = pl.select(a=pl.format("model-{}", row // 5000), b=pl.format("probe-{}", row % 5000))
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "scores"), Path(folder, "key")
        for path, last in zip(paths, (pl.Series(scores), words(labels)), strict=True):
            names.with_columns(c=last).write_csv(path, include_header=False, separator=" ")
        pasted = "paste $0 $1 | awk '{print $3, $6}' | compute-eer -"
        return against_kaldi([paths[0], "--key", paths[1]], ["sh", "-c", pasted, *paths])


def largest(models=4000, probes=16_000):
    """64 million trials with ranks and intervals, and the page's plots."""
    import resource

    from matplotlib.figure import Figure

    from sameid.evaluation import plots

    people = np.arange(models)
    identities = np.arange(probes) % models
    labels = people[:, None] == identities
    scores = np.random.default_rng(0).standard_normal((models, probes), np.float32)
    scores[labels] += 3
    plain, _ = fastest(lambda: sameid.evaluate(scores, labels).eer, repeat=1)
    full, result = fastest(
        lambda: sameid.evaluate(scores, labels, models=people, identities=identities), repeat=1
    )
    kinds = plots.det, plots.roc, plots.distributions, plots.calibration, plots.cmc
    drawing, _ = fastest(lambda: [draw(result, Figure().subplots()) for draw in kinds], repeat=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return {"measures": plain, "with intervals": full, "plots": drawing, "peak GB": peak / 1e9}


JOBS = {job.__name__: job for job in (largest, arrays, balanced, text, keyed)}
