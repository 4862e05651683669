import gzip
import os
import threading

import numpy as np
import polars as pl
import pytest
from scipy import io, sparse

import fastx8 as fx
from tests.support import run_python

CLEAN = "userId,movieId,rating\n1,10,4.5\n1,20,3\n2,10,0\n3,30,-1.25\n"
ROWS = [(1, 10, 4.5), (1, 20, 3), (2, 10, 0), (3, 30, -1.25)]
BARE = CLEAN.partition("\n")[2]
FRAME = pl.DataFrame(ROWS, ["user", "item", "rating"], orient="row")


def rows_of(path, **options):
    ratings = fx.read_ratings(path, **options)
    columns = ratings.users, ratings.items, ratings.values
    return list(zip(*(column.tolist() for column in columns), strict=True))


AS_PEOPLE_SAVE_IT = {
    "clean": CLEAN,
    "no header": BARE,
    "tabs": BARE.replace(",", "\t"),
    "double colons": BARE.replace(",", "::"),
    "bars": CLEAN.replace(",", "|"),
    "one space": BARE.replace(",", " "),
    "aligned with spaces": "  " + BARE.replace(",", "   ").replace("\n", " \n "),
    "space after separator": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas, no header": BARE.replace(",", ";").replace(".", ","),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "byte-order mark, no header": ("\ufeff" + BARE).encode(),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "title": "Ratings, March\n\n" + CLEAN,
    "title with another line end": "Ratings\r\n" + CLEAN,
    "header wrapped in its cell": 'user,"movie\nid",rating\n' + BARE,
    "padded title": "Ratings,,\nRows,4,\n,,\n" + CLEAN,
    "title, no header": "Exported ratings\n" + BARE,
    "excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "numpy's header": "# user item rating\n" + BARE.replace(",", " "),
    "empty rows": CLEAN.replace("3\n", "3\n\n  \n,,\n") + ",,\n\n",
    "quoted after a space": CLEAN.replace(",", ', "', 1)
    .replace("movieId", 'movieId"')
    .replace(",10,", ', "10",'),
    "double colons in utf-16": BARE.replace(",", "::").encode("utf-16"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows only": "user,item,rating\n" + BARE.replace("\n", ",\n"),
    "trailing separator, no header": BARE.replace("\n", ",1700000000,\n"),
    "other names": "Customer ID , PRODUCT_ID,Stars\n" + BARE,
    "other order": "score,note,item,user\n4.5,a,10,1\n3,,20,1\n0,c,10,2\n-1.25,d,30,3\n",
    "float ids": "user,item,rating\n1.0,10.0,4.5\n1.0,20.0,3\n2.0,10.0,0\n3.0,30.0,-1.25\n",
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("content", AS_PEOPLE_SAVE_IT.values(), ids=AS_PEOPLE_SAVE_IT)
def test_every_spelling_gives_the_clean_result(file_of, content):
    assert rows_of(file_of(content)) == ROWS


@pytest.mark.parametrize(
    "name", ["it's.csv", "a[1]*?.csv", "{rows}.csv", "user=9/é 千.CSV", "x.gz"]
)
def test_a_path_is_only_a_path(file_of, name):
    file_of("user,item,rating\n9,9,9\n", "a1b.csv")
    assert rows_of(file_of(CLEAN, name)) == ROWS


def test_a_pattern_is_not_expanded(file_of):
    with pytest.raises(FileNotFoundError):
        fx.read_ratings(file_of(CLEAN).with_name("*.csv"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[CLEAN], daemon=True).start()
    assert rows_of(pipe) == ROWS


@pytest.mark.parametrize(
    "odd", ["0120735", "-07", "-0", "0x1F", "1.5", "1e3", "+7", "1_0", "tt1", "9" * 20, "NA"]
)
@pytest.mark.parametrize("n_before", [1, 5000])
def test_ids_come_back_as_written(file_of, odd, n_before):
    plain = "".join(f"{user},120735,3\n" for user in range(n_before))
    ratings = fx.read_ratings(file_of(f"user,item,rating\n{plain}0,{odd},4\n"))
    assert ratings.item_ids.tolist() == sorted([odd, "120735"])
    assert ratings.user_ids.dtype == np.int64


@pytest.mark.parametrize("odd", ["07", "-0"])
@pytest.mark.parametrize("end", ["", "\n"])
def test_an_odd_id_is_seen_at_any_byte(file_of, monkeypatch, odd, end):
    for n_bytes in range(1, 20):
        monkeypatch.setattr("fastx8.io.scans._SCAN_BYTES", n_bytes)
        for rows in (f"{odd},3,1\n7,3,1", f"7,3,1\n{odd},3,1", f"7,3,1\n7,3,{odd}"):
            ratings = fx.read_ratings(file_of(f"user,rating,item\n{rows}{end}"))
            assert odd in [*ratings.user_ids, *ratings.item_ids]


def test_two_spellings_of_an_accent_are_one_id(file_of):
    ratings = fx.read_ratings(file_of("user,item,rating\nzo\xeb,1,3\nzoe\u0308,2,4\n"))
    assert ratings.user_ids.tolist() == ["zo\xeb"]


def test_large_integer_ids_stay_exact(file_of):
    text = "".join(f"{user},1,3\n" for user in [*range(200), 2**60, 2**60 + 1])
    assert fx.read_ratings(file_of(text)).user_ids[-2:].tolist() == [2**60, 2**60 + 1]


def test_a_decimal_comma_that_first_shows_late(file_of):
    text = "".join(f"{user};1;3\n" for user in range(500)) + "500;1;3,5\n"
    assert rows_of(file_of(text))[-1] == (500, 1, 3.5)


@pytest.mark.parametrize(
    ("late", "early"),
    [
        ("1700000001", "999999999"),
        ("1700000000.5", "1700000000.25"),
        ("2024-02-01 00:00", "2024-01-31 23:59"),
        ("2024-01-31T11:00:00Z", "2024-01-31T12:00:00+02:00"),
        ("01/02/2024", "31/01/2024"),
        ("2/1/2024 1:00 PM", "1/31/2024 2:00 PM"),
        ("01.02.2024 08:00", "02.01.2024 09:00"),
        ("1 Feb 2024", "31 Jan 2024"),
        ("01/02/24", "31/01/24"),
        ("2024/1/31 9:05:00.5 UTC", "2024-01-31 11:05:00.25+02"),
    ],
)
def test_the_later_rating_counts(file_of, late, early):
    path = file_of(f"user,item,rating,date\na,x,5,{late}\na,x,2,{early}\n")
    assert rows_of(path) == [("a", "x", 5)]
    assert fx.read_ratings(path).n_replaced == 1
    assert rows_of(path, timestamp=False) == [("a", "x", 2)]


def test_columns_by_name_or_position(file_of):
    path = file_of('"a""; DROP",b,c\n4.5,10,1\n')
    assert rows_of(path, user="C", item=1, rating='a"; DROP') == [(1, 10, 4.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "4,10,good\n", r"file.csv, line 6, column 3 \('rating'\): found 'good'"),
        ("Title\n\n" + CLEAN + "\n,,\n4,10,\n", "line 10, column 3 .*an empty cell"),
        ('user,item,rating,note\n1,1,3,"a\nb"\n1,2,inf,\n', "line 4, column 3 .*finite"),
        (CLEAN + ",10,3\n", "line 6, column 1 .*an id is needed"),
        (CLEAN + "4,10\n", "line 6: expected 3 cells"),
        (CLEAN + "4,10,3,5\n", "line 6: expected 3 cells"),
        ("user,item,rating\n" + "1,1,3,\n" * 200 + "1,2,3,5\n", "line 202: expected 3 cells"),
        ("4,10\n" + BARE, "line 1: expected 3 cells"),
        ("4,10,good\n" + BARE, "line 1, column 3: found 'good'"),
        (CLEAN + '4,"10,3\n5,10,3\n', "line 6: a quoted cell is not closed"),
        ('user,rating,item\n1,3,a\n2,3,"b\n3,3,c\n', "line 3: a quoted cell is not closed"),
        ("user;item;rating\n1;1;1,234\n", "thousands separators"),
        ("user,item,rating,date\n1,1,3,01/02/2024\n", "day or the month first"),
        ("user,item,rating,date\n1,1,3,2024-01-01\n1,2,3,soon\n", "line 3, column 4 .*'soon'"),
        ("who,what,rating\n" + BARE, r"no user column among \['who'.*pass user="),
        ("1,2,3,4,5\n" * 3, "pass missing=VALUE"),
        ("user,item,rating\n", "no rows below the header"),
        ("", "the file is empty"),
        ("\n \n", "holds no rows"),
        (gzip.compress(CLEAN.encode())[:-9], "gzip data is damaged"),
        (b"PAR1 and no more", "cannot be read as parquet"),
        (b"\xd0\xcf\x11\xe0", "Excel workbook"),
        pytest.param("1," * 2**20, "line 1: the line is longer than the limit", id="long"),
    ],
)
def test_a_fault_is_named_with_its_place(file_of, content, message):
    with pytest.raises(ValueError, match=message):
        fx.read_ratings(file_of(content))


def test_a_gzip_bomb_is_refused(file_of, monkeypatch):
    monkeypatch.setattr("fastx8.io.files.MIN_UNPACKED_LIMIT", 1000)
    with pytest.raises(ValueError, match="over 200 times its size"):
        fx.read_ratings(file_of(gzip.compress(b"1,1,1\n" * 10**6)))


def test_parquet_keeps_its_types(tmp_path):
    FRAME.write_parquet(path := tmp_path / "r.parquet")
    assert rows_of(path) == ROWS
    FRAME.cast({"user": pl.String, "item": pl.Float64}).write_parquet(path)
    assert rows_of(path) == [(str(user), item, value) for user, item, value in ROWS]
    FRAME.with_columns(rating=pl.Series([1, None, 2, 3])).write_parquet(path)
    with pytest.raises(ValueError, match=r"row 2, column 3 \('rating'\): found an empty cell"):
        fx.read_ratings(path)


@pytest.mark.parametrize("group_rows", [1, 2**20])
def test_a_folder_of_parquet_files(tmp_path, monkeypatch, group_rows):
    monkeypatch.setattr("fastx8._base.pool._THREADED_CELLS", group_rows)
    FRAME[:2].write_parquet(tmp_path / "a.parquet", row_group_size=group_rows)
    FRAME[2:, ::-1].write_parquet(tmp_path / "b.parquet")
    assert rows_of(tmp_path) == ROWS
    FRAME.with_columns(user=pl.Series([1, None, 2, 3])).write_parquet(tmp_path / "c.parquet")
    with pytest.raises(ValueError, match=r"row 6, column 1 \('user'\): found an empty cell"):
        fx.read_ratings(tmp_path)


@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        ("2,0,99,4\n1,99,99,5\n", {"ignore": [0]}, [(0, 0, 0), (0, 2, 4), (1, 2, 5)]),
        ("userId,10,20\n7,,4\n8,99,1\n", {}, [(7, 20, 4), (8, 20, 1)]),
        (",10,20\n7,3,\n8,99,1\n", {}, [(7, 10, 3), (8, 20, 1)]),
        ("Up,Heat,userId\n3,99,7\n", {}, [(7, "Up", 3)]),
        ("film,ann,bo\nUp,3,NA\n", {"rows": "items"}, [("ann", "Up", 3)]),
    ],
)
def test_a_wide_matrix(file_of, content, options, rows):
    assert rows_of(file_of(content), missing=99, **options) == rows


