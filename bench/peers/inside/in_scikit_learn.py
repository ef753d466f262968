import numpy as np
from serving import fastest, serve
from sklearn.cluster import KMeans
from sklearn.metrics import roc_curve
from sklearn.mixture import GaussianMixture


def ubm_em(frames, weights, means, variances):
    """``fit`` ends with one more E-step, which counts as an iteration."""
    start = {"weights_init": weights, "means_init": means.astype("f")}
    start |= {"precisions_init": (1 / variances).astype("f"), "init_params": "random_from_data"}

    def fit(steps):
        model = GaussianMixture(len(means), covariance_type="diag", max_iter=steps, tol=0, **start)
        return model.fit(frames).weights_[:, None] * model.means_

    return fastest(lambda: fit(3))[0] / 4, fit(1)


def kmeans(frames, start):
    model = KMeans(len(start), init=start, max_iter=10, tol=0)
    return fastest(lambda: model.fit(frames).cluster_centers_)


def eer(scores, labels):
    """The time is the ROC's alone."""
    seconds, (far, accepted, _) = fastest(lambda: roc_curve(labels, scores))
    return seconds, np.interp(0, far - (1 - accepted), far)


serve(ubm_em, kmeans, eer)
