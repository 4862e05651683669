import numpy as np
import pytest

from fastx8._kernels.runtime import claim, helper, inline, kernel, new_queue, prange, static
from fastx8._kernels.runtime.tiles import add_outer, load_tile, repeat, store_tile, transpose
from fastx8._kernels.runtime.vectors import (
    at,
    bits,
    convert,
    fma,
    lane,
    load,
    load_first,
    load_strided,
    prefetch,
    prefetch_span,
    reinterpret,
    splat,
    sqrt,
    store,
    total,
    where,
)


@inline
def blend(x, y):
    x += 1
    return where(x < y, fma(x, 0.5, y), sqrt(y) / x - 2 * y)


@kernel()
def lanewise(a, b, out, lanes):
    prefetch(a, 10_000)
    x, y = load(a, 1, lanes), load(b, 0, lanes)
    store(out, 0, blend(x, y))
    return total(convert(x, np.float64)), bits(x > y), lane(y, 2), at(a, 3)


@pytest.mark.parametrize(("dtype", "lanes"), [(np.float32, 8), (np.float32, 24), (np.float64, 3)])
def test_operators_act_lane_by_lane(dtype, lanes):
    a, b = (np.random.default_rng(0).random((2, 25)) * [[1], [3]]).astype(dtype)
    out = np.zeros(lanes, dtype)
    summed, above, third, fourth = lanewise(a, b, out, static(lanes))
    x, y = a[1 : lanes + 1], b[:lanes]
    expected = np.where(x + 1 < y, (x + 1) / 2 + y, np.sqrt(y) / (x + 1) - 2 * y)
    np.testing.assert_allclose(out, expected, atol=1e-6)
    assert summed == pytest.approx(x.sum(dtype=float))
    assert above == sum(1 << int(i) for i in np.flatnonzero(x > y))
    assert (third, fourth) == (b[2], a[3])


@kernel()
def exponents_of_first(a, count, out):
    raw = reinterpret(load_first(a, 0, count, 8), np.int32)
    store(out, 0, (raw >> 23) & 255)


@pytest.mark.parametrize("count", [-1, 0, 3])
def test_partial_load_leaves_other_lanes_zero(count):
    out = np.ones(8, np.int32)
    exponents_of_first(np.float32([1, 2, 4]), count, out)
    assert out.tolist() == ([127, 128, 129][: max(count, 0)] + [0] * 8)[:8]


@kernel()
def product_and_transpose(a, b, product, flipped):
    tile = repeat(splat(np.float32(0), 8), 8)
    for inner in range(8):
        tile = add_outer(tile, a, inner, 8, load(b, inner * 8, 8))
    store_tile(product, 0, 8, tile)
    store_tile(flipped, 0, 8, transpose(load_tile(a, 0, 8, tile)))


def test_tiles_multiply_and_transpose():
    a, b, product, flipped = np.random.default_rng(0).random((4, 8, 8), np.float32)
    product_and_transpose(a, b, product, flipped)
    np.testing.assert_allclose(product, a @ b, rtol=1e-5)
    np.testing.assert_array_equal(flipped, a.T)


@helper
def drain(queue, visits, lanes):
    for task in claim(queue, len(visits)):
        store(visits, task * lanes, load(visits, task * lanes, lanes) + 1)


@kernel(lambda queue, visits, lanes: visits.size)
def visit_all(queue, visits, lanes):
    for _ in prange(len(visits)):
        drain(queue, visits, lanes)


@pytest.mark.parametrize("n_tasks", [3, 100_000])
def test_each_task_is_claimed_once(n_tasks):
    visits = np.zeros((n_tasks, 4), np.int32)
    visit_all(new_queue(), visits, static(4))
    assert (visits == 1).all()


@kernel()
def every_third(a, count, out):
    prefetch_span(a, 0, 1000)
    store(out, 0, load_strided(a, 1, 3, count, 4))


@pytest.mark.parametrize("count", [1, 3, 9])
def test_strided_load_gives_nan_past_the_count(count):
    n, out = min(count, 4), np.zeros(4)
    every_third(np.arange(3.0 * n - 1), count, out)
    np.testing.assert_array_equal(out, [1, 4, 7, 10][:n] + [np.nan] * (4 - n))
