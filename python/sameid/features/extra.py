"""The libraries of the extra ``face``, loaded on first use."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from sameid.core.errors import SameIdError

INSTALL = 'in the sameid checkout, run pip install ".[face]"'


def library(name: str) -> Any:
    """``cv2``, or a module of ``PIL``."""
    try:
        return import_module(name)
    except ImportError as error:
        raise SameIdError(f"faces need Pillow and OpenCV ({error}); {INSTALL}") from None


@contextmanager
def single_opencv_thread() -> Iterator[None]:
    """Keep OpenCV's own pool idle: images are shared out among sameid's threads."""
    cv2, _ = library("cv2"), library("PIL.Image")
    before = cv2.getNumThreads()
    cv2.setNumThreads(0)
    try:
        yield
    finally:
        if before > 1:
            cv2.setNumThreads(before)
