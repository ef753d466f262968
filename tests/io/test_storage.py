import json
import multiprocessing
import os
import pickle
import re
import stat
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import joblib
import make_stored
import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.preprocessing import FunctionTransformer

import sameid
from sameid import SameIdError
from sameid.io.storage import CLASSES

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("path", sorted(STORED.glob("v*.h5")), ids=lambda path: path.stem)
def test_files_of_every_release_give_their_scores(path, tmp_path):
    kind, stored = path.stem.split("-")[1], sameid.load(path)
    samples, people = make_stored.samples(kind)[0], np.arange(16) % 12
    sameid.save(stored["gallery"], tmp_path / "again.h5")
    grown = stored["system"].enroll(samples[:12], people[:12])
    sameid.save(grown, tmp_path / "grown.h5")
    for gallery in (
        stored["gallery"],
        stored["system"].enroll(samples[:16], people),
        pickle.loads(pickle.dumps(sameid.load(tmp_path / "again.h5"))),
        sameid.load(tmp_path / "grown.h5").add(samples[12:16], people[12:]),
    ):
        assert_allclose(gallery.score(samples), stored["scores"], atol=2e-3, rtol=2e-3)
        llrs = [gallery.verify(person, samples[-1]).llr for person in range(12)]
        assert_allclose(llrs, stored["llrs"], atol=0.05, rtol=0.01)


@pytest.mark.parametrize("path", sorted(STORED.glob("parts-*.h5")), ids=lambda path: path.stem)
def test_stored_parts_give_their_results(path):
    stored = sameid.load(path)
    for name, result in make_stored.results_of(stored["parts"]).items():
        assert_allclose(result, stored["results"][name], atol=1e-4)


def test_every_storable_class_has_a_stored_file():
    named = set()
    for path in STORED.glob("*.h5"):
        with h5py.File(path) as file:
            named |= set(re.findall(r'"class":"(\w+)"', file["manifest"][()].tobytes().decode()))
    assert named == set(CLASSES)


def test_fitted_things_travel_to_other_processes():
    gallery, vectors = (
        sameid.load(STORED / "v1-vectors-plda.h5")["gallery"],
        np.load(STORED / "vectors.npy"),
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(gallery.verify, 3, vectors[3]).result() == gallery.verify(3, vectors[3])
    (scores,) = joblib.Parallel(2)([joblib.delayed(gallery.score)(vectors)])
    assert_array_equal(scores, gallery.score(vectors))


def test_other_things_come_back(rng, tmp_path):
    ubm, recordings, people = synthetic.speakers(rng)
    things = {
        "statistics": ubm.transform(recordings, squares=True),
        "clusters": sameid.KMeans(3).fit(recordings),
        "frozen": sameid.System(FrozenEstimator(ubm), sameid.MAP()).fit(recordings, people),
        "calibration": sameid.Calibration().fit([0.0, 2, 1, 3], [0, 0, 1, 1]),
        "unfitted": sameid.GMM(init=ubm),
    }
    sameid.save(things, tmp_path / "all.h5")
    back = sameid.load(tmp_path / "all.h5")
    assert_array_equal(back["statistics"].squares, things["statistics"].squares)
    assert_array_equal(back["clusters"].predict(recordings), things["clusters"].predict(recordings))
    assert_array_equal(back["frozen"].transform(recordings).sums, things["statistics"].sums)
    assert_array_equal(back["calibration"].transform([1.5]), things["calibration"].transform([1.5]))
    assert_array_equal(back["unfitted"].init.means_, ubm.means_)


@pytest.fixture
def saved(tmp_path):
    sameid.save(sameid.Cosine().enroll(np.eye(3), ["Zoë", 7, "007"]), tmp_path / "gallery.h5")
    return tmp_path / "gallery.h5"


def test_a_gallery_is_private_and_forgets(saved, rng):
    assert list(sameid.load(saved).identities) == ["Zoë", 7, "007"]
    assert os.name != "posix" or stat.S_IMODE(saved.stat().st_mode) == 0o600
    vector = sameid.LengthNorm().transform(rng.standard_normal((1, 3), np.float32))
    gallery = sameid.load(saved).add(vector, ["leaver"])
    for present in True, False:
        sameid.save(gallery if present else gallery.remove("leaver"), saved, overwrite=True)
        assert (
            (b"leaver" in saved.read_bytes()) == (vector.tobytes() in saved.read_bytes()) == present
        )


def test_a_refused_save_leaves_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(SameIdError, match="exists"):
        sameid.save(sameid.Cosine(), saved)
    with pytest.raises(SameIdError, match="cannot save .*FunctionTransformer"):
        sameid.save(sameid.System(FunctionTransformer(), sameid.Cosine()), saved, overwrite=True)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def rewrite_manifest(file, old, new):
    text = file["manifest"][()].tobytes().replace(old, new)
    del file["manifest"]
    file["manifest"] = np.frombuffer(text, np.uint8)


def link_away(file):
    name = json.loads(file["manifest"][()].tobytes())["settings"]["roster"]["settings"]["records"][
        "array"
    ]
    del file[name]
    file[name] = h5py.ExternalLink("other.h5", "/x")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda file: file.attrs.modify("version", 99), "format version 99.*upgrade"),
        (
            lambda file: rewrite_manifest(file, b"Cosine", b"Popen"),
            "'Popen', which this sameid does not know",
        ),
        (lambda file: file.attrs.pop("format"), "no model that sameid knows"),
        (link_away, "is a link"),
    ],
)
def test_newer_foreign_and_linking_files(saved, change, message):
    with h5py.File(saved, "r+") as file:
        change(file)
    with pytest.raises(SameIdError, match=f"gallery.h5: .*{message}"):
        sameid.load(saved)


def test_cut_and_pickled_files(saved):
    for content in (
        saved.read_bytes()[: saved.stat().st_size // 2],
        pickle.dumps(sameid.Cosine()),
        b"",
    ):
        saved.write_bytes(content)
        with pytest.raises(SameIdError, match=r"gallery\.h5"):
            sameid.load(saved)


@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_flipped_byte_is_noticed_or_harmless(tmp_path_factory, place, flip):
    source, path = STORED / "v1-vectors-plda.h5", tmp_path_factory.mktemp("fuzz") / "model.h5"
    content = bytearray(source.read_bytes())
    content[place * 7919 % len(content)] ^= flip
    path.write_bytes(content)
    try:
        scores = sameid.load(path)["gallery"].score(np.load(STORED / "vectors.npy"))
    except SameIdError as error:
        assert "model.h5" in str(error)
    else:
        assert_array_equal(
            scores, sameid.load(source)["gallery"].score(np.load(STORED / "vectors.npy"))
        )
