"""Kaldi's programs. Their times include the reading of files.

Where a program first loads a large model, it is timed on two amounts of work, and the difference
leaves that out.
"""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import sameid
from bench.common import BUILD, agree, fastest, on_one_core
from bench.peers import ABSENT
from sameid.io.embeddings import read_embeddings
from sameid.io.kaldi import binary_array
from sameid.io.kaldi_models import binary_gmm

FOLDER = BUILD / "kaldi"


def _job(function):
    """Gives it a new folder to work in, if Kaldi is installed."""

    @functools.wraps(function)
    def in_folder(*arguments):
        if not FOLDER.exists():
            return ABSENT
        with tempfile.TemporaryDirectory() as folder:
            return function(Path(folder), *arguments)

    return in_folder


def _shell(script, folder, repeat=1):
    command, path = on_one_core("sh", "-ec", script), f"{FOLDER / 'bin'}:{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "capture_output": True}
    return fastest(lambda: subprocess.run(command, check=True, **options), repeat)[0]


def _write_ark(path, arrays):
    path.write_bytes(b"".join(b"u%d \0B" % i + binary_array(x) for i, x in enumerate(arrays)))


@_job
def ubm_em(folder, ubm, frames, means):
    (folder / "ubm").write_bytes(binary_gmm(ubm))
    _write_ark(folder / "frames", np.array_split(frames, 500))
    seconds = _shell(
        "gmm-global-acc-stats ubm ark:frames sums; gmm-global-est --min-gaussian-occupancy=0"
        " --remove-low-count-gaussians=false ubm sums next",
        folder,
        2,
    )
    agree(means, sameid.load(folder / "next").means_, who="Kaldi")
    return seconds


def _with_extractor(folder, ubm, recordings, program):
    """Seconds for each recording at rank 400, given pruned posteriors. The lone one has all."""
    (folder / "final.dubm").write_bytes(binary_gmm(ubm))
    _shell(
        "gmm-global-to-fgmm final.dubm full;"
        " ivector-extractor-init --ivector-dim=400 --use-weights=false full final.ie",
        folder,
    )
    times = []
    for count, pruning in (101, "--n=20 --min-post=0.025"), (1, "--n=512"):
        _write_ark(folder / "frames", recordings[:count])
        _shell(f"gmm-global-get-post {pruning} final.dubm ark:frames ark:post", folder)
        times.append(_shell(program.format("final.ie ark:frames ark:post"), folder))
    return (times[0] - times[1]) / 100


@_job
def ivectors(folder, ubm, recordings):
    seconds = _with_extractor(folder, ubm, recordings, "ivector-extract {} ark:out.ark")
    extractor = sameid.load(folder / "final.ie")
    ours = extractor.transform(extractor.ubm_.transform(recordings[:1]))
    agree(ours, read_embeddings(folder / "out.ark").vectors, who="Kaldi")
    return seconds


@_job
def ivector_training(folder, ubm, recordings):
    """Its E-step alone, so there is no result to compare."""
    return _with_extractor(folder, ubm, recordings, "ivector-extractor-acc-stats {} out")


@_job
def plda_training(folder, vectors, people, model):
    """Ten iterations, at full rank."""
    _write_ark(folder / "vectors", vectors)
    members = np.split(np.argsort(people), np.cumsum(np.bincount(people))[:-1])
    (folder / "spk2utt").write_text(
        "".join(f"p{i} {' '.join(f'u{x}' for x in rows)}\n" for i, rows in enumerate(members))
    )
    seconds = _shell("ivector-compute-plda ark:spk2utt ark:vectors plda", folder)
    agree(model.within_, sameid.load(folder / "plda").within_, 0.05, "Kaldi")
    return seconds


@_job
def trial_list(folder, vectors, rows, columns, scores):
    _write_ark(folder / "vectors", vectors)
    trials = pl.DataFrame({"a": rows, "b": columns}).select(
        a=pl.format("u{}", "a"), b=pl.format("u{}", "b")
    )
    trials.write_csv(folder / "trials", include_header=False, separator=" ")
    seconds = _shell("ivector-compute-dot-products trials ark:vectors ark:vectors out", folder)
    theirs = pl.read_csv(folder / "out", has_header=False, separator=" ")[:, 2]
    agree(scores, theirs.to_numpy(), who="Kaldi")
    return seconds


@_job
def eer(folder, lines, ours):
    """``lines`` is the start of a command line that gives it scores and labels."""
    seconds = _shell(f"{lines} compute-eer - >out", folder, 2)
    agree(100 * ours, float((folder / "out").read_text()), who="Kaldi")
    return seconds
