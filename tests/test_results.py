"""What every fit offers."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit
from matplotlib import pyplot
from scipy import stats

import medmodels as mm


@pytest.fixture
def fit(model, study):
    return model("x + arm", study)


def reference(fit):
    if isinstance(fit, mm.LMMResults | mm.LMECResults | mm.MMRMResults):
        return stats.t(fit.df)
    return stats.t(fit.df_resid) if isinstance(fit, mm.LMResults) else stats.norm()


def test_wald_inference(fit):
    assert_close(fit.bse**2, np.diag(fit.cov_params()), 1e-12)
    assert_close(fit.tvalues, fit.params / fit.bse, 1e-12)
    assert_close(fit.pvalues, 2 * reference(fit).sf(fit.tvalues.abs()), 1e-10)
    assert_close(fit.conf_int(0.1)[1], fit.params + reference(fit).ppf(0.95) * fit.bse, 1e-10)
    assert_close(fit.tidy(exponentiate=True)["conf_low"], np.exp(fit.conf_int()[0]), 1e-12)


def test_t_test_equals_a_change_of_reference(model, fit, study):
    other = model("x + relevel(arm, 'placebo')", study)
    test = fit.t_test("arm[T.surgery] - arm[T.placebo] = 0, x = 0.5")
    assert_close(test.table.iloc[0], other.tidy().iloc[-1, 1:], 10 * model.rtol)
    assert test.tvalue[1] == pytest.approx((fit.params["x"] - 0.5) / fit.bse["x"])
    assert test.table.index.tolist() == ["- arm[T.placebo] + arm[T.surgery] = 0", "x = 0.5"]


def test_hypotheses_go_by_name(model, study):
    fit = model("poly(x,2) + dose * age", study)
    labelled = fit.t_test(pd.Series({"age": 1, "poly(x, 2)[1]": -1}))
    assert labelled.table.equals(fit.t_test("age - poly(x,2)[1]").table)
    assert fit.wald_test("poly(x,2)").df == 2
    assert fit.wald_test("age:dose").pvalue == pytest.approx(fit.pvalues["dose:age"])


def test_wald_test(fit):
    names = ["arm[T.placebo]", "arm[T.surgery]"]
    chi2 = fit.params[names] @ np.linalg.solve(
        fit.cov_params().loc[names, names], fit.params[names]
    )
    df = fit.wald_test("arm").df_denom
    assert bool(df) == isinstance(
        fit, mm.LMResults | mm.LMMResults | mm.LMECResults | mm.MMRMResults
    )
    assert not isinstance(fit, mm.LMResults) or df == fit.df_resid
    p = stats.f.sf(chi2 / 2, 2, df) if df else stats.chi2.sf(chi2, 2)
    for hypothesis in ("arm", ", ".join(names), np.eye(len(fit.params))[-2:]):
        assert fit.wald_test(hypothesis).pvalue == pytest.approx(p)
    with pytest.raises(mm.DataError, match="coefficients are"):
        fit.wald_test("z = 0")
    with pytest.raises(mm.DataError, match="follows from the others"):
        fit.wald_test("x = 0, 2 * x = 0")


def test_update(model, study):
    fit = model("x * arm + offset(w / 9)", study, subset="age > 40")
    want = model("x + arm + dose + offset(w / 9)", study, subset="age > 40")
    assert_same_fit(fit.update(". ~ . - x:arm + dose"), want)
    assert fit.update(". ~ . - x:arm + dose").formula == want.formula
    assert fit.update(data=study[:100], options={"subset": None}).nobs == 100
    assert "x:dose" in fit.update(". ~ . * dose").params
    with pytest.raises(mm.DataError, match="weights was a vector"):
        model("x", study, **{model.weights: study["age"].to_numpy()}).update(data=study[::-1])
    with pytest.raises(mm.FormulaError, match="dose cannot be taken out"):
        fit.update(". ~ . - dose")


def test_results_cannot_be_changed(fit):
    before = str(fit.summary()), fit.resid.sum()
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.params = 0
    for view in (fit.params, fit.bse, fit.cov_params(), fit.resid, fit.fittedvalues):
        view.iloc[0] = 99
    assert (str(fit.summary()), fit.resid.sum()) == before


def test_pickle(model, study):
    fit = model("ns(x, 2) + C(arm, Sum) + cut(age, 2)", study)
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy.summary()) == str(fit.summary())
    assert copy.predict(study[:5]).equals(fit.predict(study[:5]))
    assert_same_fit(copy.update(), fit)


def test_prediction_gives_nan_for_incomplete_rows(fit, study):
    new = study[10:13].assign(x=[0, np.nan, 1], arm=["drug", "drug", None])
    options = {"effects": "zero"} if hasattr(fit, "cov_re") else {}
    for predicted in (
        fit.predict(new),
        fit.predict(new, interval="confidence", **options)["upper"],
    ):
        assert predicted.isna().to_dict() == {10: False, 11: True, 12: True}
    assert fit.predict(new[1:]).isna().all()
    assert fit.predict(new[:0]).empty


def test_offset_reaches_predictions(model, study):
    fit = model("x", study, offset="log(w)")
    assert_close(fit.predict(study), model("x + offset(log(w))", study).fittedvalues, 1e-12)
    with pytest.raises(mm.DataError, match="given as a vector"):
        model("x", study, offset=np.log(study["w"])).predict(study)


def test_summary_of_a_cox_model():
    fit = mm.coxph("Surv(time, status) ~ sex + ph.ecog", mm.datasets.load("lung"), ties="breslow")
    text = str(fit.summary())
    assert "coxph(Surv(time, status) ~ sex + ph.ecog, ties='breslow')" in text
    assert "227 used; 1 dropped for missing values in ph.ecog" in text
    printed = [float(cell) for cell in text.split("\nsex")[1].split()[:7]]
    row = fit.tidy().iloc[0]
    want = [*row.iloc[1:5], *np.exp(row[["estimate", "conf_low", "conf_high"]].astype(float))]
    assert printed == pytest.approx(want, abs=0.005)


def test_summary_keeps_the_digits_of_tiny_and_huge_coefficients(study):
    fit = mm.lm("y ~ I(x * 1e12) + I(age / 1e12) + w", study)
    for line, coef in zip(fit.summary().table[1:], fit.params, strict=True):
        assert float(line[1]) == pytest.approx(coef, rel=2e-3)


def test_plot_shows_the_intervals(fit):
    ax = fit.plot()
    table = fit.tidy(exponentiate=ax.get_xscale() == "log").query("term != 'Intercept'")
    limits = table[["conf_low", "conf_high"]]
    assert_close([segment[:, 0] for segment in ax.collections[0].get_segments()], limits, 1e-12)
    assert [label.get_text() for label in ax.get_yticklabels()] == table["term"].tolist()
    pyplot.close("all")


def test_warning_points_at_the_callers_line(study):
    with pytest.warns(mm.AliasWarning) as caught:
        mm.lm("y ~ x + I(2 * x)", study)
    assert caught[0].filename == __file__
