"""From image files and arrays to upright pixels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError
from sameid.features.archives import open_file
from sameid.features.extra import library

MOST_PIXELS = 150_000_000
SMALLEST_SIDE = 16
_FORMATS = "JPEG", "PNG", "PPM", "TIFF", "WEBP", "BMP", "GIF"  # none of them runs a program
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)

Point = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Photo:
    """An image, as a path or an array, with what is known of its face.

    The eyes are ``(x, y)`` in pixels from the top left of the upright picture. Left and right are
    the person's own, so ``left_eye`` has the larger x. ``alone`` refuses the picture if the
    detector finds several faces, as enrolment does.
    """

    image: Any
    left_eye: Point | None = None
    right_eye: Point | None = None
    alone: bool = False


def as_photo(item: Any) -> Photo:
    """A path, an array or a ``Photo``, as the last."""
    return item if isinstance(item, Photo) else Photo(item)


def check_header(image: Any) -> None:
    """Refuse a file that is missing, too large or no image, without decoding it."""
    if isinstance(image, str | os.PathLike):
        with _opened(image):
            pass


def read_image(image: Any) -> Array:
    """``(height, width)`` or RGB ``(height, width, 3)`` from 0 to 255, as uint8 or float32."""
    if isinstance(image, str | os.PathLike):
        with _opened(image) as picture:
            picture.load()
            library("PIL.ImageOps").exif_transpose(picture, in_place=True)
            image = _pixels_of(picture)
    elif hasattr(image, "getexif"):  # one of Pillow's own
        image = _pixels_of(library("PIL.ImageOps").exif_transpose(image))
    return _checked(image)


def grey(pixels: Array) -> Array:
    """The luma of RGB pixels, float32; grey ones as they are."""
    return pixels if pixels.ndim == 2 else (pixels * _LUMA).sum(2)


@contextmanager
def _opened(path: Any) -> Iterator[Any]:
    pillow = library("PIL.Image")
    try:
        with open_file(Path(path)) as stream, pillow.open(stream, formats=_FORMATS) as picture:
            _check_size(*picture.size)
            yield picture
    except SameIdError:
        raise
    except pillow.UnidentifiedImageError:
        raise SameIdError(
            "not an image in a format that sameid reads; save it as JPEG, PNG, PGM, TIFF or WebP"
        ) from None
    except pillow.DecompressionBombError:
        raise SameIdError(f"it is past the limit of {MOST_PIXELS:,} pixels; shrink it") from None
    except Exception as error:  # Pillow's decoders raise many kinds
        reason = getattr(error, "strerror", None) or f"the image is truncated or damaged ({error})"
        raise SameIdError(reason) from None


def _pixels_of(picture: Any) -> Array:
    if picture.mode[0] not in "IF":  # those hold more than 8 bits, which converting would clip
        mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
        mode += "A" * picture.has_transparency_data
        picture = picture if picture.mode == mode else picture.convert(mode)
    return np.asarray(picture)


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise SameIdError(
            f"{width} x {height} is past the limit of {MOST_PIXELS:,} pixels; shrink it"
        )
    if min(width, height) < SMALLEST_SIDE:
        raise SameIdError(
            f"{width} x {height} pixels are too few for a face; each side needs {SMALLEST_SIDE}"
        )


def _checked(image: Any) -> Array:
    try:
        pixels = np.asarray(image)
    except ValueError:
        pixels = np.empty(0)
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and 1 <= pixels.shape[2] <= 4)
    if not shaped or pixels.dtype.kind not in "biuf":
        raise SameIdError(
            "an image must be a path, or an array of (height, width) or (height, width, 3) numbers,"
            f" not {type(image).__name__} of the shape {pixels.shape}"
        )
    _check_size(*pixels.shape[1::-1])
    if pixels.dtype != np.uint8:
        lowest, highest = float(pixels.min()), float(pixels.max())
        if not 0 <= lowest <= highest < 1e30:
            raise SameIdError(f"pixels must be finite and from 0 up, not {lowest:g} to {highest:g}")
        white = next((level for level in (1, 255, 65535) if highest <= level), highest)
        pixels = pixels.astype(np.float32) / np.float32(white / 255)
    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        if alpha.min() < 255:  # on white, as a viewer shows it
            pixels = 255 - (255 - pixels) * (alpha / np.float32(255))
    return np.ascontiguousarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
