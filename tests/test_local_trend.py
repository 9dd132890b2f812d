"""`local_trend` beside dense generalised least squares, statsmodels and Ghosh et al. (2008)."""

import pickle

import dense_trend as dense
import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import assert_close, unbundled
from matplotlib import pyplot
from scipy import optimize, stats
from statsmodels.tsa.statespace.mlemodel import MLEModel

import medmodels as mm
from medmodels.statespace.counts import count_quantiles

every_order = pytest.mark.parametrize("order", [0, 1, 2])


def series(seed=0, n=30, variances=(4, 1, 0.1, 0.002)):
    rng, times = np.random.default_rng(seed), np.arange(n)
    parts = [np.eye(n), *dense.loadings(times, 2)]
    y = sum(
        w**0.5 * part @ rng.normal(size=part.shape[1])
        for w, part in zip(variances, parts, strict=True)
    )
    frame = pd.DataFrame({"year": 1970 + times, "x": rng.normal(50, 3, n), "ban": times % 7 > 4})
    frame["people"] = rng.uniform(1e5, 2e5, n)
    frame["cases"] = rng.poisson(
        frame["people"] * 4e-5 * np.exp(y / y.std() / 2 + 0.3 * frame["ban"])
    )
    return frame.assign(y=200 + y + 0.5 * frame["x"] + 2 * frame["ban"])


def sites(count=3):
    parts = [series(seed, 20 + seed).assign(site=f"site {seed}") for seed in range(count)]
    return pd.concat(parts).sample(frac=1, random_state=0)


def best_of_many(value, scales, starts=8):
    """Climb from random starts, on the roots of the variances."""
    rng = np.random.default_rng(0)
    results = (
        optimize.minimize(
            lambda roots: -value(scales * roots**2), np.exp(rng.normal(0, 1.5, len(scales)))
        )
        for _ in range(starts)
    )
    return max(-result.fun for result in results)


@every_order
def test_equals_generalised_least_squares(order):
    data = series(n=34)
    seen = data[:30].drop([1, 11, 12])
    fit = mm.local_trend("y ~ x + ban", seen, time="year", order=order)
    y, x = np.array(seen["y"].reindex(data.index)), data[["x", "ban"]].to_numpy(float)
    variances = fit.variances.to_numpy()
    value, coef, cov, mean, variance = dense.regression(np.arange(34), y, x, variances)
    assert fit.llf == pytest.approx(value, abs=1e-7)
    assert_close(fit.params, coef, 1e-7)
    assert_close(fit.cov_params(), cov, 1e-7)
    smoothed = fit.predict(data, interval="confidence")
    assert_close([smoothed["fit"], smoothed["se"] ** 2], [mean, variance], 1e-6)
    assert_close(
        fit.forecast(4, data)[["mean", "se"]].T,
        [mean[30:], (variance[30:] + variances[0]) ** 0.5],
        1e-6,
    )
    assert_close(fit.states["level"], (mean - x @ coef)[:30], 1e-7)
    assert_close(fit.resid + mean[seen.index], seen["y"], 1e-7)

    y[5] = np.nan
    *_, mean, variance = dense.regression(np.arange(34), y, x, variances)
    deleted = (data["y"][5] - mean[5]) / (variance[5] + variances[0]) ** 0.5
    assert fit.residuals("standardized")[5] == pytest.approx(deleted, rel=1e-6)


