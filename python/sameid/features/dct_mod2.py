"""DCT-mod2 features, and the pseudo-image of enhanced PCA (Idiap 2003, 3.1)."""

import numpy as np

from sameid.core.arrays import Array
from sameid.core.errors import check_choice
from sameid.core.product import Projection
from sameid.features.blocks import zigzag
from sameid.features.faces import FaceFrontEnd

_BLOCK, _STEP, _COEFFICIENTS = 8, 4, 15
_REPLACED = 3  # the coefficients that lighting changes most


class DCTMod2(FaceFrontEnd):
    """Images to float32 ``(N, 221, 18)``: Sanderson and Paliwal's features of 8 x 8 blocks.

    A block is cut every 4 pixels of the 64 x 80 face. Of its first 15 DCT coefficients, the first
    three give way to their differences between the neighbouring blocks, across and down. Blocks
    at the edge have no neighbour, and are left out. ``flat`` joins all blocks into ``(N, 3978)``,
    the pseudo-image that enhanced PCA takes in place of the pixels.
    """

    def __init__(self, framing: str = "auto", *, flat: bool = False) -> None:
        self.framing = framing
        self.flat = flat

    def _describe(self, face: Array) -> Array:
        blocks = np.lib.stride_tricks.sliding_window_view(face, (_BLOCK, _BLOCK))[::_STEP, ::_STEP]
        values = _TRANSFORM(blocks.reshape(-1, _BLOCK**2)).reshape(*blocks.shape[:2], -1)
        coarse = values[..., :_REPLACED]
        across, down = coarse[1:-1, 2:] - coarse[1:-1, :-2], coarse[2:, 1:-1] - coarse[:-2, 1:-1]
        features = np.dstack([across / 2, down / 2, values[1:-1, 1:-1, _REPLACED:]])
        return features.ravel() if self.flat else features.reshape(-1, features.shape[2])

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("flat", self.flat, [False, True])


def _orthonormal_transform() -> Projection:
    """From a block's pixels, row by row, to its coefficients in zigzag order."""
    basis, down, across = zigzag(_BLOCK, _COEFFICIENTS - 1)
    basis = basis / np.linalg.norm(basis, axis=1, keepdims=True)
    patterns = basis[np.r_[0, down], :, None] * basis[np.r_[0, across], None]
    return Projection.onto(patterns.reshape(_COEFFICIENTS, -1))


_TRANSFORM = _orthonormal_transform()
