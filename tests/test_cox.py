"""Cox models against the dense partial likelihood, where R has no answer or a wrong one."""

import dense
import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit

import medmodels as mm

FORMULA = "Surv(start, stop, status) ~ a + b + strata(site)"


def cohort(seed, n=45, delayed=True):
    rng = np.random.default_rng(seed)
    start = rng.integers(0, 12, n) * delayed
    return pd.DataFrame(
        {
            "start": start - 1.0,
            "stop": start + rng.integers(1, 9, n),
            "status": (rng.random(n) < 0.6).astype(int),
            "a": rng.normal(size=n),
            "b": rng.integers(0, 3, n),
            "site": rng.integers(0, 2, n),
            "w": rng.uniform(0.3, 3, n),
        }
    )


def columns(data):
    return [data[name].to_numpy() for name in ("start", "stop", "status", "site")]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("delayed", [False, True])
@pytest.mark.parametrize(
    ("ties", "weights"), [("efron", None), ("efron", "w"), ("breslow", "w"), ("exact", None)]
)
def test_fit_is_the_maximum_of_the_dense_likelihood(seed, delayed, ties, weights):
    data = cohort(seed, 30 if ties == "exact" else 45, delayed)
    fit = mm.coxph(FORMULA, data, ties=ties, weights=weights)
    w = data["w"].to_numpy() if weights else np.ones(len(data))
    x, beta = data[["a", "b"]].to_numpy(), fit.params.to_numpy()

    def loglik(beta):
        return dense.cox_loglik(beta, x, *columns(data), w, ties)

    gradient, hessian = dense.derivatives(loglik, beta)
    assert fit.llf == pytest.approx(loglik(beta), rel=1e-12)
    assert np.abs(gradient).max() < 1e-8
    assert_close(fit.cov_naive, np.linalg.inv(-hessian), 1e-5)  # the error of the differences
    assert fit.concordance == pytest.approx(dense.concordance(x @ beta, *columns(data), w))


def test_dfbeta_and_concordance_error_are_derivatives_in_the_weights():
    data = cohort(5)
    fit = mm.coxph(FORMULA, data, weights="w")
    score = data[["a", "b"]].to_numpy() @ fit.params.to_numpy()
    influence = []
    for row in range(len(data)):
        up, down = (data["w"].to_numpy() * (1 + h * (data.index == row)) for h in (1e-5, -1e-5))
        change = [dense.concordance(score, *columns(data), w) for w in (up, down)]
        influence.append((change[0] - change[1]) / 2e-5)
    assert fit.concordance_se == pytest.approx(np.linalg.norm(influence), rel=1e-6)

    breslow = fit.update(options={"ties": "breslow"})
    moved = breslow.update(options={"weights": data["w"] * (1 + 1e-6 * (data.index == 3))})
    assert_close(breslow.residuals("dfbeta").iloc[3], (moved.params - breslow.params) / 1e-6, 1e-4)


def test_three_subjects_by_hand():
    # Deaths with x = 1, 0 and a censored 1: L = r / (2r + 1) / (1 + r), largest at r = 1 / sqrt(2).
    fit = mm.coxph("Surv(t, d) ~ x", {"t": [1, 2, 3], "d": [1, 1, 0], "x": [1, 0, 1]})
    r = 2**-0.5
    assert fit.params["x"] == pytest.approx(np.log(r))
    assert_close(
        fit.basehaz(centered=False)["hazard"], np.cumsum([1 / (2 * r + 1), 1 / (1 + r), 0]), 1e-9
    )


def test_rows_of_enormous_risk_that_come_and_go_leave_no_trace():
    data = cohort(1, 60)
    data["shift"] = np.where(data.index % 20 == 0, 60.0, 0.0)
    fit = mm.coxph(FORMULA, data, offset="shift")
    x = data[["a", "b", "shift"]].to_numpy()

    def loglik(beta):
        return dense.cox_loglik(np.append(beta, 1), x, *columns(data), np.ones(60), "efron")

    gradient, hessian = dense.derivatives(loglik, fit.params.to_numpy())
    assert np.abs(gradient).max() < 1e-8
    assert_close(fit.cov_params(), np.linalg.inv(-hessian), 1e-5)


