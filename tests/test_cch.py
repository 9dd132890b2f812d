"""Case-cohort fits against R and, where R has no answer or a wrong one, the papers' formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit, cases

import medmodels as mm

FORMULA = "Surv(entry, exit, status) ~ a + b"
METHODS = ["Prentice", "SelfPrentice", "LinYing", "I.Borgan", "II.Borgan"]
every_method = pytest.mark.parametrize("method", METHODS)


def simulate(seed=0, n=400):
    """A cohort with tied times and delayed entry."""
    rng = np.random.default_rng(seed)
    a, b, entry = rng.normal(size=n), rng.exponential(size=n), rng.integers(0, 8, n)
    wait, limit = rng.exponential(60 * np.exp(-0.5 * a - 0.3 * b)), rng.integers(4, 16, n)
    columns = {"entry": entry, "exit": entry + np.ceil(np.minimum(wait, limit)), "a": a, "b": b}
    return pd.DataFrame(columns).assign(
        status=(wait < limit).astype(int),
        drawn=rng.random(n) < 0.3,
        site=rng.choice(["north", "east", "west"], n),
        sex=rng.integers(0, 2, n),
        id=np.arange(n),
    )


@pytest.fixture
def cohort():
    return simulate()


def fit(data, method="Prentice", formula=FORMULA, **options):
    design = {"subcoh": "drawn", "stratum": "site" if "Borgan" in method else None}
    return mm.cch(formula, data, method=method, **design | options)


def sample_of(cohort):
    return cohort[cohort["drawn"] | (cohort["status"] == 1)]


def dense_fit(cohort, method, used=True, offset=0, baseline=0, twin="SelfPrentice"):
    """Estimates and covariance, a risk set at a time. Rows that are not `used` score zero."""
    x, entry, exit_ = cohort[["a", "b"]].to_numpy(), *cohort[["entry", "exit"]].to_numpy().T
    died, drawn = cohort["status"].to_numpy() == 1, cohort["drawn"].to_numpy()
    strata = pd.factorize(cohort["site"])[0] * ("Borgan" in method)
    baseline = np.broadcast_to(baseline, len(x))
    eligible = ~died if method in ("LinYing", "II.Borgan") else np.ones_like(died)
    pool = drawn & eligible
    fractions = np.bincount(strata, pool) / np.bincount(strata, eligible)
    weights = np.where(eligible, pool / fractions[strata], 1) * used

    def evaluate(beta, method):
        score, information, at_risk = 0, 0, np.zeros_like(x)
        for group, time in set(zip(baseline[died & used], exit_[died & used], strict=True)):
            dead = died & used & (exit_ == time) & (baseline == group)
            w = weights * (entry < time) * (exit_ >= time) * (baseline == group)
            if method == "Prentice" or not w.any():
                w = 1.0 * ((w > 0) | dead)
            for step in range(dead.sum()):
                efron = method not in ("SelfPrentice", "I.Borgan")
                share = w * np.exp(x @ beta + offset) * (1 - efron * dead * step / dead.sum())
                share /= share.sum()
                centred = x - share @ x
                score += centred[dead].mean(axis=0)
                information += (centred.T * share) @ centred
                at_risk += share[:, None] * centred
        return score, np.linalg.inv(information), at_risk

    def solve(method):
        beta = np.zeros(2)
        for _ in range(8):
            score, inverse, at_risk = evaluate(beta, method)
            beta = beta + inverse @ score
        return beta, inverse, at_risk

    _, inverse, at_risk = solve(twin if method == "Prentice" else method)
    spread = sum(
        (1 - f) * len(part) * np.cov(part.T, ddof=int("Borgan" in method))
        for h, f in enumerate(fractions)
        for part in [at_risk[pool & (strata == h)]]
    )
    return solve(method)[0], inverse + inverse @ spread @ inverse


def assert_is(result, want, rtol=1e-7):
    assert_close(result.params, want[0], rtol, "params")
    assert_close(result.cov_params(), want[1], rtol, "cov")


@pytest.mark.parametrize("case", cases("cch"))
def test_against_r(case):
    cohort, options, want = mm.datasets.load(case["data"]), case["options"], case["want"]
    whole = mm.cch(case["formula"], cohort, **options)
    sizes = case["sizes"] if options["stratum"] else case["sizes"][0]
    result = mm.cch(case["formula"], cohort.loc[whole.resid.index], cohort_size=sizes, **options)
    assert_same_fit(whole, result, 1e-12)
    assert (result.nobs, result.n_events) == (want["nobs"], want["n_events"])
    assert_is(result, (want["params"], want["cov"]), 1e-6)
    assert_close(result.basehaz(False)["hazard"].iloc[want["times"]], want["hazard"], 1e-6)
    assert_close(result.resid.iloc[want["rows"]], want["martingale"], 1e-6)


@every_method
def test_offsets_and_baseline_strata_follow_the_formulas(cohort, method):
    result = fit(cohort, method, f"{FORMULA} + strata(sex) + offset(id / 400)")
    offset, sex = cohort["id"].to_numpy() / 400, cohort["sex"].to_numpy()
    assert_is(result, dense_fit(cohort, method, offset=offset, baseline=sex))
    assert_same_fit(fit(cohort, method, f"{FORMULA} + strata(sex)", offset=offset), result)


@every_method
def test_cases_may_outlast_the_subcohort(cohort, method):
    cohort["drawn"] &= cohort["exit"] < 15
    assert cohort.query("status == 1 and exit >= 15")["exit"].nunique() > 1
    assert_is(fit(cohort, method), dense_fit(cohort, method))


def test_one_late_case_hardly_moves_the_errors():
    """In R it takes the sampling out of the variance, and the errors fall by 42% and 31%."""
    formula, cohort = "Surv(edrel, rel) ~ histol + stage", mm.datasets.load("nwtco")
    before = mm.cch(formula, cohort, subcoh="in.subcohort")
    cohort.loc[cohort.query("rel == 1 and not `in.subcohort`").index[0], "edrel"] = 7001
    assert_close(before.update(data=cohort).bse, before.bse, 1 / before.n_events)


@every_method
def test_rows_left_out_keep_their_place_in_the_design(cohort, method):
    used = (cohort["sex"] == 1).to_numpy()
    want = dense_fit(cohort, method, used)
    assert_is(fit(cohort, method, subset="sex == 1"), want)
    sizes = cohort["site"].value_counts() if "Borgan" in method else len(cohort)
    gaps = fit(sample_of(cohort.assign(a=cohort["a"].where(used))), method, cohort_size=sizes)
    assert_is(gaps, want)
    assert "include the rows that were left out" in str(gaps.summary())


@every_method
def test_a_subcohort_of_everyone_gives_the_cox_model(cohort, method):
    sizes = cohort["site"].value_counts() if "Borgan" in method else len(cohort)
    result = fit(cohort.assign(drawn=1), method, cohort_size=sizes)
    ties = "breslow" if method in ("SelfPrentice", "I.Borgan") else "efron"
    cox = mm.coxph(FORMULA, cohort, ties=ties)
    assert_close(result.params, cox.params, 1e-8)
    assert_close(result.residuals("dfbeta"), cox.residuals("dfbeta"), 1e-6)
    if method != "Prentice":  # whose variance follows Breslow's rule
        assert_close(result.bse, cox.bse, 1e-7)


@every_method
def test_order_units_and_types_change_nothing(cohort, method):
    want = fit(cohort, method)
    unsampled = ~cohort.index.isin(sample_of(cohort).index)
    blank = pd.DataFrame(np.nan, [0], cohort.columns).astype({"site": object, "drawn": object})
    for changed in [
        cohort.sample(frac=1, random_state=1).set_axis([0] * len(cohort)),
        cohort.assign(entry=cohort["entry"] * 1e-9, exit=cohort["exit"] * 1e-9),
        cohort.assign(exit=(cohort["exit"] / 7 + cohort["b"] - cohort["b"]) * 7),
        cohort.assign(a=cohort["a"] + 2000, drawn=cohort["drawn"] * 1.0),
        cohort.assign(status=cohort["status"] + 1, site=pd.Categorical(cohort["site"])),
        cohort.assign(a=cohort["a"].mask(unsampled), exit=cohort["exit"].mask(unsampled)),
        cohort.convert_dtypes(),
        cohort.to_dict("list"),
        pd.concat([cohort, blank]),
    ]:
        assert_same_fit(fit(changed, method, id="id"), want, 1e-7)
    assert_same_fit(fit(cohort, method, subcoh=cohort["drawn"].to_numpy()), want)
    assert_same_fit(fit(cohort, method, subset="drawn | status == 1"), want)
    assert_same_fit(
        fit(cohort.assign(a=cohort["a"].mask(unsampled)), method, missing="raise"), want
    )


@every_method
def test_a_drifting_offset_costs_no_accuracy(cohort, method):
    formula = f"{FORMULA} + strata(sex)"
    assert_same_fit(fit(cohort, method, formula, offset="900 * sex"), fit(cohort, method, formula))


@pytest.mark.parametrize(
    ("method", "robust"), [*((method, False) for method in METHODS), ("LinYing", True)]
)
def test_frequency_weights_repeat_rows(cohort, method, robust):
    counted = fit(cohort, method, freq_weights="id %% 3", robust=robust)
    repeated = fit(cohort.loc[cohort.index.repeat(cohort["id"] % 3)], method, robust=robust)
    assert_same_fit(counted, repeated)
    assert_close(counted.basehaz(), repeated.basehaz(), 1e-8)
    assert counted.sampling.equals(repeated.sampling)


@every_method
def test_aliased_columns_are_left_out(cohort, method):
    with pytest.warns(mm.AliasWarning, match="collinear with 'a'"):
        result = fit(cohort, method, f"{FORMULA} + I(12 * a)")
    want = fit(cohort, method)
    assert_close(result.bse, [*want.bse, np.nan], 1e-7)
    assert_close(result.basehaz(), want.basehaz(), 1e-7)


@every_method
def test_a_group_without_events_has_no_estimate(cohort, method):
    cohort["spared"] = 1 * ((cohort["status"] == 0) & (cohort["id"] % 5 == 0))
    with pytest.warns(mm.SeparationWarning, match="spared"):
        result = fit(cohort, method, f"{FORMULA} + spared")
    limit = fit(cohort, method, subset="spared == 0")
    assert_close(result.params, [*limit.params, -np.inf], 1e-6)
    _, cov = dense_fit(cohort, method, cohort["spared"].to_numpy() == 0, twin="Prentice")
    assert_close(result.bse, [*np.sqrt(cov.diagonal()), np.nan], 1e-6)
    new = {"a": [0.5], "b": [1], "spared": [0]}
    assert_close(*(each.predict(new, "survival", times=[5, 10]) for each in (result, limit)), 1e-6)
    assert not result.converged
    assert "nan" not in str(result.summary())


def test_a_group_of_cases_outside_the_subcohort(cohort):
    cohort["rare"] = 1 * ((cohort["status"] == 1) & ~cohort["drawn"] & (cohort["id"] % 9 == 0))
    cohort["exit"] += cohort["id"] / 1000  # a tied case would keep Prentice's estimate finite
    formula = f"{FORMULA} + rare"
    for method in ("SelfPrentice", "I.Borgan"):
        with pytest.raises(mm.DataError, match="no estimate: in 'rare'"):
            fit(cohort, method, formula)
    with pytest.warns(mm.SeparationWarning, match="rare"):
        assert fit(cohort, "Prentice", formula).params["rare"] == np.inf
    assert fit(cohort, "LinYing", formula).converged


def test_spellings_and_sizes(cohort):
    want, sample, sizes = fit(cohort, "II.Borgan"), sample_of(cohort), cohort["site"].value_counts()
    for given in (sizes, {**sizes, "south": 0}, sizes.sort_index().tolist()):
        assert_same_fit(fit(sample, "II.Borgan", cohort_size=given), want)
    assert want.sampling["cohort"].to_dict() == sizes.to_dict()
    for name in ("borgan2", "Borgan-II", "ii_borgan"):
        assert fit(cohort, name, stratum="site").method == "II.Borgan"
    assert fit(cohort, "lin-ying").method == "LinYing"
    assert fit(cohort, "SelfPren").method == fit(cohort, "self_prentice").method == "SelfPrentice"


@pytest.mark.parametrize(("subcoh", "size"), [("drawn & status == 0", 400), ("drawn", 4000)])
def test_an_implausible_design_is_pointed_out(cohort, subcoh, size):
    with pytest.warns(mm.ModelWarning, match="The subcohort holds"):
        fit(sample_of(cohort), subcoh=subcoh, cohort_size=size)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"subcoh": "sex + 1"}, "subcoh must be true or false"),
        ({"subcoh": "ifelse(id == 3, NA, drawn)"}, "but is not in row 3"),
        ({"subcoh": "site"}, "holds labels"),
        ({"subcoh": "id < 0"}, "no row as a member"),
        ({"subcoh": "drawn & status == 1"}, "too few subcohort members"),
        ({"subcoh": "drawn | status == 0"}, "cohort_size is needed"),
        ({"cohort_size": 399}, "cohort_size is 399, but the data hold 400"),
        ({"cohort_size": [200, 200]}, "must be a positive number"),
        ({"id": "pmin(id, 398)"}, r"id repeats \('398'\)"),
        ({"subset": "status == 0"}, "no events"),
        ({"subset": "status == 1"}, "Only cases"),
        ({"freq_weights": "b"}, "whole number"),
        ({"robust": True}, "goes with method='LinYing'"),
        ({"stratum": "site"}, "use method='II.Borgan'"),
        ({"method": "Prentise"}, "Did you mean 'Prentice'"),
        ({"method": "I.Borgan", "stratum": None}, "needs stratum="),
        ({"method": "I.Borgan", "stratum": "ifelse(id == 3, NA, sex)"}, "stratum must be known"),
        ({"method": "I.Borgan", "subcoh": "drawn & site != 'east'"}, "members in stratum 'east'"),
        ({"method": "I.Borgan", "cohort_size": 400}, "a size for each stratum"),
        ({"method": "I.Borgan", "cohort_size": [200, 9, 200]}, "subjects in stratum 'north'"),
        ({"method": "I.Borgan", "cohort_size": {"East": 200}}, "lacks stratum 'east'"),
        (
            {"method": "I.Borgan", "stratum": "sex", "cohort_size": {0: 300, 1: 300, 2: 5}},
            "no subcohort members in stratum '2'",
        ),
        ({"formula": "Surv(exit, status + sex) ~ a"}, "status"),
        ({"formula": "Surv(exit, 0 * status) ~ a"}, "no events"),
        ({"formula": "Surv(exit, entry, status) ~ a"}, "not after the start"),
        ({"formula": "exit ~ a"}, "must be Surv"),
        ({"formula": "~ a"}, "must be Surv"),
        ({"formula": f"{FORMULA} + cluster(id)"}, "cannot use cluster"),
    ],
)
def test_bad_input_is_named(cohort, options, message):
    with pytest.raises((mm.DataError, mm.FormulaError), match=message):
        fit(cohort, **options)


@every_method
def test_results(cohort, method):
    result = fit(cohort, method, id="id")
    text = str(result.summary())
    assert f"{cohort['drawn'].sum()} of a cohort of 400" in text
    assert not any(word in text for word in ("ikelihood", "Score", "Concordance", "subset"))
    assert str(pickle.loads(pickle.dumps(result)).summary()) == text
    assert result.glance()["cohort_size"].item() == 400
    assert result.resid.index.equals(sample_of(cohort).index)
    assert np.abs(result.residuals("dfbeta").sum()).max() < 1e-9
    assert_close(result.predict(cohort, reference="zero"), cohort[["a", "b"]] @ result.params, 1e-9)

    smaller = result.update(". ~ . - b")
    table = mm.anova(smaller, result)
    assert table.columns.name == "Wald"
    assert table["statistic"].iloc[1] == pytest.approx(result.tvalues["b"] ** 2)
    larger = (result.sampling["cohort"] + 9).squeeze()
    with pytest.raises(mm.DataError, match="weights"):
        mm.anova(smaller.update(options={"cohort_size": larger}), result)
    with pytest.raises(mm.DataError, match="Profile"):
        result.conf_int(method="profile")
    assert "Wald" not in str(result.update(". ~ 1").summary())


def test_the_dot_leaves_out_the_design(cohort):
    dotted = fit(cohort.drop(columns="sex"), "I.Borgan", "Surv(entry, exit, status) ~ .", id="id")
    assert_same_fit(dotted, fit(cohort, "I.Borgan"))