def test_a_wide_matrix_with_totals(file_of):
    with pytest.raises(ValueError, match="holds totals"):
        fx.read_ratings(file_of("user,Up\nann,3\nbo,4\nTotal,7\n"), missing=0)


def test_numpy_and_matlab_files(tmp_path):
    np.save(tmp_path / "rows.npy", np.array(ROWS))
    np.save(tmp_path / "fields.npy", FRAME.to_numpy(structured=True))
    np.savez(
        tmp_path / "columns.npz", users=FRAME["user"], items=FRAME["item"], values=FRAME["rating"]
    )
    for name in ("rows.npy", "fields.npy", "columns.npz"):
        assert rows_of(tmp_path / name) == ROWS

    Y = np.array([[5.0, 0], [0, 3]])
    io.savemat(tmp_path / "masked.mat", {"Y": Y, "R": [[1, 1], [0, 1]]})
    assert rows_of(tmp_path / "masked.mat") == [(1, 1, 5), (2, 1, 0), (2, 2, 3)]
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csr_array(Y))
    np.save(tmp_path / "dense.npy", Y)
    assert rows_of(tmp_path / "sparse.npz") == [(0, 0, 5), (1, 1, 3)]
    assert rows_of(tmp_path / "dense.npy", missing=0) == [(0, 0, 5), (1, 1, 3)]
    with pytest.raises(ValueError, match=r'dense\.npy: .*does 0 mean "not rated"'):
        fx.read_ratings(tmp_path / "dense.npy")


