"""Cutting a face of a fixed size out of a picture (thesis 5.1.3)."""

from dataclasses import dataclass

import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import SameIdError
from sameid.features.extra import library
from sameid.features.images import Photo

_NEAREST_EYES = 5  # pixels


@dataclass(frozen=True)
class Frame:
    """The aligned face: its size, and the row of its eyes and the distance between them."""

    width: int = 64
    height: int = 80
    eye_row: float = 16
    eye_distance: float = 33

    def resize(self, pixels: Array) -> Array:
        """A tight crop at this size, float32."""
        cv2 = library("cv2")
        shrinks = pixels.shape[0] >= self.height and pixels.shape[1] >= self.width
        method = cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR
        return cv2.resize(
            pixels.astype(np.float32), (self.width, self.height), interpolation=method
        )

    def align(self, pixels: Array, eyes: Array) -> Array:
        """Turned, scaled and cut so that the left and right ``eyes`` ``(2, 2)`` fall in place."""
        cv2 = library("cv2")
        across = (eyes[0] - eyes[1]) / self.eye_distance  # one pixel to the right in the face
        axes = np.array([across, [-across[1], across[0]]]).T
        corner = eyes.mean(0) - axes @ [self.width / 2, self.eye_row + 0.5]
        # Sampled finely and then averaged, so that a large face does not alias.
        fine = int(np.clip(np.ceil(np.hypot(*across)), 1, 32))
        to_picture = np.column_stack([axes / fine, corner + axes.sum(1) / (2 * fine)])
        return self.resize(
            cv2.warpAffine(
                pixels,
                to_picture,
                (fine * self.width, fine * self.height),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
                borderMode=cv2.BORDER_REPLICATE,
            )
        )


def given_eyes(photo: Photo, pixels: Array) -> Array | None:
    """The photo's left and right eye ``(2, 2)``, checked, if it has them."""
    if photo.left_eye is None and photo.right_eye is None:
        return None
    try:
        eyes = np.array([photo.left_eye, photo.right_eye], float).reshape(2, 2)
    except TypeError, ValueError:
        raise SameIdError("give both eyes, each as (x, y), or neither") from None
    height, width = pixels.shape[:2]
    for side, (x, y) in zip(("left", "right"), eyes, strict=True):
        if not (0 <= x <= width and 0 <= y <= height):
            raise SameIdError(
                f"the {side} eye, at x={x:g}, y={y:g}, is outside the picture of {width} x {height}"
            )
    across, down = eyes[0] - eyes[1]
    if np.hypot(across, down) < _NEAREST_EYES:
        raise SameIdError(f"the eyes are under {_NEAREST_EYES} pixels apart; give them in pixels")
    if 2 * abs(across) < abs(down):
        raise SameIdError("one eye is above the other; are x and y swapped, or the picture turned?")
    if across < 0:
        raise SameIdError(
            f"the eyes are swapped: the left is at x={eyes[0, 0]:g} and the right at"
            f" x={eyes[1, 0]:g}, but the person's own left eye is on the right of the picture"
        )
    return eyes
