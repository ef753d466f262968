import numpy as np
import pytest
import scipy.linalg
import scipy.stats
import synthetic
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sameid
from sameid import (
    PLDA,
    Affine,
    Centering,
    Choice,
    Cosine,
    HeavyTailedPLDA,
    LengthNorm,
    SameIdError,
    SameIdWarning,
    System,
    reference,
)
from sameid.core.arrays import Groups
from sameid.models.plda_training import ClassRows, Trainer
from sameid.models.scatter import Scatter

pytestmark = pytest.mark.kernels


def relative_error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def error_rate(model, vectors, people):
    firsts = np.unique(people, return_index=True)[1]
    scores = model.enroll(vectors[firsts], people[firsts]).score(np.delete(vectors, firsts, 0))
    return sameid.evaluate(scores, people[firsts, None] == np.delete(people, firsts)).eer


@settings(max_examples=20)
@given(st.integers(1, 20), st.integers(1, 20), st.lists(st.integers(1, 6), min_size=2, max_size=4))
def test_scores_and_likelihoods_equal_the_dense_gaussian(width, rank, sizes):
    rng = np.random.default_rng([width, rank])
    vectors, people, (mean, between, within) = synthetic.embeddings(rng, sizes, width, rank)
    model = PLDA.from_covariances(mean, between, within)
    sets = [vectors[people == x] - mean for x in dict.fromkeys(people)]
    wanted = [reference.plda.log_likelihood(between, within, x) for x in sets]
    assert_allclose(model.log_likelihood(vectors, people), wanted, rtol=1e-9)
    assert model.log_likelihood(sets[0] + mean) == pytest.approx(wanted[0])
    gallery = model.enroll(vectors, people)
    wanted = [[reference.plda.score(between, within, x, y) for y in sets] for x in sets]
    assert_allclose(gallery.score(vectors, groups=people), wanted, atol=3e-4, rtol=1e-5)
    wanted = [
        [reference.plda.score(between, within, x, y[None]) for y in vectors - mean] for x in sets
    ]
    assert_allclose(gallery.score(vectors), wanted, atol=3e-4, rtol=1e-5)


def test_the_reference_is_scipys_density(rng):
    vectors, _, (_, between, within) = synthetic.embeddings(rng, [2])
    stacked = np.block([[between + within, between], [between, between + within]])
    wanted = scipy.stats.multivariate_normal.logpdf(vectors.ravel(), cov=stacked)
    assert reference.plda.log_likelihood(between, within, vectors) == pytest.approx(wanted)


def test_worked_example():
    gallery = PLDA.from_covariances([0], [[1]], [[1]]).enroll([[1]] * 4, ["three"] * 3 + ["one"])
    assert_allclose(gallery.score([[1]])[:, 0], [0.4600, 0.3105], atol=5e-5)


def test_a_step_is_the_dense_em_step(rng):
    """Many people of one size, so that their rows are compressed."""
    vectors, people, _ = synthetic.embeddings(rng, [3] * 40 + [1, 1, 2, 7, 5], 6, 2)
    scatter = Scatter.of(vectors, Groups.of(people, len(people)))
    trainer, rows = Trainer(scatter, 2, 3, 0), ClassRows.of(scatter)
    sets = [vectors[people == x] - scatter.mean for x in range(45)]
    assert len(rows.sums) == 6 + 5
    _, _, noise = reference.plda.em_step(trainer.between, trainer.sessions, trainer.noise, sets)
    likelihood = sum(
        reference.plda.log_likelihood(trainer.between @ trainer.between.T, trainer.within, x)
        for x in sets
    )
    assert trainer.update(trainer.accumulate(rows)) == pytest.approx(likelihood / len(vectors))
    assert_allclose(trainer.noise, noise)

    for _ in range(1500):  # and its limit is a fixed point of plain EM
        trainer.update(trainer.accumulate(rows))
    identity, session, noise = reference.plda.em_step(
        trainer.between, trainer.sessions, trainer.noise, sets
    )
    assert_allclose(identity @ identity.T, trainer.between @ trainer.between.T, atol=1e-3)
    assert_allclose(session @ session.T + np.diag(noise), trainer.within, atol=1e-3)


