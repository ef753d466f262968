"""Front ends that describe a face by a fixed number of values (thesis 5.3.1, 5.3.2)."""

import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import check_choice, check_count, check_number
from sameid.features.alignment import Frame
from sameid.features.extra import library
from sameid.features.faces import FaceFrontEnd
from sameid.features.lighting import LIGHTINGS, self_quotient

# Places are (x, y), as shares of the face's width and height.
_LANDMARKS = [
    *[(x, 0.21) for x in (0.13, 0.37, 0.63, 0.87)],  # the corners of the eyes
    *[(0.36, 0.47), (0.5, 0.47), (0.64, 0.47)],  # the nose
    *[(0.29, 0.67), (0.71, 0.67)],  # the corners of the mouth
]
_REGIONS = [  # left, top, right, bottom
    (0, 0, 1, 1),
    *[(x, 0, x + 0.3, 0.25) for x in (0.05, 0.2, 0.5, 0.65)],  # the ends of the brows
    *[(x, 0.1, x + 0.35, 0.4) for x in (0.1, 0.55)],  # the eyes
    (0.35, 0.1, 0.65, 0.45),  # the bridge
    *[(x, 0.35, x + 0.3, 0.65) for x in (0.2, 0.35, 0.5)],  # the nose
    *[(x, 0.55, x + 0.35, 0.9) for x in (0.15, 0.325, 0.5)],  # the mouth
]
_REGION_SIDE = 28
_SIFT_CELLS = 4, 6, 9  # the side of each of a descriptor's 4 x 4 cells, in pixels
_IN_PHASE = np.array([0.596, -0.274, -0.322], np.float32)  # the I of YIQ


class Pixels(FaceFrontEnd):
    """Images to float32 ``(N, 5120)``: the 64 x 80 face, with ``lighting`` as in ``DCTBlocks``."""

    def __init__(self, framing: str = "auto", *, lighting: str | None = "tan-triggs") -> None:
        self.framing = framing
        self.lighting = lighting

    def _describe(self, face: Array) -> Array:
        return LIGHTINGS[self.lighting](face).astype(np.float32).ravel()

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("lighting", self.lighting, list(LIGHTINGS))


class Regions(FaceFrontEnd):
    """Images to float32 ``(N, 14, 784)``: an 80 x 80 self-quotient face and 13 parts of it.

    Each is resized to 28 x 28 and standardised.
    """

    _frame = Frame(80, 80, 20, 36)

    def _describe(self, face: Array) -> Array:
        quotient, part = self_quotient(face), Frame(_REGION_SIDE, _REGION_SIDE)
        boxes = np.round(np.multiply(_REGIONS, len(face))).astype(int)
        cuts = [quotient[top:bottom, left:right] for left, top, right, bottom in boxes]
        return _standardised(np.array([part.resize(cut).ravel() for cut in cuts]))


class ColourChannels(FaceFrontEnd):
    """Colour images to float32 ``(N, 2, 4875)``: the red and the I chrominance of a 65 x 75 face.

    Each is standardised. Grey images are refused.
    """

    _frame = Frame(65, 75, 20, 32)
    _colour = True

    def _describe(self, face: Array) -> Array:
        channels = np.stack([face[..., 0], (face * _IN_PHASE).sum(2)])
        return _standardised(channels.reshape(2, -1))


class SIFT(FaceFrontEnd):
    """Images to float32 ``(N, points * 3 * 128)``: upright SIFT descriptors at three scales.

    The points lie on a ``grid`` of that many a side, or with ``None`` at the usual places of nine
    landmarks. The eyes are 50 pixels apart. Each value is raised to ``power``; a root keeps the
    strongest edges from outweighing the rest.
    """

    _frame = Frame(96, 120, 25, 50)

    def __init__(self, framing: str = "auto", *, grid: int | None = 4, power: float = 0.5) -> None:
        self.framing = framing
        self.grid = grid
        self.power = power

    def _describe(self, face: Array) -> Array:
        cv2, places = library("cv2"), _LANDMARKS
        if self.grid is not None:
            marks = [(mark + 1) / (self.grid + 1) for mark in range(self.grid)]
            places = [(x, y) for y in marks for x in marks]
        points = [
            cv2.KeyPoint(x * self._frame.width, y * self._frame.height, cell / 1.5, 0)
            for x, y in places
            for cell in _SIFT_CELLS
        ]
        stretched = cv2.normalize(face, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
        descriptors = cv2.SIFT_create(nOctaveLayers=1).compute(stretched, points)[1]
        return (descriptors.ravel() / 512) ** self.power

    def _check_settings(self) -> None:
        super()._check_settings()
        check_count("grid", self.grid, optional=True)
        check_number("grid", self.grid or 0, most=16)
        check_number("power", self.power, positive=True, most=1)


def _standardised(rows: Array) -> Array:
    return (rows - rows.mean(1, keepdims=True)) / (rows.std(1, keepdims=True) + 1e-6)
