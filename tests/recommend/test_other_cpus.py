"""A model works alike on a CPU whose vectors have another width."""

import pickle

import numpy as np

import fastx8 as fx
from tests.support import run_python

# Rows of 17 factors are padded to 20 floats on this CPU, 24 with AVX2 and 32 with AVX-512.
NARROW_CPU = {"NUMBA_CPU_NAME": "generic"}
ANSWER = """
import pickle, sys
model, later = pickle.load(open(sys.argv[1], "rb"))
answers = model.update(later).predict(later), model.recommend_for({"i001": 5}).rating
pickle.dump((model, answers), open(sys.argv[1], "wb"))
"""


def test_a_pickle_goes_to_a_narrower_cpu_and_back(generated, tmp_path):
    (train, later), path = generated, tmp_path / "pickle"
    model = fx.Recommender("als", n_factors=17, n_threads=1).fit(train)
    model.recommend(3)  # packs the items for this CPU
    path.write_bytes(pickle.dumps((model, later)))
    run_python(ANSWER, path, **NARROW_CPU)
    returned, there = pickle.loads(path.read_bytes())
    for each in (model.update(later), returned):
        np.testing.assert_allclose(each.predict(later), there[0], atol=1e-3)
        np.testing.assert_allclose(each.recommend_for({"i001": 5}).rating, there[1], atol=1e-3)
