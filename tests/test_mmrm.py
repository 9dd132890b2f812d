"""Repeated measures: closed forms, dense likelihoods, derivatives, and data that mislead."""

import pickle
from itertools import product

import dense_small_samples as dense
import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit

import medmodels as mm
from medmodels.mixed.covariance import FORMS
from medmodels.mixed.repeated import RepeatedLikelihood


@pytest.fixture
def trial(study):
    return study[study["dose"] > 2].assign(sex=lambda d: np.where(d["id"] % 2, "f", "m"))


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("structure", FORMS)
def test_likelihood_and_its_derivatives(trial, structure, reml):
    fit = mm.mmrm(f"y ~ x + arm + {structure}(visit | sex / id)", trial, weights="w", reml=reml)
    cells = fit.covariance.loc[list(zip(trial["sex"], trial["visit"], strict=True)), trial["visit"]]
    v = cells.to_numpy() * np.equal.outer(*2 * [trial["id"].to_numpy()])
    v /= np.sqrt(np.outer(trial["w"], trial["w"]))
    x = mm.model_matrix("~ x + arm", trial).to_numpy()
    assert fit.llf == pytest.approx(dense.restricted_llf(x, trial["y"].to_numpy(), v, reml), 1e-10)

    likelihood, best = RepeatedLikelihood(fit._problem, reml), fit._fit.solution.coef

    def at(point):
        likelihood.is_observed = True
        likelihood.evaluate(point)
        return np.append(likelihood.value, likelihood.gradient)

    point = best * 1.01
    slopes = np.array([(at(point + h) - at(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(best))])
    assert_close(at(point)[1:], slopes[:, 0], 1e-3)
    assert_close(likelihood.information, -slopes[:, 1:], 1e-4)


def test_complete_data_give_the_sample_covariance(study):
    fit = mm.mmrm("y ~ factor(visit) + us(visit | id)", study)
    wide = study.pivot(index="id", columns="visit", values="y")
    assert_close(fit.covariance, wide.cov(), 1e-7)
    assert_close(fit.correlation, wide.corr(), 1e-7)
    assert_close(
        fit.covariance_parameters.loc["var(2)"], wide[2].var() * np.sqrt([1, 2 / 59]), 1e-6
    )
    assert_close(fit.df, [59] * 4, 1e-6)


def test_compound_symmetry_is_a_random_intercept(trial):
    fit, want = mm.mmrm("y ~ x + arm + cs(visit | id)", trial), mm.lmer("y ~ x + arm | id", trial)
    assert_same_fit(fit, want, 1e-5)
    assert_close(fit.df, want.df, 1e-4)
    assert_close(fit.conf_int(method="profile"), want.conf_int(method="profile"), 1e-5)
    assert_close(
        mm.compare(fit, want).criteria["AIC"], 2 * [want.update(options={"reml": False}).aic], 1e-8
    )


@pytest.mark.parametrize("structure", FORMS)
@pytest.mark.parametrize(("factor", "shift"), [(1e-8, 0), (1e8, 1e12)])
def test_units_of_the_response_and_of_time(trial, structure, factor, shift):
    fit = mm.mmrm(f"y ~ x + {structure}(visit | id)", trial, ddf="kenward-roger")
    moved = trial.assign(y=trial["y"] * factor + shift, visit=trial["visit"] * factor + shift)
    assert_close(fit.update(data=moved).tidy().iloc[1, 3:6], fit.tidy().iloc[1, 3:6], 1e-5)


def test_g2_numbers_give_lags_in_time_and_factors_one_a_visit(trial):
    trial["week"] = trial["visit"].map({1: 0, 2: 2, 3: 4, 4: 10})
    timed, stepped = (mm.mmrm(f"y ~ x + ar1({v} | id)", trial) for v in ("week", "factor(week)"))
    assert_same_fit(timed, mm.mmrm("y ~ x + sp_exp(week | id)", trial), 1e-6)
    assert_same_fit(stepped, mm.mmrm("y ~ x + ar1(visit | id)", trial))
    assert "in steps of 2" in str(timed.summary())
    with pytest.raises(mm.DataError, match="times on a grid"):
        mm.mmrm("y ~ x + ar1(sqrt(visit) | id)", trial)
    with pytest.raises(mm.DataError, match="not nested"):
        mm.anova(timed, mm.mmrm("y ~ x + toep(factor(week) | id)", trial))


@pytest.mark.parametrize("dtype", [object, "category"])
def test_named_visits_go_by_their_numbers(trial, dtype):
    trial["name"] = trial["visit"].map(lambda k: f"Week {4 * k}").astype(dtype)
    fit = mm.mmrm("y ~ x + ad(name | id)", trial)
    assert_same_fit(fit, mm.mmrm("y ~ x + ad(visit | id)", trial))
    assert list(fit.covariance) == ["Week 4", "Week 8", "Week 12", "Week 16"]


def test_text_without_an_order_is_refused_where_order_matters(trial):
    trial["name"] = trial["visit"].map({1: "start", 2: "early", 3: "late", 4: "end"})
    assert_same_fit(*(mm.mmrm(f"y ~ x + us({v} | id)", trial) for v in ("name", "visit")), 1e-6)
    with pytest.raises(mm.DataError, match="order of the visits"):
        mm.mmrm("y ~ x + ar1(name | id)", trial)
    ordered = "y ~ x + ar1(factor(name, levels = c('start', 'early', 'late', 'end')) | id)"
    assert_same_fit(mm.mmrm(ordered, trial), mm.mmrm("y ~ x + ar1(visit | id)", trial))


def test_visits_that_nobody_made_together_have_no_covariance(study):
    data = study[study["visit"] != np.where(study["id"] % 2, 1, 4)]
    fit = mm.mmrm("y ~ x + us(visit | id)", data, ddf="kenward-roger")
    assert np.argwhere(fit.covariance.isna()).tolist() == [[0, 3], [3, 0]]
    assert len(fit.covariance_parameters) == 9
    assert np.isfinite(fit.pvalues).all()


def test_one_visit_each_is_a_linear_model(study):
    data = study[study["visit"] == 1]
    for structure in FORMS:
        fit = mm.mmrm(f"y ~ x + {structure}(visit | id)", data)
        assert_close(fit.pvalues, mm.lm("y ~ x", data).pvalues, 1e-6)


def test_m2_a_spatial_correlation_of_zero_is_a_valid_fit(study):
    study["y"] -= 0.9 * study.groupby("id")["y"].transform("mean")
    fit = mm.mmrm("y ~ 1 + sp_exp(visit | id)", study)
    assert_close(fit.pvalues, mm.lm("y ~ 1", study).pvalues, 1e-6)
    assert "least value" in str(fit.summary())
    assert mm.mmrm("y ~ 1 + cs(visit | id)", study).correlation.iloc[0, 1] < -0.2


def test_m3_nested_structures_and_means(trial):
    fits = {
        k: mm.mmrm(f"y ~ x + {k}(visit | id)", trial) for k in ("cs", "ar1", "toep", "adh", "us")
    }
    table = mm.anova(fits["us"], fits["cs"], fits["toep"])
    assert table.columns.name == "Likelihood ratio (REML)"
    assert_close(table["aic"], [fits[k].aic for k in ("cs", "toep", "us")], 1e-12)
    with pytest.raises(mm.DataError, match="compound symmetry in visit is not nested"):
        mm.anova(fits["cs"], fits["adh"])
    small = fits["us"].update(". ~ . - x")
    ml = [fit.update(options={"reml": False}) for fit in (small, fits["us"])]
    assert_close(mm.anova(small, fits["us"])[["llf", "bic"]], [[f.llf, f.bic] for f in ml], 1e-9)
    assert (
        mm.anova(fits["ar1"], fits["ar1"].update(". ~ x + ar1(visit | sex / id)"))["df"].iloc[1]
        == 2
    )


def test_residuals_and_pickles(trial):
    fit = pickle.loads(
        pickle.dumps(mm.mmrm("y ~ x + ar1h(visit | id)", trial.iloc[::-1], reml=False))
    )
    assert (fit.residuals("normalized") ** 2).sum() == pytest.approx(len(trial))
    sds = np.sqrt(np.diag(fit.covariance))[trial["visit"] - 1]
    assert_close(fit.residuals("pearson").sort_index(), fit.resid.sort_index() / sds, 1e-10)


def test_many_subjects_equal_their_frequencies(study):
    many = pd.concat([study.assign(id=study["id"] + 60 * k) for k in range(9)]).query("x < 1.5")
    fit = mm.mmrm("y ~ arm * factor(visit) + x + us(visit | id)", many, ddf="kenward-roger")
    same = fit.update(data=study.query("x < 1.5").assign(n=9), options={"freq_weights": "n"})
    assert_close(same.tidy().iloc[:, 1:], fit.tidy().iloc[:, 1:], 1e-7)


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("y ~ x", mm.FormulaError, "needs one term"),
        ("y ~ x | id", mm.FormulaError, "needs one term"),
        ("y ~ us(visit | id) + cs(visit | id)", mm.FormulaError, "needs one term"),
        ("y ~ us(visit, id)", mm.FormulaError, r"Write us\(visit \| subject\)"),
        ("y ~ us(visit, x | id)", mm.FormulaError, "only sp_exp"),
        ("y ~ x * us(visit | id)", mm.FormulaError, "interaction"),
        ("y ~ sp_exp(arm | id)", mm.DataError, "needs numbers"),
        ("y ~ us(dose | id)", mm.DataError, "more than once"),
        ("y ~ us(visit | dose / id)", mm.DataError, "in more than one dose"),
        ("y ~ us(x | id)", mm.DataError, "240 distinct values"),
        ("I(y * (visit > 1)) ~ factor(visit) + us(visit | id)", mm.DataError, "exactly at visit 1"),
        (
            "I(y * (visit > 1)) ~ factor(visit) + csh(visit | id)",
            mm.DataError,
            "exactly at visit 1",
        ),
        ("age ~ x + ar1(visit | id)", mm.DataError, "has no estimate"),
        ("y ~ x + sp_exp(x | I(0 * id))", mm.DataError, "needs several"),
    ],
)
def test_refusals(study, formula, error, message):
    with pytest.raises(error, match=message):
        mm.mmrm(formula, study)


