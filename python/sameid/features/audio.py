"""Reading recordings: any format that libsndfile knows, as one channel of float32."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from sameid.core.arrays import Array, as_numbers
from sameid.core.errors import SameIdError

MOST_SAMPLES = 2**30  # over all channels: 18 hours at 16 kHz, 3 hours of 48 kHz stereo
RATES = range(4000, 768_001)
_READ_SAMPLES = 2**22
# Programs that write to a pipe cannot know the length, and put a huge one in the header.
_PLACEHOLDER_BYTES = 0x7F00_0000
_QUIET_CHANNEL = 1e-3  # 30 dB below the loudest
_SAME_SOUND = 0.4  # of correlation, at the best delay
_MOST_DELAY = 0.02  # seconds
_MOST_OVERSHOOT = 0.5  # seconds by which an excerpt may pass the end, as in Kaldi
_SECONDS = r"(\d{1,9}(?:\.\d*)?)"
EXCERPT = re.compile(rf"(?s)(.+)#t={_SECONDS}(?:,{_SECONDS})?(?:&channel=(\d{{1,4}}))?")
"""A part of a file, as in ``call.wav#t=1.5,4&channel=1``. The end and the channel are optional."""


@dataclass(frozen=True)
class Audio:
    """A recording in memory: ``samples`` ``(n,)`` or ``(n, channels)``, and the ``rate`` in Hz.

    Integer samples are scaled by their type, so that int16 and float give the same features.
    """

    samples: ArrayLike
    rate: int


Recording = Audio | str | os.PathLike[str]


class Excerpt(NamedTuple):
    """A file, and which seconds and channel of it a recording's name stands for."""

    file: Any
    start: float = 0
    end: float | None = None
    channel: int | None = None

    @classmethod
    def of(cls, recording: object) -> Excerpt:
        """The whole recording, unless its name is no file's and matches ``EXCERPT``."""
        name = os.fsdecode(recording) if isinstance(recording, str | os.PathLike) else ""
        if not (found := EXCERPT.fullmatch(name)) or Path(name).is_file():
            return cls(recording)
        file, start, end, channel = found.groups()
        return cls(file, float(start), end and float(end), channel and int(channel))  # type: ignore[arg-type]

    def span(self, file: soundfile.SoundFile) -> range:
        """The positions of its samples."""
        if not self.start and self.end is None:
            return range(file.frames)
        length = file.frames / file.samplerate
        end = length if self.end is None else self.end
        if not self.start < min(end, length) or end > length + _MOST_OVERSHOOT:
            raise SameIdError(f"this is no part of the file, which lasts {length:.2f} s")
        return range(round(self.start * file.samplerate), round(min(end, length) * file.samplerate))


def excerpt_name(file: str, start: float, end: float | None, channel: int | None = None) -> str:
    """The name under which a part of a file is read. Times are in seconds."""
    times = (np.format_float_positional(x + 0.0, trim="-") for x in (start, end) if x is not None)
    return f"{file}#t={','.join(times)}" + ("" if channel is None else f"&channel={channel}")


def rate_of(recording: Recording) -> int:
    """The sample rate in Hz. Only a file's header is read, and checked."""
    if isinstance(recording, Audio):
        return _checked_rate(recording.rate)
    excerpt = Excerpt.of(recording)
    with _opened(excerpt.file) as file:
        excerpt.span(file)
        return int(file.samplerate)


def read_audio(recording: Recording, channel: int | None = None) -> tuple[Array, int]:
    """Float32 samples ``(n,)``, with full scale at 1, and their rate. Errors name no file."""
    if isinstance(recording, Audio):
        samples, rate = _scaled(recording.samples), rate_of(recording)
    else:
        excerpt = Excerpt.of(recording)
        channel = channel if excerpt.channel is None else excerpt.channel
        with _opened(excerpt.file) as file:
            samples, rate = _decoded(file, excerpt.span(file)), int(file.samplerate)
    if len(samples) and not max(samples.max(), -samples.min()) < 1e12:
        place = np.argmax(~(np.abs(samples) < 1e12).all(1))
        raise SameIdError(f"sample {place} is NaN, infinite or absurdly large")
    if channel is not None and channel >= samples.shape[1]:
        raise SameIdError(
            f"there is no channel {channel}: it has {samples.shape[1]}, counted from 0"
        )
    if channel is None and samples.shape[1] > 1 and len(samples):
        return _mixed(samples, rate), rate
    return np.ascontiguousarray(samples[:, channel or 0]), rate


def _checked_rate(rate: int) -> int:
    if not isinstance(rate, int | float | np.number) or rate != rate // 1 or int(rate) not in RATES:
        raise SameIdError(
            f"the sample rate is {rate!r}; it must be from {RATES[0]} to {RATES[-1]} Hz"
        )
    return int(rate)


def _scaled(values: ArrayLike) -> Array:
    given = np.asarray(values)
    with np.errstate(over="ignore"):
        samples = as_numbers(given, "the samples").astype(np.float32, copy=False)
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and not 0 < samples.shape[1] <= 64):
        raise SameIdError(
            f"the samples must have the shape (n,) or (n, channels), not {samples.shape}"
        )
    if given.dtype.kind in "iu":
        half = 2.0 ** (8 * given.itemsize - 1)
        samples = samples / half - (given.dtype.kind == "u")
        if given.itemsize == 8:  # a list of Python's integers has no full scale of its own
            samples = samples / (np.abs(samples).max(initial=0) or 1)
    return samples[:, None] if samples.ndim == 1 else samples


