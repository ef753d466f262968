"""Parts-based features: the DCT of every block of a face (thesis 5.3.3)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sameid.core import native
from sameid.core.arrays import Array
from sameid.core.errors import SameIdError, check_choice, check_count
from sameid.features.faces import FaceFrontEnd
from sameid.features.lighting import LIGHTINGS


class DCTBlocks(FaceFrontEnd):
    """Images to a sequence of float32 ``(blocks, features)``: 3,657 x 44 by default.

    The face is 64 x 80; ``framing`` says whether images are whole photographs (``"detect"``), tight
    crops (``"crop"``) or either (``"auto"``). After ``lighting`` has evened the face out
    (``"tan-triggs"``, ``"gamma"``, ``"histogram"`` or ``None``), a square of ``block`` pixels is
    cut every ``step`` pixels and standardised. Its features are the ``n_coefficients`` of its DCT
    after the first, in zigzag order, each standardised over the face. The sequence holds only the
    faces, and computes an image's blocks when they are read.

    ``position`` adds two features, the block's row and column, so that each component of a GMM
    keeps to one part of the face. ``mirror`` appends the blocks of the face's mirror image.
    """

    def __init__(
        self,
        framing: str = "auto",
        *,
        lighting: str | None = "tan-triggs",
        block: int = 12,
        step: int = 1,
        n_coefficients: int = 44,
        position: bool = False,
        mirror: bool = False,
    ) -> None:
        self.framing = framing
        self.lighting = lighting
        self.block = block
        self.step = step
        self.n_coefficients = n_coefficients
        self.position = position
        self.mirror = mirror

    def _describe(self, face: Array) -> Array:
        evened = LIGHTINGS[self.lighting](face)
        return (evened - evened.mean()).astype(np.float32)

    def _collect(self, features: list[Array]) -> Blocks:
        height, width = self._frame.height, self._frame.width
        settings = self.block, self.step, self.n_coefficients, self.position, self.mirror
        return Blocks(features, Tiling(height, width, *settings))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("lighting", self.lighting, list(LIGHTINGS))
        check_choice("position", self.position, [False, True])
        check_choice("mirror", self.mirror, [False, True])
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


@dataclass(frozen=True)
class Tiling:
    """How faces of one size are cut into blocks; the settings are those of ``DCTBlocks``."""

    height: int
    width: int
    block: int
    step: int
    n_coefficients: int
    position: bool = False
    mirror: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        """A face's blocks, and each one's features."""
        return len(self._places) * (1 + self.mirror), self.n_coefficients + 2 * self.position

    def cut(self, face: Array) -> Array:
        """The features of a float32 face."""
        views = [face, face[:, ::-1].copy()] if self.mirror else [face]
        out = np.empty((len(views), len(self._places), self.n_coefficients), np.float32)
        for view, own in zip(views, out, strict=True):
            native.dct_blocks(view, *zigzag(self.block, self.n_coefficients), self.step, own)
        if self.position:
            out = np.dstack([out, [self._places] * len(views)])
        return out.reshape(self.shape)

    @cached_property
    def _places(self) -> Array:
        """Each block's row and column, standardised as the coefficients are."""
        counts = [(side - self.block) // self.step + 1 for side in (self.height, self.width)]
        places = np.indices(counts).reshape(2, -1).T
        return ((places - places.mean(0)) / places.std(0)).astype(np.float32, order="C")


class Blocks(Sequence[Any]):
    """Each face's blocks, computed when read. A slice, mask or list of rows gives ``Blocks``."""

    def __init__(self, faces: list[Array], tiling: Tiling) -> None:
        self._faces, self._tiling = faces, tiling
        self.shape = (len(faces), *tiling.shape)

    def __len__(self) -> int:
        return len(self._faces)

    def __repr__(self) -> str:
        return "<Blocks of {} faces, each {} x {}>".format(*self.shape)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, int | np.integer):
            return self._tiling.cut(self._faces[rows])
        return Blocks([self._faces[row] for row in np.arange(len(self))[rows]], self._tiling)


@lru_cache(16)
def zigzag(block: int, count: int) -> tuple[Array, Array, Array]:
    """The rows of the DCT-II that are needed, and each coefficient's frequency down and across."""
    down, across = np.indices((block, block), np.int64).reshape(2, -1)
    diagonal = down + across
    order = np.lexsort((np.where(diagonal % 2, down, across), diagonal))[1 : count + 1]
    frequencies = np.arange(max(down[order].max(), across[order].max()) + 1)
    # Their scale is of no account, since each coefficient is standardised.
    basis = np.cos(np.outer(frequencies, np.arange(block) + 0.5) * np.pi / block)
    return basis.astype(np.float32), down[order], across[order]
