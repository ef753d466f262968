import h5py
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from sameid import SameIdError
from sameid.io import kaldi
from sameid.io.embeddings import read_embeddings

KEYS = ["007", "7", "12"]
VECTORS = np.array([[0.5, -1.25, 3, 0], [1, 2.5, -0.125, 0], [4, 0.75, 1e-3, 0]], np.float32)
ROWS = "".join(
    f"{key},{','.join(f'{x:g}' for x in row)}\n" for key, row in zip(KEYS, VECTORS, strict=True)
)
CSV = "key,e0,e1,e2,e3\n" + ROWS


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


WRITERS = {
    "pair.npz": lambda x: np.savez(x, embeddings=VECTORS, paths=KEYS),
    "labelled.npz": lambda x: np.savez_compressed(
        x, data=VECTORS, speakers=["a"] * 3, keys=np.array(KEYS, "S")
    ),
    "each.npz": lambda x: np.savez(x, **dict(zip(KEYS, VECTORS[:, None], strict=True))),
    "pair.h5": lambda x: hdf5(x, vectors=VECTORS, names=KEYS),
    "each.HDF5": lambda x: hdf5(x, **dict(zip(KEYS, VECTORS, strict=True))),
    "array.parquet": lambda x: pl.DataFrame(
        {"speaker": ["a"] * 3, "key": KEYS, "v": VECTORS}
    ).write_parquet(x),
    "list.parquet": lambda x: pl.DataFrame({"id": KEYS, "v": VECTORS.tolist()}).write_parquet(x),
    "wide.parquet": lambda x: (
        pl.DataFrame(VECTORS).with_columns(path=pl.Series(KEYS), age=31.5).write_parquet(x)
    ),
    "binary.ark": lambda x: x.write_bytes(
        b"".join(
            f"{k} \0B".encode() + kaldi.binary_array(v) for k, v in zip(KEYS, VECTORS, strict=True)
        )
    ),
    "kaldi.txt": lambda x: x.write_text(
        "".join(f"{k}  [ {' '.join(map(str, v))} ]\r\n" for k, v in zip(KEYS, VECTORS, strict=True))
    ),
}
TEXTS = [
    CSV,
    ROWS,
    ROWS.replace(",", " "),
    CSV.replace(",", "\t"),
    CSV.replace(",", ";").replace(".", ","),
    "\ufeffMy vectors\r\n\r\n" + CSV.upper().replace("\n", "\r\n,,,,\r\n"),
    ",0,1,2,3\n" + ROWS,
    "".join(",".join(line.split(",")[::-1]) + "\n" for line in CSV.split()),
    "utt,a,b,c,d\n" + ROWS,
    "age,path,x1,x2,x3,x4\n" + "".join(f"31,{line}\n" for line in ROWS.split()),
]


@pytest.mark.parametrize("form", [*WRITERS, *TEXTS])
def test_every_form_gives_the_same(tmp_path, form):
    path = tmp_path / (form if form in WRITERS else "vectors.csv")
    WRITERS.get(form, lambda x: x.write_bytes(form.encode()))(path)
    vectors, reasons = read_embeddings(path).find(pl.Series(KEYS), pl.Series([1, 2, 3]), "list")
    assert not reasons
    assert_allclose(vectors, VECTORS)


def test_without_keys_rows_are_numbered_or_follow_a_list(tmp_path):
    np.save(tmp_path / "x.npy", VECTORS)
    np.savetxt(tmp_path / "x.csv", VECTORS, delimiter=",")
    for name in "x.npy", "x.csv":
        embeddings = read_embeddings(tmp_path / name)
        assert_allclose(embeddings.find(pl.Series(["2"]), pl.Series([1]), "")[0], VECTORS[2:])
        assert embeddings.keyed_by(pl.Series(KEYS), "list").keys.to_list() == KEYS
        with pytest.raises(SameIdError, match="3 rows must match the 2 of list"):
            embeddings.keyed_by(pl.Series(KEYS[:2]), "list")


def test_real_archives(data):
    assert read_embeddings(data / "embeddings/voxceleb_ivectors/ivector.ark").vectors.shape == (
        281,
        400,
    )
    binary, text = (
        read_embeddings(data / "formats/kaldi/backend" / x)
        for x in ("enroll.ark", "enroll_text.scp")
    )
    assert binary.keys.equals(text.keys)
    assert_allclose(binary.vectors, text.vectors, atol=1e-5)
    with pytest.raises(SameIdError, match="an embedding is one vector"):
        read_embeddings(data / "formats/kaldi/matrices/float.ark")


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        (
            "x.csv",
            lambda x: x.write_text(CSV.replace("2.5", "n/a")),
            "line 3, column 3: 'n/a' is not a number",
        ),
        ("x.csv", lambda x: x.write_text(CSV.replace("12,", "7,")), "'7' stands more than once"),
        ("x.csv", lambda x: x.write_text(""), "no vectors"),
        ("x.npz", lambda x: np.savez(x, v=VECTORS, k=np.array(KEYS, object)), "pickled"),
        ("x.npz", lambda x: np.savez(x, a=VECTORS, b=VECTORS), "which of a, b holds the vectors"),
        ("x.npz", lambda x: np.savez(x, v=VECTORS, k=KEYS[:2]), "2 keys for 3 vectors"),
        ("x.npz", lambda x: x.write_text("no"), "damaged"),
        ("x.parquet", lambda x: pl.DataFrame({"v": [[1.0], [1.0, 2.0]]}).write_parquet(x), "row 1"),
        ("x.pt", lambda x: x.touch(), "must be in a .npz"),
    ],
)
def test_refusals(tmp_path, name, write, message):
    write(tmp_path / name)
    with pytest.raises(SameIdError, match=message):
        read_embeddings(tmp_path / name)


@settings(max_examples=200)
@given(st.lists(st.tuples(st.integers(0, len(CSV)), st.text(',;"\n .x1[', max_size=3)), max_size=4))
def test_damaged_text_gives_vectors_or_an_error(tmp_path_factory, edits):
    text, path = CSV, tmp_path_factory.mktemp("fuzz") / "x.csv"
    for place, inserted in edits:
        text = text[:place] + inserted + text[place + 1 :]
    path.write_text(text)
    try:
        assert read_embeddings(path).vectors.ndim == 2
    except SameIdError as error:
        assert "x.csv" in str(error)
