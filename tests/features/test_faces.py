import io
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.fft import dctn
from scipy.stats import zscore

import sameid
from sameid import DCTBlocks, Photo, SameIdError, SameIdWarning
from sameid.features.blocks import Tiling
from sameid.features.lighting import tan_triggs


@pytest.fixture(scope="module")
def crop(data):
    return Image.open(data / "faces/att/s1/1.pgm").copy()


@pytest.fixture(scope="module")
def photograph(data):
    return np.array(Image.open(data / "faces/caltech/p1/image_0001.jpg"))


def test_tan_triggs_equals_bob(bob):
    found = tan_triggs(bob("image/cropped"))
    np.testing.assert_allclose(found, bob("image/tan_triggs_cropped"), atol=1e-9)
    found = tan_triggs(bob("image/image"), radius=2)
    stretched = np.round(255 * (found - found.min()) / np.ptp(found))
    np.testing.assert_array_equal(stretched, bob("image/image_tantriggs"))


@pytest.mark.kernels
def test_blocks_equal_bob(bob):
    front_end = DCTBlocks("crop", lighting=None, block=8, step=8, n_coefficients=14)
    (found,) = front_end.transform([bob("image/cropped")])
    np.testing.assert_allclose(found, bob("image/dct_blocks"), atol=1e-4)


@pytest.mark.kernels
@pytest.mark.parametrize("block, step, count", [(12, 1, 44), (5, 3, 24), (9, 2, 17), (2, 1, 3)])
def test_blocks_equal_scipy(rng, block, step, count):
    image = rng.normal(size=(80, 71)).astype(np.float32)
    image[:30, :30] = 0.3
    cuts = np.lib.stride_tricks.sliding_window_view(image.astype(float), (block, block))
    cuts = cuts[::step, ::step].reshape(-1, block, block)
    cuts = cuts - cuts.mean((1, 2), keepdims=True)
    cuts = dctn(cuts / np.maximum(cuts.std((1, 2), keepdims=True), 1e-6), axes=(1, 2), norm="ortho")
    order = sorted(np.ndindex(block, block), key=lambda at: (sum(at), at[1 - sum(at) % 2]))
    expected = np.column_stack([cuts[:, y, x] for y, x in order[1 : count + 1]])
    found = Tiling(*image.shape, block, step, count).cut(image)
    np.testing.assert_allclose(found, (expected - expected.mean(0)) / expected.std(0), atol=5e-4)


def test_position_follows_the_coefficients_and_the_mirror_image_follows_the_face(rng):
    face = rng.integers(0, 256, (80, 64), np.uint8)
    front_end = DCTBlocks("crop", lighting="gamma", step=4, position=True, mirror=True)
    found = front_end.transform([face])[0].reshape(2, 18, 14, 46)
    plain = DCTBlocks("crop", lighting=None, step=4).transform([face**0.2, face[:, ::-1] ** 0.2])
    np.testing.assert_allclose(found[..., :44].reshape(plain.shape), list(plain), atol=1e-3)
    down, across = np.broadcast_arrays(zscore(np.arange(18))[:, None], zscore(np.arange(14)))
    np.testing.assert_allclose(found[..., 44:], [np.dstack([down, across])] * 2, atol=1e-6)


@pytest.mark.parametrize("setting", ["lighting", "position", "mirror"])
def test_a_wrong_setting_is_named(crop, setting):
    with pytest.raises(SameIdError, match=setting):
        DCTBlocks("crop", **{setting: "yes"}).transform([crop])


def test_lazy_blocks_give_the_statistics_of_a_list_on_any_threads(data):
    blocks = DCTBlocks("crop").transform(sorted((data / "faces/att/s2").iterdir()))
    assert blocks[0].shape == (3657, 44) and len(blocks[2:5]) == 3
    ubm = sameid.GMM(8, max_iter=2, max_frames=5000).fit(blocks)
    for count in 1, 3:
        with sameid.threads(count):
            assert np.array_equal(ubm.transform(blocks).sums, ubm.transform(list(blocks)).sums)


def test_every_way_to_save_a_picture_gives_one_face(crop, tmp_path):
    deep, turn = Image.fromarray(np.array(crop).astype(np.uint16) * 257), Image.Exif()
    turn[0x112] = 6
    forms = {
        "colour.webp": (crop.convert("RGB"), {"lossless": True}),
        "alpha.png": (crop.convert("RGBA"), {}),
        "palette.png": (crop.convert("P"), {}),
        "deep.png": (deep, {}),
        "deep.tif": (deep, {}),
        "deep.pgm": (deep, {}),
        "turned.png": (crop.rotate(90, expand=True), {"exif": turn}),
        "turned.tif": (crop.rotate(90, expand=True), {"exif": turn}),
    }
    for name, (picture, options) in forms.items():
        picture.save(tmp_path / name, **options)
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(tmp_path / "deep.png", "a/b.png")
    items = [tmp_path / name for name in [*forms, "all.zip/a/b.png"]]
    expected, *faces = DCTBlocks("crop").align([np.array(crop), np.array(crop) / 255, crop, *items])
    for face in faces:
        np.testing.assert_allclose(face, expected, atol=1e-3)


