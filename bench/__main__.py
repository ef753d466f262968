"""Time each job beside the reference, tuned NumPy and the peers. With no JOB: all that have a goal.

The latest figures of each job are kept in build/bench, where --docs finds them.
"""

import argparse
import json
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

from bench import evaluation, extras, faces, factors, gmm, plda, production, table
from bench.common import BUILD

JOBS = gmm.JOBS | factors.JOBS | plda.JOBS | production.JOBS
for prefix, module in ("eval", evaluation), ("face", faces), ("extra", extras):
    JOBS |= {f"{prefix}_{name}": job for name, job in module.JOBS.items()}


def measure(name):
    print(f"{name}: {JOBS[name].__doc__}", flush=True)
    figures = JOBS[name]()
    ratios = table.ratios(figures) if "sameid" in figures else {}
    for who, value in figures.items():
        ratio = f" s   sameid is {table.figure(ratios[who])}x" if who in ratios else ""
        print(f"  {who:28}", "absent" if math.isnan(value) else f"{value:9.4g}{ratio}", flush=True)
    return figures


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"the start of any of {', '.join(JOBS)}")
parser.add_argument("--docs", action="store_true", help="write the table and the chart")
given = parser.parse_args()
names = [x for x in JOBS if x.startswith(tuple(given.jobs))] if given.jobs else [*table.ROWS]
if not names:
    parser.error("no job starts so")

kept = BUILD / "bench" / "figures.json"
kept.parent.mkdir(parents=True, exist_ok=True)
results = json.loads(kept.read_text()) if kept.exists() else {}
for name in names:  # a process each, so that no job sees another's memory
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        results[name] = process.submit(measure, name).result()
    kept.write_text(json.dumps(results))
print("\n" + table.table({name: results[name] for name in names}))
if given.docs:
    if missing := table.ROWS.keys() - results.keys():
        parser.error(f"the docs also need {', '.join(sorted(missing))}")
    table.write_docs(results)
