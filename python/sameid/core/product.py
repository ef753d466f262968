"""The core's matrix product, for maps whose result must not depend on the batch."""

import numpy as np

from sameid.core import native
from sameid.core.arrays import Array, aligned_empty, as_matrix
from sameid.core.parallel import thread_count


def empty_panels(depth: int, columns: int, dtype: type | np.dtype = np.float32) -> Array:
    """Room for a ``(depth, columns)`` right factor in the core's packed layout."""
    width = native.PANEL_BYTES // np.dtype(dtype).itemsize
    return aligned_empty(depth * -(-columns // width) * width, dtype)


class Projection:
    """``rows @ matrix`` for a fixed ``(D, R)`` matrix, in the matrix's precision.

    Unlike with BLAS, a row's result is the same whatever rows come with it.
    """

    def __init__(self, matrix: Array) -> None:
        self.width = matrix.shape[1]
        self.panels = empty_panels(len(matrix), self.width, matrix.dtype)
        turned = matrix.strides[1] != matrix.itemsize  # the core transposes far faster than NumPy
        native.pack(as_matrix(matrix.T if turned else matrix, "matrix"), turned, self.panels)

    @classmethod
    def onto(cls, vectors: Array) -> Projection:
        """The products with each row of ``(R, D)`` vectors."""
        return cls(vectors.T)

    def __call__(self, rows: Array) -> Array:
        out = np.empty((len(rows), self.width), self.panels.dtype)
        rows = as_matrix(rows.astype(out.dtype, copy=False), "rows")
        native.multiply(rows, self.panels, out, thread_count())
        return out
