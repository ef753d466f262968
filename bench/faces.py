"""The face front end's jobs. ``python -m bench.faces`` prints the errors of face with voice."""

import tempfile
import timeit
from pathlib import Path

import numpy as np
import polars as pl
from scipy.ndimage import gaussian_filter

import sameid
from bench.common import DATA


def pictures(count):
    """Smooth noise of a face's size, on which the front end does the same work as on faces."""
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(count, 80, 64)), (0, 1.5, 1.5))
    return list(np.clip(128 + 200 * noise, 0, 255).astype(np.uint8))


def pixels(components=512, count=100):
    """Seconds an image, against the statistics of ready blocks."""
    images, front_end = pictures(count), sameid.DCTBlocks("crop")
    blocks = list(front_end.transform(images))
    ubm = sameid.GMM(components, max_iter=5, kmeans_iter=5, max_frames=100_000).fit(blocks)
    jobs = lambda: ubm.transform(front_end.transform(images)), lambda: ubm.transform(blocks)
    np.testing.assert_array_equal(*(job().sums for job in jobs))
    times = [[timeit.timeit(job, number=1) for job in jobs] for _ in range(7)]
    whole, alone = (np.min(times, axis=0) / count).tolist()
    return {"sameid": whole, "the statistics alone": alone}


def smaller_ubm():
    """The same with 256 components, which leaves the front end half the time."""
    return pixels(256)


def bimodal():
    """HTER in percent on eval, with att's faces paired arbitrarily with voxforge's voices."""
    sides = []
    for mode, folder in ("face", DATA / "faces/att"), ("voice", DATA / "speech/voxforge"):
        sides.append(
            pl.read_csv(folder / "protocol.csv").select(
                "group",
                pl.col("role").fill_null(""),
                (f"{folder}/" + pl.col("path")).alias(mode),
                person=pl.col("identity").rank("dense").over("group"),
                take=pl.int_range(pl.len()).over("identity", "role"),
            )
        )
    table = sides[0].join(sides[1], ["group", "role", "person", "take"], maintain_order="left")
    table = table.with_columns(identity=pl.format("{}-{}", "group", "person"))
    with tempfile.TemporaryDirectory() as out:
        table.write_csv(Path(out, "pairs.csv"))
        results = sameid.run(Path(out, "pairs.csv"), out)
    return {name: 100 * entry["eval"]["hter"] for name, entry in results.items()}


JOBS = {job.__name__: job for job in (pixels, smaller_ubm)}

if __name__ == "__main__":
    for name, error in bimodal().items():
        print(f"{name:24} {error:5.2f}")