def test_nothing_is_unpickled(tmp_path):
    np.savez(tmp_path / "objects.npz", Y=np.array([{}], object))
    with pytest.raises(ValueError, match="cannot be read as numpy data"):
        fx.read_ratings(tmp_path / "objects.npz")


def test_reading_and_writing_leave_pandas_alone(file_of, tmp_path):
    moment = pl.datetime(2024, 1, 31, time_unit="ns", time_zone="Europe/Paris")
    frame = FRAME.with_columns(user=pl.lit("a", pl.Categorical), time=moment, tags=[1])
    frame.write_parquet(tmp_path / "r.parquet")
    code = """
        import io, sys
        import fastx8
        from fastx8.io.writing import write_batches

        for path in sys.argv[1:]:
            print(len(fastx8.read_ratings(path)))
            table = fastx8.read_table(path)
            for format in ("csv", "json", "parquet"):
                write_batches([table.carried | {"x": table.X[:, 0]}], io.BytesIO(), format)
        print("pandas" in sys.modules)
    """
    text = file_of('user,item,rating,date\n0,"x",5,31/01/2024\n,,,\n')
    assert run_python(code, text, tmp_path / "r.parquet").split() == ["1", "3", "False"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_reads_what_its_parent_did(tmp_path):
    rows = np.arange(300_000)
    frame = pl.DataFrame({"user": rows // 50, "item": (rows % 50).astype(str), "rating": 3.5})
    frame.write_csv(tmp_path / "r.csv")
    frame.write_parquet(tmp_path / "r.parquet", row_group_size=50_000)
    code = """
        import multiprocessing, sys
        import fastx8

        paths = sys.argv[1:]
        own = list(map(fastx8.read_ratings, paths))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*map(len, own + pool.map_async(fastx8.read_ratings, paths).get(60)))
    """
    assert run_python(code, tmp_path / "r.csv", tmp_path / "r.parquet").split() == ["300000"] * 4


@pytest.mark.parametrize(
    ("path", "options", "shape"),
    [
        ("ex8/ex8_movies.mat", {}, (100_000, 943, 1682)),
        ("ratings/ml-latest-small/ratings.csv", {}, (100_836, 610, 9724)),
        ("ratings/movietweetings/ratings.dat", {}, (100_000, 16_554, 10_506)),
        (
            "ratings/jester/jester-data-1.csv.gz",
            {"missing": 99, "ignore": [0]},
            (1_810_455, 24_983, 100),
        ),
    ],
)
def test_real_files(data_dir, path, options, shape):
    ratings = fx.read_ratings(data_dir / path, **options)
    assert (len(ratings), ratings.n_users, ratings.n_items) == shape
