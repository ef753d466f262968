"""What the face front ends share: from any picture to an aligned face."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError, UnusableSamples, check_choice, warn
from sameid.core.reporting import remark
from sameid.features.alignment import Frame, given_eyes
from sameid.features.extra import single_opencv_thread
from sameid.features.finder import Face, find_face
from sameid.features.front_end import FrontEnd, as_items, attempt_each, name_of
from sameid.features.images import Photo, as_photo, check_header, grey, read_image

_EXAMINED = 25  # training images, to tell whole photographs from crops
_TIGHT = 0.4  # a face that covers this share of its picture makes it a crop
_LARGEST_UNSEEN_CROP = 256  # pixels; in a larger crop, the detector would find the face
_SUMMARIES = {
    "detect": "the images are taken for whole photographs, in which a detector finds the face",
    "crop": "the images are taken for tight crops of faces, and only resized",
}


class FaceFrontEnd(FrontEnd):
    """Base of the steps that read images: paths, arrays or ``Photo``.

    A face is aligned by its eyes where they are given. Otherwise ``framing`` says what the images
    are: whole photographs (``"detect"``), or tight crops, which are resized (``"crop"``). With
    ``"auto"``, ``fit`` works that out as ``framing_``; unfitted, each image is judged alone.
    """

    _frame: ClassVar[Frame] = Frame()
    _colour: ClassVar[bool] = False

    def __init__(self, framing: str = "auto") -> None:
        self.framing = framing

    def fit(self, X: Any, y: object = None) -> Self:
        """Fix ``framing_``, and for crops their usual ``crop_size_``, (height, width)."""
        self._check_settings()
        photos = _as_photos(X)
        bare = [photo for photo in photos if photo.left_eye is None]
        pool = bare or photos
        spread = np.linspace(0, len(pool) - 1, min(len(pool), _EXAMINED)).astype(int)
        seen, failures = _attempt(self._examine, [pool[i] for i in spread], "framing")
        if not seen:
            raise UnusableSamples(
                dict(list(failures.items())[:1]), f"none of {len(pool)} images to fit on is usable"
            )
        wholes, sizes = zip(*seen, strict=True)
        guess = "detect" if not bare or np.mean(wholes) >= 0.5 else "crop"
        self.framing_ = guess if self.framing == "auto" else self.framing
        self.crop_size_ = tuple(np.median(sizes, 0).tolist()) if self.framing_ == "crop" else None
        other = next(name for name in _SUMMARIES if name != self.framing_)
        self.summary_ = _SUMMARIES[self.framing_] if bare else "faces are aligned by the given eyes"
        if bare:
            self.summary_ += f", but for {len(photos) - len(bare)} with eyes" * (bare != photos)
            hint = f" (if not, set {type(self).__name__.lower()}.framing={other})"
            remark(self.summary_ + hint * (self.framing == "auto"))
        return self

    def check(self, X: Any) -> dict[int, str]:
        self._check_settings()
        return _attempt(lambda photo: check_header(photo.image), _as_photos(X), "headers")[1]

    def extract(self, X: Any) -> tuple[Any, dict[int, str]]:
        features, failures = self._each_face(X, self._describe)
        return self._collect(features), failures

    def align(self, X: Any) -> Array:
        """The faces as this step sees them: float32 ``(N, height, width[, 3])`` from 0 to 255."""
        faces, failures = self._each_face(X, lambda face: face)
        if failures:
            raise UnusableSamples(failures)
        return np.array(faces)

    def for_enrolment(self, X: Any) -> list[Photo]:
        """The same samples, to be refused if they show several faces."""
        return [replace(photo, alone=True) for photo in _as_photos(X)]

    def _describe(self, face: Array) -> Array:
        """One aligned face's features."""
        raise NotImplementedError

    def _collect(self, features: list[Array]) -> Any:
        """What ``transform`` returns."""
        return np.array(features, np.float32)

    def _check_settings(self) -> None:
        check_choice("framing", self.framing, ["auto", *_SUMMARIES])

    def _each_face(
        self, X: Any, describe: Callable[[Array], Array]
    ) -> tuple[list[Array], dict[int, str]]:
        def features(photo: Photo) -> tuple[Array, str]:
            face, doubt = self._face(photo)
            return describe(face), doubt

        self._check_settings()
        photos = _as_photos(X)
        results, failures = _attempt(features, photos, "faces")
        kept = (position for position in range(len(photos)) if position not in failures)
        doubts: dict[str, list[str]] = {}
        for position, (_, doubt) in zip(kept, results, strict=True):
            if doubt:
                doubts.setdefault(doubt, []).append(name_of(photos[position].image, position))
        for doubt, names in doubts.items():
            more = f" and {len(names) - 5} more" * (len(names) > 5)
            warn(f"{', '.join(names[:5])}{more}: {doubt}")
        return [found for found, _ in results], failures

    def _read(self, photo: Photo) -> Array:
        pixels = read_image(photo.image)
        _refuse_blank(pixels, "the image is blank")
        if self._colour and (pixels.ndim == 2 or np.ptp(pixels[::4, ::4], axis=2).max() <= 1):
            raise SameIdError(
                "the image is grey, but this system compares colours; use another, such as isv"
            )
        return pixels

    def _examine(self, photo: Photo) -> tuple[bool, tuple[int, ...]]:
        """Whether an image looks like a whole photograph, and its size."""
        pixels = self._read(photo)
        asked = self.framing == "auto" and photo.left_eye is None
        return asked and _is_whole(pixels, find_face(pixels)), pixels.shape[:2]

    def _face(self, photo: Photo) -> tuple[Array, str]:
        """The aligned face, and what the user should be warned of."""
        pixels = self._read(photo)
        eyes, doubt = given_eyes(photo, pixels), ""
        if eyes is None:
            eyes, doubt = self._find_eyes(pixels, photo.alone)
        face = self._frame.resize(pixels) if eyes is None else self._frame.align(pixels, eyes)
        _refuse_blank(face, "the face is blank")
        return face if self._colour else grey(face), doubt

    def _find_eyes(self, pixels: Array, alone: bool) -> tuple[Array | None, str]:
        """None for a tight crop."""
        framing = getattr(self, "framing_", "auto") if self.framing == "auto" else self.framing
        if framing == "crop" and (self.framing == "crop" or self._like_the_crops(pixels)):
            return None, ""
        face = find_face(pixels)
        if framing != "detect" and not _is_whole(pixels, face):
            return None, ""
        if face is None:
            raise SameIdError(
                "no face was found; give its eyes, or set framing=crop if the image is a tight crop"
            )
        if face.others and alone:
            raise SameIdError(
                f"{face.others + 1} faces were found, and enrolment needs one; crop the picture,"
                " or give the eyes"
            )
        if face.others:
            return face.eyes, "several faces were found, and the largest is used"
        unlike = "a whole photograph, but training saw tight crops; expect more errors"
        return face.eyes, unlike * (framing == "crop")

    def _like_the_crops(self, pixels: Array) -> bool:
        return self.crop_size_ is None or max(np.divide(pixels.shape[:2], self.crop_size_)) < 1.5


def _is_whole(pixels: Array, face: Face | None) -> bool:
    return face.share < _TIGHT if face else max(pixels.shape) > _LARGEST_UNSEEN_CROP


def _refuse_blank(pixels: Array, fault: str) -> None:
    def varies(part: Array) -> bool:
        return bool(np.any(np.ptp(part, axis=(0, 1)) > 1))

    if not varies(pixels[::16, ::16]) and not varies(pixels):  # the first is nearly always enough
        raise SameIdError(f"{fault}: all its pixels are alike")


def _as_photos(X: Any) -> list[Photo]:
    """A lone array is one image, unless it is a stack of them."""
    lone = isinstance(X, np.ndarray) and (X.ndim == 2 or (X.ndim == 3 and X.shape[2] <= 4))
    return [as_photo(item) for item in ([X] if lone else as_items(X))]


def _attempt(
    function: Callable[[Photo], Any], photos: list[Photo], name: str
) -> tuple[list[Any], dict[int, str]]:
    with single_opencv_thread():
        return attempt_each(function, photos, name, lambda photo: photo.image)
