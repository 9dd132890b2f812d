"""Tests of terms, marginal means and pooling against car, lmerTest, mmrm, emmeans and mice."""

import warnings

import numpy as np
import pytest
from checks import assert_close, cases, load

import medmodels as mm


def of_kind(*kinds):
    return [case for case in cases("inference") if case.values[0]["kind"] in kinds]


def fitted(case, data=None, **options):
    data = load(case["data"]) if data is None else data
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", mm.AliasWarning)  # some cases have an empty cell
        return getattr(mm, case["model"])(case["formula"], data, **case["options"], **options)


def check(table, want, loose=()):
    for name, values in want.items():
        if values is None:
            continue
        values, ours = np.array(values, dtype=float), table[name].replace(np.inf, np.nan)
        if name == "p_value":
            np.testing.assert_allclose(ours, values, atol=1e-3 if name in loose else 1e-4)
        elif name in loose:
            assert (np.abs(ours - values) < 0.01 * table["std_error"]).all(), name
        else:
            assert_close(ours, values, 1e-3 if name.startswith("df") else 1e-4, name)


@pytest.mark.parametrize("case", of_kind("anova", "drop1"))
def test_terms(case):
    table = getattr(mm, case["kind"])(fitted(case), **case["call"])
    check(table.drop("<none>", errors="ignore"), case["want"])


@pytest.mark.parametrize("case", of_kind("emmeans"))
def test_means(case):
    call, want = case["call"], dict(case["want"])
    means = mm.emmeans(fitted(case), **call["means"])
    means = means.regrid() if call["regrid"] else means
    means = means.contrast(**call["contrast"]) if call["contrast"] else means
    # R's multivariate t is by simulation, to about 1e-3 in a probability.
    check(means.table, want, ("p_value", "conf_low", "conf_high") * want.pop("is_simulated"))


@pytest.mark.parametrize("case", of_kind("pool"))
def test_pooling(case):
    births, want = load("birthwt"), case["want"]
    fits = [
        fitted(case, births.assign(lwt=births["lwt"].mask(births["age"] % 10 == k, 100 + 10 * k)))
        for k in range(1, 6)
    ]
    pooled = mm.pool(fits, **case["call"])
    assert_close(pooled.params, want["estimate"], 1e-6)
    assert_close(pooled.df, want["df"], 1e-4)
    assert_close(pooled.pvalues, want["p_value"], 1e-4)
    parts = [want[name] for name in ("ubar", "b", "riv", "lambda", "fmi")]
    np.testing.assert_allclose(pooled.missing_information.T, parts, 1e-5)
    test = mm.pool(fits, df_complete=np.inf).wald_test("lwt = 0, factor(race)[T.3] = 0")
    np.testing.assert_allclose(
        [test.statistic, test.df, test.df_denom, test.pvalue], want["joint"][:4], 1e-5
    )
    means = mm.emmeans(pooled, "race").table
    assert_close(means["estimate"], want["means"]["emmean"], 1e-6)
    assert_close(means["std_error"], want["means"]["SE"], 1e-5)


@pytest.mark.parametrize("case", of_kind("sandwich"))
def test_mancl_derouen(case):
    assert_close(fitted(case, **case["call"]).bse, case["want"]["bse"], 1e-5)
