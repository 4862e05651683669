"""Each benchmark times fastx8 and its peers in one run, and files a row for docs/benchmarks.md."""

import math
import time

import pytest

from tests.support import real_data


def pytest_addoption(parser):
    parser.addoption(
        "--small", action="store_true", help="run once at a small size, without floors"
    )
    parser.addoption("--large", action="store_true", help="run only the benchmarks marked large")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--collect-only"):
        large = config.getoption("--large")
        items[:] = [item for item in items if bool(item.get_closest_marker("large")) == large]


@pytest.fixture(scope="session")
def small(request):
    return request.config.getoption("--small")


@pytest.fixture(scope="session")
def data_dir():
    return real_data()


def best_time(call, budget):
    """The best seconds per call among the rounds that fit in `budget`, and the call's result."""
    best, spent, repeats = math.inf, 0.0, 1
    while True:
        start = time.perf_counter()
        for _ in range(repeats):
            result = call()
        elapsed = time.perf_counter() - start
        best, spent = min(best, elapsed / repeats), spent + elapsed
        if spent >= budget:
            return best, result
        repeats = math.ceil(1e-3 / best)


class Case:
    """One benchmark: a timing of fastx8, and figures that are checked when the test ends."""

    def __init__(self, benchmark, small):
        self.benchmark, self.small = benchmark, small
        self.budget = 0 if small else 1.0
        self.figures = benchmark.extra_info["figures"] = []

    def time(self, work, call):
        """Time fastx8's `call`, warm, under the title `work`. Returns its result."""
        self.benchmark.extra_info["work"] = work
        if self.small:
            return self.once(work, call)
        result = call()
        once, _ = best_time(call, self.budget / 10)
        repeats = math.ceil(1e-3 / once)
        rounds = max(1, math.ceil(self.budget / (once * repeats)))
        self.benchmark.pedantic(call, rounds=rounds, iterations=repeats)
        self.seconds = self.benchmark.stats.stats.min
        return result

    def once(self, work, call):
        """Like `time`, for a call too long to repeat. Warm its kernels first."""
        self.benchmark.extra_info["work"] = work
        result = self.benchmark.pedantic(call)
        self.seconds = self.benchmark.stats.stats.min
        return result

    def peer(self, name, call, floor=None):
        """Time a peer on the same work, and return its result. `floor` is the least speed-up."""
        seconds, result = best_time(call, self.budget)
        self.ratio(name, seconds, floor)
        return result

    def ratio(self, name, seconds, floor=None):
        """File a peer's time that the benchmark has measured itself."""
        self.figure(f"× {name}", seconds / self.seconds, at_least=floor, peer_seconds=seconds)

    def figure(self, name, value, at_least=None, at_most=None, **details):
        """File any other measurement, such as an accuracy, a bandwidth or a size."""
        bounds = {"at_least": at_least, "at_most": at_most}
        self.figures.append({"name": name, "value": float(value), **bounds, **details})

    def misses(self):
        return [
            f
            for f in self.figures
            if (f["at_least"] is not None and not f["value"] >= f["at_least"])
            or (f["at_most"] is not None and not f["value"] <= f["at_most"])
        ]


@pytest.fixture
def case(benchmark, small):
    case = Case(benchmark, small)
    yield case
    for figure in case.figures:
        print(f"\n{case.seconds:.4g} s", {k: v for k, v in figure.items() if v is not None}, end="")
    assert small or not case.misses(), f"missed: {case.misses()}"
