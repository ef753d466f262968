"""Wiener denoising (thesis 6.1.1).

The thesis calls the Qualcomm-ICSI-OGI program. This is the standard filter of that kind: a noise
spectrum from the recording's quietest frames, and a gain smoothed over time and frequency.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from sameid.core.arrays import Array

_WINDOW_SECONDS = 0.032
_NOISE_SHARE = 0.15  # of the frames
_OVERSUBTRACTION = 1.5
_LEAST_GAIN = 0.1


def wiener_filter(signal: Array, rate: int) -> Array:
    """The float32 signal ``(n,)`` with its steady noise lowered by up to 20 dB."""
    half = 1 << round(np.log2(_WINDOW_SECONDS * rate / 2))
    window = np.sin(np.pi * (np.arange(2 * half, dtype=np.float32) + 0.5) / (2 * half))
    padded = np.pad(signal, (half, half + -len(signal) % half), "reflect")
    spectra = fft.rfft(sliding_window_view(padded, 2 * half)[::half] * window)
    powers = spectra.real**2 + spectra.imag**2

    totals = powers.sum(1)
    sounding = np.flatnonzero(totals > 1e-9 * totals.max())  # digital silence says nothing of noise
    quietest = sounding[np.argsort(totals[sounding], kind="stable")]
    noise = powers[quietest[: max(1, int(_NOISE_SHARE * len(quietest)))]].mean(0)

    # gain = (P - a N) / P, with P smoothed so that single bins do not ring
    smooth = np.maximum(ndimage.uniform_filter(powers, 3, mode="nearest"), 1e-12 * totals.max())
    gains = np.maximum(1 - _OVERSUBTRACTION * noise / smooth, _LEAST_GAIN)
    frames = fft.irfft(spectra * gains) * window
    return (frames[1:, :half] + frames[:-1, half:]).ravel()[: len(signal)].astype(np.float32)
