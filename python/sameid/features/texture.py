"""Histograms of local binary patterns and of gradients: the baselines of thesis B.3.1."""

import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import check_choice
from sameid.features.extra import library
from sameid.features.faces import FaceFrontEnd

_CELLS = 4, 8, 16  # the sides, in pixels, that divide the face
_NEIGHBOURS = (0, 0), (0, 1), (0, 2), (1, 2), (2, 2), (2, 1), (2, 0), (1, 0)  # clockwise
_PATTERNS = 59


def _uniform_patterns() -> Array:
    """For each byte, its number among those with at most two changes in a circle, or else 58."""
    codes = np.arange(256)
    uniform = np.bitwise_count(codes ^ (codes >> 1 | (codes & 1) << 7)) <= 2
    return np.where(uniform, uniform.cumsum() - 1, _PATTERNS - 1)


_UNIFORM = _uniform_patterns()


class _CellHistograms(FaceFrontEnd):
    """Histograms of the squares of ``cell`` pixels in the 64 x 80 face."""

    def __init__(self, framing: str = "auto", *, cell: int = 8) -> None:
        self.framing = framing
        self.cell = cell

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("cell", self.cell, _CELLS)


class LBP(_CellHistograms):
    """Images to float32 ``(N, cells * 59)``: the roots of each cell's shares of uniform patterns.

    A pattern says which of a pixel's 8 neighbours are at least as bright as it is. A cell has
    ``cell`` pixels a side.
    """

    def _describe(self, face: Array) -> Array:
        (height, width), padded = face.shape, np.pad(face, 1, "edge")
        codes = np.zeros(face.shape, np.uint8)
        for bit, (y, x) in enumerate(_NEIGHBOURS):
            codes |= (padded[y : y + height, x : x + width] >= face).view(np.uint8) << bit
        rows, columns = np.arange(height) // self.cell, np.arange(width) // self.cell
        places = (rows[:, None] * (columns[-1] + 1) + columns) * _PATTERNS + _UNIFORM[codes]
        counts = np.bincount(places.ravel(), minlength=face.size // self.cell**2 * _PATTERNS)
        return np.sqrt(counts, dtype=np.float32) / self.cell


class HOG(_CellHistograms):
    """Images to float32 ``(N, blocks * 36)``: OpenCV's histograms of oriented gradients.

    Each has 9 directions in a cell of ``cell`` pixels a side, normalised in blocks of 2 x 2 cells.
    """

    def _describe(self, face: Array) -> Array:
        cv2, cell = library("cv2"), (self.cell, self.cell)
        sizes = face.shape[::-1], (2 * self.cell,) * 2, cell, cell  # window, block, stride, cell
        descriptor = cv2.HOGDescriptor(*sizes, 9, _gammaCorrection=False)
        return descriptor.compute(cv2.normalize(face, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U))
