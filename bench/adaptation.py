"""PLDA adaptation on a real shift: ``python -m bench.adaptation``.

The model trains on the adults of ge2e's train group, adapts to its children without their labels,
and is tested on the children of dev and of eval. Prints each EER, in percent.
"""

import warnings

import numpy as np
import polars as pl

import sameid
from bench.common import DATA

warnings.simplefilter("ignore", sameid.SameIdWarning)
protocol = (
    pl.read_csv(DATA / "embeddings/ge2e/protocol.csv")
    .with_row_index()
    .with_columns(child=pl.col("age") < 18)
)
vectors = np.load(DATA / "embeddings/ge2e/embeddings.npz")["embeddings"]


def part(**which):
    rows = protocol.filter(**which)
    return vectors[rows["index"]], rows["identity"].to_numpy()


def error(system, group):
    gallery = system.enroll(*part(group=group, role="enroll", child=True))
    probes, people = part(group=group, role="probe", child=True)
    return 100 * sameid.evaluate(gallery.score(probes), gallery.identities[:, None] == people).eer


adults, children = (part(group="train", child=x) for x in (False, True))
unadapted = sameid.recipe("plda", "embedding").fit(*adults)
systems = {
    "unadapted": unadapted,
    "new mean alone": unadapted.adapt(children[0], between=0, within=0),
    **{method: unadapted.adapt(children[0], method) for method in ("kaldi", "coral", "coral+")},
    "trained on the children": sameid.recipe("plda", "embedding").fit(*children),
}
for name, system in systems.items():
    print(f"{name:24} dev {error(system, 'dev'):.2f}  eval {error(system, 'eval'):.2f}")
