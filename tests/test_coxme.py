"""Mixed Cox models against dense likelihoods, and their properties."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit
from scipy import integrate, stats
from scipy.special import logsumexp, roots_hermitenorm

import medmodels as mm

FORMULA = "Surv(time, status) ~ x | id"
KINDS = [{}, {"method": "ml"}, {"distribution": "gamma"}]


def clustered(rng, effects, **columns):
    x = rng.normal(size=len(effects))
    times, ends = rng.exponential(np.exp(-0.5 * x - effects)), rng.uniform(0, 4, len(x))
    return pd.DataFrame(
        {"time": np.minimum(times, ends), "status": times < ends, "x": x, **columns}
    )


def twins(rng, n, variances=(1.0, 0.5, 0.2)):
    is_mz, (g, c, e) = np.arange(n) % 2 == 0, np.sqrt(variances)
    shared, own = rng.normal(size=(n, 1)), rng.normal(size=(n, 2))
    genes = np.where(is_mz[:, None], shared, (shared + own) / 2**0.5)
    effects = g * genes + c * rng.normal(size=(n, 1)) + e * rng.normal(size=(n, 2))
    return clustered(rng, effects.ravel(), id=np.repeat(range(n), 2), mz=is_mz.repeat(2))


def dense_likelihood(data, clusters, roots, points=15):
    """In (beta, theta, log jumps). `roots(theta, rows)` loads standard normal effects."""
    times, dead = np.unique(data["time"][data["status"]]), data["status"].to_numpy()
    at_risk, x = data["time"].to_numpy()[:, None] >= times, data["x"].to_numpy()
    members = [np.flatnonzero(clusters == k) for k in np.unique(clusters)]
    nodes, weights = roots_hermitenorm(points)

    def llf(beta, theta, logs):
        exposures = at_risk @ np.exp(logs) * np.exp(beta * x)
        total = beta * x[dead].sum() + logs[times.searchsorted(data["time"][dead])].sum()
        for rows in members:
            root = roots(theta, rows)
            picks = np.indices([points] * root.shape[1]).reshape(root.shape[1], -1)
            effects = root @ nodes[picks]
            terms = dead[rows] @ effects - exposures[rows] @ np.exp(effects)
            total += logsumexp(terms + np.log(weights / weights.sum())[picks].sum(axis=0))
        return total + dead.sum()

    return llf, times


def log_jumps(fit, times):
    base = fit.basehaz(centered=False).set_index("time")["hazard"]
    return np.log(np.diff(base[times], prepend=0))


def test_the_sheet_of_xu_and_donohue():
    kidney, formula = mm.datasets.load("kidney"), "Surv(time, status) ~ age + sex | id"
    wants = [0.0054635, -1.556393, 0.397313, -182.05336], [0.0042176, -1.306136, 0.37089, -182.8532]
    for options, want in zip(({"distribution": "gamma"}, {"method": "ml"}), wants, strict=True):
        fit = mm.coxme(formula, kidney, ties="breslow", **options)
        assert [*fit.params, fit.cov_re.iloc[0, 0], fit.llf] == pytest.approx(
            want, rel=1e-6, abs=5e-7
        )


def test_errors_allow_for_the_missing_information():
    rng, ids = np.random.default_rng(3), np.repeat(range(8), 3)
    data = clustered(rng, 1.2 * rng.normal(size=8)[ids], id=ids)
    fit = mm.coxme(FORMULA, data, method="ml")
    llf, times = dense_likelihood(data, ids, lambda theta, rows: np.full((3, 1), theta), 60)
    best = np.r_[fit.params, fit.variance_components()["estimate"], log_jumps(fit, times)]
    steps = 1e-3 * np.eye(len(best))

    def f(point):
        return llf(point[0], point[1], point[2:])

    assert f(best) == pytest.approx(fit.llf, abs=1e-5)
    assert max(abs(f(best + s) - f(best - s)) for s in steps) < 1e-7
    bends = np.zeros_like(steps)
    for j, k in itertools.combinations_with_replacement(range(len(best)), 2):
        both = f(best + steps[j] + steps[k]) + f(best - steps[j] - steps[k]) - 2 * f(best)
        bends[j, k] = bends[k, j] = -both / 1e-6
    own = bends.diagonal() / 4
    errors = np.sqrt(np.linalg.inv((bends - own - own[:, None]) / 2).diagonal()[:2])
    assert [fit.bse["x"], fit.variance_components()["std_error"].item()] == pytest.approx(
        errors, rel=1e-3
    )


@pytest.mark.parametrize("kind", ["slopes", "nested", "crossed", "twins"])
def test_ml_is_the_maximum_of_a_dense_likelihood(kind):
    rng, rows = np.random.default_rng(4), np.arange(72)
    columns = {"id": rows // 6, "half": rows // 3 % 2, "a": rows % 2, "b": rows // 2 % 2}
    effects = 0.8 * rng.normal(size=12)[rows // 6] + 0.8 * rng.normal(size=24)[rows // 3]
    data = clustered(rng, effects + 1.5 * (columns["a"] - columns["b"]), **columns)
    clusters, options, points, tolerance = data["id"].to_numpy(), {"nagq": 15}, 25, 1e-3
    half, a, b = (np.eye(2)[data[name]] for name in ("half", "a", "b"))
    if kind == "twins":
        data, terms, options = twins(rng, 40), "| id", {"zygosity": "mz", "nagq": 15}
        clusters = data["id"].to_numpy()

        def roots(theta, rows):
            shared = theta[0] ** 2 * (1 if data["mz"][rows[0]] else 0.5) + theta[1] ** 2
            return np.linalg.cholesky(np.where(np.eye(2), theta @ theta + 1e-12, shared))
    elif kind == "slopes":
        terms = "+ (1 + half || id)"

        def roots(theta, rows):
            return np.column_stack([np.ones(6), data["half"][rows]]) * theta
    elif kind == "nested":
        terms = "+ (1 | id / half)"

        def roots(theta, rows):
            return half[rows] @ np.linalg.cholesky(
                theta[0] ** 2 + (theta[1] ** 2 + 1e-12) * np.eye(2)
            )
    else:  # by Monte Carlo, in four dimensions
        terms, options, clusters, points, tolerance = (
            "+ (1 | a) + (1 | b)",
            {},
            0 * clusters,
            19,
            0.02,
        )

        def roots(theta, rows):
            return np.hstack([theta[0] * a, theta[1] * b])

    fit = mm.coxme(f"Surv(time, status) ~ x {terms}", data, method="ml", **options)
    llf, times = dense_likelihood(data, clusters, roots, points)
    best, logs = np.r_[fit.params, np.diag(fit.cov_re) ** 0.5], log_jumps(fit, times)
    assert best[1:].max() > 0.3
    value = llf(best[0], best[1:], logs)
    assert value == pytest.approx(fit.llf, abs=tolerance)
    for point in best + 0.1 * np.vstack([np.eye(len(best)), -np.eye(len(best))]):
        assert llf(point[0], point[1:], logs) < value + 1e-9


@pytest.mark.parametrize(
    ("terms", "n"), [("(1 + z | id)", 12), ("(1 | id)", 60), ("(1 + z | id)", 60)]
)
def test_laplace_equals_its_dense_formula(terms, n):
    """With 60 groups the determinant keeps only their own blocks, but the errors are exact."""
    rng, ids = np.random.default_rng(5), np.repeat(range(n), 240 // n)
    z = rng.normal(size=240)
    data = clustered(rng, rng.normal(size=n)[ids] + 0.7 * z * rng.normal(size=n)[ids], id=ids, z=z)
    data = data.assign(
        time=np.ceil(8 * data["time"]), start=-rng.integers(1, 3, 240) * rng.choice([1, -0.4], 240)
    )
    fit = mm.coxme(f"Surv(start, time, status) ~ x + {terms}", data)
    effects, cov = fit.random_effects["id"].to_numpy(), fit.cov_re.to_numpy()
    own = (
        np.eye(n)[ids][:, :, None] * np.column_stack([z * 0 + 1, z])[:, None, : len(cov)]
    ).reshape(240, -1)
    design, coef = np.column_stack([data["x"], own]), np.r_[fit.params, effects.ravel()]
    value, score, information = 0, 0, 0
    for t in np.unique(data["time"][data["status"]]):
        dead = ((data["time"] == t) & data["status"]).to_numpy()
        risks = ((data["start"] < t) & (data["time"] >= t)).to_numpy() * np.exp(design @ coef)
        value, score = value + (design @ coef)[dead].sum(), score + design[dead].sum(axis=0)
        for k in range(dead.sum()):
            shares = risks * (1 - dead * k / dead.sum())
            value, shares = value - np.log(shares.sum()), shares / shares.sum()
            score = score - shares @ design
            information = (
                information + design.T * shares @ design - np.outer(*2 * [shares @ design])
            )
    precision = np.pad(np.kron(np.eye(n), np.linalg.inv(cov)), (1, 0))
    np.testing.assert_allclose(score, precision @ coef, atol=1e-6)
    assert fit.bse["x"] == pytest.approx(np.linalg.inv(information + precision)[0, 0] ** 0.5)
    kept = np.kron(np.eye(n) + (n < 50) * (1 - np.eye(n)), np.ones_like(cov))
    volume = np.linalg.slogdet(
        np.eye(len(kept)) + np.kron(np.eye(n), cov) @ (information[1:, 1:] * kept)
    )[1]
    assert fit.llf == pytest.approx(value - coef @ precision @ coef / 2 - volume / 2, abs=1e-6)


def test_twins_recover_their_parts():
    data = twins(np.random.default_rng(0), 3000, (1.0, 0.5, 0.0))
    data["kind"] = data["mz"].map({True: "MZ", False: "dz"})
    fit = mm.coxme(FORMULA, data, zygosity="kind", nagq=5)
    parts = fit.variance_decomposition()
    gaps = parts.loc[["genetic", "common"], "variance"] - [1, 0.5]
    assert (abs(gaps) < 3 * parts["std_error"][gaps.index]).all()
    assert parts["share"].sum() == pytest.approx(1)
    assert parts.loc["error", "variance"] == pytest.approx(1.645, abs=1e-3)
    own = fit.predict(reference="zero") - fit.params["x"] * data["x"]
    assert_close(own, fit.random_effects["id"].to_numpy().ravel(), 1e-9)


@pytest.mark.parametrize("options", KINDS)
def test_a_zero_variance_is_the_cox_fit(study, options):
    study["id"] = study["time"].rank(method="first") % 12
    fit, plain = mm.coxme(FORMULA, study, **options), mm.coxph("Surv(time, status) ~ x", study)
    assert fit.singular
    assert fit.converged
    assert_same_fit(fit, plain, 1e-4)
    assert fit.variance_tests()["p_value"].item() == 1


@pytest.mark.parametrize("options", KINDS)
def test_tests_of_variances_are_on_the_boundary(study, options):
    fit, plain = mm.coxme(FORMULA, study, **options), mm.coxph("Surv(time, status) ~ x", study)
    statistic, df, p = fit.variance_tests().iloc[0]
    assert [statistic, df] == pytest.approx([2 * (fit.llf - plain.llf), 1])
    assert p == pytest.approx(mm.anova(plain, fit)["p_value"].iloc[1] / 2)
    assert f"{statistic:.2f}" in str(fit.summary())


def test_a_slope_is_tested_with_its_correlation():
    trial = mm.datasets.load("eortc")
    fit = mm.coxme("Surv(y, uncens) ~ trt + (trt | center)", trial, method="ml")
    statistic = 2 * (fit.llf - mm.coxme("Surv(y, uncens) ~ trt | center", trial, method="ml").llf)
    want = [statistic, 2, stats.chi2.sf(statistic, [1, 2]).mean()]
    assert fit.variance_tests().loc["center", "trt"].tolist() == pytest.approx(want)


@pytest.mark.parametrize("options", KINDS)
def test_curves_are_conditional_or_averaged(study, options):
    fit, new = pickle.loads(pickle.dumps(mm.coxme(FORMULA, study, **options))), study[:1]
    zero = fit.predict(new, "expected", effects="zero", times=20).iloc[0, 0]
    base = fit.basehaz(centered=False).query("time <= 20")["hazard"].iloc[-1]
    assert zero == pytest.approx(base * np.exp(fit.params["x"] * new["x"].item()))
    effect, variance = fit.random_effects["id"].iloc[0, 0], fit.cov_re.iloc[0, 0]
    assert fit.predict(new, "survival", times=20).iloc[0, 0] == pytest.approx(
        np.exp(-zero * np.exp(effect))
    )
    law = (
        stats.gamma(1 / variance, scale=variance)
        if "distribution" in options
        else stats.lognorm(variance**0.5)
    )
    want = integrate.quad(lambda v: np.exp(-zero * v) * law.pdf(v), 0, np.inf)[0]
    assert fit.predict(new[["x"]], "survival", effects="population", times=20).iloc[
        0, 0
    ] == pytest.approx(want)
    assert_close(fit.predict(), fit.predict(study), 1e-10)
    assert fit.resid.sum() == pytest.approx(0, abs=1e-8)
    with pytest.raises(mm.DataError, match="no id '99'"):
        fit.predict(new.assign(id=99))


@pytest.mark.parametrize("options", KINDS)
def test_order_units_frequencies_and_splitting_change_nothing(study, options):
    terms = "x | id" if "distribution" in options else "x + (age || id)"
    study = study.assign(age=study["dose"] - 4.0, row=study.index)
    counts = study["id"] % 2 + 1
    fit = mm.coxme(f"Surv(time, status) ~ {terms}", study, freq_weights=counts, **options)
    copies = pd.concat([study, study[counts > 1].assign(id=study["id"] + 100)])
    copies = copies.assign(
        x=copies["x"] + 2000, age=copies["age"] * 365, id="P" + copies["id"].astype(str)
    )
    split = mm.surv_split(
        "Surv(time, status) ~ .", copies.sample(frac=1, random_state=0), cut=[5, 20]
    )
    other = mm.coxme(f"Surv(tstart, time, status) ~ {terms}", split, **options)
    assert other.llf == pytest.approx(fit.llf, abs=1e-6)
    assert_close([*other.params, *other.bse], [*fit.params, *fit.bse], 1e-4)


@pytest.mark.parametrize("options", KINDS)
def test_aliased_and_diverging_columns_are_named(study, options):
    with pytest.warns(mm.AliasWarning, match="I\\(2"):
        fit = mm.coxme("Surv(time, status) ~ x + I(2 * x) | id", study, **options)
    assert fit.llf == pytest.approx(mm.coxme(FORMULA, study, **options).llf)
    study.loc[study["dose"] == 1, "status"] = 0
    with pytest.warns(mm.SeparationWarning):
        fit = mm.coxme("Surv(time, status) ~ x + I(dose == 1) | id", study, **options)
    assert fit.params.iloc[1] == -np.inf
    rest = mm.coxme(FORMULA, study.query("dose > 1"), **options)
    assert [fit.params["x"], fit.bse["x"]] == pytest.approx([*rest.params, *rest.bse], rel=1e-3)


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("x", {}, "needs a random effect"),
        ("x + strata(id) | id", {}, "its own baseline"),
        ("arm | arm", {}, "already give each arm"),
        ("x + (x | id)", {"distribution": "gamma"}, "one random intercept"),
        ("x | id", {"distribution": "gamma", "method": "laplace"}, "method='ml'"),
        ("x | id", {"nagq": 5}, "under method='ml'"),
        ("x | id", {"ties": "exact"}, "ties must be"),
        ("x + (1 | id) + (1 | dose)", {"method": "ml"}, "up to 60"),
        ("x | id", {"zygosity": "age > 50"}, "more than two members"),
        ("x | id", {"zygosity": "x > 0", "subset": "visit < 3"}, "differs within id"),
        ("x | id", {"zygosity": "age > 0", "subset": "visit < 3"}, "both identical and fraternal"),
    ],
)
def test_bad_input_is_named(study, terms, options, message):
    with pytest.raises((mm.DataError, mm.FormulaError), match=message):
        mm.coxme(f"Surv(time, status) ~ {terms}", study, **options)


def test_a_slope_that_is_one_of_two_values_by_group_is_refused():
    rats = mm.datasets.load("rats")
    with pytest.raises(mm.FormulaError, match="does not vary within any litter"):
        mm.coxme("Surv(time, status) ~ rx + (sex | litter)", rats)


def test_errors_of_components_follow_the_units():
    eortc, formula = mm.datasets.load("eortc"), "Surv(y, uncens) ~ trt + (trt || center)"
    plain = mm.coxme(formula, eortc).variance_components()
    scaled = mm.coxme(formula, eortc.assign(trt=1e6 * eortc["trt"])).variance_components()
    assert_close(1e6 * scaled.iloc[1], plain.iloc[1], 1e-3)


def test_expected_events_agree_with_the_residuals():
    rats = mm.datasets.load("rats")
    fit = mm.coxme("Surv(time, status) ~ rx | litter", rats, method="ml")
    assert_close(rats["status"] - fit.predict(type="expected"), fit.resid, 1e-9)


def test_many_groups_with_a_large_variance_have_the_dense_errors(monkeypatch):
    rng, group = np.random.default_rng(0), np.arange(1000) // 10
    data = clustered(rng, 3 * rng.normal(size=100)[group] + group % 2, id=group, arm=group % 2)
    fit = mm.coxme("Surv(time, status) ~ x + arm | id", data)
    monkeypatch.setattr("medmodels.survival.frailty_laplace._MANY", 999)
    assert_close(fit.bse, fit.update().bse, 0.01)


@pytest.mark.parametrize("options", KINDS)
def test_profile_limits_are_where_the_likelihood_has_fallen(study, options):
    fit = mm.coxme("Surv(time, status) ~ x + age | id", study, **options)
    for limit in fit.conf_int(method="profile").loc["x"]:
        held = fit.update(". ~ . - x", options={"offset": limit * study["x"]})
        assert 2 * (fit.llf - held.llf) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-4)


@pytest.mark.parametrize("seed", [20, 31])
def test_a_perfect_correlation_is_on_the_boundary(seed):
    rng = np.random.default_rng(seed)
    data = {"id": np.arange(280) // 4, "x": rng.normal(size=280), "time": rng.exponential(size=280)}
    fit = mm.coxme("Surv(time) ~ x + (x | id)", data)
    assert fit.singular
    assert "boundary" in str(fit.summary())


def test_the_population_curve_of_pairs_is_that_of_the_sample():
    rng, pair = np.random.default_rng(0), np.arange(4000) // 2
    data = clustered(rng, 1.2 * rng.normal(size=2000)[pair], id=pair)
    curves = mm.coxme(FORMULA, data).predict(data, "survival", effects="population", times=[0.2, 1])
    want = mm.survfit("Surv(time, status) ~ 1", data).at([0.2, 1])["survival"]
    assert np.allclose(curves.mean(), want, atol=0.015)


def test_errors_of_crossed_components_do_not_depend_on_the_order():
    lung = mm.datasets.load("lung").dropna(subset=["inst", "ph.ecog"])
    formula = "Surv(time, status) ~ age + sex + (1 | inst) + (1 | ph.ecog)"
    first, *others = (
        mm.coxme(formula, lung.sample(frac=1, random_state=s)).variance_components()
        for s in range(5)
    )
    for other in others:
        assert_close(other, first, 2e-3)
