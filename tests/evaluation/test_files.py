"""Score files, trial lists and tables, as people really save them."""

import contextlib
import csv
import gzip

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sameid import SameIdError, SameIdWarning
from sameid.evaluation.trials import align, people_of
from sameid.io import text
from sameid.io.scores import read_scores, write_scores
from sameid.io.tables import LINE, read_table
from sameid.io.trials import read_trials

ROWS = [("007", "x", True, 1.5), ("7", "x", False, -0.25), ("7", "y", True, 2.0)]
CSV = "model,probe,target,score\n007,x,true,1.5\n7,x,false,-0.25\n7,y,true,2\n"
PLAIN = "007 x 1.5 target\n7 x -0.25 nontarget\n7 y 2 target\n"
KEY = "007 x target\n7 x nontarget\n7 y target\n"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def write(content, name="scores.txt"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return write


def rows(table):
    return table.select("model", "probe", "target", "score").rows()


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        CSV.replace(",", " "),
        CSV.replace(",", " , "),
        CSV.replace("\n", ",,\n\n,,,\n"),
        CSV.replace("true", "TRUE").replace("model,probe", "Model ID,SegmentID"),
        CSV.replace("1.5", '"1,5"').replace("-0.25", '"\N{MINUS SIGN}0,25"'),
        CSV.replace(",x", ', "x"'),
        "Test scores\nsecond run, 2024\n\n" + CSV,
        PLAIN,
        PLAIN.rstrip(),
        PLAIN.replace(" ", " \t  "),
        PLAIN.replace("\n", " \n\n  "),
        PLAIN.replace(".", ","),
        PLAIN.replace(" ", ","),
        PLAIN.replace(" ", ";").replace(".", ","),
        PLAIN.replace("target", "Target"),
        "# made yesterday\n" + PLAIN,
        "# enrol test score label\n" + PLAIN,
        "1 007 x 1.5\n0 7 x -0.25\n1 7 y 2\n",
        "1.5 007 x 1\n-2.5e-1 7 x -1\n2 7 y 1\n",
    ],
)
def test_every_spelling_gives_the_same_trials(file, content):
    assert rows(read_scores(file(content))) == ROWS
    assert rows(read_scores(file(gzip.compress(content.encode()), "scores.gz"))) == ROWS