def test_too_few_subjects_for_an_unstructured_covariance(study):
    with pytest.raises(mm.DataError, match="fewest subjects, 2, are at visit"):
        mm.mmrm("y ~ factor(visit) + us(visit | id)", study.query("visit < 4 | id < 2"))


def test_the_highest_of_several_maxima(study):
    """One variance for all visits is far off here, and a correlation peaks on each side of zero."""
    study["y"] = (study["y"] - study.groupby("id")["y"].transform("mean") * 0.65) * np.tile(
        [0.1, 0.1, 3, 3], 60
    )
    fit = mm.mmrm("y ~ 1 + ad(visit | id)", study)
    likelihood, best = RepeatedLikelihood(fit._problem, True), fit._fit.solution.coef
    heights = [likelihood.climb(best * [1, *signs])[1] for signs in product([1, -1], repeat=3)]
    assert max(heights) == pytest.approx(heights[0])
    assert min(heights) < heights[0] - 0.01


@pytest.mark.parametrize("structure", ["ad", "adh"])
def test_a_group_that_lacks_a_middle_visit_has_one_step_across_it(trial, structure):
    data = trial.query("sex == 'm' | visit != 2")
    fit = mm.mmrm(f"y ~ 0 + sex + {structure}(visit | sex / id)", data, ddf="kenward-roger")
    alone = mm.mmrm(f"y ~ {structure}(visit | id)", data.query("sex == 'f'"), ddf="kenward-roger")
    assert_close(fit.tidy().iloc[0, 1:], alone.tidy().iloc[0, 1:], 1e-6)
    assert_close(fit.correlation.loc["f"].loc[[1, 3, 4], [1, 3, 4]], alone.correlation, 1e-6)
    assert np.isnan(fit.correlation.loc["f"].loc[2, [1, 3, 4]]).all()
    assert ("f", "cor(1, 2) * cor(2, 3)") in fit.covariance_parameters.index


