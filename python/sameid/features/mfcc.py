"""Mel-frequency cepstra of speech (thesis 6.1, 6.3)."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
import soxr

from sameid.core import native
from sameid.core.arrays import Array
from sameid.core.errors import (
    SameIdError,
    UnusableSamples,
    check_choice,
    check_count,
    check_number,
    warn,
)
from sameid.core.parallel import thread_count
from sameid.core.product import Projection
from sameid.features.audio import RATES, Recording, rate_of, read_audio
from sameid.features.denoising import wiener_filter
from sameid.features.detection import DETECTORS, levels
from sameid.features.front_end import FrontEnd, as_items, attempt_each, name_of, standardise

_FLOOR = 1e-10  # of energies, relative to the square of the largest sample
_FAINT = 0.01  # from the lowest sample to the highest


class MFCC(FrontEnd):
    """Paths or ``Audio`` to float32 ``(frames, D)``: cepstra, log energy and their derivatives.

    D is ``(n_cepstra + 1) * (derivatives + 1)``, 60 by default.

    rate
        In Hz; other rates are resampled. By default each file's own, up to ``max_rate``, until
        ``fit`` fixes the commonest as ``rate_``.
    window, step
        A frame's length and spacing, in seconds.
    n_filters, preemphasis
        The number of mel filters, and the share of each sample that is taken from the next.
    detector
        Which frames count as speech: ``"energy"``, ``"two-gaussian"``, ``"modulation"``, all but
        silent ``"ends"``, or ``None`` for all.
    normalize
        What is removed from each recording: its ``"gain"`` (the mean log energy), the ``"mean"``
        of every feature, their ``"mean-variance"``, or ``None``.
    denoise
        Apply a Wiener filter first.
    channel
        The one to use, from 0. By default channels that carry the same sound are mixed, and
        others refused.
    """

    def __init__(
        self,
        rate: int | None = None,
        *,
        max_rate: int | None = None,
        n_cepstra: int = 19,
        n_filters: int = 24,
        window: float = 0.02,
        step: float = 0.01,
        preemphasis: float = 0.95,
        derivatives: int = 2,
        detector: str | None = "energy",
        normalize: str | None = "gain",
        denoise: bool = False,
        channel: int | None = None,
    ) -> None:
        self.rate = rate
        self.max_rate = max_rate
        self.n_cepstra = n_cepstra
        self.n_filters = n_filters
        self.window = window
        self.step = step
        self.preemphasis = preemphasis
        self.derivatives = derivatives
        self.detector = detector
        self.normalize = normalize
        self.denoise = denoise
        self.channel = channel

    def fit(self, X: Any, y: object = None) -> Self:
        """Fix ``rate_``: the setting, or else the commonest rate of these recordings."""
        self._check_settings()
        if self.rate is None:
            rates, failures = attempt_each(rate_of, as_items(X), "headers")
            if not rates:
                raise UnusableSamples(
                    failures, "found 0 recordings to fit on, and at least 1 is needed"
                )
            counts = Counter(map(self._own_rate, rates))
            self.rate_ = min(counts, key=lambda rate: (-counts[rate], rate))
        else:
            self.rate_ = int(self.rate)
        return self

    def check(self, X: Any) -> dict[int, str]:
        self._check_settings()
        return attempt_each(rate_of, as_items(X), "headers")[1]

    def extract(self, X: Any) -> tuple[list[Array], dict[int, str]]:
        self._check_settings()
        items, fixed = as_items(X), getattr(self, "rate_", self.rate)
        if fixed:
            self._analysis(fixed)
        results, failures = attempt_each(lambda item: self._frames(item, fixed), items, "features")
        rates = [rate for _, rate in results]
        if fixed and (narrow := [i for i, rate in enumerate(rates) if rate < fixed]):
            first = [i for i in range(len(items)) if i not in failures][narrow[0]]
            more = f" (and {len(narrow) - 1} more)" if len(narrow) > 1 else ""
            warn(
                f"{name_of(items[first], first)}{more} was upsampled from {rates[narrow[0]]} Hz to"
                f" the model's {fixed} Hz: the band above {rates[narrow[0]] // 2} Hz is missing,"
                " which costs accuracy"
            )
        if not fixed and len(used := set(map(self._own_rate, rates))) > 1:
            warn(
                f"features at different rates ({sorted(used)} Hz) do not compare; fit first, or set"
                " rate"
            )
        return [frames for frames, _ in results], failures

    def _check_settings(self) -> None:
        check_count("rate", self.rate, RATES[0], optional=True)
        check_count("max_rate", self.max_rate, RATES[0], optional=True)
        check_number("rate", self.rate or 0, most=RATES[-1])
        check_count("n_cepstra", self.n_cepstra)
        check_count("n_filters", self.n_filters, self.n_cepstra + 1)
        check_number("window, in seconds,", self.window, positive=True, most=1)
        check_number("step, in seconds,", self.step, positive=True, most=1)
        check_number("preemphasis", self.preemphasis, most=1)
        check_choice("derivatives", self.derivatives, range(4))
        check_choice("detector", self.detector, [*DETECTORS, None])
        check_choice("normalize", self.normalize, ["gain", "mean", "mean-variance", None])
        check_choice("denoise", self.denoise, [False, True])
        check_count("channel", self.channel, 0, optional=True)

    def _own_rate(self, rate: int) -> int:
        return min(rate, self.max_rate or rate)

    def _analysis(self, rate: int) -> _Analysis:
        size, step = round(self.window * rate), max(1, round(self.step * rate))
        return _analysis(rate, size, step, self.n_filters, self.n_cepstra)

    def _frames(self, recording: Recording, fixed_rate: int | None) -> tuple[Array, int]:
        """One recording's features, and its own rate."""
        signal, own_rate = read_audio(recording, self.channel)
        rate = fixed_rate or self._own_rate(own_rate)
        analysis = self._analysis(rate)
        if rate != own_rate and len(signal):
            signal = soxr.resample(signal, own_rate, rate)
        if len(signal) < len(analysis.window):
            raise SameIdError(
                f"too short: {len(signal)} samples at {rate} Hz, but one frame needs at least "
                f"{len(analysis.window)} ({1000 * self.window:g} ms)"
            )
        highest, lowest = float(signal.max()), float(signal.min())
        if highest - lowest < 1e-9:
            raise SameIdError("no speech: the recording is silent")
        if self.denoise:
            signal = wiener_filter(signal, rate)
        energies = analysis.log_energies(
            signal, self.preemphasis, _FLOOR * max(highest, -lowest) ** 2
        )
        static = analysis.to_cepstra(energies)
        frames = np.empty((len(static), static.shape[1] * (self.derivatives + 1)), np.float32)
        frames[:, : static.shape[1]] = static
        native.fill_derivatives(frames, static.shape[1])
        if self.detector is not None:
            frames = frames[DETECTORS[self.detector](energies, rate / analysis.step)]
            if not len(frames) or (highest - lowest < _FAINT and levels(energies) is None):
                raise SameIdError(
                    "no speech: the recording holds only a steady sound or faint noise"
                )
        return self._normalised(frames), own_rate

    def _normalised(self, frames: Array) -> Array:
        if self.normalize == "gain":
            frames[:, self.n_cepstra] -= frames[:, self.n_cepstra].mean()
        else:
            standardise(frames, self.normalize)
        return frames


