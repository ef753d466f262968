"""The face front end, on one thread: ``python -m bench.faces [JOB...]``."""

import sys
import timeit

import numpy as np
from scipy.ndimage import gaussian_filter

import sameid


def pictures(count):
    """Smooth noise of a face's size, on which the front end does the same work as on faces."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(count, 80, 64)), (0, 1.5, 1.5))
    return list(np.clip(128 + 200 * noise, 0, 255).astype(np.uint8))


def pixels_to_statistics(components=512, count=100):
    """Milliseconds an image, against the statistics of blocks that are already there."""
    images, front_end = pictures(count), sameid.DCTBlocks("crop")
    blocks = list(front_end.transform(images))
    ubm = sameid.GMM(components, max_iter=5, kmeans_iter=5, max_frames=100_000).fit(blocks)
    jobs = lambda: ubm.transform(front_end.transform(images)), lambda: ubm.transform(blocks)
    np.testing.assert_array_equal(*(job().sums for job in jobs))
    times = [[timeit.timeit(job, number=1) for job in jobs] for _ in range(7)]
    whole, alone = 1000 * np.min(times, axis=0) / count
    return {"from pixels": whole, "statistics alone": alone, "ratio": whole / alone}


def smaller_ubm():
    """The same with 256 components, which leaves the front end half the time."""
    return pixels_to_statistics(256)


JOBS = {job.__name__: job for job in (pixels_to_statistics, smaller_ubm)}

if __name__ == "__main__":
    with sameid.threads(1):
        for name in sys.argv[1:] or JOBS:
            print(name, *(f"{what}: {value:.3f}" for what, value in JOBS[name]().items()), sep="  ")
