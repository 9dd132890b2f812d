"""Tests of terms and tables of fits, for every family."""

from dataclasses import replace

import numpy as np
import pytest
from checks import assert_close

import medmodels as mm

CODINGS = [
    "arm",
    "C(arm, contr.sum)",
    "C(arm, contr.helmert)",
    "C(arm, contr.poly)",
    "C(arm, contr.SAS)",
]


@pytest.fixture
def coded(model):
    """The default two-phase estimator smooths over the design's columns, and so on their coding."""
    return (
        replace(model, options={**model.options, "method": "weighted"})
        if model.fitter is mm.twophase
        else model
    )


@pytest.mark.parametrize("type", [2, 3])
def test_the_coding_changes_no_test(coded, study, type):
    tables = [
        mm.anova(coded(f"{arm} * factor(visit) + {arm}:x + x", study), type=type) for arm in CODINGS
    ]
    for table in tables[1:]:
        assert_close(table, tables[0], 100 * coded.rtol)
    assert tables[0].columns.name.startswith(f"Type {type}")


def test_type_3_is_the_test_of_the_sum_coded_coefficients(coded, study):
    fit = coded("C(arm, contr.sum) * C(visit, contr.sum) * x", study)
    table = mm.anova(coded("arm * factor(visit) * x", study), type=3, test="wald")
    want = [fit.wald_test(term).statistic for term in mm.anova(fit, test="wald").index]
    assert_close(table["statistic"], want, 100 * coded.rtol)
    assert "arm is tested where x = 0." in str(table)


def test_drop1_equals_refits_on_the_same_rows(model, study):
    if model.fitter in (mm.gee, mm.twophase):
        with pytest.raises(mm.DataError, match="needs a likelihood"):
            mm.drop1(model("x", study), test="lr")
        return
    study.loc[3, "age"] = np.nan
    fit = model("arm * x + age", study)
    table = mm.drop1(fit, test="lr")
    assert table.index.tolist() == ["<none>", "age", "arm:x"]
    for term in ("age", "arm:x"):
        want = mm.anova(
            fit.update(f". ~ . - {term}", study.drop(3)), fit.update(data=study.drop(3))
        )
        assert table.loc[term, "p_value"] == pytest.approx(want["p_value"].iloc[1], 1e-5)
        assert_close(table.loc[[term, "<none>"], "aic"], want["aic"], 1e-7)
    assert mm.drop1(fit, "x:arm").index[-1] == "arm:x"
    with pytest.raises(mm.DataError, match="'x' cannot be dropped"):
        mm.drop1(fit, "x")


def test_d8_an_aliased_term_has_no_test_and_changes_no_other(model, study):
    with pytest.warns(mm.AliasWarning):
        fit = model("arm + age + I(12 * age)", study)
    for type in (2, 3):
        table = mm.anova(fit, type=type)
        assert_close(table[:-1], mm.anova(model("arm + age", study), type=type), 10 * model.rtol)
        assert "I(12 * age) has no test: it is aliased" in str(table)


def test_empty_cells_have_type_2_tests_alone(study):
    with pytest.warns(mm.AliasWarning):
        fit = mm.lm("y ~ arm * factor(visit)", study.query("arm != 'drug' | visit != 2"))
    assert mm.anova(fit)["df"].tolist() == [2, 3, 5]
    assert_close(mm.anova(fit, test="wald")["p_value"], mm.anova(fit)["p_value"], 1e-8)
    with pytest.raises(mm.DataError, match="empty cells"):
        mm.anova(fit, type=3)


def test_g4_separation_has_a_likelihood_ratio_but_no_wald_test(study):
    study.loc[study["arm"] == "surgery", "ill"] = 0
    with pytest.warns(mm.SeparationWarning):
        fit = mm.glm("ill ~ arm + x", study, family="binomial")
    want = 2 * (fit.llf - fit.update(". ~ x").llf)
    assert mm.anova(fit).loc["arm", "statistic"] == pytest.approx(want)
    assert mm.anova(fit, test="wald")["p_value"].isna().tolist() == [True, False]


def test_other_survival_models():
    veteran, pbc = mm.datasets.load("veteran"), mm.datasets.load("pbc")
    timed = mm.coxph("Surv(time, status) ~ celltype + karno + tt(karno, log(t))", veteran)
    want = 2 * (timed.llf - timed.update(". ~ . - celltype").llf)
    assert mm.anova(timed).loc["celltype", "statistic"] == pytest.approx(want)
    firth = mm.coxph("Surv(time, status) ~ age + karno", veteran, firth=True)
    assert_close(mm.drop1(firth)["p_value"], firth.pvalues, 1e-6)
    moves = mm.anova(mm.multistate("Surv(time, status) ~ sex * age", pbc))
    assert_close(moves[3:], mm.anova(mm.coxph("Surv(time, status == 2) ~ sex * age", pbc)), 1e-6)


