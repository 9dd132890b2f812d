"""Rubin's rules for every family."""

import numpy as np
import pytest
from checks import assert_close

import medmodels as mm


def imputed(study, m=4):
    rng = np.random.default_rng(0)
    return [
        study.assign(x=study["x"].mask(study["dose"] < 3, rng.normal(size=240))) for _ in range(m)
    ]


def test_rubins_rules_for_coefficients_and_for_means(model, study):
    fits = [model("arm + x", data) for data in imputed(study)]
    pooled = mm.pool(fits)
    estimates, variances = (np.array([getattr(f, k) for f in fits]) for k in ("params", "bse"))
    between = 1.25 * estimates.var(axis=0, ddof=1)
    total = (variances**2).mean(axis=0) + between
    share = between / total
    complete = np.mean([getattr(f, "df", f.wald_test("x").df_denom or 1e12) for f in fits], axis=0)
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    assert_close(pooled.params, estimates.mean(axis=0), 1e-9)
    assert_close(pooled.bse, np.sqrt(total), 1e-9)
    assert_close(1 / pooled.df, share**2 / 3 + 1 / observed, 1e-6)
    assert mm.anova(pooled).loc["x", "p_value"] == pytest.approx(pooled.pvalues["x"])
    against = mm.emmeans(pooled, "arm").contrast("trt.vs.ctrl", adjust="none").table
    assert_close(against["p_value"], pooled.pvalues.filter(like="arm"), 1e-8)
    assert "Rubin's rules" in str(pooled.summary())
    assert "arm[T.placebo]" in str(mm.compare(fits[0], pooled))


def test_one_frame_that_is_filled_in_again_and_again(study):
    sets, fits = imputed(study), []
    for data in sets:
        study["x"] = data["x"]
        fits.append(mm.lm("y ~ arm * x", study))
    want = mm.pool(mm.lm("y ~ arm * x", data) for data in sets)
    assert mm.emmeans(mm.pool(fits), "arm").table.equals(mm.emmeans(want, "arm").table)


@pytest.mark.parametrize("term", ["ns(x, 3)", "poly(x, 2)", "scale(x)", "I(x - mean(x))"])
def test_terms_that_learn_from_imputed_columns_are_refused(study, term):
    with pytest.raises(mm.DataError, match="learns from the data"):
        mm.pool([mm.lm(f"y ~ {term}", data) for data in imputed(study)])
    assert mm.pool(
        [mm.lm(f"x ~ {term.replace('x', 'age')}", data) for data in imputed(study)]
    ).converged


def test_refusals(study):
    first, second = (mm.lm("y ~ arm + x", data) for data in imputed(study, 2))
    for fits, message in [
        ([first], "two or more"),
        ([first, second.update(". ~ . - x")], "of one model"),
        ([first, second.update(data=study.query("arm != 'surgery'"))], r"arm\[T.surgery\]"),
        ([mm.pool([first, second]), first], "pooled already"),
    ]:
        with pytest.raises(mm.DataError, match=message):
            mm.pool(fits)
    with pytest.warns(mm.ModelWarning, match="All the fits are the same"):
        mm.pool([first, first])
    with pytest.raises(mm.DataError, match="no rows of its own"):
        mm.pool([first, second]).predict()
