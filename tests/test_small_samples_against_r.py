"""Repeated measures against R's mmrm, and Kenward-Roger tests against it and pbkrtest."""

import numpy as np
import pytest
from checks import assert_close, cases, load

import medmodels as mm


@pytest.mark.parametrize("case", cases("mmrm"))
def test_fit_and_tests(case):
    fit = getattr(mm, case["model"])(case["formula"], load(case["data"]), **case["options"])
    want = case["want"]
    assert want["llf"] - 1e-8 < fit.llf < want["llf"] + 1e-5
    for name in want.keys() & {"params", "bse", "aic", "bic", "covariance"}:
        if want[name] is not None:
            assert_close(getattr(fit, name), want[name], 1e-4, name)
    np.testing.assert_allclose(fit.df, want["df"], rtol=1e-3)
    np.testing.assert_allclose(fit.pvalues, want["pvalues"], atol=1e-4)

    test, joint = fit.wald_test(np.eye(len(fit.params))[-3:]), want["joint"]
    assert test.statistic == pytest.approx(joint["f_stat"], rel=1e-4)
    assert test.df_denom == pytest.approx(joint["denom_df"], rel=1e-3)
    assert test.pvalue == pytest.approx(joint["p_val"], abs=1e-4)
    for kind, values in want.get("residuals", {}).items():
        np.testing.assert_allclose(fit.residuals(kind).iloc[want["rows"]], values, atol=1e-4)
