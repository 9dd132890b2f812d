"""The chain of an HIV epidemic, and the back-calculation of its infections."""

import pickle

import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from scipy import integrate, interpolate, special, stats

import medmodels as mm
from medmodels.statespace._epidemic import Epidemic
from medmodels.statespace.infection import Counts, Curve

SWISS = mm.datasets.load("swiss_aids")
YEARLY = SWISS.groupby("year", as_index=False)["cases"].sum()
WEIBULL = stats.weibull_min(2.5, scale=120 / special.gamma(1.4))
IN_YEARS = stats.gamma(4, scale=2.5)


def fit_yearly(formula="cases ~ 1", data=YEARLY, **options):
    defaults = {"time": "year", "incubation": IN_YEARS, "seed": 1}
    return mm.aids_epidemic(formula, data, **defaults | options)


@pytest.fixture(scope="module")
def swiss():
    return mm.aids_epidemic("cases ~ I(month == 7)", SWISS, time="t", incubation=WEIBULL, seed=1)


def test_the_simulator_has_the_exact_moments():
    rates = {"death_susceptible": 0.02, "death_infective": 0.05, "recruitment": 0.04}
    risks, n = np.linspace(0.15, 0.02, 12), 40_000
    chain = mm.EpidemicChain(risks, stats.uniform(1, 7), susceptible=60, infective=9, **rates)
    paths, exact = chain.simulate(n, seed=1), chain.moments()
    for name in paths:
        draws = paths[name].unstack().to_numpy()
        squares = (draws - exact[name, "mean"].to_numpy()) ** 2
        for values, want in ((draws, exact[name, "mean"]), (squares, exact[name, "variance"])):
            assert (np.abs(values.mean(axis=0) - want) <= 4 * values.std(axis=0) / n**0.5).all()


def test_without_recruits_the_cases_are_multinomial():
    risks = np.full(30, 0.05)
    cases = mm.EpidemicChain(risks, IN_YEARS, susceptible=100).moments()["cases"]
    delays = np.diff(IN_YEARS.cdf(np.arange(-1, 30)))
    chances = np.convolve(0.05 * 0.95 ** np.arange(30), delays)[:30]
    assert_close(cases.T, [100 * chances, 100 * chances * (1 - chances)], 1e-10)


@pytest.mark.parametrize("is_uncertain", [False, True])
def test_the_density_equals_a_dense_version(is_uncertain):
    rng, n = np.random.default_rng(1), 11 + 2 * is_uncertain
    curve = Curve(0.0, 1.0, 20, 3, 3, IN_YEARS, IN_YEARS.median(), is_uncertain, 0.03)
    periods = rng.permutation(20)[:15]
    y, x = rng.poisson(periods).astype(float), rng.normal(size=(15, 2))
    counts = Counts(y, periods, x, rng.uniform(0.5, 1, 15))
    means, sds = rng.normal(size=n), rng.uniform(0.5, 2, n)

    def dense(point):
        factors, size = np.exp(x @ point[9:11]), np.exp(-2 * point[8])
        mu = (
            curve.course(point[None]).cases[0, periods] * counts.reported * factors / factors.mean()
        )
        slopes = np.exp(2 * point[7]) * 0.7 ** np.abs(np.arange(6) - np.arange(6)[:, None]) / 0.51
        value = stats.nbinom.logpmf(y, size, size / (size + mu)).sum()
        value += stats.multivariate_normal.logpdf(np.diff(point[:7]), cov=slopes)
        return value + np.delete(stats.norm.logpdf(point, means, sds), range(1, 7)).sum()

    points = np.append(np.full(7, 3.0), np.zeros(n - 7)) + rng.normal(0, 0.2, (2, n))
    density, values = Epidemic(curve, counts, means, sds), []
    for point in points:
        density.evaluate(point)
        values.append(density.value - dense(point))
    assert values[0] == pytest.approx(values[1], abs=1e-4)
    slopes = [(dense(point + h) - dense(point - h)) / 2e-5 for h in 1e-5 * np.eye(n)]
    assert_close(density.gradient, slopes, 1e-4)


def test_the_course_equals_its_integrals():
    curve = Curve(0.0, 1.0, 20, 7, 2, IN_YEARS, IN_YEARS.median(), False, 0.03)
    logs = np.random.default_rng(1).normal(3, 1, 10)
    spline = interpolate.BSpline(np.arange(-6, 34, 2.0), [0] * 3 + [*np.exp(logs) / 2] + [0] * 3, 3)
    course, times = curve.course(logs[None]), np.linspace(0, 20, 2001)
    rate, alive = spline(times), np.exp(-0.03 * (20 - times))
    onsets = np.convolve(rate, IN_YEARS.pdf(times) * np.exp(-0.03 * times))[1900:2001] * 0.01
    want = [rate[1900:], rate, rate * alive * IN_YEARS.sf(20 - times), onsets]
    got = [values[0, -1] for values in course]
    np.testing.assert_allclose(got, [integrate.simpson(v, dx=0.01) for v in want], 1e-3)


def test_the_swiss_series(swiss):
    """July has 283 cases, against 165 in an average other month."""
    assert swiss.converged
    assert swiss.diagnostics["r_hat"].max() < 1.01
    assert swiss.diagnostics["ess_bulk"].min() > 400
    assert np.exp(swiss.params.item()) == pytest.approx(283 / 165.5, rel=0.05)
    assert swiss.fittedvalues.sum() == pytest.approx(2103, rel=0.02)
    assert swiss.states["cases", "median"][120:].sum() == pytest.approx(2103, rel=0.02)
    assert swiss.simulate(500, seed=1).sum().mean() == pytest.approx(2103, rel=0.02)
    assert "Infected so far" in str(pickle.loads(pickle.dumps(swiss)).summary())


