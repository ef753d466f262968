"""The textbook equations in plain NumPy and float64: short, slow, and as the thesis writes them.

They are the oracle of the tests and a column of the benchmarks. Nothing falls back on them.
"""

from sameid.reference import factors, gmm, hmm, plda, scoring, speech

__all__ = ["factors", "gmm", "hmm", "plda", "scoring", "speech"]
