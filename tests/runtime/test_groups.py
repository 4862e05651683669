import numpy as np
import pytest

from fastx8._kernels.runtime import kernel
from fastx8._kernels.runtime.groups import (
    GROUP,
    group,
    group_dtype,
    grouped,
    member,
    n_groups,
    only,
    ungrouped,
)
from fastx8._kernels.runtime.vectors import absolute, floor, product, store_first


@kernel()
def step(records, out):
    for first in range(0, len(out), GROUP):
        r = group(records, first)
        positive = only(r, r.x > 0)
        positive.y += floor(r.x)
        only(positive, ~(r.x < 2)).y = 7
        store_first(out, first, len(out) - first, absolute(r.x))
    member(records, len(out) - 1).x *= 2
    return product(group(records, 0).y)


@pytest.mark.parametrize("n", [8, 11, 24])
def test_writes_reach_only_the_chosen_records(n):
    x, y = np.random.default_rng(n).normal(0, 2, (2, n))
    records, out = np.zeros((1, n_groups(n)), group_dtype("x y")), np.zeros(n + 1)
    records["x"], records["y"] = grouped(x), grouped(y)
    found = step(records[0], out[:n])
    expected = np.where(x >= 2, 7, y + np.where(x > 0, np.floor(x), 0))
    assert ungrouped(records["y"], n)[0].tolist() == expected.tolist()
    assert ungrouped(records["x"], n)[0].tolist() == [*x[:-1], 2 * x[-1]]
    assert out.tolist() == [*abs(x), 0]
    assert found == pytest.approx(expected[:GROUP].prod())
