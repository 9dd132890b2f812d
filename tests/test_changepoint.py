"""The change-point model, against a brute-force likelihood and a known truth."""

import pickle
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from scipy import stats

import medmodels as mm
from medmodels.mixed._knots import Knots

pytestmark = pytest.mark.filterwarnings("ignore:The chains have not mixed")
OPTIONS = {"time": "week", "dropout": "Surv(end, left)", "seed": 1}
BRIEF = {"draws": 20, "chains": 2}
TRUTH = pd.Series(
    {
        "Intercept": 17,
        "arm": 1,
        "slope before": 1,
        "slope after": 0.02,
        "mean knot": 5,
        "sd(Intercept)": 3,
        "sd(Residual)": 0.7,
        "dropout: Intercept": -3.5,
        "dropout: log knot": -0.4,
        "dropout: level": -0.2,
    }
)


def trial(n, seed=0):
    rng = np.random.default_rng(seed)
    knots, levels = rng.exponential(5, n), 3 * rng.normal(size=n)
    ends = rng.exponential(np.exp(3.5 + 0.4 * np.log(knots) + 0.2 * levels))
    data = pd.DataFrame({"id": range(n), "arm": np.arange(n) % 2, "knot": knots, "level": levels})
    data = data.assign(end=ends.clip(max=32), left=ends < 32)
    data = data.merge(pd.DataFrame({"week": [0, 2, 4, 8, 16, 32]}), how="cross").query(
        "week <= end"
    )
    gaps = data["week"] - data["knot"]
    mean = 17 + data["arm"] + data["level"] + gaps.clip(upper=0) + 0.02 * gaps.clip(0)
    return data.assign(y=mean + 0.7 * rng.normal(size=len(data)))


def brute_force(own, draw):
    """One subject's joint density on a grid of its knot and its intercept, and the grid."""
    t, y, (end, left, arm) = (
        own["week"].to_numpy(),
        own["y"].to_numpy(),
        own[["end", "left", "arm"]].iloc[0],
    )
    if "knot" in draw:
        knots, masses = np.array([draw["knot"]]), np.ones(1)
    else:
        edges = np.union1d(np.append(0, np.geomspace(1e-5, 40, 900)) * draw["mean knot"], [end])
        knots, masses = (edges[1:] + edges[:-1]) / 2, -np.diff(np.exp(-edges / draw["mean knot"]))
    b = np.linspace(-6, 6, 301) * draw["sd(Intercept)"]
    knots, gaps = knots[:, None], t - knots[:, None, None]
    mean = draw["slope before"] * gaps.clip(max=0) + draw["slope after"] * gaps.clip(0)
    sd, r = draw.get("sd(week)", 0), draw.get("cor(Intercept, week)", 0)
    mean = (
        mean
        + draw["Intercept"]
        + draw["arm"] * arm
        + b[:, None] * (1 + t * r * sd / draw["sd(Intercept)"])
    )
    cov = draw["sd(Residual)"] ** 2 * np.eye(len(t)) + sd**2 * (1 - r * r) * np.outer(t, t)
    density = stats.multivariate_normal(0 * t, cov).pdf(y - mean).reshape(len(knots), -1)
    link = {name: draw.get(f"dropout: {name}", 0) for name in ("log knot", "knot", "step", "level")}
    rate = link["log knot"] * np.log(knots) + link["knot"] * knots + link["level"] * b
    rate, jump = np.exp((draw["dropout: Intercept"] + rate).clip(max=50)), np.exp(link["step"])
    density *= np.exp(-rate * (np.minimum(knots, end) + jump * (end - knots).clip(0)))
    density *= (rate * np.where(end > knots, jump, 1)) ** left * masses[:, None]
    return density * stats.norm.pdf(b, 0, draw["sd(Intercept)"]) * (b[1] - b[0]), knots, b


@pytest.mark.parametrize(
    ("effects", "options"),
    [
        ("| id", {}),
        ("+ (week | id)", {"shared": ["knot", "level"]}),
        ("| id", {"shared": "step"}),
        ("+ (week || id)", {"knot": "common"}),
        ("| id", {"shared": []}),
    ],
)
def test_the_likelihood_and_its_gradient(effects, options):
    data = trial(14)
    fit = mm.changepoint(f"y ~ arm {effects}", data, **OPTIONS, **BRIEF, **options)
    study, units, point = fit._study, fit._units, fit._posterior.sample.pooled[7].copy()
    density = Knots(study, study.grid(fit._panels.halved()))

    def value(at):
        density.evaluate(at)
        return density.value

    slopes = [
        (value(point + step) - value(point - step)) / 2e-6 for step in 1e-6 * np.eye(len(point))
    ]
    value(point)
    assert np.allclose(density.gradient, slopes, rtol=1e-4, atol=1e-4)
    llf = density.likelihood - len(data) * np.log(2 * np.pi * units.response**2) / 2
    llf -= study.died.sum() * np.log(units.time)
    draw = fit.draws.iloc[7]
    want = sum(np.log(brute_force(own, draw)[0].sum()) for _, own in data.groupby("id"))
    assert llf == pytest.approx(want, abs=0.01)