@pytest.mark.parametrize("subject", range(6))
@pytest.mark.parametrize("structure", ["ad", "toep", "csh"])
def test_a_flat_restricted_likelihood_is_no_maximum(study, structure, subject):
    data = study.query(f"visit < 4 | id == {subject}")
    with pytest.raises(mm.DataError, match="has no estimate"):
        mm.mmrm(f"y ~ factor(visit) + {structure}(visit | id)", data)


def test_an_order_that_is_given_stands_and_a_doubtful_one_is_refused(trial):
    want = mm.mmrm("y ~ x + ar1(visit | id)", trial)
    trial["hour"] = (trial["visit"] + 21) % 24
    assert_same_fit(want.update(". ~ x + ar1(factor(hour, levels = c(22, 23, 0, 1)) | id)"), want)
    for labels in (["Baseline", "Week 2", "Week 4", "Week 12"], ["V1.1", "V1.2", "V1.9", "V1.10"]):
        named = trial.assign(visit=pd.Categorical(np.array(labels)[trial["visit"] - 1]))
        with pytest.raises(mm.DataError, match="order of the visits"):
            want.update(data=named)
    with pytest.raises(mm.DataError, match="not nested"):
        mm.anova(want, mm.mmrm("y ~ x + adh(hour | id)", trial))
    assert len(mm.anova(*(want.update(f". ~ x + {k}(visit | id)") for k in ("sp_exp", "ad")))) == 2


def test_negative_correlation_at_uneven_times():
    rng, times = np.random.default_rng(0), np.array([0, 2, 5, 7])
    y = rng.multivariate_normal(0 * times, (-0.8) ** np.abs(times[:, None] - times), 200)
    data = {"y": y.ravel(), "t": np.tile(times / 2, 200), "id": np.arange(800) // 4}
    fit = mm.mmrm("y ~ ar1(t | id)", data)
    assert fit.covariance_parameters.loc["cor", "estimate"] == pytest.approx(-0.8, abs=0.04)