@every_order
def test_states_equal_those_of_statsmodels(order):
    data, k = series(3).assign(y=lambda d: d["y"].mask(d.index == 9)), order + 1
    fit = mm.local_trend("y ~ 1", data, time="year", order=order)
    model = MLEModel(data["y"].to_numpy(), k_states=k, initialization="diffuse")
    model["design"], model["selection"] = np.eye(1, k), np.eye(k)
    model["transition"] = np.array([[1, 1, 1], [0, 1, 2], [0, 0, 1.0]])[:k, :k]
    model["obs_cov"], model["state_cov"] = [[fit.variances.iloc[0]]], np.diag(fit.variances[1:])
    want = model.smooth([])
    errors = np.sqrt(np.einsum("iit->ti", want.smoothed_state_cov))
    assert_close(fit.states, np.hstack([want.smoothed_state.T, errors]), 1e-6)
    assert fit.llf == pytest.approx(want.llf + k * np.log(2 * np.pi) / 2 + np.log(2) * (k == 3))
    ahead = want.get_forecast(3).summary_frame(alpha=0.1)
    assert_close(fit.forecast(3, alpha=0.1), ahead, 1e-7)


MISSED = pytest.mark.xfail(strict=True, reason="a maximum 0.002 higher has noise for the level")


@pytest.mark.parametrize("seed", [*range(5), pytest.param(5, marks=MISSED), *range(6, 12)])
def test_the_highest_of_the_maxima_is_found(seed):
    rng = np.random.default_rng(seed)
    n, truth = rng.integers(7, 30), np.array([4, 1, 0.1, 0.002]) * rng.choice([0, 0.1, 1, 30], 4)
    y = series(seed, n, np.add(truth, [0.01, 0, 0, 0]))["y"].to_numpy()
    fit = mm.local_trend("y ~ 1", {"y": y, "t": np.arange(n)}, time="t")
    differences = np.diff(np.eye(n), 3, axis=0)

    def value(variances):
        cov = dense.covariance(np.arange(n), variances) + variances[0] * np.eye(n)
        cov, gaps = differences @ cov @ differences.T, differences @ y
        return -(np.linalg.slogdet(2 * np.pi * cov)[1] + gaps @ np.linalg.solve(cov, gaps)) / 2

    assert fit.converged
    assert fit.llf == pytest.approx(value(fit.variances.to_numpy()), abs=1e-6)
    assert fit.llf > best_of_many(value, np.array([4, 1, 0.1, 0.002])) - 1e-5


@every_order
def test_counts_equal_the_dense_laplace_approximation(order):
    data = series(2, 24)
    fit = mm.local_trend(
        "cases ~ ban", data, time="year", family="poisson", exposure="people", order=order
    )
    arrays = (
        np.arange(24),
        data["cases"].to_numpy(),
        data[["ban"]].to_numpy(float),
        np.log(data["people"].to_numpy()),
    )
    variances = fit.variances.to_numpy()
    value, coef, cov, mean, variance = dense.laplace(*arrays, variances)
    assert fit.llf == pytest.approx(value, abs=1e-6)
    assert_close([fit.params.item(), fit.bse.item() ** 2], [coef.item(), cov.item()], 1e-6)
    assert_close(
        fit.predict(type="link", interval="confidence")[["fit", "se"]].T,
        [mean, variance**0.5],
        1e-6,
    )
    for j, scale in enumerate([1e-3, 1e-3, 1e-5, 1e-7][: order + 2]):
        for change in (scale, -min(scale, variances[j])):
            moved = variances + change * (np.arange(order + 2) == j)
            assert dense.laplace(*arrays, moved)[0] < value + 1e-9


def test_forecasts_of_counts():
    data = series(2, 25)
    fit = mm.local_trend(
        "cases ~ 1", data[:24], time="year", family="poisson", exposure="people", order=0
    )
    eta = fit.predict(data[24:], "link", interval="confidence").iloc[0]
    rng = np.random.default_rng(0)
    draws = rng.poisson(
        np.exp(rng.normal(eta["fit"], np.hypot(eta["se"], fit.variances["noise"] ** 0.5), 400_000))
    )
    found = fit.forecast(1, data).iloc[0]
    assert found["mean"] == pytest.approx(np.exp(eta["fit"] + fit.variances["noise"] / 2))
    assert found["se"] == pytest.approx(draws.std() * found["mean"] / draws.mean(), rel=0.01)
    assert np.abs(found[2:] - np.quantile(draws, [0.025, 0.975])).max() <= 1


