"""``pspline()`` in a two-phase study."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from sampling_study import DESIGNS, METHODS, SMALL, draw, hump

import medmodels as mm

every_family = pytest.mark.parametrize("family", SMALL)
every_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture
def curved():
    _, study, options = draw(
        "gaussian", effects={"sex": -0.5}, exposure="normal", curve=hump, cutpoints=(-0.3, 2)
    )
    return lambda term, **more: mm.twophase(
        f"y ~ {term} + sex", study, phase2="x", **options | more
    )


@every_method
def test_the_limits_of_the_penalty(curved, method):
    options = {"method": method, "safeguards": False}
    heavy, line = curved("pspline(x, lambda = 1e14)", **options), curved("x", **options)
    assert_close(heavy.tidy().iloc[[1, -1], 1:], line.tidy().iloc[1:, 1:], 1e-5)
    free, fixed = (
        curved(f"{term}(x, knots = c(-1, 0, 1){rest})", **options)
        for term, rest in [("pspline", ", lambda = 0"), ("bs", "")]
    )
    assert_close(free.fittedvalues, fixed.fittedvalues, 1e-6)
    assert_close([heavy.smoothing["df"], free.smoothing["df"]], [1, 6], 1e-6)


def test_the_penalty_is_the_squared_curvature(curved):
    fit = curved("pspline(x, df = 5)")
    assert fit.smoothing["df"].item() == pytest.approx(5, abs=0.01)
    band = fit.curve()
    at = np.linspace(band.index[0], band.index[-1], 4001)
    second = np.diff(fit.curve("x", at)["fit"], 2) / (at[1] - at[0]) ** 2
    squares = (fit.params.iloc[2:-1] ** 2).sum()
    assert (second**2).sum() * (at[1] - at[0]) == pytest.approx(squares, rel=1e-3)


def test_the_band_follows_the_truth():
    design = replace(DESIGNS["Spline, Gaussian, normal"], cohort=1500, estimators=METHODS[::2])
    table = design.summarise(30)
    assert (table["coverage"].xs("curve", level="term") > 90).all()


def test_units_change_nothing(curved):
    fit, scaled = curved("pspline(x)"), curved("pspline(2000 + x / 500)")
    assert (1e-4 * fit.curve()["se"] > np.abs(scaled.curve().to_numpy() - fit.curve()).T).all(
        axis=None
    )


def test_two_curves(curved):
    fit = curved("pspline(x) + pspline(z)")
    assert fit.smoothing["df"].round().tolist()[1] <= 2 < fit.smoothing["df"].iloc[0]
    ax, band = fit.plot(term="pspline( z )"), fit.curve("z")
    assert_close(ax.lines[1].get_xydata(), np.column_stack([band.index, band["fit"]]), 1e-12)
    drawn = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_close([drawn.min(), drawn.max()], [band["lower"].min(), band["upper"].max()], 1e-12)
    assert "pspline(x)[1]" not in str(fit.summary())
    assert pickle.loads(pickle.dumps(fit)).curve().equals(fit.curve())
    far = fit.predict({"x": [10, 20, 30], "z": [0] * 3, "sex": [0] * 3})
    assert np.diff(far, 2) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("pspline(x):z", "interaction"),
        ("I(pspline(x))", "term of its own"),
        ("pspline(x, df = 40)", "df must lie between"),
        ("pspline(x, df = 3, lambda = 1)", "not both"),
        ("x + pspline(high)", "distinct values"),
    ],
)
def test_refusals(curved, term, message):
    with pytest.raises(ValueError, match=message):
        curved(term)


def test_the_band_allows_for_the_choice_of_the_penalty():
    """With everyone validated it is the posterior's, about the fit, under a flat prior on tau."""
    rng = np.random.default_rng(3)
    x = rng.lognormal(0, 0.5, 5000)
    data = pd.DataFrame({"x": x, "y": 0.1 * np.log(x) + rng.normal(size=5000)})
    fit = mm.twophase("y ~ pspline(x)", data, phase2="x")
    known = fit.update(f"y ~ pspline(x, lambda = {fit.smoothing['lambda'].item()})")
    at = np.quantile(x, [0.05, 0.3, 0.7, 0.95])
    spline = fit._frame.splines["pspline(x)"][0]
    columns, rows = spline.columns(x), spline.columns(at)
    information, score = (columns.T @ part / fit.scale for part in (columns, data["y"]))
    logs, errors = [], []
    for tau in (taus := np.geomspace(1e-4, 1e3, 2000)):
        cov = np.linalg.inv(information + np.diag([0] + [tau**-2] * (len(score) - 1)))
        logs.append((score @ cov @ score + np.linalg.slogdet(cov)[1]) / 2)
        errors.append(
            np.diag(rows @ cov @ rows.T) + (rows @ cov @ score - fit.curve(at=at)["fit"]) ** 2
        )
    logs = np.array(logs) - (len(score) - 2) * np.log(taus)
    want = np.average(errors, axis=0, weights=np.exp(logs - logs.max())) ** 0.5
    assert_close(fit.curve(at=at)["se"], want, 0.002)  # an unknown scale adds a term in 1 / n
    assert (want / known.curve(at=at)["se"]).max() > 1.2
