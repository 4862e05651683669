"""Serving from several processes"""

import numpy as np
import psutil
import pytest

import fastx8 as fx
from tests.support import start_python

# Serves a tiny model, so that the interpreter's own memory can be told apart; then the large one.
WORKER = """
    import sys
    import fastx8 as fx

    for path in sys.argv[1:]:
        model = fx.load(path, mmap=True)
        users, items = model.user_ids_[:2000], model.item_ids_[:20]
        lists = [model.recommend(user).item for user in users]
        model.recommend_for(items), model.similar_items(items[0])
        model.predict([(users[0], items[0])])
        print(*lists[0], flush=True)
        sys.stdin.readline()
"""


def model_of(shape, ids):
    users, items, values = fx.datasets.make_ratings(*shape)
    if ids == "string":
        users, items = (
            np.array([f"id-{n}" for n in range(c.max() + 1)], object)[c] for c in (users, items)
        )
    times = np.random.default_rng(0).integers(10**9, size=len(values))
    return fx.Recommender(n_iter=3).fit(fx.Ratings.from_arrays(users, items, values, times))


@pytest.mark.parametrize("ids", ["integer", "string"])
def test_private_memory(case, small, tmp_path, ids):
    tiny, shape = (200, 100, 4000), (700, 300, 30_000) if small else (150_000, 20_000, 5_000_000)
    paths = tmp_path / "tiny.fx8", tmp_path / "shop.fx8"
    model_of(tiny, ids).save(paths[0])
    (model := model_of(shape, ids)).save(paths[1])
    work = f"`load(mmap=True)`, 5M generated ratings with times, {ids} ids"
    case.time(work, lambda: fx.load(paths[1], mmap=True))

    workers = [start_python(WORKER, *paths) for _ in range(4)]
    private = []
    for _ in paths:
        answers = {worker.stdout.readline().strip() for worker in workers}
        private.append([psutil.Process(worker.pid).memory_full_info().uss for worker in workers])
        for worker in workers:
            print(file=worker.stdin, flush=True)
    for worker in workers:
        worker.communicate()
    assert answers == {" ".join(map(str, model.recommend(model.user_ids_[0]).item))}
    size = paths[1].stat().st_size
    case.figure("MB in the file", size / 1e6)
    most = np.diff(private, axis=0).max()
    case.figure("share of that private to each of 4 processes", most / size, at_most=0.25)