@pytest.mark.parametrize("level", [0.005, 0.025, 0.5, 0.975])
def test_the_limits_of_counts_are_exact(level):
    eta, sd = np.reshape(np.meshgrid([-4, -1, 0.3, 2, 5.0], [0, 0.05, 0.3, 0.9, 1.5, 3]), (2, -1))
    found, z = count_quantiles(eta, sd, level), np.linspace(-8, 8, 40_001)[:, None]
    below, at = (
        np.average(stats.poisson.cdf(y, np.exp(eta + sd * z)), 0, stats.norm.pdf(z[:, 0]))
        for y in (found - 1, found)
    )
    assert ((below < level + 1e-5) & (at > level - 1e-5)).all()


def test_erratic_counts_have_wide_limits_and_a_sane_forecast():
    data = {"t": range(12), "y": [2, 0, 0, 0, 3, 4, 3, 1, 8, 1, 1, 0]}
    found = mm.local_trend("y ~ 1", data, time="t", family="poisson").forecast(3)
    assert (found["mean"] < 8).all()
    assert (found["lower"] == 0).all()
    assert found["upper"].is_monotonic_increasing
    assert (found["upper"] > found["mean"]).all()


def test_years_and_months_run_together():
    data = {"t": [100 * y + m for y in (1994, 1995) for m in range(1, 13)], "y": np.sin(range(24))}
    with pytest.raises(mm.DataError, match="run together") as error:
        mm.local_trend("y ~ 1", data, time="t")
    assert mm.local_trend("y ~ 1", data, time=str(error.value).split("'")[1]).states.shape[0] == 24


@every_order
@pytest.mark.filterwarnings("ignore:.*negative variance")
def test_moments(order):
    y = series(1, 400, (1, 2, 3 * (order > 0), 4 * (order > 1)))["y"].to_numpy()
    fit = mm.local_trend(
        "y ~ 1", {"y": y, "t": np.arange(400)}, time="t", order=order, method="moments"
    )
    k = order + 1
    gaps, matrix = np.diff(y, k), np.diff(np.eye(12), k, axis=0)
    found = [gaps[lag:] @ gaps[: len(gaps) - lag] / len(gaps) for lag in range(k + 1)]
    parts = [np.eye(12), *dense.loadings(np.arange(12), order)]
    patterns = np.array([(matrix @ part @ part.T @ matrix.T)[0, : k + 1] for part in parts]).T
    assert_close(fit.variances, optimize.nnls(patterns, found)[0], 1e-8)
    assert ("negative variance" in str(fit.summary())) == (fit.variances == 0).any()


