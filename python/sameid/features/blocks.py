"""Parts-based features: the DCT of every block of a face (thesis 5.3.3)."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from sameid.core import native
from sameid.core.arrays import Array
from sameid.core.errors import SameIdError, check_choice, check_count
from sameid.features.faces import FaceFrontEnd
from sameid.features.lighting import tan_triggs


class DCTBlocks(FaceFrontEnd):
    """Images to a sequence of float32 ``(blocks, n_coefficients)``: 3,657 x 44 by default.

    The face is 64 x 80; ``framing`` is as in ``FaceFrontEnd``. After ``tan_triggs`` has evened out
    the lighting, a square of ``block`` pixels is cut every ``step`` pixels and standardised. Its
    features are the DCT coefficients after the first in zigzag order, each standardised over the
    face. The sequence holds only the faces, and computes an image's blocks when they are read.
    """

    def __init__(
        self,
        framing: str = "auto",
        *,
        tan_triggs: bool = True,
        block: int = 12,
        step: int = 1,
        n_coefficients: int = 44,
    ) -> None:
        self.framing = framing
        self.tan_triggs = tan_triggs
        self.block = block
        self.step = step
        self.n_coefficients = n_coefficients

    def _describe(self, face: Array) -> Array:
        return (tan_triggs(face) if self.tan_triggs else face - face.mean()).astype(np.float32)

    def _collect(self, features: list[Array]) -> "Blocks":
        sides = self._frame.height, self._frame.width
        count = int(np.prod([(side - self.block) // self.step + 1 for side in sides]))
        return Blocks(features, (count, self.n_coefficients), self.block, self.step)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("tan_triggs", self.tan_triggs, [False, True])
        check_count("block", self.block, 2)
        check_count("step", self.step)
        check_count("n_coefficients", self.n_coefficients)
        if self.block + self.step > self._frame.width:
            raise SameIdError(f"block and step must together fit in {self._frame.width} pixels")
        if self.n_coefficients >= self.block**2:
            raise SameIdError(
                f"a block of {self.block} pixels has {self.block**2 - 1} coefficients, not"
                f" {self.n_coefficients}; lower n_coefficients"
            )


class Blocks(Sequence[Any]):
    """Each face's blocks, computed when read. A slice, mask or list of rows gives ``Blocks``."""

    def __init__(self, faces: list[Array], each: tuple[int, int], block: int, step: int) -> None:
        self._faces, self._block, self._step = faces, block, step
        self.shape = (len(faces), *each)

    def __len__(self) -> int:
        return len(self._faces)

    def __repr__(self) -> str:
        return "<Blocks of {} faces, each {} x {}>".format(*self.shape)

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, int | np.integer):
            faces = [self._faces[row] for row in np.arange(len(self))[rows]]
            return Blocks(faces, self.shape[1:], self._block, self._step)
        out = np.empty(self.shape[1:], np.float32)
        native.dct_blocks(self._faces[rows], *_zigzag(self._block, out.shape[1]), self._step, out)
        return out


@lru_cache(16)
def _zigzag(block: int, count: int) -> tuple[Array, Array, Array]:
    """The rows of the DCT-II that are needed, and each coefficient's frequency down and across."""
    down, across = np.indices((block, block), np.int64).reshape(2, -1)
    diagonal = down + across
    order = np.lexsort((np.where(diagonal % 2, down, across), diagonal))[1 : count + 1]
    frequencies = np.arange(max(down[order].max(), across[order].max()) + 1)
    # Their scale is of no account, since each coefficient is standardised.
    basis = np.cos(np.outer(frequencies, np.arange(block) + 0.5) * np.pi / block)
    return basis.astype(np.float32), down[order], across[order]