def test_infections_agree_with_unsmoothed_back_calculation():
    """Its totals to 1985, by EM on the monthly counts, differ 3-fold between these laws."""
    laws = {
        2841: stats.weibull_min(2.5, scale=10 / special.gamma(1.4)),
        2578: IN_YEARS,
        2025: stats.gamma(2, scale=5),
        826: stats.expon(scale=10),
    }
    table = fit_yearly(origin=1970).sensitivity(laws, at=1985)
    assert table["fit", "converged"].all()
    assert (table["infected", "lower"] < table.index).all()
    assert (table["infected", "upper"] > table.index).all()


def test_a_simulated_epidemic_is_recovered():
    months = np.arange(240)
    risks = 0.0002 + 0.004 * np.exp(-(((months - 90) / 30) ** 2))
    chain = mm.EpidemicChain(
        risks * (months > 24), WEIBULL, susceptible=30_000, death_infective=0.002
    )
    path = chain.simulate(seed=1).loc[0]
    quarterly = path.groupby(months // 3 * 3)[["cases"]].sum().rename_axis("t").reset_index()
    options = {"time": "t", "step": 3, "origin": 0, "mortality": 0.002, "seed": 1}
    fit = mm.aids_epidemic("cases ~ 1", quarterly[:-8], incubation=WEIBULL, **options)
    for name, truth in (("infected", path["infections"].cumsum()), ("living", path["infective"])):
        band = fit.states[name].loc[[90, 120, 150, 180]]
        assert (
            truth[band.index + 2].set_axis(band.index).between(band["lower"], band["upper"]).all()
        )
    ahead, later = fit.forecast(8, seed=1), quarterly.set_index("t")["cases"][-8:]
    assert later.between(ahead["lower"], ahead["upper"]).sum() >= 7
    none, some, many = (fit.forecast(60, infections=k, seed=1)["mean"].sum() for k in (0, 100, 200))
    assert many - some == pytest.approx(some - none, rel=0.02)


def test_a_prior_on_the_law_widens_the_bands():
    known, unsure = fit_yearly(), fit_yearly(incubation=mm.IncubationPrior(IN_YEARS, 0.2))
    widths = [np.ptp(fit.states["infected"].loc[1983].to_numpy()) for fit in (known, unsure)]
    assert widths[1] > 1.3 * widths[0]
    assert np.log(unsure.draws["Median incubation"]).std() < 0.2


def test_missing_periods_are_unobserved():
    """Trap M7."""
    gap = YEARLY["year"].isin([1987, 1988])
    absent = fit_yearly(data=YEARLY[~gap])
    blank = fit_yearly(data=YEARLY.assign(cases=YEARLY["cases"].mask(gap)))
    pd.testing.assert_frame_equal(absent.states, blank.states)
    band = absent.predict(YEARLY[gap], interval="confidence")
    assert_close(band["fit"], YEARLY["cases"][gap], 0.2)


def test_the_units_of_time_change_nothing():
    monthly = YEARLY.assign(year=12 * YEARLY["year"])[::-1]
    other = fit_yearly(data=monthly, step=12, incubation=stats.gamma(4, scale=30))
    logs = [np.log(fit.states["infected"].to_numpy()[14:20]) for fit in (fit_yearly(), other)]
    assert np.abs(logs[0] - logs[1]).max() < 0.05  # rounding sends chains on other paths


def test_far_forecasts_have_stable_errors():
    errors = [fit_yearly(seed=seed).forecast(5, seed=1)["se"].iloc[-1] for seed in range(4)]
    assert max(errors) < 1.25 * min(errors)


def test_an_offset_is_the_share_reported():
    half = fit_yearly("cases ~ offset(log(share))", YEARLY.assign(share=0.5))
    ratio = half.states["infected", "median"] / fit_yearly().states["infected", "median"]
    assert ratio[1986] == pytest.approx(2, rel=0.03)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({}, {"incubation": None}, "cannot tell few early infections"),
        ({}, {"incubation": stats.gamma}, "frozen"),
        ({}, {"incubation": stats.norm(3, 2)}, "positive time"),
        ({}, {"incubation": WEIBULL}, "in the units of year"),
        ({}, {"time": None}, "time= must name"),
        ({}, {"origin": 1985}, "no later than"),
        ({}, {"origin": 1970.5}, "off the grid"),
        ({}, {"origin": 0}, "periods from the origin"),
        ({}, {"origin": 1980, "incubation": stats.uniform(3, 10)}, "too soon after the origin"),
        ({}, {"subset": "year < 1984"}, "5 periods"),
        ({}, {"mortality": -1}, "mortality"),
        ({"year": 3 * YEARLY["year"]}, {}, "Give step=3"),
        ({"share": 0.9}, {"offset": "share"}, "log of the share"),
        ({}, {"chains": 1}, "chains"),
        ({"cases": YEARLY["cases"] / 2}, {}, "whole count"),
        ({"cases": -YEARLY["cases"]}, {}, "negative"),
        ({"year": YEARLY["year"] // 2}, {}, "more than once"),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises(mm.DataError, match=message):
        fit_yearly(data=YEARLY.assign(**changes), **options)
