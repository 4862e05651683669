"""The fuzzer behind test_fuzz.py. FASTX8_FUZZ sets the number of files for each target."""

import faulthandler
import gzip
import io
import os
import random
import resource
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy.io import savemat
from scipy.sparse import csc_array

import fastx8 as fx
from fastx8._base.model_file import read_model, write_model
from fastx8.inputs import as_table
from fastx8.io import LineParser, open_columns, open_file

SECONDS_A_FILE = 20
SECONDS_TO_COMPILE = 300
MEMORY_CAP = 2**31
PIECES = [
    *(
        piece.encode()
        for piece in ("::", "\r\n", ",,", '""', "1e999", "nan", "9" * 30, "{rows}", "é")
    ),
    *(bytes([byte]) for byte in b"\0\n\r\t \"'#,-.0:;[]{}\\|\xff"),
]
TEXTS = [
    "userId,movieId,rating,timestamp\n1,10,4.5,1700000000\n2,10,3,1700000001\n2,020,1,1700000002\n",
    "1::0120735::7::1365029107\n2::0104257::8::1364690142\n",
    'Title\n\ntime;host;cpu;label\n31.01.2024;"a;b";1,5;0\n01.02.2024;c;;1\n',
    "1 Toy Story (1995)\n2 GoldenEye (1995)\n",
    "id\ttitle\n1\tUp\n2\tDown\n",
    ",1,2,3\n7,99,2.5,\n8,1,99,4\n",
    "Linux (a) 1/31/24\n\n01:00:00 PM  q  load\n01:00:01 PM  1  2k\n\n"
    "01:00:02 PM  q  load\nAverage:  1  2\n",
    "date,host,metric,value\n31 Jan 2024 10:00 +01,a,cpu,1\n1 Feb 2024,a,mem,2\n",
    "item,title,genres,price\n1,Up (2009),A|B,2.5\n2,Heat,B,\n",
    '{"user": 1, "item": "a", "rating": 2, "time": 1.7e9}\n{"user": 2, "item": "b", "rating": 3}\n',
    '[{"id": 1, "title": "Up", "tags": ["a"], "cpu": {"x": 1}}, {"id": 2, "cpu": {"x": null}}]',
    '{"columns": ["user", "item", "rating"], "data": [[1, 2, 3], [1, 3, 4]]}',
    '{"status": "success", "data": {"result": [{"metric": {"a": "b"}, "values": [[1, "2"]]}]}}',
]
READERS = [fx.read_ratings, fx.read_items, fx.read_table, lambda p: fx.read_ratings(p, missing=99)]
READERS += [fx.read_item_features, lambda path: in_batches(path)]
VALUES = [None, True, -1, 0, 2**31, 2**64, 1e300, float("nan"), "", "x", [], [1], {}, {"a": 1}]


def damaged(rng, content):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([0, 0, 1, 1, 8, len(content)])
        piece = rng.choice([*PIECES, b"", rng.randbytes(end - start)[:8], content[:start]])
        content = content[:start] + piece + content[end:]
    return content


def in_batches(path):
    parser, schema = LineParser(str(path)), None
    for line in path.read_bytes().splitlines(keepends=True):
        if (columns := parser.parse(line)) is not None:
            schema = as_table(columns, schema=schema).schema


def binary_samples():
    columns = {"user": [1, 2, 2], "item": [1, 1, 2], "rating": [4.5, 3, 1]}
    for write in (
        pl.DataFrame(columns).write_parquet,
        pl.DataFrame(columns).write_ipc,
        lambda file: pd.DataFrame(columns).to_excel(file),
        lambda file: np.save(file, np.transpose(list(columns.values()))),
        lambda file: np.savez(file, **columns),
        lambda file: savemat(file, {"Y": np.eye(3), "R": np.ones((3, 3))}, do_compression=True),
        lambda file: savemat(file, {"X": np.eye(3), "titles": np.array(["Up", "Down"], object)}),
        lambda file: savemat(file, {"Y": csc_array(np.eye(3))}),
        lambda file: file.write(gzip.compress(TEXTS[0].encode())),
    ):
        write(file := io.BytesIO())
        yield file.getvalue()


