"""Refusals and warnings."""

import difflib
import numbers
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

QUIET: ContextVar[bool] = ContextVar("quiet", default=False)


class SameIdError(ValueError):
    """Base of every refusal. The message names the file, row or argument, and what to do."""


class NoDecision(SameIdError):
    """A decision was asked of a model whose calibration is missing, or too small for 1%."""


class UnusableSamples(SameIdError):
    """Some samples of a batch gave no features.

    ``failures`` maps each one's position in the batch to the reason.
    """

    def __init__(self, failures: Mapping[int, str], advice: str = "") -> None:
        super().__init__(dict(failures), advice)
        self.failures = dict(failures)
        self.advice = advice

    def __str__(self) -> str:
        reasons = list(dict.fromkeys(self.failures.values()))
        if len(reasons) > 1:
            more = [f"  and {len(reasons) - 10_000} more"] * (len(reasons) > 10_000)
            listed = [f"  {reason}" for reason in reasons[:10_000]]
            reasons = [f"{len(reasons)} samples cannot be used:", *listed, *more]
        return "\n".join([*reasons, self.advice]).strip()


class SameIdWarning(UserWarning):
    """The work went on, but the user should know how."""


def warn(message: str) -> None:
    """Issue a ``SameIdWarning``."""
    if not QUIET.get():
        warnings.warn(message, SameIdWarning, stacklevel=3)


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back warnings and remarks, for trial runs that the user did not ask for."""
    with QUIET.set(True):
        yield


def near(name: object, known: Iterable[object]) -> str:
    """The end of a message about an unknown name: the near ones, or a short list of all."""
    names = [str(other) for other in known]
    close = difflib.get_close_matches(str(name), names[:100_000], n=3)
    if close:
        return f"; did you mean {' or '.join(map(repr, close))}?"
    return f"; choose from {', '.join(names)}" if 0 < len(names) <= 25 else ""


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a setting that is not one of the choices."""
    choices = list(choices)
    if value not in choices:
        raise SameIdError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_count(name: str, value: Any, least: int = 1, *, optional: bool = False) -> None:
    """Refuse a setting that is not a whole number from ``least`` up (or None, if optional)."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise SameIdError(f"{name} must be a whole number from {least} up, not {value!r}")


def check_number(name: str, value: Any, *, positive: bool = False, most: float = 1e300) -> None:
    """Refuse a setting that is not a number from 0 (above 0, if ``positive``) to ``most``."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not 0 <= value <= most or (positive and value == 0):
        limits = "above 0" if positive else "from 0"
        limits += f" up to {most:g}" if most < 1e300 else "" if positive else " up"
        raise SameIdError(f"{name} must be a number {limits}, not {value!r}")
