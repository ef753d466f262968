"""What the scripts here share. Each runs in its peer's environment, as ``SCRIPT JOB FILE``."""

import sys
import time

import numpy as np


def fastest(job, repeat=2):
    """The least time in seconds, and the job's result."""
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def serve(*jobs):
    """Call a job with the file's arrays, and replace those by the seconds and result it gives."""
    name, path = sys.argv[1:]
    seconds, result = {job.__name__: job for job in jobs}[name](**dict(np.load(path)))
    np.savez(path, seconds=seconds, result=result)
