"""Simulated rooms, microphones, lines and codecs, for training data that have seen too few."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import fft, signal

from sameid.core.arrays import Array

Effect = Callable[[Array, int, np.random.Generator], Array]


def reverberate(sound: Array, rate: int, rng: np.random.Generator) -> Array:
    """A few early reflections, and a diffuse tail that dies by 60 dB within 0.15 to 0.7 s."""
    size = int(rng.uniform(0.15, 0.7) * rate)
    response = rng.standard_normal(size, np.float32) * 10 ** (
        -3 * np.arange(size, dtype="f") / size
    )
    response *= 10 ** (-rng.uniform(0, 18) / 20) / np.sqrt(response @ response)
    response[rng.integers(rate // 2000, rate // 60, 3)] += rng.uniform(-0.4, 0.4, 3)
    response[0] = 1
    length = fft.next_fast_len(len(sound) + size, real=True)
    return fft.irfft(fft.rfft(sound, length) * fft.rfft(response, length), length)[: len(sound)]


def _section(
    kind: str, hertz: float, quality: float, rate: int, decibels: float = 0
) -> list[float]:
    """A second-order low-pass, high-pass or peak, by the bilinear transform."""
    angle, gain = 2 * np.pi * min(hertz / rate, 0.49), 10 ** (decibels / 40)
    width, cosine = np.sin(angle) / (2 * quality), np.cos(angle)
    zeros: Any = {
        "low": np.array([1, 2, 1]) * (1 - cosine) / 2,
        "high": np.array([1, -2, 1]) * (1 + cosine) / 2,
        "peak": [1 + width * gain, -2 * cosine, 1 - width * gain],
    }[kind]
    poles = [1 + width / gain, -2 * cosine, 1 - width / gain]
    return list(np.append(zeros, poles) / poles[0])


def microphone(sound: Array, rate: int, rng: np.random.Generator) -> Array:
    """A capsule's bass roll-off, and two resonances or dips of its housing."""
    sections = [
        _section("high", np.exp(rng.uniform(np.log(30), np.log(350))), rng.uniform(0.5, 1.2), rate)
    ]
    for hertz in np.exp(rng.uniform(np.log(150), np.log(0.45 * rate), 2)):
        sections.append(_section("peak", hertz, rng.uniform(0.4, 2), rate, rng.uniform(-10, 10)))
    return signal.sosfilt(np.array(sections, np.float32), sound)


def limit_band(sound: Array, rate: int, rng: np.random.Generator) -> Array:
    """A fourth-order cut anywhere from the telephone's 3.4 kHz up."""
    hertz = rng.uniform(min(3400, 0.35 * rate), 0.48 * rate)
    return signal.sosfilt(
        np.array([_section("low", hertz, x, rate) for x in (0.54, 1.31)], np.float32), sound
    )


def add_noise(sound: Array, rate: int, rng: np.random.Generator) -> Array:
    """Hiss or a fan's rumble, with some mains hum, 10 to 35 dB down."""
    noise = signal.lfilter([1], [1, -rng.choice([0, 0.7, 0.95])], rng.standard_normal(len(sound)))
    period = rate // rng.choice([50, 60])
    phases = np.outer(np.arange(period), np.arange(1, 8)) * 2 * np.pi / period
    noise += np.resize(np.sin(phases) @ rng.normal(0, 0.2, 7), len(sound)) * noise.std()
    return sound + np.float32(
        noise * (sound.std() / noise.std() * 10 ** (-rng.uniform(10, 35) / 20))
    )


def compand(sound: Array, rate: int, rng: np.random.Generator) -> Array:
    """An overdriven input, then mu-law coding with 6 to 8 bits."""
    clipped = np.tanh(sound * np.float32(rng.uniform(0.3, 2.5) / np.abs(sound).max()))
    steps = 2 ** int(rng.integers(5, 8)) / np.log(256, dtype="f")
    return (
        np.sign(clipped) * np.expm1(np.round(np.log1p(255 * np.abs(clipped)) * steps) / steps) / 255
    )


EFFECTS: list[tuple[Effect, float]] = [
    (reverberate, 0.4),
    (add_noise, 0.6),
    (microphone, 0.9),
    (limit_band, 0.25),
    (compand, 0.2),
]
"""In the order that sound meets them, each with its chance."""


def through_a_channel(sound: Array, rate: int, rng: np.random.Generator) -> Array:
    """The float32 sound ``(n,)`` after a random choice of ``EFFECTS``."""
    for effect, chance in EFFECTS:
        if rng.random() < chance:
            sound = effect(sound, rate, rng)
    return sound