def test_equal_classes_have_a_closed_form(rng):
    vectors, people, _ = synthetic.embeddings(rng, [8] * 300, 5, 9)
    model = PLDA(tol=1e-12).fit(vectors, people)
    means = np.array([vectors[people == x].mean(0) for x in range(300)])
    within = (vectors - means[people]).T @ (vectors - means[people]) / (2400 - 300)
    assert model.shrinkage_ == (0, 0)
    assert_allclose(model.within_, within, atol=1e-6)
    assert_allclose(model.between_, np.cov(means.T, ddof=0) - within / 8, atol=1e-6)


@pytest.mark.parametrize("ranks", [(None, None), (4, None), (4, 11), (4, 0)])
@pytest.mark.parametrize("shrinkage", [0, 0.02])
def test_recovers_a_model_and_the_objective_never_falls(rng, ranks, shrinkage):
    vectors, people, (_, between, within) = synthetic.embeddings(
        rng, [1] * 1500 + list(rng.integers(2, 12, 1500))
    )
    model = PLDA(*ranks, shrinkage=shrinkage, max_iter=25, tol=0).fit(vectors, people)
    assert model.n_iter_ == 25 and np.diff(model.history_).min() > -1e-9
    assert relative_error(model.between_, between) < 0.1
    assert ranks[1] == 0 or relative_error(model.within_, within) < 0.06
    if not shrinkage:
        assert model.log_likelihood(vectors, people).sum() / len(people) == pytest.approx(
            model.history_[-1], abs=1e-3
        )


def test_a_constant_and_a_copied_column(rng):
    vectors, people, _ = synthetic.embeddings(rng, [5] * 50, 18)
    padded = 1000 * np.column_stack(
        [vectors[:, :9], np.full(250, 3.3), vectors[:, 9:], vectors[:, 2]]
    )
    with pytest.warns(SameIdWarning, match="rank 18 in 20"):
        singular = PLDA().fit(padded, people)
    wanted = PLDA().fit(vectors, people).enroll(vectors, people).score(vectors)
    assert_allclose(singular.enroll(padded, people).score(padded), wanted, atol=2e-3)


@pytest.mark.filterwarnings("ignore:the training vectors have rank")
@pytest.mark.parametrize(("count", "each"), [(2, 2), (6, 3), (30, 2), (40, 4)])
@pytest.mark.parametrize("kind", [PLDA, HeavyTailedPLDA])
def test_scarce_data_train_well(rng, kind, count, each):
    vectors, people, _ = synthetic.embeddings(rng, [each] * count + [4] * 60, 100, 12)
    train = people < count
    model = kind().fit(vectors[train], people[train])
    assert error_rate(model, vectors[~train], people[~train]) < (0.4 if count < 10 else 0.05)


def test_ge2e_trains_better_with_the_chosen_shrinkage(data):
    import polars as pl

    protocol = pl.read_csv(data / "embeddings/ge2e/protocol.csv")
    with np.load(data / "embeddings/ge2e/embeddings.npz") as arrays:
        vectors, people = arrays["embeddings"], protocol["identity"].to_numpy()
    train, dev = ((protocol["group"] == x).to_numpy() for x in ("train", "dev"))
    with pytest.warns(SameIdWarning, match="rank 241"):
        chosen, plain = (PLDA(shrinkage=x).fit(vectors[train], people[train]) for x in ("auto", 0))
    assert error_rate(chosen, vectors[dev], people[dev]) < 0.8 * error_rate(
        plain, vectors[dev], people[dev]
    )


def test_vectors_of_another_extractor(rng):
    model = PLDA.from_covariances(np.zeros(256), np.eye(256), np.eye(256))
    gallery = model.enroll(rng.standard_normal((2, 256)), ["a", "b"])
    with pytest.raises(SameIdError, match="192 features.* 256"):
        gallery.score(np.ones((1, 192)))
    with pytest.warns(SameIdWarning, match="as far from the training mean"):
        gallery.score(rng.normal(50, 1, (4, 256)))