def test_the_baseline_is_a_quadratic_and_an_autoregression():
    data = series(4)
    trend = mm.lm("y ~ poly(year, 2)", data)
    gaps, future = trend.resid.to_numpy(), {"year": [2000, 2001, 2002]}
    kept = (gaps[1:] @ gaps[:-1] / (gaps @ gaps)) ** np.arange(1, 4)
    line = trend.predict(future, interval="confidence")
    want = [line["fit"] + kept * gaps[-1], np.sqrt(line["se"] ** 2 + trend.scale * (1 - kept**2))]
    found = mm.local_trend("y ~ 1", data, time="year").forecast(3, method="baseline")
    assert_close(found[["mean", "se"]].T, want, 1e-8)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 1", {}),
        ("y ~ x", {"order": 1}),
        ("y ~ 1", {"method": "moments"}),
        ("cases ~ 1", {"family": "poisson", "exposure": "people", "order": 1}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*negative variance")
def test_a_backtest_is_what_each_origin_could_have_known(formula, options):
    data = sites().query("year != 1981")
    fit = mm.local_trend(f"{formula} | site", data, time="year", **options)
    rows = fit.backtest(2).forecasts.query("site == 'site 1' and origin == 1986")
    assert len(rows) == (1 if "family" in options else 3)
    own = data.query("site == 'site 1'")
    early = mm.local_trend(formula, own.query("year <= 1986"), time="year", **options)
    for _, row in rows.iterrows():
        want = early.forecast(2, own, method=row["method"]).loc[1988]
        assert_close(row[want.index], want, 1e-5)
        assert row["observed"] == own.set_index("year")[formula.split()[0]][1988]


def test_scores():
    test = mm.local_trend("y ~ 1", series(), time="year").backtest(
        methods=["fitted", "tuned_in_sample"]
    )
    rows = test.forecasts.query("method == 'fitted'")
    errors = rows["mean"] - rows["observed"]
    want = [21, np.sqrt((errors**2).mean()), np.sqrt(((errors / rows["observed"]) ** 2).mean())]
    want.append((errors.abs() < stats.norm.ppf(0.975) * rows["se"]).mean())
    assert_close(test.scores.loc["fitted"], want, 1e-10)
    assert test.scores["rmse"].idxmin() == "tuned_in_sample"


def test_cancer_deaths_in_the_united_states():
    deaths = unbundled("us_cancer_deaths_who", "the WHO's counts").query("year >= 1969")
    fit = mm.local_trend("deaths ~ 1 | series", deaths, time="year")
    scores = fit.backtest(methods=["fitted", "tuned_in_sample", "baseline"]).scores["rmspe"]
    np.testing.assert_allclose(scores[:4], [0.0443, 0.0158, 0.0441, 0.0151], atol=5e-5)
    # Table 5.1, on the authors' own counts.
    np.testing.assert_allclose(scores, [0.0401, 0.0192, 0.0362, 0.0147, 0.0542, 0.0276], rtol=0.25)
    early = fit.update(options={"subset": "year <= 1996"})
    want = [[59706.4, 119509.1, 0, 232.4], [130069.4, 0, 815.3, 342.5]]
    np.testing.assert_allclose(early.variances, want, atol=0.06)
    assert early.llf == pytest.approx(-196.9276 - 197.1248, abs=1e-4)
    found = early.forecast(3).xs(1999, level="year")[["mean", "se"]]
    np.testing.assert_allclose(found, [[42402.2, 1247.6], [89915.6, 1094.5]], atol=0.06)
    # Table 5.3, after allowing for the two sources' difference in 1999.
    sources = deaths.query("year == 1999")["deaths"].to_numpy() / [41144, 89399]
    baseline = early.forecast(3, method="baseline").xs(1999, level="year")["mean"]
    np.testing.assert_allclose(baseline / sources, [45345, 93619], rtol=0.005)
    np.testing.assert_allclose(found["mean"] / sources, [42746, 89257], rtol=0.025)


def test_many_series_are_each_fitted_by_itself():
    data = sites()
    fit, own = mm.local_trend("y ~ x | site", data, time="year"), data.query("site == 'site 2'")
    alone = mm.local_trend("y ~ x", own, time="year")
    assert fit.params["site[site 2]:x"] == pytest.approx(alone.params["x"])
    assert_close(fit.variances.loc["site 2"], alone.variances, 1e-9)
    assert_close(fit.states.loc["site 2"], alone.states, 1e-9)
    assert_close(fit.predict(own), alone.fittedvalues, 1e-12)
    assert_close(fit.predict(data), fit.fittedvalues, 1e-12)
    gap = fit.t_test("site[site 0]:x - site[site 2]:x = 0")
    assert gap.sd.item() == pytest.approx(np.hypot(*fit.bse.iloc[[0, 2]]))
    with pytest.raises(mm.DataError, match="'site 9'.*known levels"):
        fit.predict(own.assign(site="site 9"))


def test_scaling_to_a_total():
    data = sites().query("year < 1990")
    fit = mm.local_trend("y ~ 1 | site", data, time="year")
    nation = mm.local_trend("y ~ 1", data.groupby("year", as_index=False)["y"].sum(), time="year")
    free, scaled = fit.forecast(3), fit.forecast(3, total=nation.forecast(3))
    assert_close(scaled["mean"].groupby("year").sum(), nation.forecast(3)["mean"], 1e-12)
    assert (scaled / free).groupby("year").std().max(axis=None) < 1e-12
    with pytest.raises(mm.DataError, match="end at different times"):
        fit.update(data=sites()).forecast(1, total=700)


def test_simulation_has_the_exact_moments():
    fit = mm.local_trend(
        "y ~ 1 | site",
        series(7, 60, (1, 2, 3, 1)).assign(site=lambda d: d.index // 30),
        time="year",
    )
    draws, variances = fit.simulate(40_000, seed=1)[30:], fit.variances.loc[1].to_numpy()
    cov = dense.covariance(np.arange(30), variances) + variances[0] * np.eye(30)
    errors = np.sqrt(np.diag(cov))
    mean = np.vander(np.arange(30), 3, True) @ fit.states.loc[1].iloc[0, :3]
    assert (np.abs(draws.mean(axis=1) - mean) <= 4 * errors / 200 + 1e-9).all()
    assert (np.abs(np.cov(draws) - cov) <= 0.03 * np.outer(errors, errors) + 1e-9).all()
    assert fit.simulate(seed=2).equals(fit.simulate(seed=2))


def test_m7_a_time_with_no_row_is_a_gap():
    data = series()
    holed = data.assign(y=data["y"].mask(data["year"].isin([1975, 1976, 1990])))
    fit = mm.local_trend("y ~ 1", holed, time="year")
    dropped = fit.update(data=holed.dropna())
    assert dropped.llf == fit.llf != fit.update(data=holed.dropna().assign(year=range(27))).llf
    assert dropped.states.index.tolist() == data["year"].tolist()
    months = holed.assign(year=(1990 + data.index / 12).to_numpy().round(3))
    assert fit.update(data=months, options={"step": 1 / 12}).llf == fit.llf
    with pytest.raises(mm.DataError, match="1990.083.*off the grid.*step="):
        fit.update(data=months)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_units_order_and_containers_change_nothing(factor):
    data = series(5)
    fit = mm.local_trend("y ~ x", data, time="year")
    other = data.assign(
        y=factor * (data["y"] + 1e5),
        x=1e6 - data["x"] / factor**0.5 * 1e5,
        year=data["year"] - 4000,
    )
    moved = fit.update(data=pl.from_pandas(other[::-1]))
    assert_close(moved.tvalues, -fit.tvalues, 1e-5)
    assert_close(moved.variances / factor**2, fit.variances, 1e-4)
    assert_close(moved.resid[::-1] / factor, fit.resid, 1e-4)


def test_a_covariate_that_the_trend_already_holds():
    with pytest.warns(mm.AliasWarning, match="'year' is a polynomial in time"):
        fit = mm.local_trend("y ~ year + x", series(), time="year")
    reduced = fit.update(". ~ x")
    assert_close([fit.params["x"], fit.aic], [reduced.params["x"], reduced.aic], 1e-12)
    assert fit.forecast(1, series(n=31)).equals(reduced.forecast(1, series(n=31)))


def test_results():
    fit = mm.local_trend("y ~ 1 | site", sites(12).replace("site 1", "<b>"), time="year")
    assert "&lt;b&gt;" in fit.summary().as_html()
    assert pickle.loads(pickle.dumps(fit)).forecast(2).equals(fit.forecast(2))
    assert fit.tidy().empty
    assert fit.glance()["n_series"].item() == 12
    ax = fit.plot(forecast=fit.forecast(4), series="site 3")
    assert_close(ax.lines[1].get_ydata(), fit.states.loc["site 3", "level"], 1e-12)
    assert_close(
        ax.lines[2].get_xydata(), fit.forecast(4).loc["site 3", "mean"].reset_index(), 1e-12
    )
    pyplot.close("all")


@pytest.mark.parametrize(
    ("formula", "changes", "options", "message"),
    [
        ("y ~ 1", {}, {"time": None}, "time= must name"),
        (
            "y ~ 1",
            {"year": lambda d: d["year"] // 2},
            {},
            "year 985 occurs more than once.*rows 0, 1",
        ),
        ("y ~ 1", {"year": lambda d: pd.to_datetime(d["year"].astype(str))}, {}, "dates"),
        ("y ~ 1", {"year": lambda d: d["year"] * 1e6}, {}, "Give step="),
        ("y ~ 1", {}, {"subset": "year < 1974"}, "needs 5 times"),
        ("y ~ 1", {"y": lambda d: d["year"] ** 2}, {}, "fitted exactly"),
        ("y ~ 1", {}, {"order": 3}, "order must be"),
        ("y ~ x", {}, {"method": "moments"}, "no covariates"),
        ("y ~ 1", {}, {"method": "moments", "subset": "year %% 2 == 0"}, "consecutive"),
        ("y ~ 1", {}, {"exposure": "people"}, "goes with family='poisson'"),
        ("y ~ 1", {}, {"family": "poisson"}, "not a whole count"),
        ("cases ~ 1", {}, {"family": "poisson", "exposure": "ban"}, "must be positive"),
        (
            "cases ~ 1",
            {"cases": lambda d: d.index // 28},
            {"family": "poisson"},
            "above zero at fewer than 3",
        ),
        (
            "cases ~ ban",
            {"cases": lambda d: d["cases"] * ~d["ban"]},
            {"family": "poisson"},
            "without events",
        ),
        (
            "y ~ ban | site",
            {"site": lambda d: d["ban"]},
            {},
            "site 'False', 'True'.*constant there",
        ),
    ],
)
def test_refusals(formula, changes, options, message):
    with pytest.raises(mm.DataError, match=message):
        mm.local_trend(formula, series().assign(**changes), **{"time": "year"} | options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.forecast(2), "needs the future covariates"),
        (lambda fit: fit.forecast(2, series(n=31)), "no complete row for year 2001"),
        (lambda fit: fit.forecast(0), "whole number"),
        (lambda fit: fit.predict({"year": [1960], "x": [1]}), "before its series began"),
        (lambda fit: fit.backtest(40), "No time has 8 observations"),
        (lambda fit: fit.backtest(methods="tunde"), "Did you mean 'tuned'"),
        (lambda fit: mm.anova(fit.update(". ~ 1"), fit), "wald_test"),
    ],
)
def test_calls_that_are_refused(call, message):
    with pytest.raises(mm.DataError, match=message):
        call(mm.local_trend("y ~ x", series(), time="year"))


def test_what_a_fit_or_a_backtest_leaves_out_is_said():
    yearly = mm.datasets.load("testisdk").groupby("P", as_index=False).sum()
    with pytest.warns(mm.ModelWarning, match="negative variance"):
        mm.local_trend("D ~ 1", yearly, time="P", method="moments")
    with pytest.warns(mm.ModelWarning, match="84 of the 132 forecasts are missing"):
        mm.local_trend("D ~ I(P >= 1978)", yearly, time="P").backtest(3)
    split = yearly.assign(method=np.where(yearly["P"] < 1951, "early", "late"))
    with pytest.warns(mm.ModelWarning, match="too few times to score method 'early'"):
        found = mm.local_trend("D ~ 1 | method", split, time="P").backtest(3)
    assert found.scores.index.names == ["method", "series"]
    whole = mm.local_trend("D ~ 1", yearly, time="P")
    with pytest.raises(mm.DataError, match="forecast for 1981, 1982"):
        whole.update(options={"subset": "P <= 1980"}).forecast(2, total=whole.forecast(2))
    with pytest.raises(mm.DataError, match="no complete row for P 1997"):
        whole.forecast(newdata={"P": [2005]})
