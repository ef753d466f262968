import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.fft import dctn

import sameid
from sameid import extras

ZIGZAG = [(0, 0), (0, 1), (1, 0), (2, 0), (1, 1), (0, 2), (0, 3), (1, 2), (2, 1), (3, 0)]
ZIGZAG += [(4, 0), (3, 1), (2, 2), (1, 3), (0, 4)]


@pytest.fixture
def face(rng):
    return rng.integers(40, 160, (80, 64)).astype(np.uint8)


def test_dct_mod2_follows_its_definition(face):
    def block(row, column):
        values = dctn(face[4 * row :, 4 * column :][:8, :8].astype(float), norm="ortho")
        return np.array([values[place] for place in ZIGZAG])

    wanted = [
        np.r_[
            (block(y, x + 1) - block(y, x - 1))[:3] / 2,
            (block(y + 1, x) - block(y - 1, x))[:3] / 2,
            block(y, x)[3:],
        ]
        for y in range(1, 18)
        for x in range(1, 14)
    ]
    assert_allclose(extras.DCTMod2("crop").transform([face])[0], wanted, atol=1e-3)
    brighter = extras.DCTMod2("crop", flat=True).transform([face + 60])[0]
    assert_allclose(brighter, np.ravel(wanted), atol=1e-3)


def test_lbp_counts_the_uniform_patterns_of_each_cell(face):
    def changes(code):
        bits = f"{code:08b}"
        return sum(a != b for a, b in zip(bits, bits[1:] + bits[0], strict=True))

    uniform, counts = [x for x in range(256) if changes(x) <= 2], np.zeros((5, 4, 59))
    around = [(-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)]
    for y, x in np.ndindex(face.shape):
        places = np.clip(np.add(around, (y, x)), 0, (79, 63)).T
        code = (face[*places] >= face[y, x]) @ 2 ** np.arange(8)
        counts[y // 16, x // 16, uniform.index(code) if code in uniform else 58] += 1
    assert_allclose(
        extras.LBP("crop", cell=16).transform([face])[0] ** 2 * 256, counts.ravel(), atol=1e-3
    )


@pytest.mark.parametrize("degrees", [10, 50, 90, 150])
def test_hog_finds_the_direction_of_a_ramp(degrees):
    rows, columns = np.indices((80, 64))
    ramp = 128 + columns * np.cos(np.radians(degrees)) + rows * np.sin(np.radians(degrees))
    histograms = extras.HOG("crop").transform([ramp]).reshape(9 * 7 * 4, 9)
    assert histograms.sum(0).argmax() == degrees // 20


def test_equalising_spreads_the_greys_evenly(face):
    pixels = sameid.Pixels("crop", lighting="histogram").transform([face])[0]
    assert_allclose(np.quantile(pixels, [0.25, 0.5, 0.75]), [64, 128, 191], atol=4)