@pytest.mark.parametrize(
    ("between", "within", "message"),
    [
        (np.eye(2), np.diag([1, 0]), "positive definite"),
        (-np.eye(2), np.eye(2), "semidefinite"),
        ([[1, 1], [0, 1]], np.eye(2), "symmetric"),
        (np.eye(3), np.eye(2), "shape"),
    ],
)
def test_bad_covariances(between, within, message):
    with pytest.raises(SameIdError, match=message):
        PLDA.from_covariances([0, 0], between, within)


def with_moments(rng, mean, covariance):
    noise = rng.standard_normal((500, len(mean)))
    noise -= noise.mean(0)
    return (
        mean
        + noise
        @ np.linalg.inv(np.linalg.cholesky(noise.T @ noise / 500)).T
        @ np.linalg.cholesky(covariance).T
    )


@pytest.mark.parametrize("method", ["kaldi", "coral", "coral+"])
def test_adaptation(rng, method):
    _, _, (mean, between, within) = synthetic.embeddings(rng, [1])
    model = PLDA.from_covariances(mean, between, within)
    same = model.adapt(with_moments(rng, mean, between + within), method)
    assert_allclose([same.between_, same.within_], [between, within], atol=1e-5)

    _, _, (new_mean, *parts) = synthetic.embeddings(rng, [1])
    adapted = model.adapt(with_moments(rng, new_mean, sum(parts)), method)
    assert_allclose([adapted.mean_, model.mean_], [new_mean, mean])
    if method == "coral":
        assert_allclose(adapted.between_ + adapted.within_, sum(parts), atol=1e-8)
        return
    assert (
        min(
            np.linalg.eigvalsh(adapted.between_ - between).min(),
            np.linalg.eigvalsh(adapted.within_ - within).min(),
        )
        > -1e-8
    )
    if method == "kaldi":
        old, new, share = (
            between + within,
            sum(parts) + np.outer(new_mean - mean, new_mean - mean),
            0.3,
        )
    else:
        mapping = scipy.linalg.sqrtm(sum(parts)) @ np.linalg.inv(
            scipy.linalg.sqrtm(between + within)
        )
        old, new, share = within, mapping @ within @ mapping.T, 0.8
    values, axes = scipy.linalg.eigh(new, old)
    assert_allclose(
        adapted.within_,
        within + share * old @ axes * np.maximum(values - 1, 0) @ axes.T @ old,
        atol=1e-7,
    )
    few = model.adapt(rng.normal(mean, 1, (3, 12)), method)
    assert np.isfinite(few.enroll([mean], ["a"]).score([mean])).all()


def test_a_system_adapts_with_a_new_cohort(rng):
    vectors, people, _ = synthetic.embeddings(rng, [6] * 200)
    system = System(Centering(), PLDA(), norm=sameid.ScoreNorm("s")).fit(
        vectors[people < 100], people[people < 100]
    )
    shifted = (
        vectors[people >= 100] + rng.normal(0, 1, (600, 1)) * rng.normal(0, 1.5, 12),
        people[people >= 100],
    )
    assert error_rate(
        system.adapt(shifted[0], between=0.0, within=1.0), *shifted
    ) < 0.95 * error_rate(system, *shifted)


def heavy_tailed_data(rng, count, each, freedom=4):
    identity, people = rng.normal(0, 0.6, (30, 3)), np.repeat(np.arange(count), each)
    noise = rng.standard_normal((len(people), 30)) / np.sqrt(
        rng.gamma(freedom / 2, 2 / freedom, (len(people), 1))
    )
    return (
        1 + (rng.standard_normal((count, 3)) @ identity.T)[people] + noise,
        people,
        identity @ identity.T,
    )


def test_heavy_tails_are_recovered_and_pay(rng):
    vectors, people, between = heavy_tailed_data(rng, 1500, 6)
    model = HeavyTailedPLDA(3, degrees_of_freedom=4).fit(vectors, people)
    assert (
        relative_error(model.within_, np.eye(30)) < 0.08
        and relative_error(model.between_, between) < 0.1
    )
    assert error_rate(model, vectors[:3000], people[:3000]) < 0.95 * error_rate(
        PLDA(3).fit(vectors, people), vectors[:3000], people[:3000]
    )