def test_models_without_terms_and_bad_options(study):
    assert mm.anova(mm.lm("y ~ 1", study)).empty
    assert mm.drop1(mm.coxph("Surv(time, status) ~ 1", study)).index.tolist() == ["<none>"]
    fit = mm.lm("y ~ x", study)
    with pytest.raises(mm.DataError, match="type must be"):
        mm.anova(fit, type=1)
    with pytest.raises(mm.DataError, match="terms of one fit"):
        mm.anova(fit, fit, type=3)
    with pytest.raises(mm.DataError, match="local_trend is none"):
        mm.anova(mm.local_trend("y ~ 1", study.reset_index()[:30], time="index", order=0))


def test_compare_shows_each_fits_own_numbers(model, study):
    fits = model("x", study), model("x + arm", study)
    table = mm.compare(*fits, names=["Crude", "Adjusted"])
    assert (
        table.params["Adjusted"]
        .dropna()
        .sort_index()
        .equals(fits[1].params.sort_index().rename("Adjusted"))
    )
    if model.fitter is mm.gee:
        assert_close(table.criteria, mm.qic(*fits)[["QIC", "QICu"]], 1e-12)
    elif model.fitter is not mm.twophase:
        assert_close(table.criteria[["AIC", "BIC"]], mm.anova(*fits)[["aic", "bic"]], 1e-9)
    assert "arm{[}T.placebo{]} &  & " in table.as_latex()


def test_m4_compare_needs_common_rows_and_one_response(study):
    study.loc[0, "age"] = np.nan
    fit = mm.lm("y ~ x", study)
    for other, message in ((". ~ . + age", "missing values in 'age'"), ("exp(.) ~ .", "response")):
        with pytest.raises(mm.DataError, match=f"{message}.*criteria=False"):
            mm.compare(fit, fit.update(other))
        assert mm.compare(fit, fit.update(other), criteria=False).criteria.empty


def test_compare_across_families(study):
    cox, weibull = (f("Surv(time, status) ~ x", study) for f in (mm.coxph, mm.survreg))
    assert "not of the same thing" in str(mm.compare(cox, weibull))
    laws = [weibull.update(options={"dist": dist}) for dist in ("weibull", "lognormal", "gaussian")]
    assert_close(mm.compare(*laws).criteria["AIC"], [fit.aic for fit in laws], 1e-12)
    weighted = cox.update(options={"weights": "w"})
    assert mm.compare(weighted).criteria.empty
    mixed = mm.compare(mm.lm("y ~ x", study), mm.gee("y ~ x | id", study)).criteria
    assert mixed[["AIC", "QIC"]].isna().to_numpy().tolist() == [[False, True], [True, False]]
    low, high = np.exp(cox.conf_int().loc["x"])
    assert f"({low:.4f} to {high:.4f})" in str(mm.compare(cox, exponentiate=True, show="ci"))


def test_d12_labels_stay_text(study):
    study["arm"] = study["arm"].replace("surgery", "z<b>50%_x</b>")
    study["<i>"] = study["x"]
    fit = mm.lm("y ~ arm * `<i>`", study)
    tables = mm.compare(fit, names=["<i>"]), mm.emmeans(fit, "arm").pairs().summary()
    for page in (*(table.as_html() for table in tables), mm.anova(fit, type=3)._repr_html_()):
        assert "<b>" not in page
        assert "<i>" not in page
    assert all(r"50\%\_x" in table.as_latex() for table in tables)


@pytest.mark.filterwarnings("ignore::medmodels.AliasWarning")
@pytest.mark.parametrize(
    "terms", ["0 + {a} * {b}", "{a} + {b} + {a}:x + {b}:x", "{a} + {a}:{b} + {b}:srs"]
)
def test_terms_that_take_in_a_missing_margin(study, terms):
    plain, turned, summed = (
        mm.lm("y ~ " + terms.format(a=a, b=b), study)
        for a, b in [
            ("arm", "factor(visit)"),
            ("relevel(arm, 'surgery')", "C(visit, contr.SAS)"),
            ("C(arm, contr.sum)", "C(visit, contr.sum)"),
        ]
    )
    for type in (2, 3):
        assert_close(mm.anova(plain, type=type), mm.anova(turned, type=type), 1e-8)
    for term, row in mm.drop1(plain)[1:].iterrows():
        assert row["aic"] == pytest.approx(plain.update(f". ~ . - {term}").aic)
    if "srs" not in terms:
        want = [summed.wald_test(term).statistic for term in mm.anova(summed).index]
        assert_close(mm.anova(plain, type=3)["statistic"], want, 1e-8)


@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e5)])
def test_units_change_no_type_2_test(study, factor, shift):
    fit = mm.gee("y ~ arm * srs * age | id", study)
    moved = fit.update(data=study.assign(age=study["age"] * factor + shift))
    assert_close(mm.anova(moved), mm.anova(fit), 1e-5)


def test_compare_takes_ratios_in_the_responses_own_base(study):
    fits = [mm.lm(f"{log}(time) ~ x:age", study) for log in ("log", "log10")]
    fits[1] = fits[1].update(". ~ age:x")
    _, row, _ = mm.compare(*fits, exponentiate=True, criteria=False).table
    assert row[1][:6] == row[2][:6] == f"{np.exp(fits[0].params.iloc[1]):.6f}"[:6]
