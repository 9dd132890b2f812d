"""Tests between nested fits."""

import numpy as np
import pytest
from checks import assert_close
from scipy import stats

import medmodels as mm


def test_agrees_with_the_test_that_suits_the_model(model, study):
    options = {"reml": False} if model.fitter in (mm.lmer, mm.mmrm) else {}
    small, large = model("I(x / 3)", study, **options), model("arm + x", study, **options)
    table = mm.anova(large, small)
    assert table.index.tolist() == [small.formula, large.formula]
    if model.fitter in (mm.lm, mm.gee, mm.twophase):
        want = large.wald_test("arm").pvalue
    else:
        want = stats.chi2.sf(2 * (large.llf - small.llf), 2)
        assert_close(table[["aic", "bic"]], [[fit.aic, fit.bic] for fit in (small, large)], 1e-12)
    assert table["p_value"].iloc[1] == pytest.approx(want)


def test_fits_that_are_not_nested_are_refused(model, study):
    with pytest.raises(mm.DataError, match="not nested"):
        mm.anova(model("x", study), model("arm + dose", study))


def test_f_tests_use_the_largest_scale(study):
    fits = [
        mm.glm(f"dose ~ {terms}", study, family="quasipoisson") for terms in ("1", "x", "x + arm")
    ]
    table = mm.anova(*fits)
    want = -np.diff([fit.deviance for fit in fits]) / [1, 2] / fits[2].scale
    assert_close(table["statistic"][1:], want, 1e-12)
    assert table["df_denom"].tolist()[1:] == [236, 236]


def test_robust_fits_get_the_wald_test_of_what_is_added(study):
    line, steps = (
        mm.coxph(f"Surv(time, status) ~ {t} | id", study) for t in ("visit", "factor(visit)")
    )
    bends = (
        "factor(visit)[T.3] = 2 * factor(visit)[T.2], factor(visit)[T.4] = 3 * factor(visit)[T.2]"
    )
    assert mm.anova(line, steps)["statistic"].iloc[1] == pytest.approx(
        steps.wald_test(bends).statistic
    )
    with pytest.raises(mm.DataError, match="robust"):
        mm.anova(line, mm.coxph("Surv(time, status) ~ factor(visit)", study))


def test_random_effect_against_none(study):
    plain, mixed = mm.lm("y ~ x", study), mm.lmer("y ~ x | id", study)
    want = 2 * (mixed.update(options={"reml": False}).llf - plain.llf)
    assert mm.anova(plain, mixed)["statistic"].iloc[1] == pytest.approx(want)
    with pytest.raises(mm.DataError, match="lacks the random effects"):
        mm.anova(mixed, mm.lmer("y ~ x + dose | age", study))
    with pytest.raises(mm.DataError, match="different kinds"):
        mm.anova(mm.lm("ill ~ x", study), mm.glmer("ill ~ x | id", study))


def test_gamma_fits_compare_at_their_true_maxima():
    data = {
        "g": np.repeat(range(20), 50),
        "y": np.tile(np.random.default_rng(0).gamma(0.5, 2, 50), 20),
    }
    options = {"family": "gamma", "link": "log"}
    table = mm.anova(mm.glm("y ~ 1", data, **options), mm.glmer("y ~ 1 | g", data, **options))
    assert table["llf"].iloc[0] == pytest.approx(table["llf"].iloc[1], abs=1e-7)


def test_random_structures_nest_by_their_covariances(study):
    study["late"] = study["visit"] > 2
    symmetric, free = (mm.lmer(f"y ~ x + {t}", study) for t in ("(1 | id/late)", "(0 + late | id)"))
    assert mm.anova(symmetric, free)["df"].iloc[1] == 1
    with pytest.raises(mm.DataError, match="correlations"):
        mm.anova(mm.lmer("y ~ (x | id)", study), mm.lmer("y ~ x + arm + (x || id)", study))


def test_likelihoods_of_other_accuracy_or_shape_are_refused(study):
    with pytest.raises(mm.DataError, match="nagq"):
        mm.anova(mm.glmer("ill ~ 1 | id", study), mm.glmer("ill ~ x | id", study, nagq=5))
    with pytest.raises(mm.DataError, match="not nested in a Poisson"):
        mm.anova(
            mm.glm("time ~ 1", study, family="negbin"),
            mm.glm("time ~ arm", study, family="poisson"),
        )
