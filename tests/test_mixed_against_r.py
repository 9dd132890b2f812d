"""Mixed models against lme4 with lmerTest, and against glmmTMB where lme4 approximates further."""

import json

import numpy as np
import pytest
from checks import FOLDER, assert_close, cases, load
from random_designs import design

import medmodels as mm


def check(fit, want, rtol):
    assert fit.converged
    assert want["llf"] - 1e-6 < fit.llf < want["llf"] + 1e-4
    for name in want.keys() & {"params", "bse", "nobs", "aic", "bic", "scale", "theta"}:
        assert_close(getattr(fit, name), want[name], rtol, name)
    largest = max(np.abs(component["cov"]).max() for component in want["components"])
    for component in want["components"]:
        cov = fit.cov_re.loc[component["group"], component["group"]]
        np.testing.assert_allclose(
            cov, component["cov"], rtol=10 * rtol, atol=rtol * largest + 1e-12
        )
    assert_close(fit.fittedvalues.iloc[want["rows"]["at"]], want["rows"]["fitted"], rtol)

    ranef = want["ranef"]
    effects = fit.random_effects[ranef["group"]]
    places = effects.index.astype(str).get_indexer(ranef["levels"])
    np.testing.assert_allclose(
        effects.iloc[places], ranef["effects"], atol=rtol * largest**0.5 + 1e-9
    )
    if ranef.get("sd"):
        covs = fit.random_effects_cov[ranef["group"]][places]
        assert_close(np.sqrt(covs.diagonal(axis1=1, axis2=2)), ranef["sd"], rtol)

    if profile := want.get("profile"):  # lme4 interpolates its profiles, to about three digits
        ours = fit.variance_components(profile=True)[["lower", "upper"]].to_numpy()
        theirs = np.array(profile["limits"], dtype=float)
        assert_close(np.sort(ours, axis=0), np.sort(theirs[: len(ours)], axis=0), 1e-3)
        assert_close(fit.conf_int(method="profile"), theirs[len(ours) :], 1e-3)


@pytest.mark.parametrize("case", cases("lmer"))
def test_lmer(case):
    fit = mm.lmer(case["formula"], load(case["data"]), **case["options"])
    check(fit, case["want"], 1e-4)
    assert_close(fit.df, case["want"]["df"], 1e-3)
    assert fit.pvalues.tolist() == pytest.approx(case["want"]["pvalues"], abs=1e-4)


@pytest.mark.parametrize("case", cases("glmer"))
def test_glmer(case):
    check(mm.glmer(case["formula"], load(case["data"]), **case["options"]), case["want"], 1e-3)


@pytest.mark.parametrize("seed", [*range(0, 500, 20), 8, 43, 235, 371, 386, 495])
def test_random_design_has_no_worse_optimum_than_lme4s(seed):
    data, formula, options = design(seed)
    fit = (mm.glmer if "family" in options else mm.lmer)(formula, data, **options)
    theirs = json.loads((FOLDER / "random_designs.json").read_text())["llf"][seed]
    assert fit.converged
    assert theirs is None or fit.llf > theirs - 1e-6
