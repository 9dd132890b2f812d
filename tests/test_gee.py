"""GEE against a dense version, where geepack lacks the model or takes lags from positions."""

import dense
import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit

import medmodels as mm

STRUCTURES = ["independence", "exchangeable", "ar1", "ma1", "toeplitz", "unstructured"]
FAMILIES = {
    "gaussian": ("gaussian", "identity", np.ones_like),
    "binomial": ("binomial", "logit", lambda mu: mu * (1 - mu)),
    "negative_binomial": (mm.negative_binomial(3), "log", lambda mu: mu + mu**2 / 3),
    "inverse_gaussian": ("inverse_gaussian", "log", lambda mu: mu**3),
    "quasi": (mm.quasi("mu^2"), "log", lambda mu: mu**2),
}


def panel(family="gaussian", visits=(0, 1, 2, 5, 9), subjects=120, seed=3):
    """Shuffled rows with a quarter of the visits missed."""
    rng = np.random.default_rng(seed)
    ids, times = np.repeat(np.arange(subjects), len(visits)), np.tile(visits, subjects)
    x = rng.normal(size=len(ids))
    eta = 0.3 + 0.3 * x + rng.normal(0, 0.4, subjects)[ids]
    y = {
        "gaussian": lambda: rng.normal(eta, 0.7),
        "binomial": lambda: rng.random(len(ids)) < 1 / (1 + np.exp(-2 * eta)),
        "inverse_gaussian": lambda: rng.wald(np.exp(eta), 4),
    }.get(family, lambda: rng.poisson(2 * np.exp(eta)))()
    data = pd.DataFrame({"id": ids, "t": times, "x": x, "y": y.astype(float)})
    return data.sample(frac=0.75, random_state=seed)


def check(data, family, corstr, **options):
    name, link, variance = FAMILIES[family]
    fit = mm.gee("y ~ x | id", data, family=name, link=link, corstr=corstr, time="t", **options)
    x = np.column_stack([np.ones(len(data)), data["x"]])
    y, ids, times = (data[name].to_numpy() for name in ("y", "id", "t"))
    lost_df = 2 * options.get("df_correction", 0)
    beta, robust, naive, scale, correlation = dense.gee(
        x,
        y,
        ids,
        times,
        link,
        variance,
        corstr,
        fit.params.to_numpy() + 0.05,
        lost_df,
        options.get("scale"),
    )
    assert_close(fit.params, beta, 1e-6)
    assert_close(fit.bse, np.sqrt(np.diag(robust)), 1e-6)
    assert_close(fit.update(options={"cov_type": "naive"}).bse, np.sqrt(np.diag(naive)), 1e-6)
    assert fit.scale == pytest.approx(scale, rel=1e-6)
    visits = np.unique(times)[:6]
    want = [[correlation(s, t) if s != t else 1 for s in visits] for t in visits]
    assert_close(fit.working_correlation.iloc[:6, :6], want, 1e-5)
    return fit, x, robust


@pytest.mark.parametrize("corstr", STRUCTURES)
@pytest.mark.parametrize("family", FAMILIES)
def test_uneven_and_missed_visits(family, corstr):
    check(panel(family), family, corstr)


@pytest.mark.parametrize("corstr", STRUCTURES)
def test_sas_moments(corstr):
    check(panel(visits=(2, 4, 6, 8)), "gaussian", corstr, df_correction=True)


@pytest.mark.parametrize("corstr", ["exchangeable", "ar1"])
def test_fixed_scale(corstr):
    check(panel(), "gaussian", corstr, scale=0.9)


def test_ar1_in_continuous_time():
    data = panel()
    data["t"] += np.random.default_rng(0).uniform(0, 0.9, len(data))
    check(data, "gaussian", "ar1")


def test_ar1_can_be_negative_on_whole_lags():
    data = panel(visits=(1, 2, 3, 4))
    data["y"] *= (-1.0) ** data["t"]
    fit = check(data, "gaussian", "ar1")[0]
    assert fit.alpha < -0.1
    assert_same_fit(fit.update(data=data.assign(t=30 * data["t"])), fit)


def test_one_stray_visit_does_not_define_the_step():
    data = panel(visits=(0, 2, 4, 6)).sort_index()
    data.iloc[np.flatnonzero(data["t"].diff() == 2)[0], 1] -= 1
    with pytest.raises(mm.DataError, match="equal the shortest, 1"):
        mm.gee("y ~ x | id", data, corstr="ma1", time="t")


