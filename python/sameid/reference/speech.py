"""The speech front end of thesis 6.3, one frame at a time and without speech detection."""

import numpy as np
from scipy.fft import dct

from sameid.core.arrays import Array


def mfcc(
    signal: Array, rate: int, n_cepstra: int = 19, n_filters: int = 24, window: float = 0.02
) -> Array:
    """Cepstra, log energy and two orders of derivatives, a row every 10 ms."""
    size, step = round(window * rate), round(rate / 100)
    fft_size = 2 ** int(np.ceil(np.log2(size)))
    mels = np.linspace(0, 2595 * np.log10(1 + rate / 2 / 700), n_filters + 2)
    edges, hertz = 700 * (10 ** (mels / 2595) - 1), np.fft.rfftfreq(fft_size, 1 / rate)
    rising = (hertz - edges[:-2, None]) / np.diff(edges)[:-1, None]
    falling = (edges[2:, None] - hertz) / np.diff(edges)[1:, None]
    filters = np.maximum(np.minimum(rising, falling), 0)

    emphasised = np.append(signal[0], signal[1:] - 0.95 * signal[:-1].astype(float))
    floor = 1e-10 * np.abs(signal).max() ** 2
    static = []
    for start in range(0, len(signal) - size + 1, step):
        frame = emphasised[start : start + size]
        bands = filters @ np.abs(np.fft.rfft(frame * np.hamming(size), fft_size)) ** 2
        cepstra = dct(np.log(bands + floor), norm="ortho")[1 : n_cepstra + 1]
        static.append([*cepstra, np.log(frame @ frame + floor)])
    first = derivative(np.array(static))
    return np.hstack([np.array(static), first, derivative(first)])


def derivative(frames: Array) -> Array:
    """The slope of a line through each frame and two on either side; the ends repeat."""
    times = np.arange(len(frames))
    return (
        np.sum([lag * frames[np.clip(times + lag, 0, times[-1])] for lag in range(-2, 3)], 0) / 10
    )
