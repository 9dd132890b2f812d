"""Kenward-Roger tests and the corrected sandwiches, against dense versions and exact results."""

from itertools import product

import dense_small_samples as dense
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from checks import assert_close, assert_same_fit

import medmodels as mm
from medmodels.marginal import leverage
from medmodels.mixed import information

CORRECTIONS = ["mancl-derouen", "kauermann-carroll", "fay-graubard"]


@pytest.fixture
def few(study):
    return study[(study["id"] < 16) & (study["dose"] > 1)].assign(ward=lambda d: d["id"] // 4)


@pytest.mark.parametrize("batch", [1, 10**6])
@pytest.mark.parametrize(
    "terms",
    ["(x | id)", "(x || id) + (1 | ward)", "(1 | id) + (x | ward)", "(1 | id) + (x | visit)"],
)
def test_lmer_with_weights_equals_the_dense_formulas(few, terms, batch, monkeypatch):
    monkeypatch.setattr(information, "_BATCH", batch)
    fit = mm.lmer(f"y ~ x + arm + {terms}", few, weights="w", ddf="kenward-roger")
    derivatives, z = [np.diag(1 / few["w"])], {"Intercept": np.ones(len(few)), "x": few["x"]}
    v = fit.scale * derivatives[0]
    for (group, a), (other, b) in product(fit.cov_re.index, repeat=2):
        if group == other and a <= b and (a == b or f"|| {group}" not in terms):
            together = np.equal.outer(*2 * [few[group].to_numpy()])
            derivatives.append(together * (np.outer(z[a], z[b]) + (a != b) * np.outer(z[b], z[a])))
            v = v + fit.cov_re.loc[(group, a), (group, b)] * derivatives[-1]
    cov, df = dense.kenward_roger(mm.model_matrix("~ x + arm", few).to_numpy(), v, derivatives)
    assert_close(fit.cov_params(), cov, 1e-6)
    assert_close(fit.df, df, 1e-6)


@pytest.mark.parametrize("n", [4, 6, 12])
def test_split_plot_gets_the_exact_f(study, n):
    data = study[study["id"] < n + 1].assign(arm=lambda d: d["id"] % 3)
    data["y"] += 3 * np.sin(5 * data["id"])
    fit = mm.lmer("y ~ factor(arm) + factor(visit) | id", data, ddf="kenward-roger")
    want = mm.lm("y ~ factor(arm)", data.groupby("id")[["y", "arm"]].mean()).f_test
    test = fit.wald_test("factor(arm)")
    assert (test.statistic, test.df_denom) == pytest.approx((want.statistic, want.df_denom), 1e-5)


def test_complete_unstructured_gets_hotellings_test(study):
    data = study[study["id"] < 9]
    steps = np.diff(data["y"].to_numpy().reshape(9, 4))
    squared = 9 * steps.mean(axis=0) @ np.linalg.solve(np.cov(steps.T), steps.mean(axis=0))
    fit = mm.mmrm("y ~ factor(visit) + us(visit | id)", data, ddf="kenward-roger")
    test = fit.wald_test("factor(visit)")
    assert (test.statistic, test.df_denom) == pytest.approx((squared * 6 / (3 * 8), 6))


def test_units_do_not_move_the_adjustment(few):
    fit = mm.lmer("y ~ visit + arm + (visit | id)", few, ddf="kenward-roger")
    other = fit.update(data=few.assign(visit=few["visit"] * 60 + 2000, y=few["y"] / 1e6))
    assert_close(other.pvalues[1:], fit.pvalues[1:], 1e-5)


def test_kenward_roger_refuses_ml_and_huge_designs(few, monkeypatch):
    for fitter, term in ((mm.lmer, "(1 | id)"), (mm.mmrm, "cs(visit | id)")):
        with pytest.raises(mm.DataError, match="derived for REML"):
            fitter(f"y ~ x + {term}", few, reml=False, ddf="kenward-roger")
    monkeypatch.setattr(information, "_MAX_WORK", 10)
    with pytest.raises(mm.DataError, match="for small samples"):
        mm.lmer("y ~ x | id", few, ddf="kenward-roger")


@pytest.mark.parametrize("corstr", ["independence", "exchangeable", "ar1", "toeplitz"])
@pytest.mark.parametrize("method", CORRECTIONS)
def test_sandwich_equals_the_papers_formula(few, method, corstr, monkeypatch):
    monkeypatch.setattr(leverage, "_BATCH", 100)
    options = {"family": "poisson", "corstr": corstr, "time": "visit", "weights": "w"}
    fit = mm.gee("dose ~ x + age | id", few, cov_type=method, **options)
    x, mu, clusters = mm.model_matrix("~ x + age", few), fit.fittedvalues, []
    for _, rows in few.groupby("id"):
        m, visits = mu[rows.index].to_numpy(), rows["visit"]
        sds = np.sqrt(m / rows["w"].to_numpy())
        v = fit.working_correlation.loc[visits, visits].to_numpy() * np.outer(sds, sds)
        clusters.append((x.loc[rows.index].to_numpy() * m[:, None], v, rows["dose"].to_numpy() - m))
    assert_close(fit.cov_params(), dense.corrected_sandwich(method, clusters), 1e-6)
    assert fit.wald_test("x, age").df_denom == 16 - 3
    assert fit.qic().equals(mm.gee(fit.formula, few, **options).qic())


def test_mancl_derouen_equals_statsmodels(study):
    options = {"family": sm.families.Binomial(), "cov_struct": sm.cov_struct.Exchangeable()}
    theirs = sm.GEE.from_formula("ill ~ x + arm", "id", study, **options)
    fit = mm.gee(
        "ill ~ x + arm | id", study, family="binomial", corstr="exchangeable", df_correction=True,
        cov_type="mancl-derouen",
    )  # fmt: skip
    want = theirs.fit(cov_type="bias_reduced", ctol=1e-10).bse
    assert_close(fit.bse, want[fit.bse.index], 1e-6)


@pytest.mark.parametrize(
    ("method", "kind"), [("mancl-derouen", "HC3"), ("kauermann-carroll", "HC2")]
)
def test_clusters_of_one_row_give_the_hc_errors(study, method, kind):
    data = pd.concat(
        5 * [study], ignore_index=True
    ).reset_index()  # both large and slight leverages
    data.loc[0, "x"] = 30
    assert_same_fit(
        mm.gee("y ~ x | index", data, cov_type=method), mm.lm("y ~ x", data, cov_type=kind)
    )


@pytest.mark.parametrize("method", CORRECTIONS)
def test_frequency_weights_repeat_clusters(few, method):
    repeated = pd.concat([few, few[few["id"] < 5].assign(id=lambda d: d["id"] + 100)])
    fit = mm.gee("y ~ x + arm | id", few, cov_type=method, freq_weights="1 + (id < 5)")
    assert_close(fit.pvalues, mm.gee(fit.formula, repeated, cov_type=method).pvalues, 1e-8)


def test_sandwich_refusals(few):
    with pytest.raises(mm.DataError, match="id 3 alone determines"):
        mm.gee("y ~ x + I(id == 3) | id", few, cov_type="mancl-derouen")
    with pytest.raises(mm.DataError, match="more clusters than coefficients"):
        mm.gee("y ~ x + age + dose | ward", few, cov_type="fay-graubard")


@pytest.mark.parametrize("method", CORRECTIONS)
def test_separation_leaves_the_other_errors(study, method):
    study.loc[study["arm"] == "surgery", "ill"] = 0
    with pytest.warns(mm.SeparationWarning):
        fit = mm.gee("ill ~ arm + x | id", study, family="binomial", cov_type=method)
    want = fit.update(data=study[study["arm"] != "surgery"])
    assert_close(fit.bse.dropna(), want.bse, 1e-6)
    assert_close(fit.pvalues.dropna(), want.pvalues, 1e-6)


@pytest.mark.parametrize("method", CORRECTIONS)
@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_units_do_not_move_the_corrections(few, method, factor):
    fit = mm.gee("y ~ x + age | id", few, cov_type=method)
    assert_close(fit.update(data=few.assign(age=few["age"] * factor)).pvalues, fit.pvalues, 1e-8)
