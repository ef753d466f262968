"""Kaldi's mixtures and i-vector extractors, against what Kaldi computes with them."""

import shutil
import struct

import numpy as np
import pytest
import synthetic
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator

import sameid
from sameid import GMM, SameIdError, System, load
from sameid.io.kaldi import binary_array, read_ark


@pytest.fixture(scope="module")
def folder(data):
    return data / "formats" / "kaldi" / "ubm"


def values(path):
    return np.array([x for _, x in read_ark(path)])


@pytest.mark.parametrize("name", ["final.dubm", "final_text.dubm", "final.ubm"])
def test_a_ubm_gives_kaldis_likelihoods(folder, name):
    ours = load(folder / name).score_samples(values(folder / "feats.ark"))
    assert_allclose(ours, values(folder / "frame_loglikes.ark").ravel(), atol=2e-3)


def extractor_file(binary, offset=10.0):
    """A diagonal extractor for the sample UBM, with its M and inverse variances."""
    rng = np.random.default_rng(0)
    loading, precisions = rng.normal(size=(4, 13, 3)), rng.uniform(0.01, 0.1, (4, 13))
    triangles = [[np.r_[np.zeros(i), x] for i, x in enumerate(row)] for row in precisions]

    def text(rows):
        return (" [\n" + "\n".join(" ".join(map(str, row)) for row in rows) + " ]\n").encode()

    if binary:
        empty, vector = binary_array(np.zeros((0, 0))), binary_array(np.zeros(4))
        matrices = struct.pack("<bi", 4, 4) + b"".join(map(binary_array, loading))
        packed = [b"DP " + struct.pack("<bi91d", 4, 13, *np.hstack(x)) for x in triangles]
        number = struct.pack("<bd", 8, offset)
    else:
        empty, vector, number = b"[ ]\n", b"[ 0 0 0 0 ]\n", b"%g " % offset
        matrices, packed = b"4 " + b"".join(map(text, loading)), map(text, triangles)
    layout = b"<IvectorExtractor> <w> %b<w_vec> %b<M> %b<SigmaInv> %b<IvectorOffset> %b"
    content = layout % (empty, vector, matrices, b"".join(packed), number)
    return b"\0B" * binary + content + b"</IvectorExtractor> ", loading, precisions


@pytest.mark.parametrize("binary", [True, False])
def test_an_extractor_solves_kaldis_equation_also_saved_and_frozen(folder, tmp_path, binary):
    content, loading, precisions = extractor_file(binary)
    (tmp_path / "final.ie").write_bytes(content)
    with pytest.raises(SameIdError, match="UBM apart; name that with --ubm"):
        load(tmp_path / "final.ie")
    with pytest.raises(SameIdError, match=r"\(4, 13\), but the UBM has \(512, 40\)"):
        load(tmp_path / "final.ie", ubm=folder.parent / "vosk_ubm" / "final.dubm")
    ubm, frames = load(shutil.copy(folder / "final.dubm", tmp_path)), values(folder / "feats.ark")
    steps = map(FrozenEstimator, [ubm, load(tmp_path / "final.ie")])
    sameid.save(System(*steps, sameid.Cosine()).fit(frames, [0, 1, 1]), tmp_path / "system.h5")
    statistics, prior = ubm.transform(frames), np.array([10, 0, 0])
    for ours, counts, sums in zip(
        load(tmp_path / "system.h5").transform(frames),
        statistics.counts,
        statistics.sums,
        strict=True,
    ):
        left = np.eye(3) + np.einsum("c,cdr,cd,cds->rs", counts, loading, precisions, loading)
        right = np.einsum("cdr,cd->r", loading, precisions * (sums + counts[:, None] * ubm.means_))
        assert_allclose(ours, np.linalg.solve(left, prior + right) - prior, atol=1e-4)


def test_a_large_ubm_is_written_as_kaldi_wrote_it(folder, tmp_path):
    source = folder.parent / "vosk_ubm" / "final.dubm"
    ours = sameid.export(load(source), tmp_path, "kaldi").files[0].read_bytes()
    kaldis, start = source.read_bytes(), ours.index(b"<WEIGHTS>")
    assert ours[start:] == kaldis[start:] and ours[:30] == kaldis[:30]
    assert_allclose(*(np.frombuffer(x[30:start], "<f4") for x in (ours, kaldis)), rtol=1e-5)


