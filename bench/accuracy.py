"""The recipes' errors: ``python -m bench.accuracy PROTOCOL [--embeddings FILE] SYSTEM...``.

Prints the mean of the dev and eval EER, in percent, over the seeds.
"""

import argparse
import tempfile

import numpy as np

import sameid
from sameid.experiment.recipes import choose_systems, settings_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("protocol")
parser.add_argument("systems", nargs="+")
parser.add_argument("--embeddings")
parser.add_argument("--kind", default="speech")
parser.add_argument("--seeds", type=int, default=3)
parser.add_argument("--threads", type=int, default=2)
given = parser.parse_args()

systems = choose_systems(
    given.systems, {}, "embedding" if given.embeddings else given.kind, sameid.recipe
)
seeded = {
    x for system in systems.values() for x in settings_of(system) if x.endswith(".random_state")
}
errors = {}
for seed in range(given.seeds):
    with tempfile.TemporaryDirectory() as folder, sameid.threads(given.threads):
        results = sameid.run(
            given.protocol,
            folder,
            given.systems,
            dict.fromkeys(seeded, seed),
            embeddings=given.embeddings,
        )
    for name, groups in results.items():
        errors.setdefault(name, []).append([100 * groups[x]["eer"] for x in ("dev", "eval")])
for name, values in errors.items():
    dev, evaluated = np.mean(values, 0)
    each = " ".join(f"{x:.2f}" for x in np.mean(values, 1))
    print(f"{name:24} {np.mean(values):5.2f}   dev {dev:.2f}, eval {evaluated:.2f}; seeds {each}")
