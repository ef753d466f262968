"""A small synthetic speech corpus: a pulse train through resonances, for the demo and for tests.

A person has a pitch, a vocal tract's length, a breathiness and an accent of their own. Each
recording has its own vowels, microphone, level and noise.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import lfilter, sosfilt

from sameid.core.arrays import Array
from sameid.core.parallel import parallel_map
from sameid.core.reporting import stage

RATE = 16000
# The first four formants of six vowels, in Hz.
_VOWELS = np.array(
    [
        [280, 2250, 2900, 3600],
        [420, 1950, 2600, 3500],
        [680, 1650, 2450, 3450],
        [730, 1100, 2500, 3400],
        [500, 880, 2450, 3350],
        [310, 900, 2250, 3300],
    ]
)


@dataclass(frozen=True)
class _Voice:
    pitch: float
    formants: Array
    bandwidths: Array
    tilt: float
    breath: float

    @classmethod
    def draw(cls, rng: np.random.Generator) -> _Voice:
        accent = np.exp(rng.normal(0, 0.035, _VOWELS.shape) + rng.normal(0, 0.03, 4))
        formants = _VOWELS * rng.uniform(0.92, 1.2) * accent
        bandwidths = np.array([70, 100, 150, 220]) * rng.uniform(0.7, 1.4, 4)
        return cls(
            rng.uniform(90, 230),
            formants,
            bandwidths,
            rng.uniform(0.8, 0.95),
            rng.uniform(0.01, 0.05),
        )

    def syllable(self, rng: np.random.Generator, pitch: float) -> Array:
        size = int(RATE * rng.uniform(0.12, 0.26))
        first, last = pitch * np.exp(rng.normal(0, 0.08, 2))
        cycles = np.cumsum(np.linspace(first, last, size)) / RATE
        source = np.diff(np.floor(cycles), prepend=-1) + self.breath * rng.standard_normal(size)
        formants = rng.choice(self.formants) * np.exp(rng.normal(0, 0.035, 4))
        sound = sosfilt(
            _resonators(formants, self.bandwidths), lfilter([1, -1], [1, -self.tilt], source)
        )
        return sound / sound.std() * np.hanning(size) ** 0.4 * rng.uniform(0.5, 1)

    def recording(self, rng: np.random.Generator, seconds: float) -> Array:
        pitch, parts = self.pitch * np.exp(rng.normal(0, 0.06)), [np.zeros(RATE // 5)]
        while sum(map(len, parts)) < seconds * RATE:
            parts += [self.syllable(rng, pitch), np.zeros(int(RATE * rng.exponential(0.04)))]
        microphone = np.r_[1, rng.normal(0, 0.13, 5)]
        sound = lfilter(microphone, 1, np.concatenate(parts))
        noise = lfilter([1], [1, -rng.uniform(0, 0.9)], rng.standard_normal(len(sound)))
        sound += noise * sound.std() / noise.std() * 10 ** (-rng.uniform(22, 38) / 20)
        return sound / np.abs(sound).max() * rng.uniform(0.15, 0.9)


def _resonators(frequencies: Array, bandwidths: Array) -> Array:
    """Second-order sections with a pair of poles at each frequency."""
    radii, ones = np.exp(-np.pi * bandwidths / RATE), np.ones(len(frequencies))
    feedback = -2 * radii * np.cos(2 * np.pi * frequencies / RATE)
    return np.column_stack([ones, 0 * ones, 0 * ones, ones, feedback, radii**2])


def synthesize(
    folder: Path, people: int = 48, recordings: int = 10, seconds: float = 3, seed: int = 0
) -> None:
    """Write ``folder/voice-NN/MM.wav``: the same files for the same seed."""

    def write_person(person: int) -> None:
        rng = np.random.default_rng([seed, person])
        voice, place = _Voice.draw(rng), folder / f"voice-{person + 1:02}"
        place.mkdir(parents=True, exist_ok=True)
        for number in range(recordings):
            soundfile.write(place / f"{number + 1:02}.wav", voice.recording(rng, seconds), RATE)

    with stage("synthetic voices", people) as advance:
        for _ in parallel_map(write_person, range(people)):
            advance(1)
