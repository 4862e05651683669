"""Text as tools and people export it, and the arguments that say how."""

import bz2
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import fastx8 as fx
from fastx8.inputs import as_table
from fastx8.io import LineParser

SAR = """\
Linux 6.1.0-18-amd64 (web-1) \t01/31/24 \t_x86_64_\t(2 CPU)

11:59:58 PM   runq-sz  plist-sz   ldavg-1   ldavg-5  ldavg-15   blocked
11:59:59 PM         1       142      1.06      1.05      0.57         0

12:00:00 AM   runq-sz  plist-sz   ldavg-1   ldavg-5  ldavg-15   blocked
12:00:01 AM         2       141      1.07      1.05      0.57         0
Average:            2       141      1.06      1.05      0.57         0
"""
VMSTAT_TOP = """\
procs -----------memory---------- ---swap-- -----io---- -system-- ------cpu-----
 r  b   swpd   free   buff  cache   si   so    bi    bo   in   cs us sy id wa st
"""
VMSTAT_ROWS = """\
 5  0      0 23556712   6904 724544    0    0  1396  1800  274  310 39  4 57  0  0
 2  0      0 23556712   6904 724544    0    0   412     0  455  298 46 13 42  0  0
"""
VMSTAT = (VMSTAT_TOP + VMSTAT_ROWS) * 2
DSTAT_CSV = """\
"Dstat 0.8.0 CSV output"
"Host:","web-1",,,,"User:","root"
"system","total cpu usage",,"memory usage",,"swap",
"time","usr","sys","used","free","used","free"
31-01 10:00:00,1.5,2,300,400,0,9
31-01 10:00:01,2.5,2,310,390,0,9
"""
DSTAT = """\
----system---- --cpu-- -dsk/total- ---mem--- ---swap--
     time     |usr sys| read  writ|used free|used free
31-01 10:00:00| 39   4|1396k 1800B|  3M  22G|  0    0
31-01 10:00:01| 46  13|   0   1.5k|  3M  22G|  0    0
"""


@pytest.mark.parametrize(
    "content",
    [
        SAR,
        SAR.replace("11:59", "23:59")
        .replace("12:00", "00:00")
        .replace(" PM", "")
        .replace(" AM", ""),
        SAR.replace("Average:", "Durchschn.:").replace(".0", ",0").replace(".5", ",5"),
    ],
)
def test_a_banner_a_repeated_header_and_a_summary(file_of, content):
    table = fx.read_table(file_of(content))
    assert table.feature_names[:3] == ["runq-sz", "plist-sz", "ldavg-1"]
    assert table.X[:, :3].tolist() == [[1, 142, 1.06], [2, 141, 1.07]]
    assert np.diff(table.times) == np.timedelta64(2, "s")


def test_a_banner_right_above_the_header_needs_skip_rows(file_of):
    path = file_of("Load of web-1\nrunq load blocked\n1 2 3\n4 5 6\n")
    with pytest.raises(ValueError, match=r"line 2, .*skip_rows=1"):
        fx.read_table(path)
    assert fx.read_table(path, skip_rows=1).feature_names == ["runq", "load", "blocked"]


def test_groups_above_the_header(file_of):
    table = fx.read_table(file_of(VMSTAT))
    assert (table.X.shape, table.feature_names[14], table.X[3, 14]) == ((4, 17), "id", 42)
    timed = VMSTAT.replace(" st\n", " st  UTC\n").replace(" 0\n", " 0 2024-01-31 10:00:00\n")
    assert fx.read_table(file_of(timed)).times[0] == np.datetime64("2024-01-31T10:00")
    table = fx.read_table(file_of(DSTAT_CSV))
    assert table.feature_names[1:5] == [
        "sys",
        "memory usage used",
        "memory usage free",
        "swap used",
    ]
    assert np.diff(table.times) == np.timedelta64(1, "s")