def test_the_real_kaldi_scores_a_written_gmm_alike(folder, rng, tmp_path, run_kaldi):
    _, means, variances = synthetic.mixture(rng, 3, 13, 10)
    gmm = GMM.from_parameters([0.3, 0, 0.7], means, 100 * variances)
    sameid.export(gmm, tmp_path / "ours", "kaldi")
    run_kaldi(f"""gmm-global-get-frame-likes ours 'ark:{folder}/feats.ark' ark:likes
        gmm-global-copy --binary=false ours text""")
    ours = gmm.score_samples(values(folder / "feats.ark"))
    assert_allclose(ours, values(tmp_path / "likes").ravel(), atol=1e-3)
    assert_allclose(load(tmp_path / "text").means_, means, rtol=1e-5)


def test_extractors_that_the_real_kaldi_trains(folder, tmp_path, run_kaldi):
    for name in "feats.ark", "final.ubm", "final.dubm":
        shutil.copy(folder / name, tmp_path)
    run_kaldi("""gmm-global-get-post --n=4 final.dubm ark:feats.ark ark:post
        ivector-extractor-init --ivector-dim=3 --use-weights=true final.ubm weights.ie
        ivector-extractor-init --ivector-dim=3 --use-weights=false final.ubm 0.ie
        train() {
            ivector-extractor-acc-stats --update-variances=$1 0.ie ark:feats.ark ark:post acc
            ivector-extractor-est --gaussian-min-count=1 0.ie acc $2
        }
        train true full.ie
        train false trained.ie
        ivector-extract trained.ie ark:feats.ark ark:post ark:vectors""")
    extractor = load(tmp_path / "trained.ie", ubm=tmp_path / "final.dubm")
    assert np.abs(extractor.shift_).max() > 0.1  # its means have left the UBM's
    statistics = extractor.ubm_.transform(values(folder / "feats.ark"))
    assert_allclose(extractor.transform(statistics), values(tmp_path / "vectors"), atol=1e-3)
    fresh = sameid.IVector(3).fit(statistics).transform(statistics)
    assert_array_equal(extractor.fit(statistics).transform(statistics), fresh)
    for name, message in ("full", "full covariances"), ("weights", "weights depend"):
        with pytest.raises(SameIdError, match=f"{name}.ie: .*{message}.*--embeddings"):
            load(tmp_path / f"{name}.ie")


def test_refusals(folder, tmp_path):
    for name in "final.ie", "final_text.ie":
        with pytest.raises(SameIdError, match="full covariances .* up to 0.52.*--embeddings"):
            load(folder / name)
    full = (
        "<FullGMM> <WEIGHTS> [ 1 ] <MEANS_INVCOVARS> [\n0 0 ] <INV_COVARS> [\n1\n1 4 ] </FullGMM>"
    )
    for text, message in (full, "up to 0.5.*fgmm-global-to-gmm"), ("<Nnet3> ", "with <Nnet3>"):
        (tmp_path / "model").write_text(text)
        with pytest.raises(SameIdError, match=message):
            load(tmp_path / "model")
    with pytest.raises(SameIdError, match="single precision"):
        sameid.export(GMM.from_parameters([1], [[0]], [[1e-50]]), tmp_path / "out", "kaldi")


@settings(max_examples=300)
@given(
    st.sampled_from(["final.dubm", "final_text.dubm", "final.ubm", "final.ie", "final_text.ie"]),
    st.floats(0, 1),
    st.binary(max_size=4) | st.sampled_from([b"nan", b"]", b" ", b"-", b"\xff" * 4]),
    st.booleans(),
)
def test_a_damaged_file_gives_a_model_or_an_error(folder, tmp_path_factory, name, at, junk, cut):
    whole, path = (folder / name).read_bytes(), tmp_path_factory.mktemp("fuzz") / "model"
    whole = extractor_file(name == "final.ie")[0] if name.endswith("ie") else whole
    place = int(at**2 * len(whole))
    path.write_bytes(whole[:place] + junk + (b"" if cut else whole[place + len(junk) :]))
    try:
        model = load(path, ubm=folder / "final.dubm" if name.endswith("ie") else None)
    except SameIdError as error:
        assert str(path) in str(error)
    else:
        assert np.isfinite(model.variances_).all() and model.variances_.min() > 0