def test_heavy_tailed_scores_are_near_quadrature_and_become_gaussian(rng):
    loading, nodes = rng.normal(0, 0.3, 100), np.linspace(-7, 7, 2001)
    parameters = np.zeros(100), np.outer(loading, loading), np.eye(100)
    vectors = np.outer(rng.standard_normal(8), loading) + rng.standard_normal((8, 100)) / np.sqrt(
        rng.gamma(2, 0.5, (8, 1))
    )
    densities = [
        scipy.stats.multivariate_t.logpdf(x - np.outer(nodes, loading), shape=np.eye(100), df=4)
        for x in vectors
    ]

    def evidence(*rows):
        return scipy.special.logsumexp(
            sum(densities[x] for x in rows) + scipy.stats.norm.logpdf(nodes), b=nodes[1] - nodes[0]
        )

    wanted = [[evidence(i, j) - evidence(i) - evidence(j) for j in range(4, 8)] for i in range(4)]
    found = (
        HeavyTailedPLDA.from_covariances(*parameters, degrees_of_freedom=4)
        .enroll(vectors[:4], range(4))
        .score(vectors[4:])
    )
    assert np.median(np.abs(found - wanted)) < 0.05

    vectors, people, parameters = synthetic.embeddings(rng, [1, 5, 30] * 7, 60, 41)
    limit, gaussian = (
        HeavyTailedPLDA.from_covariances(*parameters, degrees_of_freedom=1e12),
        PLDA.from_covariances(*parameters),
    )
    assert_allclose(
        *(x.enroll(vectors, people).score(vectors) for x in (limit, gaussian)), atol=0.03
    )


def test_the_choice_takes_the_back_end_that_suits_the_data(rng):
    vectors, people, _ = synthetic.embeddings(rng, [5] * 100)
    vectors[:, 0] += rng.normal(0, 30, 500)  # a loud nuisance, which only PLDA discounts
    candidates = {
        "cosine": System(Centering(), Cosine()),
        "plda": System(LengthNorm(), PLDA()),
        "bare": System(PLDA()),
    }
    system = System(Choice(candidates)).fit(vectors, people)
    choice = system.steps[0]
    assert (
        choice.name_ == "bare"
        and choice.summary_.startswith("picked bare")
        and len(choice.errors_) == 3
    )
    assert error_rate(system, vectors, people) == error_rate(
        PLDA().fit(vectors, people), vectors, people
    )
    assert Choice(candidates).fit(vectors, range(500)).name_ == "cosine"


@pytest.mark.parametrize(("name", "wanted"), [("ivector2", 1.21879822), ("ivector3", 0.29541486)])
def test_bobs_complete_systems(bob, bob_gmm, bob_inputs, name, wanted):
    def read(part):
        return bob(f"bio_gmm_2x/{name}_projector", part)

    def linear_map(group):
        weights = read(f"{group}/weights").reshape(read(f"{group}/input_sub").size, -1)
        return Affine.from_parameters(np.ravel(read(f"{group}/input_sub")), weights)

    ubm = bob_gmm(f"bio_gmm_2x/{name}_projector", "Projector")
    extractor = sameid.IVector.from_parameters(
        ubm, read("Enroller/m_T").reshape(2, 45, -1), read("Enroller/m_sigma").reshape(2, 45)
    )
    later = [linear_map("LDA"), linear_map("WCCN")] if name == "ivector3" else []
    mean = np.ravel(read("PLDA/mu"))
    identity, session = (read(f"PLDA/{x}").reshape(len(mean), -1) for x in "FG")
    plda = PLDA.from_covariances(
        mean, identity @ identity.T, session @ session.T + np.diag(np.ravel(read("PLDA/sigma")))
    )
    system = System(ubm, extractor, linear_map("Whitener"), LengthNorm(), *later, plda)
    enrolled, probe = (
        system.transform(bob_inputs["enroll"]).mean(0, keepdims=True),
        system.transform(bob_inputs["probe"]),
    )
    assert plda.enroll(enrolled, [0]).score(probe)[0, 0] == pytest.approx(wanted, abs=2e-4)
