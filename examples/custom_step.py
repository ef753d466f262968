"""A step of your own, in a scikit-learn pipeline, as part of a system."""

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sameid


class Clip(TransformerMixin, BaseEstimator):
    """Limits each feature to the range that holds all but a ``share`` of the training values."""

    def __init__(self, share=0.1):
        self.share = share

    def fit(self, X, y=None):
        self.limits_ = np.quantile(X, [self.share / 2, 1 - self.share / 2], axis=0)
        return self

    def transform(self, X):
        return np.clip(X, *self.limits_)


rng = np.random.default_rng(0)
people = np.arange(1200) // 6
vectors = rng.normal(size=(200, 20))[people] + 0.3 * rng.standard_t(1.5, (1200, 20))  # wild noise

for name, steps in ("plain", []), ("clipped", [make_pipeline(Clip(), StandardScaler())]):
    system = sameid.System(*steps, sameid.Cosine()).fit(vectors[:600], people[:600])
    scores = system.enroll(vectors[600::6], people[600::6]).score(vectors[601::6])
    print(f"{name}: EER {sameid.evaluate(scores, np.eye(100, dtype=bool)).eer:.1%}")
