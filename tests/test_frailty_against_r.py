"""Mixed Cox models, splines and kernel hazards against coxme, survival and muhaz."""

import numpy as np
import pytest
from checks import assert_close, cases, load

import medmodels as mm


def of_kind(kind):
    return [case for case in cases("smooth") if case.values[0]["kind"] == kind]


@pytest.mark.parametrize("case", cases("coxme"))
def test_laplace_equals_coxme(case):
    fit, want = mm.coxme(case["formula"], load(case["data"]), **case["options"]), case["want"]
    # Where a few large groups stand among many small ones, R's determinant is a little rougher.
    tolerance = 1e-3 if case["data"] == "cgd" and "id" in fit.n_groups else 1e-4
    assert fit.llf == pytest.approx(want["llf"], abs=tolerance)
    assert_close(np.sort(np.diag(fit.cov_re)), want["variances"], 10 * tolerance)
    assert_close([*fit.params, *fit.bse], want["params"] + want["bse"], tolerance)
    if len(fit.cov_re) == 1:
        assert_close(
            np.sort(next(iter(fit.random_effects.values())), axis=0)[:5],
            want["effects"],
            10 * tolerance,
        )


@pytest.mark.parametrize("case", of_kind("gamma"))
def test_gamma_equals_survival(case):
    fit = mm.coxme(case["formula"], load(case["data"]), distribution="gamma", **case["options"])
    want = case["want"]
    assert fit.llf == pytest.approx(want["llf"], abs=1e-7)
    assert_close(fit.cov_re, want["variance"], 1e-5)
    assert_close(fit.params, want["params"], 1e-5)
    assert_close(next(iter(fit.random_effects.values()))[:5], want["effects"], 1e-4)


@pytest.mark.parametrize("case", of_kind("spline"))
def test_splines_equal_survival(case):
    data, want = load(case["data"]), case["want"]
    fit = mm.coxph(case["formula"], data, **case["options"])
    if "df = 0" in case["formula"]:  # R's search for the least AIC stops early
        assert want["aic"] - 0.1 < fit.aic < want["aic"] + 0.02
        return
    linear = ~fit.params.index.str.startswith("pspline")
    assert fit.llf == pytest.approx(want["llf"], abs=1e-5)
    assert_close(fit.smoothing["df"], want["df"], 1e-5)
    assert_close(fit.params[linear], want["params"], 1e-5)
    assert_close(fit.bse[linear], want["bse"], 1e-5)
    assert fit.aic == pytest.approx(want["aic"], abs=1e-4)
    variable = fit.curve().index.name
    curve = fit.curve(at=data.loc[fit.resid.index[want["rows"]], variable].to_numpy())
    assert_close(np.diff(curve["fit"]), np.diff(want["curve"]), 1e-4)
    if "strata" not in case["formula"]:  # there R's residuals do not sum to zero
        assert_close(fit.resid.iloc[want["rows"]], want["resid"], 1e-4)
        assert_close(curve["se"], want["se"], 1e-4)


@pytest.mark.parametrize("case", of_kind("kernel"))
def test_kernels_equal_muhaz(case):
    smooth, want = mm.hazard(case["formula"], load(case["data"]), **case["options"]), case["want"]
    found = smooth.at(want["times"])
    if isinstance(case["options"]["bandwidth"], str):  # the rules differ in their details
        assert (abs(found["hazard"] - want["hazard"]) / found["se"]).median() < 1
    else:
        assert_close(found["hazard"], want["hazard"], 1e-7)