def test_bars_units_and_repeated_names(file_of):
    options = {}
    for name, value in [
        ("names", ["time", "usr", "sys", "read", "writ", "used", "free", "swapped", "swap"]),
        ("units", {"B": 1, "k": 2**10, "M": 2**20, "G": 2**30}),
    ]:
        with pytest.raises(ValueError, match=f"{name}="):
            fx.read_table(file_of(DSTAT), **options)
        options[name] = value
    assert fx.read_table(file_of(DSTAT), **options).X[1, :5].tolist() == [
        46,
        13,
        0,
        1536,
        3 * 2**20,
    ]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("cpu,mem\n1,2\ncpu,mem\n3,\n", {}),
        ("time,cpu,mem\n10:00:00,1,2\n10:00:01,3,\nAverage:,2,2\n", {}),
        ("time,cpu,mem\n1700000000,1,2\n1700000060,3,\nMean,2,2\n", {}),
        ("host,date,cpu,mem\nmax,2024-01-30,1,2\nmin,2024-01-31,3,\nTotal,,4,2\n", {}),
        ("date time cpu mem\n2024-01-31 10:00 1 2\n2024-01-31 10:01 3 NA\n", {}),
        ("cpu,mem\n1,2\n3,[N/A]\n", {"gaps": ["[N/A]"]}),
        ("cpu;mem\n1;2\n3; undefined\n", {"gaps": ["-", "undefined"]}),
        ("cpu,mem\n1,2\n3,-1\n", {"gaps": ["-1"]}),
        ('note,cpu,mem\n"a \\"b\\", c",1,2\nd,3,\n', {"escape": "\\"}),
        ("used,used\n1,2\n3,\n", {"names": ["cpu", "mem"]}),
        ("1,2\n3,\n", {"names": ["cpu", "mem"]}),
        ("cpu,mem\n1,2\n# it's \"down\n3,\n", {"skip_lines": "^#"}),
        ("cpu,mem\n1 %,2e-3 k\n3%,\n", {"units": {"%": 1, "k": 1000}}),
    ],
)
def test_each_has_a_way_to_be_read(file_of, content, options):
    table = fx.read_table(file_of(content), **options)
    assert table.feature_names == ["cpu", "mem"]
    assert_array_equal(table.X, [[1, 2], [3, np.nan]])


@pytest.mark.parametrize(
    ("content", "argument"),
    [
        ("cpu\n1\n2\n-\n", "gaps="),
        ('a,cpu\nx,1\ny,2\n"\\"z\\"",3\n', "escape="),
        ("a,a\n1,2\n", "names="),
    ],
)
def test_the_error_names_the_way_out(file_of, content, argument):
    with pytest.raises(ValueError, match=argument):
        fx.read_table(file_of(content))


@pytest.mark.parametrize("n_rows", [1, 300])
def test_cells_of_several_lines(file_of, n_rows):
    review = "Great film\nloved it\nten stars"
    frame = pd.DataFrame({"user": range(n_rows), "item": 7, "rating": 5, "review": review})
    assert len(fx.read_ratings(file_of(frame.to_csv(index=False)))) == n_rows


@pytest.mark.parametrize(
    ("title", "encoding", "n_rows"),
    [("Pokémon™", "utf-8", 1), ("Déjà Vu", "cp1252", 300), ("Pokémon™", "utf-16", 1)],
)
def test_encodings(file_of, title, encoding, n_rows):
    content = "".join(f"{n},{title}\n" for n in range(n_rows)).encode(encoding)
    assert fx.read_items(file_of(content)) == dict.fromkeys(range(n_rows), title)


def test_a_year_is_no_title(file_of):
    path = file_of("1,2003,Blue Harbour\n2,1999,The Long Road\n")
    assert fx.read_items(path) == {1: "Blue Harbour", 2: "The Long Road"}


def test_rows_that_are_not_rated_are_skipped_and_counted(file_of):
    path = file_of("user,anime,rating\n1,20,-1\n1,24,8\n2,20,10\n3,30,\n")
    for named in ({}, {"user": "user", "item": "anime", "rating": "rating"}):
        ratings = fx.read_ratings(path, missing=-1, **named)
        assert (ratings.values.tolist(), ratings.n_skipped, ratings.n_users) == ([8, 10], 2, 2)
    path = file_of("user,item,rating,date\n1,a,,\n,b,3,\n2, ,3,\n3,c,4,2024-01-31\n")
    for ratings in (
        fx.read_ratings(path, skip_blank=True),
        fx.Ratings.from_frame(pd.read_csv(path), skip_blank=True),
    ):
        assert (ratings.user_ids.tolist(), ratings.item_ids.tolist()) == ([3], ["c"])
        assert ratings.n_skipped == 3


