"""Evaluation against its peers."""

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import sameid
from bench import peers
from bench.common import fastest, on_one_core
from bench.peers import kaldi


def trials(count, target_share):
    random = np.random.default_rng(0)
    labels = random.random(count, np.float32) < target_share
    return random.standard_normal(count, np.float32) + np.float32(3) * labels, labels


def words(labels):
    return pl.Series(["nontarget", "target"]).gather(labels.astype(np.int32))


def against_kaldi(arguments, lines):
    command = on_one_core(sys.executable, "-m", "sameid", "eval", *arguments, "--json")
    ours, output = fastest(lambda: subprocess.check_output(command))
    return {"sameid": ours, "Kaldi": kaldi.eer(lines, json.loads(output)["eer"])}


def arrays(count=10_000_000, target_share=0.01):
    """Every measure, against scikit-learn's ROC and Bob's EER alone."""
    scores, labels = trials(count, target_share)
    ours, result = fastest(lambda: sameid.evaluate(scores, labels))
    return {"sameid": ours} | {
        peer: peers.timed(peer, "eer", result.eer, 1e-4, scores=scores, labels=labels)
        for peer in ("scikit-learn", "Bob")
    }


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
        return against_kaldi([path], f"<{shlex.quote(str(path))}")


def keyed(count=10_000_000):
    """The same from named trials and a key, which Kaldi must be given pasted together."""
    scores, labels = trials(count, 0.01)
    row = pl.int_range(count)
    names = pl.select(a=pl.format("model-{}", row // 5000), b=pl.format("probe-{}", row % 5000))
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "scores"), Path(folder, "key")
        for path, last in zip(paths, (pl.Series(scores), words(labels)), strict=True):
            names.with_columns(c=last).write_csv(path, include_header=False, separator=" ")
        pasted = f"paste {shlex.join(map(str, paths))} | awk '{{print $3, $6}}' |"
        return against_kaldi([paths[0], "--key", paths[1]], pasted)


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
