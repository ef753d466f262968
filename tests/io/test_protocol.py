import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sameid import SameIdError, SameIdWarning
from sameid.io.bob_protocols import read_bob_protocol
from sameid.io.folders import split_folder
from sameid.io.pairs import read_pairs
from sameid.io.protocol import read_protocol
from sameid.io.tables import LINE

CLEAN = """path,identity,group,role,age
a.wav,007,train,,31
b.wav,7,dev,enroll,40
c.wav,7,dev,probe,40
d.wav,NA,dev,enroll,
e.wav,NA,dev,probe,
"""


def read(tmp_path, text):
    (tmp_path / "p.csv").write_bytes(text.encode())
    protocol = read_protocol(tmp_path / "p.csv")
    protocol.check()
    return protocol.table.drop(LINE)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "My corpus, 2026\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace("path,identity", "Path,IDENTITY")
        .replace("dev", "Dev")
        .replace("enroll", "ENROL"),
    ],
)
def test_as_people_save_it(tmp_path, text):
    table = read(tmp_path, text)
    assert table.equals(read(tmp_path, CLEAN))
    assert table["identity"].to_list() == ["007", "7", "7", "NA", "NA"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("group,", "set,", "no column 'group'"),
        ("007", "7", r"'7' is in train \(line 2\) and in dev \(line 3\).*--allow-overlap"),
        ("7,dev,probe", "7,test,probe", "line 4: the group is 'test'"),
        ("7,dev,probe", "7,dev,", "line 4: the role is empty"),
        ("c.wav,7", "c.wav,", "line 4: the identity is empty"),
        ("c.wav", "b.wav", "lines 3 and 4: b.wav both enrols and probes"),
        ("e.wav", "c.wav", "lines 4 and 6: c.wav has two identities"),
        ("e.wav,NA", "c.wav,7", "lines 4 and 6: c.wav is listed twice"),
        ("probe", "enroll", "dev has no usable row with the role probe"),
        ("NA", "7", "one person"),
        ("a.wav,007,train,,31\n", "", "no train group"),
    ],
)
def test_faults_are_named_with_their_line(tmp_path, old, new, message):
    with pytest.raises(SameIdError, match=message):
        read(tmp_path, CLEAN.replace(old, new))


@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN)), st.text(',;"\n\r\0 x\u00e9', max_size=3)), max_size=4
    )
)
def test_damage_gives_a_protocol_or_an_error(tmp_path_factory, edits):
    text = CLEAN
    for place, inserted in edits:
        text = text[:place] + inserted + text[place + 1 :]
    try:
        table = read(tmp_path_factory.mktemp("fuzz"), text)
    except SameIdError as error:
        assert "p.csv" in str(error)
    else:
        assert set(table["group"]) == {"train", "dev"}


def make_folder(folder, counts):
    for person, count in enumerate(counts):
        (folder / f"p{person}").mkdir()
        for number in range(count):
            (folder / f"p{person}" / f"{number}.WAV").touch()
    return folder


@pytest.mark.parametrize("people", [6, 7, 13, 40])
def test_a_folder_is_split_by_person(tmp_path, people):
    protocol = split_folder(make_folder(tmp_path, [1] + [5] * (people - 1)))
    protocol.check()
    assert len(protocol.table) == 5 * people - 4 and not protocol.closed_set
    assert protocol.tested == ["dev", "eval"]
    assert "p0" in protocol.rows("train")["identity"]


@pytest.mark.parametrize("counts", [[6] * 4, [2, 2], [3] * 5, [1, 9, 2]])
def test_a_few_people_are_split_by_recording(tmp_path, counts):
    protocol = split_folder(make_folder(tmp_path, counts))
    protocol.check(allow_overlap=True)
    probes = protocol.table.filter(role="probe")["path"]
    assert protocol.closed_set and protocol.tested == ["dev", "eval"]
    assert probes.is_unique().all()
    assert not set(probes) & set(protocol.table.filter(pl.col("role") != "probe")["path"])


def test_clutter_is_passed_over_and_subfolders_are_sessions(tmp_path):
    make_folder(tmp_path, [0] * 6)
    for person in range(6):
        for name in (
            "monday/1.wav",
            "tuesday/1.wav",
            "tuesday/2.wav",
            "tuesday/._2.wav",
            "notes.txt",
            ".DS_Store",
        ):
            (tmp_path / f"p{person}" / name).parent.mkdir(exist_ok=True)
            (tmp_path / f"p{person}" / name).touch()
    (tmp_path / "stray.wav").touch()
    with pytest.warns(SameIdWarning, match="1 files directly in"):
        table = split_folder(tmp_path).table
    assert len(table) == 18
    assert table.filter(role="enroll")["session"].str.ends_with("monday").all()


@given(st.text("ab_12 \t,\n-", max_size=40))
def test_any_pair_list_is_read_or_refused(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("pairs")
    for name in "a_0001.png", "a_0002.png", "b_0001.png":
        (folder / name).touch()
    (folder / "pairs.txt").write_text(f"2 1\na 1 2\na 1 b 1\na 2 1\n{text}")
    try:
        assert len(read_pairs(folder / "pairs.txt").trials) == 4
    except SameIdError as error:
        assert "pairs.txt" in str(error)


@given(st.text('ab1 ,"\n\t', max_size=30), st.sampled_from(["for_scores.lst", "for_probing.csv"]))
def test_any_list_of_bobs_is_read_or_refused(tmp_path_factory, text, name):
    folder = tmp_path_factory.mktemp("bob")
    (folder / "dev").mkdir()
    (folder / "dev/for_models.lst").write_text("x a a\n")
    (folder / "dev" / name).write_text("path,subject_id\n" * name.endswith("csv") + text)
    try:
        assert read_bob_protocol(folder, keyed=True).table["path"][0] == "x"
    except SameIdError as error:
        assert str(folder) in str(error)


def test_another_kind_of_space_makes_no_new_person(tmp_path):
    text = CLEAN.replace("b.wav,7", "b.wav,A L").replace("c.wav,7", "c.wav,A\xa0L")
    assert read(tmp_path, text)["identity"].to_list() == ["007", "A L", "A L", "NA", "NA"]
