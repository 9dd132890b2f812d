"""The sampler, against posteriors that are known in other ways."""

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from checks import assert_close
from scipy import stats

import medmodels as mm
from medmodels.numerics.mcmc import Plan, sample
from medmodels.numerics.mixing import measure_mixing
from medmodels.statespace._epidemic import Epidemic
from medmodels.statespace.infection import Counts, Curve

DOCTORS = mm.datasets.load("doctors")


def fit_doctors(formula="cases ~ 1", data=DOCTORS, **options):
    ages = {"age": ("age_start", "age_end"), "exposure": "person_years"}
    return mm.carcinogenesis(formula, data, **ages, **{"method": "bayes", "seed": 1} | options)


def test_a_posterior_equals_that_on_a_grid():
    """The few cases of light smokers leave the intercept and the growth skewed and correlated."""
    data = DOCTORS.query("dose < 12")
    fit = fit_doctors(data=data, draws=10_000)
    level, growth = np.meshgrid(np.linspace(-23, -9, 400), np.linspace(-0.05, 0.22, 400))

    def cumulative(age):
        g = growth[..., None]
        return np.exp(level)[..., None] * (((1 + g / 4) ** (4 * age) - 1) / g - age) / g

    ends = (data[name].to_numpy() for name in ("age_start", "age_end"))
    means = np.diff([*map(cumulative, ends)], axis=0)[0] * data["person_years"].to_numpy() / 5
    logs = stats.poisson.logpmf(data["cases"], means).sum(axis=2)
    centre = np.log(data["cases"].sum() / (means / np.exp(level)[..., None]).sum(axis=2)[:, 0])
    centre = np.interp(2 / 62.5, growth[:, 0], centre)
    logs -= ((level - centre) / 30) ** 2 / 2 + (growth * 62.5 / 10) ** 2 / 2
    weights = np.exp(logs - logs.max())
    for axis, (name, values) in enumerate(
        [("Intercept", level[0]), (fit.params.index[1], growth[:, 0])]
    ):
        masses = weights.sum(axis=axis) / weights.sum()
        levels = np.array([0.025, 0.25, 0.5, 0.75, 0.975])
        limits = np.interp(levels, masses.cumsum() - masses / 2, values)
        below = (fit.draws[name].to_numpy()[:, None] < limits).mean(axis=0)
        errors = np.sqrt(levels * (1 - levels) / fit.diagnostics["ess_bulk"][name])
        assert (np.abs(below - levels) < 3.5 * errors).all()


@pytest.mark.parametrize("n", [21, 500])
def test_mixing_is_measured_as_arviz_does(n):
    rng = np.random.default_rng(n)
    walks, noise = rng.normal(size=(4, n)).cumsum(axis=1), rng.normal(size=(4, n))
    for draws in (walks, walks.round(), np.exp(20 * noise), noise * [[1], [1], [1], [3]]):
        assert_close(
            measure_mixing(draws), [array_stats.rhat(draws), array_stats.ess(draws)], 1e-10
        )


def test_simulation_based_calibration():
    """A truth from the prior has a uniform rank among the draws (Talts et al., 2018)."""
    curve = Curve(0.0, 1.0, 12, 2, 2, stats.gamma(3, scale=1.2), 3.2, True, 0.05)
    means = np.array([4.0] * 6 + [np.log(0.2), np.log(0.15), 0, 0, 0])
    sds = np.array([0.5] * 6 + [0.3, 0.5, 0.3, 0.1, 0.1])
    periods, x = np.arange(2, 12), np.tile([[1.0], [-1]], (5, 1))
    rng, ranks = np.random.default_rng(5), []
    for seed in range(150):
        truth = rng.normal(means, sds)
        slope = rng.normal(0, np.exp(truth[6]) / np.sqrt(1 - 0.7**2))
        for k in range(1, 6):
            truth[k], slope = truth[k - 1] + slope, rng.normal(0.7 * slope, np.exp(truth[6]))
        factors, size = np.exp(x[:, 0] * truth[8]), np.exp(-2 * truth[7])
        mu = curve.course(truth[None]).cases[0, periods] * factors / factors.mean()
        y = rng.negative_binomial(size, size / (size + mu)).astype(float)
        counts, plan = Counts(y, periods, x, np.ones(10)), Plan(2, 250, seed, False)
        [found] = sample(
            lambda c=counts: Epidemic(curve, c, means, sds), means, np.diag(sds / 2), plan
        )
        ranks.append((found.pooled[::10][:49] < truth).sum(axis=0))
    for own in np.transpose(ranks):
        assert stats.chisquare(np.bincount(own // 10, minlength=5)).pvalue > 0.01 / len(means)
    assert np.var(ranks) == pytest.approx(50**2 / 12, rel=0.1)


def test_draws_depend_on_the_seed_and_not_on_the_threads(monkeypatch):
    found = []
    for threads in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        found.append(fit_doctors().draws)
    pd.testing.assert_frame_equal(*found, check_exact=True)
    assert not found[0].equals(fit_doctors(seed=2).draws)


def test_short_chains_have_not_converged():
    with pytest.warns(mm.ConvergenceWarning, match="have not mixed for 'Intercept'"):
        fit = fit_doctors(draws=30)
    assert not fit.converged
    assert "have not mixed" in str(fit.summary())


def test_by_default_chains_go_on_until_they_mix(monkeypatch):
    short = fit_doctors().draws
    monkeypatch.setattr("medmodels.results.sampled._LEAST_EFFECTIVE", 8_000)
    fit = fit_doctors()
    assert fit.converged
    assert len(fit.draws) in (16_000, 8_000)
    pd.testing.assert_frame_equal(fit.draws.loc[short.index], short, rtol=1e-12)


def test_inference_is_from_the_draws():
    fit = fit_doctors("cases ~ log1p(dose)")
    draws = fit.draws
    np.testing.assert_allclose([fit.params, fit.bse], [draws.mean(), draws.std()])
    np.testing.assert_allclose(fit.conf_int(0.2), draws.quantile([0.1, 0.9]).T)
    test = fit.t_test(np.array([[1.0, 15, 0]]))
    combined = draws @ [1, 15, 0]
    np.testing.assert_allclose(test.conf_int()[0], combined.quantile([0.025, 0.975]))
    assert test.pvalue[0] == 2 * min((combined > 0).mean(), (combined <= 0).mean())
    with pytest.raises(mm.DataError, match="posteriors"):
        mm.anova(fit, fit)


def test_progress_bar(monkeypatch, capsys):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fit_doctors(progress=False)
    assert not capsys.readouterr().err
    fit_doctors()
    assert "Sampling" in capsys.readouterr().err
