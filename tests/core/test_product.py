import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sameid.core import native
from sameid.core.arrays import as_matrix
from sameid.core.product import Projection

pytestmark = pytest.mark.kernels


@given(st.integers(0, 130), st.integers(1, 1100), st.integers(1, 300), st.sampled_from("fd"))
def test_equals_numpy_on_awkward_shapes(rows, depth, columns, kind):
    rng = np.random.default_rng([rows, depth, columns])
    left = rng.standard_normal((rows, depth + 3)).astype(kind)[:, 3:]
    right = rng.standard_normal((depth, columns)).astype(kind)
    tolerance = 20 * depth * np.finfo(kind).eps
    np.testing.assert_allclose(Projection(right)(left), left.astype(float) @ right, atol=tolerance)


def test_a_row_does_not_depend_on_its_batch(rng):
    left = rng.standard_normal((500, 700), np.float32)
    project = Projection(rng.standard_normal((700, 600), np.float32))
    np.testing.assert_array_equal(project(left)[123:124], project(left[123:124]))


def test_the_core_refuses_arrays_that_do_not_fit():
    left, panels = np.ones((4, 8), np.float32), Projection(np.ones((8, 3), np.float32)).panels
    for out in np.empty((5, 3), np.float32), np.empty((4, 3)), np.empty((4, 999), np.float32):
        with pytest.raises(ValueError, match="core needs"):
            native.multiply(left, panels, out, 1)


@given(st.integers(2, 1100), st.integers(2, 40), st.sampled_from("fd"))
def test_a_matrix_stored_by_columns_is_read_as_it_is(rows, columns, kind):
    matrix = np.arange(2 * rows * columns, dtype=kind).reshape(-1, rows)[::2].T
    found = as_matrix(matrix, "matrix")
    assert found.flags.c_contiguous
    np.testing.assert_array_equal(found, matrix)