@pytest.mark.parametrize("corstr", ["ar1", "ma1", "toeplitz"])
@pytest.mark.parametrize("unit", [1e-4, 1 / 365.25, 7, 86_400])
def test_unit_of_time_changes_no_estimate(corstr, unit):
    data = panel()
    fit = mm.gee("y ~ x | id", data, corstr=corstr, time="t")
    other = mm.gee("y ~ x | id", data.assign(t=data["t"] * unit), corstr=corstr, time="t")
    assert_same_fit(other, fit)
    assert_close(other.working_correlation, fit.working_correlation, 1e-6)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "negative_binomial"])
def test_qic_is_pans(family):
    data = panel(family)
    fit, x, robust = check(data, family, "ar1")
    _, link, variance = FAMILIES[family]
    y, mu = data["y"].to_numpy(), fit.fittedvalues.to_numpy()
    quasi = {
        "gaussian": lambda: -((y - mu) ** 2) / 2,
        "binomial": lambda: y * np.log(mu / (1 - mu)) + np.log(1 - mu),
        "negative_binomial": lambda: y * np.log(mu / (mu + 3)) + 3 * np.log(3 / (mu + 3)),
    }[family]().sum() / 1.7
    weights = dense.INVERSE_LINKS[link][1](x @ fit.params) ** 2 / variance(mu) / 1.7
    trace = np.trace(x.T @ (weights[:, None] * x) @ robust)
    want = [2 * (trace - quasi), 2 * (2 - quasi), trace, quasi, 2, 1.7]
    assert_close(fit.qic(scale=1.7), want, 1e-6)


def test_weights_are_precision_weights():
    data = panel().assign(w=lambda d: 1 + d["t"])
    fit = mm.gee("y ~ x | id", data, weights="w", cov_type="naive", df_correction=True)
    assert_same_fit(fit, mm.lm("y ~ x", data, weights="w"))
    scaled = {"corstr": "exchangeable", "weights": "100 * w"}
    assert_same_fit(fit.update(options=scaled), fit.update(options={"corstr": "exchangeable"}))


def test_theta_comes_from_the_independent_fit():
    data = mm.datasets.load("epilepsy")
    fit = mm.gee("seizures ~ trt | id", data, family="negative_binomial", corstr="exchangeable")
    assert fit.family.theta == pytest.approx(mm.glm("seizures ~ trt", data, family="negbin").theta)


def test_indefinite_correlation_is_reported():
    sleep = mm.datasets.load("sleepstudy")
    with pytest.warns(mm.ModelWarning, match="not positive definite"):
        fit = mm.gee("Reaction ~ Days | Subject", sleep, corstr="unstructured", time="Days")
    assert fit.alpha.max() == pytest.approx(1.514883684)  # geepack's
    with pytest.raises(mm.DataError, match="not positive definite"):
        fit.update(options={"cov_type": "naive"})


@pytest.mark.parametrize(
    ("corstr", "message"),
    [
        (np.eye(3), "5 by 5"),
        (np.ones((5, 5)), "positive definite"),
        (np.triu(np.ones((5, 5))), "symmetric"),
        ("exchangable", "Did you mean 'exchangeable'"),
    ],
)
def test_bad_structure(corstr, message):
    with pytest.raises(mm.DataError, match=message):
        mm.gee("y ~ x | id", panel(), corstr=corstr, time="t")


def test_fixed_matrix_is_matched_by_its_labels():
    fit = mm.gee("y ~ x | id", panel(), corstr="unstructured", time="t")
    reversed_matrix = fit.working_correlation.iloc[::-1, ::-1]
    assert_same_fit(fit.update(options={"corstr": reversed_matrix}), fit, 1e-6)


def test_degenerate_clusters():
    data = panel()
    with pytest.raises(mm.FormulaError, match="needs the clusters"):
        mm.gee("y ~ x", data)
    with pytest.raises(mm.DataError, match="same id"):
        mm.gee("y ~ x | id", data.assign(id=1))
    with pytest.warns(mm.ModelWarning, match="No cluster has two rows"):
        fit = mm.gee("y ~ x | id", data.assign(id=data.index), corstr="exchangeable")
    assert_same_fit(fit, mm.lm("y ~ x", data, cov_type="HC0"))


def test_qic_refuses_other_rows_responses_and_families():
    data = panel("binomial").assign(z=lambda d: d["x"].where(d["t"] > 0) ** 2)
    fit = mm.gee("y ~ x | id", data)
    for other, message in [
        (fit.update(". ~ . + z"), "missing values in 'z'"),
        (fit.update("I(1 - y) ~ ."), "differ in their response"),
        (fit.update(options={"family": "binomial"}), "same variance function"),
    ]:
        with pytest.raises(mm.DataError, match=message):
            mm.qic(fit, other)