def test_a_title_above_a_bare_list_is_skipped_aloud(file):
    with pytest.warns(SameIdWarning, match="line 1: 'Test scores' is taken for a title"):
        assert rows(read_scores(file("Test scores\n" + PLAIN))) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("model,probe,score\n", "has no trials"),
        (CSV.replace("-0.25", "nan"), "line 3: the score is 'nan'.*--skip-missing"),
        (CSV.replace("-0.25", ""), "line 3: the score is missing"),
        (CSV.replace("-0.25", "low"), "line 3: the score is 'low'"),
        (CSV.replace("-0.25", '"1,025"'), "line 3: the score is '1,025'"),
        (CSV.replace("-0.25", "0,25"), "line 3: 5 cells under 4 headings"),
        (CSV.replace("false", "maybe"), "line 3: the label is 'maybe'"),
        (CSV.replace("7,y", ",y"), "line 4: the model is missing"),
        (CSV.replace("7,y", '7,"y'), "line 4"),
        (CSV.replace("score", "score,x,X"), "two columns are named 'x'"),
        (PLAIN + "a b c 1 target\n" + PLAIN, "line 4: 5 cells"),
        ("7 z 1.5\n" + PLAIN, "line 1: the label is missing"),
        ("1 2 30\n4 5 60\n", "--columns model,probe,score or --columns score,model,probe"),
        ("just some\nplain words\n", "cannot tell the columns.*--columns"),
        (CSV.encode("utf-16"), "not UTF-8"),
        ("1," * 300_000, "too long"),
        ("model,probe,score" + ",x" * 5000 + "\na,b,1" * 10_000, "far fewer"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_files_are_named(file, content, message):
    with pytest.raises(SameIdError, match=message):
        read_scores(file(content))


def test_damaged_and_oversized_archives(file, monkeypatch):
    packed = gzip.compress(PLAIN.encode() * 1000)
    with pytest.raises(SameIdError, match="cannot read"):
        read_scores(file(packed[:-20], "scores.gz"))
    monkeypatch.setattr(text, "LARGEST", 10_000)
    with pytest.raises(SameIdError, match="GiB of text"):
        read_scores(file(packed, "scores.gz"))


def test_columns_can_be_named(file):
    path = file("a,b,c,d,e\n1.5,?,x,007,1\n-0.25,?,x,7,0\n2,?,y,7,1\n")
    assert rows(read_scores(path, columns="score,-,probe,model,target")) == ROWS
    assert rows(read_scores(path, columns="score,-,test,enrol,label")) == ROWS
    with pytest.raises(SameIdError, match="must name each"):
        read_scores(path, columns="model,score")


def test_a_key_is_joined_by_trial_not_by_row(file):
    key = file(KEY, "key")
    assert rows(read_scores(file("7 y 2\n7 x -0.25\n007 x 1.5\n7 y 2\n"), key)) == ROWS
    with pytest.warns(SameIdWarning, match="1 trials are not in"):
        assert rows(read_scores(file("7 z 0.5\n7 y 2\n7 x -0.25\n007 x 1.5\n"), key)) == ROWS
    with pytest.raises(SameIdError, match=r"1 of the 3 trials.*'7' against 'y' \(line 3\)"):
        read_scores(file("007 x 1.5\n7 x -0.25\n"), key)
    with pytest.warns(SameIdWarning, match="left out"):
        assert rows(read_scores(file("007 x 1.5\n7 x -0.25\n"), key, skip_missing=True)) == ROWS[:2]
    with pytest.raises(SameIdError, match="swapped"):
        read_scores(file("x 007 1.5\nx 7 -0.25\n"), key)
    with pytest.raises(SameIdError, match="'7' against 'x' more than once, with different scores"):
        read_scores(file("7 x 0.5\n7 x 0.6\n"), key)
    with pytest.raises(SameIdError, match="does not name its trials"):
        read_scores(file("0.5 target\n0.1 nontarget\n"), key)


def test_repeated_trials_are_reported(file):
    with pytest.warns(SameIdWarning, match="3 lines repeat"):
        assert rows(read_scores(file(PLAIN * 2))) == ROWS * 2


def test_an_accent_names_one_person_in_either_encoding(file):
    table = read_scores(file("Zo\u00eb Zoe\u0308 x 1.5\nZo\u00eb Zoe y 0.5\n"))
    assert table["target"].to_list() == [True, False]


def test_a_header_that_lacks_a_column_is_no_title(file):
    with pytest.raises(SameIdError, match="names only model and target"):
        read_trials(file("modelid,side,targettype\n7,a,target\n8,a,nontarget\n"))


@pytest.mark.parametrize("corner", ["", "id "])
def test_a_matrix_that_spaces_separate(file, corner):
    lines = [
        f"{name} " + " ".join(str(int(name == other)) for other in "abcdef") for name in "abcdef"
    ]
    table = read_scores(file("\n".join([corner + "a b c d e f", *lines])))
    assert len(table) == 36 and (table["score"] == table["target"]).all()


def test_matrices(file):
    with pytest.warns(SameIdWarning, match="1 probes, first 'Total', match no model"):
        read_scores(file(",a,b\na,1,0\nb,0,1\nTotal,1,1\n"))
    table = read_scores(file("Title\n;a;b\na;1,5;0\nb;2;3\na;4;5\n"))
    assert sorted(rows(table))[:3] == [
        ("a", "a", True, 1.5),
        ("a", "a#2", True, 4),
        ("a", "b", False, 2),
    ]
    table = read_scores(file("model,x,y\n007,1.5,0\n7,-0.25,2\n"))
    assert sorted(table.rows()) == [
        ("007", "x", 1.5),
        ("007", "y", 0),
        ("7", "x", -0.25),
        ("7", "y", 2),
    ]


@pytest.mark.parametrize(
    "content",
    [
        KEY,
        "1 007 x\n0 7 x\n1 7 y\n",
        "modelid\tsegmentid\tside\ttargettype\n007\tx\ta\ttarget\n7\tx\ta\tnontarget\n7\ty\ta\ttarget",
        "007,x,a,target,Y,N\n7,x,a,nontarget,N,N\n7,y,b,target,N,Y\n",
        "trial,enrol,test,label\n1,007,x,1\n2,7,x,0\n3,7,y,1\n",
    ],
)
def test_trial_lists(file, content):
    assert read_trials(file(content)).select("model", "probe", "target").rows() == [
        row[:3] for row in ROWS
    ]


def test_a_trial_list_without_labels_keeps_its_line_numbers(file):
    table = read_trials(file("a x\n\nb y\n"))
    assert len(read_trials(file("#1 x\n#2 y\n"))) == 2
    assert table.rows(named=True)[1] == {"model": "b", "probe": "y", LINE: 3}


def test_tables_keep_their_line_numbers(file):
    table = read_table(file('Staff\nPath; Left Eye\n\n"a;b";1\n;\nc\n'), ["path"])
    assert table.columns == ["path", "left_eye", LINE]
    assert table.rows() == [("a;b", "1", 4), ("c", "", 6)]


names = st.text("ab7 ,;\"'=+-@<>|\né", min_size=1, max_size=6).map(str.strip).filter(bool)


@given(st.lists(names, min_size=1, max_size=5, unique=True))
def test_any_name_stays_text_in_a_spreadsheet_and_reads_back(file, listed):
    path = file("", "written.csv")
    table = pl.DataFrame({"model": listed, "probe": "=1+1", "score": -0.5, "=x": listed})
    write_scores(table.cast({"model": pl.Categorical}), path, overwrite=True)
    assert read_scores(path).equals(table)
    with path.open(encoding="utf-8", newline="") as written:
        cells = [cell for row in csv.reader(written) for cell in row if cell != "-0.5"]
    assert not any(cell[0] in "=+-@" for cell in cells)


def test_kaldi_lines_are_written(tmp_path):
    table = pl.DataFrame({"score": [0.5], "probe": "x", "model": "a", "target": True})
    write_scores(table, tmp_path / "scores")
    assert (tmp_path / "scores").read_text() == "a x 0.5\n"
    with pytest.raises(SameIdError, match="exists"):
        write_scores(table, tmp_path / "scores")
    with pytest.raises(SameIdError, match="'a b' cannot stand"):
        write_scores(table.with_columns(model=pl.lit("a b")), tmp_path / "other")


pieces = st.sampled_from(
    [
        *' ,;\t|"\n\n#\r\xa0',
        "",
        "1",
        "0",
        "-1",
        "0.5",
        "nan",
        "a",
        "target",
        "model",
        "probe",
        "score",
    ]
)


@pytest.mark.filterwarnings("ignore::sameid.SameIdWarning")
@settings(max_examples=400)
@given(
    st.sampled_from(["", CSV, PLAIN, KEY, ",a,b\na,1,0\nb,0,1\n"]),
    st.lists(st.tuples(st.integers(0, 70), st.integers(0, 4), pieces), max_size=12),
)
def test_any_text_is_read_or_refused(file, content, edits):
    for place, removed, piece in edits:
        content = content[:place] + piece + content[place + removed :]
    path = file(content)
    with contextlib.suppress(SameIdError):
        assert read_scores(path)["score"].is_finite().all()
    with contextlib.suppress(SameIdError):
        assert not read_trials(path)["model"].has_nulls()
    with contextlib.suppress(SameIdError):
        assert not read_table(path, ["model"])["model"].has_nulls()


def test_systems_are_aligned_by_trial():
    first = pl.DataFrame(ROWS, ["model", "probe", "target", "score"], orient="row")
    second = first[[2, 0]].with_columns(pl.col("score") * 10, room=pl.lit("hall"))
    trials, scores = align({"a": first[:2], "b": second})
    assert trials.rows() == [(*ROWS[0][:3], "hall"), (*ROWS[1][:3], None), (*ROWS[2][:3], "hall")]
    assert pl.DataFrame(scores).fill_nan(None).rows() == [(1.5, 15), (-0.25, None), (None, 20)]
    with pytest.raises(SameIdError, match="disagree on whether '7' against 'y'"):
        align({"a": first, "b": second.with_columns(target=False)})


def test_people_are_found_from_names_or_else_from_target_trials():
    table = pl.DataFrame(
        {"model": ["a/1", "a/1"], "probe": ["a/2", "b/1"], "target": [True, False]}
    )
    models, identities, certain = people_of(table)
    assert (list(models), list(identities), certain) == (["a", "a"], ["a", "b"], True)
    table = pl.DataFrame({"model": [*"pqp"], "probe": [*"xxy"], "target": [True, True, False]})
    models, identities, certain = people_of(table)
    assert len({*models, *identities[:2]}) == 1 and identities[2] != models[0] and not certain


def test_parquet_reads_as_csv_does(tmp_path):
    table = pl.DataFrame(
        {
            "model": ["007", "7", "=1+1"],
            "probe": ["a", "b c", "'d"],
            "target": [True, False, False],
            "score": pl.Series([0.1, -2, 3e-9], dtype=pl.Float32),
            "age": [31, None, 40],
        }
    )
    for name in "x.csv", "x.parquet":
        write_scores(table.cast({"probe": pl.Categorical}), tmp_path / name)
    assert pl.read_parquet(tmp_path / "x.parquet")["model"].equals(table["model"])
    found, wanted = (read_scores(tmp_path / name) for name in ("x.parquet", "x.csv"))
    assert found.equals(wanted) and found["score"].to_list() == [0.1, -2, 3e-9]
    renamed = read_scores(tmp_path / "x.parquet", columns="probe,model,target,score,-")
    assert renamed["probe"].to_list() == ["007", "7", "=1+1"] and "age" not in renamed


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"target": [1, 0], "score": [1.0, float("nan")]}, "line 2: the score is 'NaN'"),
        ({"target": [1, 0], "score": [[1.0], [2.0]]}, "only text, numbers and labels"),
        ({"a": [1, 0], "b": [1.0, 2.0]}, "say what each is with --columns"),
        ({"target": [1, 0] * 6, "score": [1.0] * 12}, "more cells than the limit"),
    ],
)
def test_bad_parquet(tmp_path, monkeypatch, columns, message):
    monkeypatch.setattr("sameid.io.tables._MOST_CELLS", 20)
    pl.DataFrame(columns).write_parquet(path := tmp_path / "x.parquet")
    with pytest.raises(SameIdError, match=message):
        read_scores(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(SameIdError, match="cannot read"):
        read_scores(path)


@pytest.mark.parametrize("name", ["x.csv", "x.parquet", "x.txt"])
def test_a_full_disk_leaves_no_scores(tmp_path, rng, name):
    table = pl.DataFrame({"model": "a", "probe": "b", "score": rng.normal(size=10_000)})
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(SameIdError, match=f"cannot write .*{name}"):
            write_scores(table, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [*tmp_path.iterdir()]
