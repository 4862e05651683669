import unicodedata

import numpy as np
import polars as pl
import pytest
from scipy import io

import fastx8 as fx

TITLES = {1: "Misérables, Les (1995)", 2: '"Crocodile" Dundee (1986)', 3: "Up; or: Down"}
CSV = pl.DataFrame(
    {"movieId": TITLES.keys(), "title": TITLES.values(), "genres": "A|B"}
).write_csv()


def lines(form):
    return "".join(form.format(*pair) + "\n" for pair in TITLES.items())


FORMS = {
    "movies.csv": CSV,
    "excel": CSV.encode("cp1252"),
    "macOS accents": unicodedata.normalize("NFD", CSV),
    "movies.dat": lines("{}::{}::A|B|C"),
    "movies.dat of MovieLens 1M": lines("{}::{}::A|B").encode("latin-1"),
    "u.item": lines("{}|{}|01-Jan-1995||link|0|1").encode("latin-1"),
    "movie_ids.txt": lines("{} {}").encode("latin-1"),
    "tabs": "Name\tID\n" + lines("{1}\t{0}"),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_titles(file_of, content):
    assert fx.read_items(file_of(content)) == TITLES


def test_binary_forms(tmp_path):
    columns = {"ids": list(TITLES), "titles": list(TITLES.values())}
    pl.DataFrame(columns).write_parquet(tmp_path / "t.parquet")
    np.savez(tmp_path / "t.npz", **columns)
    io.savemat(tmp_path / "t.mat", columns)
    for name in ("t.parquet", "t.npz", "t.mat"):
        assert fx.read_items(tmp_path / name) == TITLES


def test_text_ids(file_of):
    assert fx.read_items(file_of("0120735::A\n120735::B\n")) == {"0120735": "A", "120735": "B"}
    assert fx.read_items(file_of("isbn,title\nX1,1984\n")) == {"X1": "1984"}
    assert fx.read_items(file_of("code,text\nX1,A\n"), item="code", title="text") == {"X1": "A"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("title", ["Léon (1994)", "8½ (1963)", "¡Three Amigos!"])
def test_short_files_in_each_encoding(file_of, encoding, title):
    assert fx.read_items(file_of(f"1 {title}\n2 Up\n".encode(encoding)))[1] == title


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("shift", ["", "x"])
def test_a_long_file_is_not_judged_by_half_a_character(file_of, encoding, shift):
    title = "Брат и сестра" * 9
    text = f"id,title\n0,a{shift}\n" + "".join(f"{n},{title}\n" for n in range(1, 6000))
    assert set(fx.read_items(file_of(text.encode(encoding))).values()) == {f"a{shift}", title}


def test_another_encoding_must_be_named(file_of):
    path = file_of("id,title\n1,Брат и сестра\n".encode("cp1251"))
    with pytest.raises(ValueError, match="line 2: this is not 'utf-8' text"):
        fx.read_items(path, encoding="utf-8")
    assert fx.read_items(path, encoding="cp1251") == {1: "Брат и сестра"}


def test_two_titles_for_one_item(file_of):
    with pytest.raises(ValueError, match="item 1 has two titles, 'A' and 'B'"):
        fx.read_items(file_of("id,title\n1,A\n1,A\n1,B\n"))


def test_real_files(data_dir):
    course = fx.read_items(data_dir / "ex8" / "movie_ids.txt")
    assert list(course) == list(range(1, 1683))
    assert (course[267], course[543]) == ("unknown", "Misérables, Les (1995)")
    assert course[1412].endswith("Great Giving (1995) (V)")
    assert len(fx.read_items(data_dir / "ratings/ml-latest-small/movies.csv")) == 9742
    tweeted = fx.read_items(data_dir / "ratings/movietweetings/movies.dat")
    assert tweeted["0002844"].startswith("Fantômas")
