"""Longitudinal data and comparisons that other packages get wrong."""

import numpy as np
import pytest
from checks import assert_close

import medmodels as mm


@pytest.fixture
def sleep():
    return mm.datasets.load("sleepstudy")


def test_m1_origin_and_units(sleep):
    formula = "Reaction ~ Days + (Days | Subject)"
    fit = mm.lmer(formula, sleep.assign(Days=sleep["Days"] + 2000))
    assert (fit.params["Days"], fit.bse["Days"]) == pytest.approx((10.4673, 1.5458), abs=5e-5)
    assert fit.llf == pytest.approx(-871.814, abs=5e-4)
    for days, reaction in [(1440, 1), (1, 1e-9), (1e-6, 1e6)]:
        other = mm.lmer(
            formula, sleep.assign(Days=sleep["Days"] * days, Reaction=sleep["Reaction"] * reaction)
        )
        assert other.pvalues["Days"] == pytest.approx(fit.pvalues["Days"], rel=1e-4)
        assert not other.singular


def test_m2_zero_variance(sleep):
    fit = mm.lmer("Yield ~ 1 + (1 | Batch)", mm.datasets.load("dyestuff2"))
    assert (fit.params.item(), fit.bse.item()) == pytest.approx((5.6656, 0.6784), abs=5e-5)
    assert fit.converged
    assert fit.cov_re.iloc[0, 0] == 0
    assert "'Intercept' is estimated as zero for Batch" in str(fit.summary())
    assert fit.variance_components(profile=True)["lower"].iloc[0] == 0
    with pytest.raises(mm.DataError, match="Each Subject has one row"):
        mm.lmer("Reaction ~ 1 | Subject", sleep, subset="Days == 0")


def test_m3_reml_fits_are_refitted(sleep):
    full = mm.lmer("Reaction ~ Days + (Days | Subject)", sleep)
    pair = full.update(". ~ . - Days"), full
    table = mm.anova(*pair)
    assert "refitted by ML" in str(table)
    assert_close(table["aic"], [fit.update(options={"reml": False}).aic for fit in pair], 1e-9)
    minutes = sleep.assign(Days=sleep["Days"] * 1440)
    assert_close(mm.anova(*(fit.update(data=minutes) for fit in pair)), table, 1e-7)
    same_fixed = mm.anova(mm.lmer("Reaction ~ Days | Subject", sleep), full)
    assert "(REML)" in str(same_fixed)
    assert same_fixed["llf"].iloc[1] == full.llf


def test_m4_other_rows(model, study):
    study["u"], study["v"] = (study["w"].mask(study.index == row) for row in (0, 1))
    with pytest.raises(mm.DataError, match="missing values in 'u', 'v'"):
        mm.anova(model("u", study), model("v + x", study))


def test_m5_uncorrelated_factor_and_nesting(sleep):
    sleep["phase"] = (sleep["Days"] // 4).map({0: "early", 1: "middle", 2: "rest"})
    cov = mm.lmer("Reaction ~ Days + (phase || Subject)", sleep).cov_re.to_numpy()
    assert np.array_equal(cov > 0, np.eye(3))
    text = str(mm.lmer("strength ~ 1 + (1 | batch/cask)", mm.datasets.load("pastes")).summary())
    assert "batch (10 groups)" in text
    assert "batch:cask (30 groups)" in text


def test_m6_predictions():
    ohio = mm.datasets.load("ohio")
    fit = mm.glmer("resp ~ age + smoke + (1 | id)", ohio, nagq=25)
    assert fit.predict(ohio).equals(fit.fittedvalues)
    assert fit.predict(effects="zero").mean() == pytest.approx(0.055, abs=0.002)
    assert fit.predict(effects="population").mean() == pytest.approx(0.152, abs=0.002)
    new = ohio[:1].assign(id=999)
    with pytest.raises(mm.DataError, match="no id '999'.*effects='zero'"):
        fit.predict(new)
    assert fit.predict(new, effects="zero").equals(fit.predict(effects="zero")[:1])


def test_g4_separation_in_a_mixed_model():
    ohio = mm.datasets.load("ohio")
    ohio["spared"] = (ohio.groupby("id")["resp"].transform("sum") == 0) & (ohio["id"] % 9 == 0)
    with pytest.warns(mm.SeparationWarning, match="spared"):
        fit = mm.glmer("resp ~ age + spared | id", ohio)
    assert fit.params.iloc[-1] == -np.inf
    assert np.isnan(fit.pvalues.iloc[-1])
    rest = mm.glmer("resp ~ age | id", ohio, subset="!spared")
    assert_close(fit.tidy().iloc[:2, 1:3], rest.tidy().iloc[:, 1:3], 1e-5)
