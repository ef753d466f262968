import numpy as np
from sameid.core import native
def two(e, r):
    x = np.ascontiguousarray(e[:, -1])
    return x >= native.two_gaussian_threshold(x)
DETECTORS = {"energy": two, "two-gaussian": two}
