"""In Bob's environment, ``python bob_side.py JOB ARRAYS`` prints [seconds an item, result]."""

import json
import sys
import time

import numpy as np
from bob.learn.em import GMMMachine, GMMStats, ISVMachine

job, arrays = sys.argv[1], dict(np.load(sys.argv[2]))
ubm = GMMMachine(len(arrays["weights"]))
ubm.weights, ubm.means, ubm.variances = (arrays[x] for x in ("weights", "means", "variances"))
recordings = [GMMStats(*ubm.means.shape) for _ in arrays["counts"]]
for recording, counts, sums in zip(recordings, arrays["counts"], arrays["sums"], strict=True):
    # It cannot train on a component that no frame visited.
    recording.n, recording.sum_px, recording.t = (
        counts.astype(float) + 1e-9,
        sums,
        round(counts.sum()),
    )


def timed(count):
    machine = ISVMachine(r_U=arrays["loading"].shape[2], em_iterations=1, ubm=ubm)
    machine.U = arrays["loading"].reshape(ubm.means.size, -1).astype(float)
    start = time.perf_counter()
    if job == "train":
        machine.fit(recordings[:count], np.arange(count) // 4)
        return time.perf_counter() - start, machine.U[:60]
    for recording in recordings[:count]:
        machine.score(np.zeros(ubm.means.size), [recording])
    return time.perf_counter() - start, np.array([machine.estimate_x([x]) for x in recordings[:4]])


timed(4)  # the first call pays for fresh memory
few, (many, result) = min(timed(4)[0] for _ in range(2)), timed(len(recordings))
print(json.dumps([(many - few) / (len(recordings) - 4), result.tolist()]))
