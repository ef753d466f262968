"""Shapes that nothing was tuned for, against tuned NumPy: ``python -m bench.shapes [JOB...]``.

``--isa avx2`` holds both sides to that instruction set, and ``--threads 2`` gives both two.
Prints how many times as fast sameid is, and fails if that is ever under 1 / 1.1.
"""

import argparse
import os
import sys

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("jobs", nargs="*", default=[""])
parser.add_argument("--isa", choices=["avx2"])
parser.add_argument("--threads", default="1")
given = parser.parse_args()
os.environ |= dict.fromkeys(["OPENBLAS_NUM_THREADS", "SAMEID_THREADS"], given.threads)
if given.isa:
    os.environ |= {"SAMEID_ISA": given.isa, "OPENBLAS_CORETYPE": "Haswell"}

from bench.common import side_by_side  # noqa: E402  (NumPy reads those variables as it loads)
from bench.shape_jobs import CASES  # noqa: E402

ratios = {}
for job, cases in CASES.items():
    for case in cases if any(map(job.__name__.startswith, given.jobs)) else ():
        ours, theirs = side_by_side(*job(*case))
        name = f"{job.__name__} {', '.join(map(str, case))}"
        ratios[name] = theirs / ours
        print(f"{name:44} {1000 * ours:10.3f} ms {ratios[name]:6.2f}x", flush=True)
worst, middle = min(ratios, key=ratios.get), sorted(ratios.values())[len(ratios) // 2]
print(
    f"{len(ratios)} shapes: the median is {middle:.2f}x, the worst {ratios[worst]:.2f}x ({worst})"
)
sys.exit(int(ratios[worst] < 1 / 1.1))
