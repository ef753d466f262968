import numpy as np
import pytest
import synthetic
from numpy.testing import assert_allclose, assert_array_equal

import sameid
from sameid import (
    GMM,
    ISV,
    MAP,
    MFCC,
    Audio,
    Augment,
    Blend,
    Cosine,
    IVector,
    SameIdError,
    ScoreNorm,
    System,
)
from sameid.features import channels


@pytest.fixture(scope="module")
def corpus(voices):
    paths = sorted(voices.glob("*/*.wav"))
    return paths, [path.parent.name for path in paths]


@pytest.mark.parametrize("rate", [8000, 44100])
@pytest.mark.parametrize("effect", [effect for effect, _ in channels.EFFECTS])
def test_an_effect_alters_the_sound_and_keeps_the_speech(rng, effect, rate):
    sound = synthetic.voice(rng, 1, rate) + rng.normal(0, 1e-3, rate).astype(np.float32)
    for _ in range(10):
        altered = effect(sound, rate, rng)
        assert (
            altered.shape == sound.shape
            and altered.dtype == np.float32
            and (altered != sound).any()
        )
        loudness = (np.abs(x[: rate // 50 * 50]).reshape(50, -1).mean(1) for x in (sound, altered))
        assert np.corrcoef(*loudness)[0, 1] > 0.7


def test_copies_keep_their_person_and_speeds_make_new_ones(corpus):
    paths, people = corpus[0][:12], np.arange(12) // 6
    earlier = [MFCC(detector=None).fit(paths)]
    (frames,), owners = Augment(2, [0.8], min_copies=0).copies(earlier, paths, people)
    assert owners.tolist() == [0, 0, 2] * 6 + [1, 1, 3] * 6
    assert len(frames[2]) / len(frames[0]) == pytest.approx(1 / 0.8, abs=0.02)
    assert (
        0
        < len(
            Augment(1, [], min_copies=0, max_samples=24).copies(
                earlier, corpus[0], np.arange(72) // 6
            )[1]
        )
        < 72
    )
    assert len(Augment(0.1, [], min_copies=36).copies(earlier, paths, people)[1]) == 36


def test_a_copy_that_is_too_short_is_dropped_and_a_channel_is_honoured(rng):
    call = Audio(rng.normal(0, 0.1, (330, 2)), 16000)
    _, owners = Augment(1, [2], min_copies=0).copies([MFCC(channel=1)], [call], np.array([0]))
    assert owners.tolist() == [0]


def test_only_later_steps_see_copies_and_threads_change_no_bit(corpus):
    def fitted(threads, *steps):
        with sameid.threads(threads):
            return System(MFCC(), GMM(8), *steps, ISV(3), norm=ScoreNorm()).fit(*corpus)

    plain, first, second = fitted(2), fitted(1, Augment()), fitted(3, Augment())
    assert_array_equal(first.steps[1].means_, plain.steps[1].means_)
    assert_array_equal(first.steps[-1].session_loading_, second.steps[-1].session_loading_)
    assert not np.allclose(first.steps[-1].session_loading_, plain.steps[-1].session_loading_)
    assert len(first.norm.cohort_.probes) == 72 and len(first.norm.cohort_.models) == 12


def test_it_needs_sound(capsys):
    with sameid.progress():
        system = System(Augment(), sameid.Centering(), Cosine()).fit(np.eye(4), [0, 0, 1, 1])
    assert "no altered copies" in capsys.readouterr().err
    assert system.steps[1].mean_.tolist() == [0.25] * 4
    with pytest.raises(SameIdError, match="speeds"):
        System(MFCC(), Augment(speeds=[1]), Cosine()).fit(["absent.wav"], [0])


def test_a_blend_is_the_weighted_sum_of_its_systems(corpus):
    paths, names = corpus
    branches = {
        "map": System(MAP(), norm=ScoreNorm("as")),
        "plda": System(Augment(), IVector(8), sameid.PLDA()),
    }
    system = System(MFCC(), GMM(8), Blend(branches, crossover=4)).fit(paths, names)
    blend, statistics, groups = system.steps[-1], system.transform(paths), np.arange(72) // 2 % 25
    assert blend.summary_ == "uses map (25%) and plda (75%) for 12 training people"
    apart = [
        System(MFCC(), GMM(8), *x.steps, norm=x.norm)
        .fit(paths, names)
        .enroll(paths[:20], names[:20])
        for x in branches.values()
    ]
    for joined in None, groups:
        wanted = sum(
            weight * x.score(paths, joined) for weight, x in zip(blend.weights_, apart, strict=True)
        )
        assert_allclose(
            blend.enroll(statistics[:20], names[:20]).score(statistics, joined), wanted, atol=1e-4
        )
    assert len(Blend(branches, crossover=100).fit(statistics, names).systems_) == 1