def test_events_are_not_taken_for_ratings(file_of, tmp_path):
    np.save(tmp_path / "pairs.npy", [[1, 10], [2, 20], [3, 10]])
    np.save(tmp_path / "timed.npy", [[1, 10, 1.3e9], [2, 20, 1.3e9]])
    texts = ["1,10,1300000000\n2,20,1300000060\n", "1,10,2024-01-31\n", "1,10\n2,20\n"]
    files = [file_of(text, f"{n}.csv") for n, text in enumerate(texts)]
    for path in (*files, tmp_path / "pairs.npy", tmp_path / "timed.npy"):
        with pytest.raises(ValueError, match="read_events"):
            fx.read_ratings(path)
    assert len(fx.read_ratings(files[0], rating=2)) == 2


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("metrics.csv", content)
    return packed.getvalue()


@pytest.mark.parametrize(
    "pack", [bz2.compress, lzma.compress, zipped, lambda x: pa.compress(x, "zstd", asbytes=True)]
)
def test_packed_files(file_of, monkeypatch, pack):
    assert fx.read_table(file_of(pack(b"cpu\n1\n"))).X.tolist() == [[1]]
    monkeypatch.setattr("fastx8.io.files.MIN_UNPACKED_LIMIT", 1000)
    with pytest.raises(ValueError, match="over 200 times its size"):
        fx.read_table(file_of(pack(b"1\n" * 10**6)))


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"1,2\n3,4\n")))
    assert fx.read_table("-").X.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    "options",
    [
        {"header": 0},
        {"skip_rows": 1.5},
        {"skip_rows": -1},
        {"skip_lines": "("},
        {"gaps": "-"},
        {"names": [1, 2, 3]},
        {"names": ["user"]},
        {"units": ["k"]},
        {"escape": True},
        {"separator": 9},
        {"decimal": ";"},
        {"encoding": "klingon"},
        {"day_first": "yes"},
        {"skip_blank": "no"},
        {"missing": "-1"},
        {"user": 0.0},
        {"user": False},
        {"timestamp": True},
        {"ignore": "user"},
        {"delimiter": ","},
        # These would be ignored.
        {"sheet": 0},
        {"variable": "Y"},
        {"ignore": ["user"]},
        {"rating": "rating", "rows": "users"},
    ],
    ids=str,
)
def test_a_wrong_or_ignored_argument_is_an_error(file_of, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        fx.read_ratings(file_of("user,item,rating\n1,2,3\n"), **options)


def test_options_for_text_do_not_apply_to_other_formats(tmp_path):
    pd.DataFrame({"cpu": [1]}).to_parquet(tmp_path / "t.parquet")
    np.save(tmp_path / "t.npy", np.eye(5))
    for name in ("t.parquet", "t.npy"):
        for options in ({"separator": ";"}, {"header": False}, {"decimal": ","}):
            with pytest.raises(ValueError, match=f"{next(iter(options))}= does not apply"):
                fx.read_table(tmp_path / name, **options)
    with pytest.raises(ValueError, match="user= does not apply"):
        fx.read_ratings(tmp_path / "t.npy", user=0, missing=0)


@pytest.mark.parametrize("size", [1, 40, 10_000])
@pytest.mark.parametrize(
    "content", [SAR, VMSTAT, DSTAT_CSV, "1;2,5\n3;4,5\n", '{"cpu": 1}\n\n{"cpu": 2.5}\n']
)
def test_a_stream_gives_the_rows_of_the_file(file_of, content, size):
    whole, parser, data = fx.read_table(file_of(content)), LineParser("stream"), content.encode()
    batches = (parser.parse(data[start : start + size]) for start in range(0, len(data), size))
    tables = [as_table(columns, schema=whole.schema) for columns in batches if columns]
    assert_array_equal(np.concatenate([table.X for table in tables]), whole.X)


def test_a_stream_goes_on_after_a_bad_row():
    parser = LineParser("stream")
    schema = as_table(parser.parse(b"cpu,mem\n1,2\n")).schema
    with pytest.raises(ValueError, match="stream, line 4"):
        as_table(parser.parse(b"3,4\n5,oops\n6,7\n8,"), schema=schema)
    good, bad, *rest = parser.rewind()
    assert as_table(parser.parse(good), schema=schema).X.tolist() == [[3, 4]]
    with pytest.raises(ValueError, match="stream, line 4"):
        as_table(parser.parse(bad), schema=schema)
    assert as_table(parser.parse(b"".join(rest) + b"9\n"), schema=schema).X.tolist() == [
        [6, 7],
        [8, 9],
    ]


@pytest.mark.parametrize(
    ("header", "named", "way_out"),
    [
        ("customer,sku,grade\n", {}, "rating=NAME"),
        ("reader,wine,stars\n", {}, "item=1 and rating=2"),
        ("who,what,note\n", {"user": "who"}, "item=1 and rating=2"),
        ("", {}, "item=1 and rating=2"),
    ],
)
def test_missing_does_not_turn_a_list_into_a_matrix(file_of, header, named, way_out):
    path = file_of(f"{header}1,20,0\n1,24,8\n2,20,10\n")
    with pytest.raises(ValueError, match=way_out):
        fx.read_ratings(path, missing=0, **named)
    ratings = fx.read_ratings(path, missing=0, user=0, item=1, rating=2)
    assert (ratings.values.tolist(), ratings.n_skipped) == ([8, 10], 1)


def test_one_named_column_and_usual_names_show_a_list(file_of):
    path = file_of("reader,book,rating\n1,2,0\n1,3,8\n")
    assert fx.read_ratings(path, missing=0, user="reader").values.tolist() == [8]


@pytest.mark.parametrize(
    "times", [(20240131, 20240201, 20240202), (0, 1700000000, 1700000001), (5e8, 5.1e8, 5.2e8)]
)
def test_dates_as_numbers_are_no_ratings(file_of, times):
    path = file_of("".join(f"ann,{item},{time}\n" for item, time in enumerate(times)))
    with pytest.raises(ValueError, match="read_events"):
        fx.read_ratings(path)
    assert fx.read_events(path).timestamps.tolist() == list(times)


def test_the_header_of_a_file_with_no_numbers(file_of):
    assert len(fx.read_events(file_of("who,what\nann,tea\n"), user="who", item="what")) == 1
    dated = file_of("who,what,when\nann,tea,2024-01-30\nbo,jam,2024-01-31\n")
    assert len(fx.read_events(dated, user=0, item=1)) == 2
    assert len(fx.read_events(file_of("ann,tea\nbo,game\ncy,book\n"))) == 3
    assert fx.read_items(file_of("a1,Up\na2,Time\na3,Heat\n"))["a2"] == "Time"


@pytest.mark.parametrize(
    "content", ["host,a\nx,1\ny,3\nAverage:,2\n", "a,time\n1,10:00\n3,10:01\n2,Moyenne\n"]
)
def test_a_summary_by_any_name_is_no_sample(file_of, content):
    with pytest.raises(ValueError, match="holds totals; pass skip_lines="):
        fx.read_table(file_of(content))
    assert len(fx.read_table(file_of(content), skip_lines="Average|Moyenne")) == 2


def test_a_count_with_a_point_for_thousands(file_of):
    path = file_of("user;item;plays\na;x;3\na;y;1.200\nb;x;1\n")
    with pytest.raises(ValueError, match=r"line 3, .*thousands"):
        fx.read_events(path)
    assert fx.read_events(path, decimal=".").counts[1] == np.float32(1.2)
    assert fx.read_events(file_of("user,item,qty\na,x,3\na,y,1.5\n")).counts[1] == 1.5


def test_a_log_with_no_ids_says_so(file_of):
    with pytest.raises(ValueError, match="in all 2 rows an id or the value is missing"):
        fx.read_events(file_of("user,item\n,x\n,y\n"))


@pytest.mark.parametrize("read", [fx.read_items, fx.read_item_features])
def test_a_row_of_totals_is_no_item(file_of, read):
    with pytest.raises(ValueError, match="holds totals"):
        read(file_of("item,title,price\n1,Up,3\n2,Her,4\nTotal,,7\n"))


@pytest.mark.parametrize(
    ("data", "options", "problem"),
    [
        ("cpu\n1\n2\n".encode("utf-16"), {}, "UTF-16"),
        (b"PAR1\n1\n2\n", {}, "lines of text"),
        (b"cpu\n1\n2\n", {"names": ["a", "b"]}, "2 names for 1 columns"),
    ],
)
def test_a_stream_of_the_wrong_form_has_no_rows_to_retry(data, options, problem):
    parser = LineParser("the pipe", **options)
    with pytest.raises(ValueError, match=problem):
        parser.parse(data)
    assert b"1" not in b"".join(parser.rewind())