@dataclass(frozen=True)
class _Analysis:
    """The tables for one sample rate."""

    window: Array
    step: int
    filters: Array
    to_cepstra: Projection  # from the rows of log_energies to cepstra 1..n and the log energy

    def log_energies(self, signal: Array, preemphasis: float, floor: float) -> Array:
        """``(frames, filters + 1)``: in each band, then in the whole frame."""
        count = 1 + (len(signal) - len(self.window)) // self.step
        out = np.empty((count, len(self.filters) + 1), np.float32)
        native.log_energies(
            signal, self.window, self.step, self.filters, preemphasis, floor, out, thread_count()
        )
        return out


@lru_cache(16)
def _analysis(rate: int, size: int, step: int, n_filters: int, n_cepstra: int) -> _Analysis:
    fft_size = max(4, 1 << (size - 1).bit_length())
    edges = 700 * np.expm1(np.linspace(0, np.log1p(rate / 2 / 700), min(n_filters, fft_size) + 2))
    hertz = np.fft.rfftfreq(fft_size, 1 / rate)
    filters = np.stack(
        [np.interp(hertz, edges[i : i + 3], [0, 1, 0]) for i in range(len(edges) - 2)]
    )
    if not filters.any(1).all():
        raise SameIdError(
            f"{n_filters} filters are too narrow for a window of {size} samples at {rate} Hz; "
            "lower n_filters or lengthen the window"
        )
    basis = np.zeros((n_filters + 1, n_cepstra + 1), np.float32)  # the orthonormal DCT-II
    angles = np.outer(np.arange(n_filters) + 0.5, np.arange(1, n_cepstra + 1)) * np.pi / n_filters
    basis[:-1, :-1], basis[-1, -1] = np.sqrt(2 / n_filters) * np.cos(angles), 1
    return _Analysis(
        np.hamming(size).astype(np.float32), step, filters.astype(np.float32), Projection(basis)
    )
