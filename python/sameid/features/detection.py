"""Speech detectors (thesis 6.1.2).

Each takes ``(frames, bands + 1)`` natural-log energies, the whole frame's last, and the number of
frames a second. It returns which frames are speech.
"""

import math
from collections.abc import Callable

import numpy as np

from sameid.core import native
from sameid.core.arrays import Array

_DECIBEL = math.log(10) / 10
_ACTIVE = 6 * _DECIBEL  # above the background
_SHARE_OF_RANGE = 0.25
_WIDEST_RANGE = 40 * _DECIBEL
_DIGITAL_SILENCE = 85 * _DECIBEL  # below the loudest frame
_SYLLABLE_HERTZ = 4
_MODULATION_SECONDS = 0.75
_LEAST_MODULATION = 0.12


def levels(energies: Array) -> tuple[float, float] | None:
    """The log energy of the background and of the speech, or ``None`` if nothing stands out."""
    ordered = np.sort(energies[:, -1])
    ordered = ordered[ordered.searchsorted(ordered[-1] - _DIGITAL_SILENCE) :]
    background = ordered[len(ordered) // 10]
    active = ordered[ordered.searchsorted(background + _ACTIVE) :]
    return (background, active[len(active) * 9 // 10]) if len(active) else None


def above_background(energies: Array, frame_rate: float) -> Array:
    """Frames a quarter of the way or more from the background's level to the speech's.

    That keeps weak speech but no room tone, which would identify the room and not the voice.
    """
    if (found := levels(energies)) is None:
        return energies[:, -1] >= energies[:, -1].max() - _WIDEST_RANGE
    background, speech = found
    threshold = max(background + _SHARE_OF_RANGE * (speech - background), speech - _WIDEST_RANGE)
    return energies[:, -1] >= threshold


def louder_gaussian(energies: Array, frame_rate: float) -> Array:
    """The thesis's: frames of the louder of two Gaussians fitted to the log energy."""
    loudness = np.ascontiguousarray(energies[:, -1])
    return loudness >= min(native.two_gaussian_threshold(loudness), loudness.max())


def modulated(energies: Array, frame_rate: float) -> Array:
    """Loud frames whose bands rise and fall at the rate of syllables, unlike tones or machinery."""
    from scipy.signal import fftconvolve

    reach = max(1, round(_MODULATION_SECONDS * frame_rate / 2))
    window = np.hanning(2 * reach + 3)[1:-1, None]
    wave = (
        window * np.exp(2j * np.pi * _SYLLABLE_HERTZ / frame_rate * np.arange(len(window)))[:, None]
    )
    wave -= window * wave.sum() / window.sum()  # so that a steady level gives nothing
    envelopes = np.exp((energies[:, :-1] - energies.max()).astype(np.float64) / 2)
    envelopes = np.pad(envelopes, ((reach, reach), (0, 0)), "symmetric")
    # depth = the envelopes' amplitude at 4 Hz over their mean, both summed over the bands
    swings = np.abs(fftconvolve(envelopes, wave, "valid", axes=0)).sum(1)
    means = np.convolve(envelopes.sum(1), window[:, 0], "valid")
    return louder_gaussian(energies, frame_rate) & (2 * swings > _LEAST_MODULATION * means)


def between_silences(energies: Array, frame_rate: float) -> Array:
    """All frames from the first sound to the last, for a phrase whose pauses are part of it.

    Sound is 5 dB above the quietest twentieth of a second. That level is held to 15 to 30 dB
    below the loudest frame, since a tightly cut recording has no silence to measure.
    """
    loudness, width = energies[:, -1], min(len(energies), max(1, round(frame_rate / 20)))
    quietest = np.convolve(loudness, np.ones(width) / width, "valid").min()
    limits = loudness.max() - _DECIBEL * np.array([30, 15])
    sound = loudness >= np.clip(quietest + 5 * _DECIBEL, *limits)
    return np.maximum.accumulate(sound) & np.maximum.accumulate(sound[::-1])[::-1]


DETECTORS: dict[str, Callable[[Array, float], Array]] = {
    "energy": above_background,
    "two-gaussian": louder_gaussian,
    "modulation": modulated,
    "ends": between_silences,
}