def file_trials(rng, path, samples):
    while True:
        path.write_bytes(damaged(rng, rng.choice(samples)))
        yield lambda: (compare_parsers(path), rng.choice(READERS)(path))


def compare_parsers(path):
    """Whatever Arrow reads directly, it must see the cells that Python's csv module sees."""

    def compare(columns):
        columns.load(range(columns.width))
        seen = zip(*(columns.cells(c).to_pylist() for c in range(columns.width)), strict=True)
        expected = [cells for _, cells in columns.rows()]
        assert filled(seen) == filled(expected), path.read_bytes()

    def filled(rows):
        return [" ".join(row).split() for row in rows if "".join(row).strip()]

    with open_file(path) as file:
        if file.format == "text":
            compare(open_columns(file))


def altered(rng, value):
    """Checksums stop damaged bytes, so this writes well-formed files with wrong contents."""
    if not isinstance(value, np.ndarray) or not value.size or rng.random() < 0.1:
        return rng.choice([*VALUES, np.zeros(0), np.ones((2, 2))])
    if value.dtype == object:
        return rng.choice([value[::-1], value[1:], np.arange(value.size)])
    poked = value.copy()
    extremes = [np.nan, np.inf, 0, -1, 1e30] if value.dtype.kind == "f" else [-1, 0, 2**31 - 1]
    poked.flat[rng.randrange(value.size)] = np.array(rng.choice(extremes)).astype(value.dtype)
    shapes = [
        value.T,
        value.ravel(),
        value[None],
        np.delete(value.reshape(-1, *value.shape[1:]), 0, -1),
    ]
    return rng.choice([poked, poked, poked, value.astype(np.int8), value.astype(float), *shapes])


def model_trials(rng, path):
    X, y, _ = fx.datasets.make_server_metrics(200, 3, 0.1)
    users, items, values = fx.datasets.make_ratings(30, 20, 300)
    ratings = fx.Ratings.from_arrays(users, items.astype(str), values)

    def use(model):
        if isinstance(model, fx.GaussianDetector):
            return model.is_anomaly(X), model.explain(X)
        lists = model.recommend(), model.recommend_for({"1": 5}), model.similar_items("1")
        return lists, model.predict([(1, "1")])

    saved = []
    for model in (
        fx.GaussianDetector().fit(X),
        fx.GaussianDetector("full", n_components=2).fit(X).tune(X, y),
        fx.Recommender(n_iter=5).fit(ratings),
    ):
        use(model)
        model.save(path)
        saved.append(read_model(path)[:3])
    while True:
        kind, *parts = rng.choice(saved)
        params, state = map(dict, parts)
        target = rng.choice([params, state, state, state])
        name = rng.choice(list(target))
        with np.errstate(all="ignore"):
            target[name] = altered(rng, target[name])
        if rng.random() < 0.05:
            del target[name]
        write_model(path, kind, params, state)
        if rng.random() < 0.1:
            path.write_bytes(damaged(rng, path.read_bytes()))
        yield lambda: use_loaded(fx.load(path), use)


def use_loaded(model, use):
    try:
        use(model)
    except (TypeError, LookupError) as error:  # the ids or settings that it holds have changed
        if isinstance(error, IndexError):
            raise


def run(target, folder):
    rng, path = random.Random(0), Path(folder, "fuzzed")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    faulthandler.enable()
    fx.Ratings.from_arrays([1], [1], [0.1], [1])
    trials = {
        "text": lambda: file_trials(rng, path, [text.encode() for text in TEXTS]),
        "binary": lambda: file_trials(rng, path, list(binary_samples())),
        "models": lambda: model_trials(rng, path),
    }[target]()
    n_read = n_refused = 0
    faulthandler.dump_traceback_later(SECONDS_TO_COMPILE, exit=True)
    for _, trial in zip(range(int(os.environ.get("FASTX8_FUZZ", 1000))), trials, strict=False):
        faulthandler.dump_traceback_later(SECONDS_A_FILE, exit=True)
        try:
            trial()
            n_read += 1
        except ValueError as error:
            if target != "models" and path.name not in str(error):
                raise
            n_refused += 1
    print(n_read, n_refused)