@contextmanager
def _opened(recording: object) -> Iterator[soundfile.SoundFile]:
    if not isinstance(recording, str | os.PathLike):
        raise SameIdError(
            f"expected a path or Audio(samples, rate), not {type(recording).__name__}"
        )
    path = Path(recording)
    try:
        if not path.is_file():
            raise SameIdError("this is not a file" if path.exists() else "there is no such file")
        with path.open("rb") as raw:
            head = raw.read(4096)
        if head.startswith(b"NIST_1A") and b"shorten" in head[:1024]:
            raise SameIdError(
                "this is SPHERE with shorten compression; decode it with sph2pipe first"
            )
        if path.suffix.lower() == ".raw":
            raise SameIdError(
                "raw samples have no header; read them yourself and pass Audio(samples, rate)"
            )
        with soundfile.SoundFile(_with_length(path, head)) as file:
            _checked_rate(file.samplerate)
            _check_header(file, head)
            yield file
    except soundfile.LibsndfileError as error:
        raise SameIdError(
            f"it is damaged or not audio ({error.error_string.strip(' .')})"
        ) from None
    except OSError as error:
        raise SameIdError(str(error.strerror).lower()) from None


def _with_length(path: Path, head: bytes) -> Path | io.BytesIO:
    """A streamed WAV may declare 0 bytes of samples; libsndfile needs it to say 'unknown'."""
    place = head.find(b"data\0\0\0\0") if head.startswith(b"RIFF") else -1
    if place < 0 or place != head.find(b"data"):
        return path
    return io.BytesIO(head[:place] + b"data\xff\xff\xff\xff" + path.read_bytes()[place + 8 :])


def _check_header(file: soundfile.SoundFile, head: bytes) -> None:
    # libsndfile reads what there is of a cut file, and notes the shortfall only in its log.
    log = file.extra_info
    sizes = re.findall(
        r"(?m)^\s*(?:data|SSND|Data Size|riff|Riff size)\s*: (\d+) \(should be (\d+)", log
    )
    cut = any(int(found) + 1 < int(declared) < _PLACEHOLDER_BYTES for declared, found in sizes)
    if file.format == "NIST" and (count := re.search(rb"sample_count -i (\d+)", head)):
        cut = file.frames < int(count[1])
    if cut or (file.format == "OGG" and _ends_within_a_page(Path(file.name))):
        raise SameIdError("the file is truncated: it ends before its header says")
    if file.frames * file.channels > MOST_SAMPLES and file.frames < 2**62:
        raise _too_long()


def _ends_within_a_page(path: Path) -> bool:
    """An Ogg page is 27 bytes of header, a table of segment lengths, and those segments."""
    with path.open("rb") as raw:
        raw.seek(max(0, path.stat().st_size - 2**16))
        tail = raw.read()
    page = tail[tail.rfind(b"OggS\0") :]
    return len(page) < 27 or len(page) < 27 + page[26] + sum(page[27 : 27 + page[26]])


def _too_long() -> SameIdError:
    return SameIdError(f"it has more than the limit of {MOST_SAMPLES:,} samples; cut it into parts")


def _decoded(file: soundfile.SoundFile, span: range) -> Array:
    """The samples of a span, ``(n, channels)``. The header's count sizes no allocation."""
    step, parts = _READ_SAMPLES // file.channels, list[Array]()
    if span.start:
        file.seek(span.start)
    while True:
        parts.append(file.read(min(step, len(span) - step * len(parts)), "float32", always_2d=True))
        if len(parts[-1]) < step:
            break
        if len(parts) * _READ_SAMPLES > MOST_SAMPLES:
            raise _too_long()
    samples = parts[0] if len(parts) == 1 else np.concatenate(parts)
    if len(samples) + file.samplerate // 10 < len(span) and file.frames < 2**62:
        raise SameIdError(f"the file is truncated: {len(samples)} of {len(span)} samples are there")
    return samples


def _mixed(samples: Array, rate: int) -> Array:
    """The mean of the channels that carry sound, if they carry the same."""
    size = min(len(samples), rate // 2)
    starts = np.linspace(0, len(samples) - size, min(-(-len(samples) // size), 256)).astype(int)
    excerpts = np.stack([samples[start : start + size].T for start in starts], 1)
    excerpts = np.diff(excerpts, prepend=excerpts[..., :1]).astype(
        np.float64
    )  # no offset or rumble
    energies = (excerpts**2).sum((1, 2))
    loudest = int(energies.argmax())
    signs = np.zeros(len(energies), np.float32)
    signs[loudest] = 1
    for other in np.flatnonzero(energies > _QUIET_CHANNEL * energies[loudest]).tolist():
        if other == loudest:
            continue
        scale = np.sqrt(energies[loudest] * energies[other])
        agreement = (excerpts[loudest] * excerpts[other]).sum() / scale
        signs[other] = -1 if agreement < -_SAME_SOUND else 1  # a reversed lead must not cancel
        if abs(agreement) < _SAME_SOUND:
            spectra, delay = np.fft.rfft(excerpts[[loudest, other]]), int(_MOST_DELAY * rate)
            by_delay = np.fft.irfft((spectra[0] * spectra[1].conj()).sum(0), size)
            if np.abs(np.roll(by_delay, delay)[: 2 * delay + 1]).max() < _SAME_SOUND * scale:
                raise SameIdError(
                    f"channels {min(loudest, other)} and {max(loudest, other)} carry different"
                    " sound, as in a two-sided call; choose one with MFCC(channel=0) or --set"
                    " mfcc.channel=0"
                )
    used = np.flatnonzero(signs)
    return sum(samples[:, i] * (signs[i] / len(used)) for i in used)  # type: ignore[return-value]
