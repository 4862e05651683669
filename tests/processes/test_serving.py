"""The web service of docs/serving.md, on loopback, while its model is replaced."""

import json
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

import fastx8 as fx
from tests.support import ROOT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Gunicorn needs POSIX")


@pytest.fixture
def ask(tmp_path):
    page = (ROOT / "docs" / "serving.md").read_text(encoding="utf-8")
    (service,) = (code for code in re.findall(r"(?s)```python\n(.*?)```", page) if "flask" in code)
    (tmp_path / "service.py").write_text(service)
    listener = socket.create_server(("127.0.0.1", 0))

    def ask(user):
        connection = HTTPConnection(*listener.getsockname(), timeout=300)
        connection.request("GET", f"/users/{user}")
        with connection.getresponse() as response:
            assert response.status == 200
            return json.load(response)

    options = ["--workers=3", "--timeout=300", f"--bind=fd://{listener.fileno()}"]
    server = subprocess.Popen(
        [sys.executable, "-m", "gunicorn", *options, "service:app"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT), "HOME": str(tmp_path)},
        pass_fds=[listener.fileno()],
    )
    with listener, server:
        yield ask
        server.terminate()


def test_workers_answer_from_the_old_model_or_the_new(tmp_path, ask):
    path, users = tmp_path / "shop.fx8", list(range(1, 11))
    models = [
        fx.Recommender().fit(fx.Ratings.from_arrays(*fx.datasets.make_ratings(200, n_items, 4000)))
        for n_items in (100, 300)
    ]
    lists = [[model.recommend(user).item.tolist() for user in users] for model in models]
    assert lists[0] != lists[1]

    models[0].save(path)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(ask, users)) == lists[0]
        for turn in (1, 0, 1, 0, 1):
            meanwhile = pool.map(ask, users * 5)
            models[turn].save(path)
            for n, answer in enumerate(meanwhile):
                assert answer in (lists[0][n % 10], lists[1][n % 10])
            assert list(pool.map(ask, users)) == lists[turn]


def test_a_mapped_model_can_be_updated_and_saved_over_its_own_file(tmp_path):
    path, ratings = tmp_path / "shop.fx8", fx.read_ratings(ROOT / "data" / "ratings.csv")
    (original := fx.Recommender().fit(ratings)).save(path)
    mapped = fx.load(path, mmap=True)
    for model in (original, mapped):
        model.update([(1, 12), (9001, 40)], [1, 5]).forget(users=[2])
    mapped.save(path)
    for model in (mapped, fx.load(path)):
        assert model.recommend().item.tolist() == original.recommend().item.tolist()
