import io
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.stats import multivariate_normal

import fastx8 as fx
from fastx8.plot._axes import as_label
from tests.anomaly.references import KINDS, correlated, with_gaps

NAMES = ["cost in $", r"$\broken{$", "mem"]
FRAME = pd.DataFrame(with_gaps(correlated(500, 3, regimes=3), 0.01), columns=NAMES)


@pytest.fixture
def ax():
    ax = Figure().subplots()
    yield ax
    ax.figure.savefig(io.BytesIO())  # a name taken for mathematics would fail here


def test_scatter_picks_features_by_name_or_position(ax):
    assert fx.plot.scatter(FRAME, ("mem", 1), ax=ax) is ax
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), FRAME.iloc[:, [2, 1]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mem", as_label(NAMES[1]))
    with pytest.raises(ValueError, match="two different names or positions"):
        fx.plot.scatter(FRAME, ("cpu", 1), ax=ax)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_contours_trace_the_marginal_density(kind, ax):
    detector = fx.GaussianDetector(*kind, marginals="gaussian").fit(FRAME)
    (lines,) = fx.plot.contours(detector, FRAME[NAMES[::-1]], (2, 0), ax=ax).collections
    points, density = lines.get_paths()[-1].vertices, 0
    for k, covariance in enumerate(detector.covariances_):
        covariance = covariance if covariance.ndim == 2 else np.diag(covariance)
        gaussian = multivariate_normal(detector.means_[k, ::-2], covariance[::-2, ::-2])
        density += detector.weights_[k] * gaussian.pdf(points)
    assert np.median(np.log10(density)) == pytest.approx(lines.levels[-1], abs=0.01)


def test_contours_of_skewed_columns_stay_in_their_units(ax):
    X = np.random.default_rng(0).lognormal(size=(5000, 2))
    detector = fx.GaussianDetector().fit(X)
    (lines,) = fx.plot.contours(detector, X, ax=ax).collections
    points = lines.get_paths()[-1].vertices
    powers = detector.score_samples(points[(points > 1).all(axis=1)]) / np.log(10)
    assert np.median(powers) == pytest.approx(lines.levels[-1], abs=0.02)


def test_an_escape_character_in_a_name_leaves_the_svg_whole(ax):
    frame = FRAME.rename(columns={"mem": "\x1b[31mmem"}).assign(zone=["\x07a", "b"] * 250)
    detector = fx.GaussianDetector().fit(frame)
    fx.plot.anomalies(detector, frame, (2, 1), ax=ax)
    fx.plot.explanation(detector.explain(frame, n=4), ax=ax.figure.add_subplot())
    ax.figure.savefig(svg := io.BytesIO(), format="svg")
    assert ElementTree.fromstring(svg.getvalue()).tag.endswith("svg")


def test_the_courses_picture(data_dir, ax):
    X, validation = (
        fx.read_table(data_dir / "ex8/ex8data1.mat", variable=v) for v in ("X", "Xval")
    )
    detector = fx.GaussianDetector(marginals="gaussian").fit(X).tune(validation, validation.labels)
    fx.plot.anomalies(detector, X, ax=ax)
    assert ax.collections[0].levels.tolist() == list(range(-20, 0, 3))
    np.testing.assert_array_equal(ax.lines[1].get_xydata(), X.X[detector.is_anomaly(X)])
    assert (
        ax.get_title()
        == f"6 of 307 rows flagged: ε = {np.exp(detector.threshold_):.2e}, F1 = 0.875"
    )


def test_elbow_is_the_cumulative_sum(ax):
    components = fx.principal_components(FRAME)
    drawn = fx.plot.elbow(components, ax).lines[0].get_ydata()
    np.testing.assert_array_equal(drawn, components.eigenvalues.cumsum())


def test_threshold_curve_draws_all_three(ax):
    curve = fx.threshold_curve([1, 0, 1, 0], [-np.inf, -1e20, -3, -2])
    drawn = {
        line.get_label(): line.get_ydata() for line in fx.plot.threshold_curve(curve, ax=ax).lines
    }
    for name in ("Precision", "Recall", "F1"):
        np.testing.assert_array_equal(drawn[name], getattr(curve, name.lower()))


def test_scores_show_every_flag(ax):
    detector, X = fx.GaussianDetector().fit(FRAME), FRAME.to_numpy(copy=True)
    X[7], X[9] = np.nan, 1e9
    flags = fx.plot.scores(detector, X, np.arange(500) < 9, ax).lines[2]
    np.testing.assert_array_equal(flags.get_xdata(), detector.is_anomaly(X).nonzero()[0])
    assert np.isfinite(flags.get_ydata()).all()


def test_an_explanation_has_a_bar_a_feature(ax):
    why = fx.GaussianDetector("full").fit(FRAME).explain([[0, 0, 0], [np.nan, 50, np.inf]])
    fx.plot.explanation(why, 1, ax)
    assert [bar.get_width() for bar in ax.patches][1:] == [why.deviation[1, 1], 0]
    assert ax.get_yticklabels()[1].get_text().startswith(f"{as_label(NAMES[1])} = 50 (expected")