def test_the_eyes_fall_in_place():
    eyes, (y, x) = ((310, 190), (180, 140)), np.indices((500, 500))
    spots = [np.exp(-((x - a) ** 2 + (y - b) ** 2) / 200) for a, b in eyes]
    (face,) = DCTBlocks().align([Photo(spots[0] + spots[1] / 2, *eyes)])
    assert np.unravel_index(face.argmax(), face.shape) == (16, 48)
    assert np.unravel_index(face[:, :30].argmax(), (80, 30)) == (16, 15)


def test_framing_is_learnt_stored_and_overridden(crop, photograph, tmp_path):
    assert DCTBlocks().fit([photograph]).framing_ == "detect"
    assert DCTBlocks("crop").fit([photograph]).framing_ == "crop"
    sameid.save(DCTBlocks().fit([crop]), tmp_path / "m.h5")
    loaded = sameid.load(tmp_path / "m.h5")
    with pytest.warns(SameIdWarning, match="training saw tight crops"):
        found = loaded.align([photograph])
    assert loaded.framing_ == "crop"
    assert np.array_equal(found, DCTBlocks("detect").align([photograph]))


def test_of_several_faces_the_largest_is_used_but_none_is_enrolled(photograph):
    smaller = np.array(Image.fromarray(photograph).resize((313, 207)))[:, ::-1]
    both = np.hstack([np.pad(smaller, ((0, 89), (0, 0), (0, 0))), photograph])
    with pytest.warns(SameIdWarning, match="sample 0: several faces"):
        faces = DCTBlocks("detect").align([both, photograph, photograph[:, ::-1]])
    likeness = np.corrcoef(faces.reshape(3, -1))[0]
    assert likeness[1] > max(0.7, likeness[2])
    with pytest.raises(SameIdError, match="2 faces were found"):
        sameid.System(sameid.Pixels("detect"), sameid.Cosine()).enroll([both], ["ada"])


def test_each_bad_image_is_named_with_its_fault(photograph, tmp_path, rng):
    good = tmp_path / "good.jpg"
    Image.fromarray(photograph).save(good)
    Image.new("RGB", (300, 300), "red").save(tmp_path / "blank.png")
    Image.fromarray(rng.integers(0, 255, (300, 300), np.uint8)).save(tmp_path / "noise.png")
    (tmp_path / "cut.jpg").write_bytes(good.read_bytes()[:5000])
    (tmp_path / "text.png").write_text("hello")
    (tmp_path / "huge.pgm").write_bytes(b"P5 90000 90000 255 ")
    faults = {
        "blank.png: the image is blank": tmp_path / "blank.png",
        "noise.png: no face": tmp_path / "noise.png",
        "cut.jpg: the image is truncated": tmp_path / "cut.jpg",
        "text.png: not an image": tmp_path / "text.png",
        "huge.pgm: it is past the limit": tmp_path / "huge.pgm",
        "gone.png: No such file": tmp_path / "gone.png",
        "good.jpg: the eyes are swapped": Photo(good, (100, 90), (150, 90)),
        "good.jpg: the left eye, at x=900, y=90, is outside": Photo(good, (900, 90), (150, 90)),
        "good.jpg: give both eyes": Photo(good, (150, 90)),
        "must be finite": np.full((80, 64), np.nan),
    }
    with pytest.raises(sameid.UnusableSamples) as caught:
        DCTBlocks("detect").transform(faults.values())
    for fault, message in zip(faults, caught.value.failures.values(), strict=True):
        assert fault in message


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["PNG", "JPEG", "PPM", "WEBP"]), st.integers(0, 400), st.binary(max_size=4))
def test_a_damaged_file_gives_finite_features_or_a_reason(crop, tmp_path_factory, form, at, junk):
    crop.save(stream := io.BytesIO(), form)
    path, content = tmp_path_factory.mktemp("damaged") / "x", stream.getvalue()
    path.write_bytes(content[:at] + junk + content[at + 2 :])
    blocks, failures = DCTBlocks("crop").extract([path])
    assert str(path) in failures[0] if failures else np.isfinite(blocks[0]).all()


def test_without_the_extra_the_message_says_what_to_install(monkeypatch, crop):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(SameIdError, match=r'pip install "\.\[face\]"'):
        DCTBlocks().transform([crop])