def test_each_subject_has_its_posterior():
    data = trial(14)
    fit = mm.changepoint("y ~ arm | id", data, **OPTIONS, **BRIEF)
    own, parts = data[data["id"] == 3], []
    for _, draw in fit.draws.iterrows():
        density, knots, b = brute_force(own, draw)
        gaps, shares = 3 - knots, density / density.sum()
        curve = draw["slope before"] * gaps.clip(max=0) + draw["slope after"] * gaps.clip(0)
        curve = curve + b + draw["Intercept"] + draw["arm"]
        below = knots < fit.knots().loc[3, "upper"]
        parts.append([(shares * f).sum() for f in (knots, knots**2, b, b**2, curve, below)])
    knot, square, level, level_square, curve, below = np.mean(parts, axis=0)
    assert_close(fit.knots().loc[3, ["mean", "sd"]], [knot, (square - knot**2) ** 0.5], 2e-3)
    assert below == pytest.approx(0.975, abs=0.005)
    found = fit.random_effects["id"].loc[3].item(), fit.random_effects_cov["id"][3].item()
    assert_close(found, [level, level_square - level**2], 2e-3)
    assert fit.predict({"id": [3], "arm": 1, "week": 3}).item() == pytest.approx(curve, abs=2e-3)


def test_it_recovers_the_truth():
    data = trial(100)
    fit = mm.changepoint("y ~ arm | id", data, **OPTIONS)
    assert fit.converged
    assert fit.diagnostics["r_hat"].max() < 1.01
    assert (abs(fit.draws.mean() - TRUTH) < 3 * fit.draws.std()).all()
    assert fit.effective_df == pytest.approx(len(TRUTH), abs=1)
    knots = fit.knots()
    assert data.groupby("id")["knot"].first().between(knots["lower"], knots["upper"]).mean() > 0.88
    common = fit.update(options={"knot": "common"})
    assert fit.dic < common.dic - 50
    assert f"{fit.dic:.1f}"[:-2] in str(mm.compare(fit, common))

    gaps = (
        np.array([[-1], [3], [20]])
        - np.random.default_rng(0).exponential(fit.draws["mean knot"], (200, 2000)).ravel()
    )
    draws = pd.concat([fit.draws] * 200).to_dict("series")
    curves = draws["slope before"].to_numpy() * gaps.clip(max=0) + draws[
        "slope after"
    ].to_numpy() * gaps.clip(0)
    band = fit.predict({"arm": 0, "week": [-1, 3, 20]}, effects="population", interval="confidence")
    assert np.allclose(band["fit"], fit.params["Intercept"] + curves.mean(axis=1), atol=0.05)
    assert mm.emmeans(fit, "arm").pairs().table["estimate"].item() == pytest.approx(
        -fit.params["arm"]
    )
    assert len(fit.plot_subjects("week")) == 12
    assert len(fit.plot_knots().collections[0].get_segments()) == 100
    assert fit.variogram("week")["variogram"].max() < 0.7


def test_sharp_data_and_data_with_no_bend():
    data = trial(20)
    gaps, noise = data["week"] - data["knot"], np.random.default_rng(0).normal(size=len(data))
    sharp = mm.changepoint(
        "y ~ 1 | id",
        data.assign(y=data["level"] + gaps.clip(upper=0) + noise / 10),
        time="week",
        seed=1,
    )
    assert sharp.converged
    assert sharp.effective_df == pytest.approx(6, abs=1.5)
    options = {"time": "Days", "knot": "common", "seed": 1, "draws": 300}
    with warnings.catch_warnings(action="ignore", category=mm.ConvergenceWarning):
        line = mm.changepoint("Reaction ~ 1 | Subject", mm.datasets.load("sleepstudy"), **options)
    assert np.allclose(line.predict({"Days": [2, 8]}, effects="population"), [272, 335], atol=6)
    assert line.effective_df > 0


def test_units_order_and_frequencies_leave_the_posterior():
    data = trial(14)
    fit = mm.changepoint("y ~ arm | id", data, **OPTIONS, **BRIEF)
    days = data.sample(frac=1, random_state=0).assign(
        week=7 * data["week"], end=7 * data["end"], y=100 * data["y"] - 5
    )
    twice = pd.concat([data, data.assign(id=data["id"] + 50)])
    for first, second in (
        (fit, fit.update(data=days)),
        (fit.update(data=twice), fit.update(options={"freq_weights": np.full(len(data), 2)})),
    ):
        assert np.allclose(
            *(replace(f._study, power=1).mode()[1] for f in (first, second)), atol=1e-3
        )
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())
    assert fit.update().draws.equals(fit.draws)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ 1 | id", {"time": None}, "needs time="),
        ("y ~ week | id", {}, "Take time out"),
        ("y ~ 0 + arm | id", {}, "needs an intercept"),
        ("y ~ (0 + week | id)", {}, "a random intercept"),
        ("y ~ 1 | id", {"time": "week + 2000", "dropout": None}, "begins at 2000"),
        ("y ~ 1 | id", {"subset": "week < 5"}, "4 values of week"),
        ("y ~ 1 | id", {"dropout": "end"}, "a time and a status"),
        ("y ~ 1 | id", {"dropout": "Surv(end + week, left)"}, "differs within a subject"),
        ("y ~ 1 | id", {"dropout": "Surv(end / 7, left)"}, "comes before a visit"),
        ("y ~ 1 | id", {"dropout": "Surv(end, end < 0)"}, "No subject drops out"),
        ("y ~ 1 | id", {"dropout": None, "shared": "level"}, "needs dropout="),
        ("y ~ 1 | id", {"shared": ["knot", "step"]}, "in one way"),
        ("y ~ 1 | id", {"shared": "log knot", "knot": "common"}, "not on a common one"),
    ],
)
def test_bad_input_is_named(formula, options, message):
    with pytest.raises((mm.DataError, mm.FormulaError), match=message):
        mm.changepoint(formula, trial(14), **OPTIONS | options)
