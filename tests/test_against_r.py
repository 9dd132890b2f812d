"""Fits against survival, stats, MASS, sandwich and geepack, each run to tight convergence."""

import numpy as np
import pytest
from checks import assert_close, cases

import medmodels as mm


def fit_case(fitter, case, **changes):
    return fitter(case["formula"], mm.datasets.load(case["data"]), **{**case["options"], **changes})


@pytest.mark.parametrize("case", cases("coxph"))
def test_coxph(case):
    fit, want = fit_case(mm.coxph, case), case["want"]
    assert fit.converged
    for name in ("params", "bse", "nobs", "n_events", "aic", "bic"):
        assert_close(getattr(fit, name), want[name], 1e-6, name)
    assert_close([fit.llnull, fit.llf], want["loglik"], 1e-9)
    assert_close(fit.tests["statistic"], want["tests"], 1e-6)
    assert_close([fit.concordance, fit.concordance_se], want["concordance"], 1e-6)

    if theirs := want.get("basehaz"):
        baseline = fit.basehaz()
        assert len(baseline) == theirs["size"]
        for name in ("time", "hazard"):
            assert_close(baseline[name].iloc[theirs["rows"]], theirs[name], 1e-6, name)

    if rows := want.get("rows"):
        new = mm.datasets.load(case["data"]).loc[fit.resid.index[rows["at"]]]
        assert_close(fit.predict(new), rows["lp"], 1e-6)
        assert_close(fit.fittedvalues.iloc[rows["at"]], rows["lp"], 1e-6)
        assert_close(fit.predict(new, interval="confidence")["se"], rows["lp_se"], 1e-6)
        for kind in rows.keys() & {"martingale", "deviance", "score", "dfbeta"}:
            assert_close(fit.residuals(kind).iloc[rows["at"]], rows[kind], 1e-6, kind)
        if "expected" in rows:
            assert_close(fit.predict(new, "expected"), rows["expected"], 1e-6)


@pytest.mark.parametrize("case", cases("glm"))
def test_lm_and_glm(case):
    if case["variance"]:
        fit = fit_case(mm.glm, case, family=mm.quasi(case["variance"]))
    else:
        fit = fit_case(mm.glm if "family" in case["options"] else mm.lm, case)
    assert fit.converged
    for name, value in case["want"].items():
        assert_close(getattr(fit, name), value, 1e-6, name)

    extra = case["extra"]
    if extra.get("f"):
        assert_close(fit.f_test.statistic, extra["f"], 1e-6)
    if extra.get("theta_se"):  # R's comes from the step before its last, which stops at 1e-4
        assert_close(fit.theta_se, extra["theta_se"], 1e-4)
    if "profile" in extra:  # R interpolates its profile by a spline
        assert_close(fit.conf_int(method="profile"), extra["profile"], 1e-5)
    if rows := extra.get("rows"):
        new = mm.datasets.load(case["data"]).loc[fit.resid.index[rows["at"]]]
        predicted = fit.predict(new, interval="confidence")
        assert_close(predicted["fit"], rows["fit"], 1e-6)
        assert_close(predicted["se"], rows["se"], 1e-6)
        assert_close(fit.fittedvalues.iloc[rows["at"]], rows["fit"], 1e-6)
        for kind in ("response", "pearson", "deviance", "working"):
            assert_close(fit.residuals(kind).iloc[rows["at"]], rows[kind], 1e-6, kind)


@pytest.mark.parametrize("case", cases("gee"))
def test_gee(case):
    fit, want = fit_case(mm.gee, case), case["want"]
    assert fit.converged
    for name in want.keys() & {"params", "bse", "scale", "alpha", "n_clusters"}:
        assert_close(getattr(fit, name), want[name], 1e-5, name)
    assert_close(np.sqrt(np.diag(fit.cov_naive)), want["naive"], 1e-5)
    if "QICu" in want:
        assert_close(fit.qic()["QICu"], want["QICu"], 1e-6)
