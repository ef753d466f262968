"""Do decisions keep their promise? ``python -m bench.decisions PROTOCOL [--embeddings FILE]``.

Trains on the train group, as ``sameid train`` does, and decides on dev and eval by default.
"""

import argparse
import time

import numpy as np

import sameid
from sameid.experiment.people import listed_samples
from sameid.io.protocol import read_protocol
from sameid.scoring.decisions import DEFAULT_RATE

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("protocol")
parser.add_argument("--system", default="default")
parser.add_argument("--embeddings")
parser.add_argument("--threads", type=int, default=2)
given = parser.parse_args()

protocol, start = read_protocol(given.protocol), time.perf_counter()
with sameid.threads(given.threads):
    system = sameid.train(given.protocol, given.system, embeddings=given.embeddings)
    print(f"trained in {time.perf_counter() - start:.0f} s: {system.decider_.describe()}")
    for group in protocol.tested:
        gallery, table = system.gallery(), protocol.table
        enrolled, probed = (
            protocol.where((table["group"] == group) & (table["role"] == role))
            for role in ("enroll", "probe")
        )
        names = enrolled.table["identity"]
        gallery.add(listed_samples(gallery, enrolled, given.embeddings), names)
        scores = gallery.score(listed_samples(gallery, probed, given.embeddings))
        targets = gallery.identities[:, None] == probed.table["identity"].to_numpy()
        sizes = names.unique_counts().to_numpy()
        limits = np.array([gallery.decider.threshold(DEFAULT_RATE, size) for size in sizes])
        accepted, llrs = scores > limits[:, None], gallery.decider.llrs(scores, sizes[:, None])
        found = sameid.evaluate(llrs.ravel(), targets.ravel())
        print(
            f"{group:5} false accepts {accepted[~targets].mean():.2%}, misses"
            f" {1 - accepted[targets].mean():.2%}, Cllr {found.cllr:.3f} of {found.min_cllr:.3f}"
        )
