import bob.measure
import numpy as np
from bob.learn.em import GMMMachine, GMMStats, ISVMachine, IVectorMachine, linear_scoring
from serving import fastest, serve


def mixture(weights, means, variances, **settings):
    ubm = GMMMachine(len(weights), **settings)
    ubm.weights, ubm.means, ubm.variances = weights, means, variances
    return ubm


def statistics(counts, sums, **parameters):
    """The UBM, and the recordings. Bob cannot train on a component that no frame visited."""
    ubm, recordings = mixture(**parameters), []
    for count, centred in zip(counts.astype(float), sums, strict=True):
        recordings.append(one := GMMStats(*ubm.means.shape))
        one.n, one.sum_px, one.t = count + 1e-9, centred + count[:, None] * ubm.means, count.sum()
    return ubm, recordings


def for_each(job, count):
    """Seconds for each item of ``job(items)``, less what it spends on any number of them."""
    few, (many, result) = fastest(lambda: job(4), 3)[0], fastest(lambda: job(count), 1)
    return (many - few) / (count - 4), result


def ubm_em(frames, **parameters):
    settings = {"max_fitting_steps": 1, "update_variances": True, "update_weights": True}
    seconds, ubm = fastest(lambda: mixture(**parameters, **settings).fit(frames))
    return seconds, ubm.weights[:, None] * ubm.means


def isv(ubm, loading):
    machine = ISVMachine(r_U=loading.shape[2], em_iterations=1, ubm=ubm)
    machine.U = loading.reshape(ubm.means.size, -1).astype(float)
    return machine


def isv_training(loading, **arrays):
    ubm, recordings = statistics(**arrays)
    seconds, found = for_each(
        lambda count: isv(ubm, loading).fit(recordings[:count], np.arange(count) // 4).U,
        len(recordings),
    )
    return seconds, found.reshape(loading.shape)[arrays["counts"].sum(0) > 1]


def isv_probes(loading, **arrays):
    ubm, recordings = statistics(**arrays)
    machine, model = isv(ubm, loading), np.zeros(ubm.means.size)
    seconds = fastest(lambda: [machine.score(model, [x]) for x in recordings])[0]
    return seconds / len(recordings), [machine.estimate_x([x]) for x in recordings]


def ivectors(loading, **arrays):
    ubm, recordings = statistics(**arrays)
    machine = IVectorMachine(ubm, dim_t=loading.shape[2])
    machine.dim_c, machine.dim_d = ubm.means.shape
    machine.T, machine.sigma = loading.astype(float), ubm.variances
    seconds, found = fastest(lambda: machine.transform(recordings))
    return seconds / len(recordings), found


def linear(offsets, **arrays):
    ubm, recordings = statistics(**arrays)
    models = ubm.means + offsets
    return fastest(lambda: linear_scoring(models, ubm, recordings, frame_length_normalization=True))


def eer(scores, labels):
    others, targets = scores[~labels].astype(float), scores[labels].astype(float)
    return fastest(lambda: bob.measure.eer(others, targets))


serve(ubm_em, isv_training, isv_probes, ivectors, linear, eer)
