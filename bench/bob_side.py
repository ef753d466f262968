"""Runs in Bob's own environment: ``python bob_side.py JOB ARRAYS`` prints [seconds an item, result]."""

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
    recording.n, recording.sum_px, recording.t = counts.astype(float), sums, round(counts.sum())


def timed(count):
    machine = ISVMachine(r_U=arrays["loading"].shape[2], em_iterations=1, ubm=ubm)
    machine.U = arrays["loading"].reshape(ubm.means.size, -1).astype(float)
    start = time.perf_counter()
    if job == "train":
        result = machine.fit(recordings[:count], [x // 4 for x in range(count)]).U[:60]
    else:
        result = np.array([machine.estimate_x([x]) for x in recordings[:count]])
    return time.perf_counter() - start, result


(few, _), (many, result) = timed(4), timed(len(recordings))
print(json.dumps([(many - few) / (len(recordings) - 4), result.tolist()]))