def test_model_without_covariates_gives_nelson_aalen():
    lung = mm.datasets.load("lung")
    fit = mm.coxph("Surv(time, status) ~ 1", lung, ties="breslow")
    deaths = (lung["status"] == 2).groupby(lung["time"]).sum()
    at_risk = [(lung["time"] >= time).sum() for time in deaths.index]
    assert_close(fit.basehaz()["hazard"], (deaths / at_risk).cumsum(), 1e-12)
    assert fit.params.empty
    assert "165" in str(fit.summary())


def test_survival_at_times_follows_the_baseline():
    lung = mm.datasets.load("lung")
    fit = mm.coxph("Surv(time, status) ~ age + strata(sex)", lung)
    new = pd.DataFrame({"age": [50, 70, np.nan], "sex": [2, 1, 1]})
    got = fit.predict(new, "survival", times=[0, 365, 1000])
    baseline = (
        fit.basehaz(centered=False)
        .query("time <= 365")
        .groupby("strata", observed=True)["hazard"]
        .max()
    )
    want = np.exp(-baseline[["sex=2", "sex=1"]] * np.exp(fit.params["age"] * np.array([50, 70])))
    assert_close(got[365][:2], want, 1e-10)
    assert got[0][:2].tolist() == [1, 1]
    assert got[1000].isna().tolist() == [True, False, True]  # no woman was followed so long


def test_new_rows_keep_the_coding_of_the_status():
    lung = mm.datasets.load("lung")
    fit = mm.coxph("Surv(time, status) ~ age", lung, ties="breslow")
    censored = lung[lung["status"] == 1]
    assert_close(fit.predict(censored, "expected"), -fit.resid[censored.index], 1e-9)


def test_profile_limits_are_where_the_likelihood_ratio_is_critical():
    lung = mm.datasets.load("lung")
    fit = mm.coxph("Surv(time, status) ~ age + sex", lung)
    for limit in fit.conf_int(method="profile").loc["sex"]:
        fixed = mm.coxph("Surv(time, status) ~ age", lung, offset=limit * lung["sex"])
        assert 2 * (fit.llf - fixed.llf) == pytest.approx(3.841459, abs=1e-5)


def test_frequency_weights_repeat_whole_subjects():
    cgd = mm.datasets.load("cgd").assign(copies=lambda d: 1 + d["id"] % 3)
    repeated = cgd.loc[cgd.index.repeat(cgd["copies"])]
    repeated["id"] = repeated["id"] * 10 + repeated.groupby(level=0).cumcount()
    formula = "Surv(tstart, tstop, status) ~ treat + age | id"
    fit, want = mm.coxph(formula, cgd, freq_weights="copies"), mm.coxph(formula, repeated)
    assert_same_fit(fit, want)
    assert fit.concordance_se == pytest.approx(want.concordance_se)
    with pytest.raises(mm.DataError, match="whole subjects"):
        mm.coxph(formula, cgd, freq_weights="enum")


def test_covariate_constant_within_strata_is_aliased():
    lung = mm.datasets.load("lung")
    with pytest.warns(mm.AliasWarning, match="'sex' does not vary"):
        fit = mm.coxph("Surv(time, status) ~ sex + age + strata(sex)", lung)
    assert fit.bse["age"] == pytest.approx(fit.update(". ~ . - sex").bse["age"])


@pytest.mark.parametrize("options", [{"weights": "age"}, {"robust": True}])
def test_exact_ties_refuse_a_robust_variance(options):
    with pytest.raises(mm.DataError, match="exact"):
        mm.coxph("Surv(time, status) ~ sex", mm.datasets.load("lung"), ties="exact", **options)


def test_exact_ties_refuse_a_problem_too_large():
    rng = np.random.default_rng(0)
    data = {"t": rng.integers(1, 3, 200_000), "x": rng.normal(size=200_000)}
    with pytest.raises(mm.DataError, match="too long"):
        mm.coxph("Surv(t) ~ x", data, ties="exact")
