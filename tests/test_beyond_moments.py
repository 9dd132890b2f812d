"""Quasi-least squares, Gaussian estimation, feasible correlations, and the generators."""

from itertools import combinations

import numpy as np
import pandas as pd
import published
import pytest
from checks import assert_close, assert_same_fit, unbundled
from scipy import optimize, stats

import medmodels as mm

METHODS, STRUCTURES = ["qls", "gaussian"], ["exchangeable", "ar1", "ma1"]


def matrix(corstr, times, a):
    lags = np.abs(times[:, None] - times)
    return {"exchangeable": a ** (lags > 0), "ar1": a**lags, "ma1": a**lags * (lags < 2)}[corstr]


def inverse_slope(corstr, times, a):
    return np.linalg.inv(matrix(corstr, times, a + 1e-30j)).imag * 1e30


@pytest.fixture
def counts(study):
    study["k"] = np.random.default_rng(0).poisson(np.exp(study["y"] / 2 + 1))
    return study[study["dose"] > 2]


@pytest.mark.parametrize("scale", [None, 2.0])
@pytest.mark.parametrize("corstr", STRUCTURES)
@pytest.mark.parametrize("method", METHODS)
def test_estimates_and_sandwich_equal_the_dense_ones(counts, method, corstr, scale):
    options = {"corstr": corstr, "method": method, "scale": scale, "weights": "w", "time": "visit"}
    fit = mm.gee("k ~ x | id", counts, family="poisson", **options)
    rows = counts.assign(z=fit.residuals("pearson"), mu=fit.fittedvalues)
    clusters = [
        (own["visit"].to_numpy(), own["z"].to_numpy(), own) for _, own in rows.groupby("id")
    ]

    def q(a):
        return sum(z @ np.linalg.solve(matrix(corstr, t, a), z) for t, z, _ in clusters)

    def gaussian(a):
        logs = sum(np.linalg.slogdet(matrix(corstr, t, a))[1] for t, _, _ in clusters)
        return logs + (q(a) / scale if scale else len(rows) * np.log(q(a)))

    target = q if method == "qls" else gaussian
    stage = alpha = optimize.minimize_scalar(target, bounds=(-0.3, 0.6), options={"xatol": 1e-10}).x
    slopes = [inverse_slope(corstr, t, stage) for t, _, _ in clusters]
    if method == "qls":
        pairs = list(zip(slopes, clusters, strict=True))
        alpha = optimize.brentq(
            lambda a: sum(np.sum(b * matrix(corstr, c[0], a)) for b, c in pairs), -0.3, 0.9
        )
    phi = scale or q(alpha) / len(rows)
    assert (fit.alpha, fit.scale) == pytest.approx((alpha, phi), 1e-6)

    scores, information = [], np.zeros((4, 4))
    for (t, z, own), b in zip(clusters, slopes, strict=True):
        x, r = np.column_stack([np.ones(len(t)), own["x"]]), matrix(corstr, t, alpha)
        d, inverse = x * np.sqrt(own["mu"] * own["w"]).to_numpy()[:, None], np.linalg.inv(r)
        change, gap = matrix(corstr, t, alpha + 1e-30j).imag * 1e30, np.outer(z, z) - phi * r
        scores.append([*(d.T @ inverse @ z), np.sum(b * gap), np.sum(inverse * gap)])
        information[:2, :2] += d.T @ inverse @ d
        for row, weight in ((2, b), (3, inverse)):
            information[row] += [
                *(phi * np.diag(weight @ r) @ x),
                phi * np.sum(weight * change),
                np.sum(weight * r),
            ]
    k = 3 if scale else 4
    moves = np.array(scores)[:, :k] @ np.linalg.inv(information[:k, :k]).T
    assert_close([*fit.bse, fit.alpha_se], np.linalg.norm(moves, axis=0)[:3], 1e-5)


@pytest.mark.parametrize("corstr", STRUCTURES)
@pytest.mark.parametrize("method", METHODS)
def test_row_order_frequencies_and_units(counts, method, corstr):
    options = {"corstr": corstr, "method": method, "time": "visit"}
    fit = mm.gee("y ~ x | id", counts, freq_weights="1 + (id < 20)", **options)
    copies = pd.concat([counts, counts.query("id < 20").assign(id=lambda d: d["id"] + 100)])
    other = mm.gee("I(y * 1e6) ~ x | id", copies.sample(frac=1, random_state=0), **options)
    assert_close(other.tvalues, fit.tvalues, 1e-6)
    assert (other.alpha, other.alpha_se) == pytest.approx((fit.alpha, fit.alpha_se), 1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_ar1_in_continuous_time(study, method):
    study["t"] = study["visit"] + study["w"] / 4
    fit = mm.gee("y ~ x | id", study, corstr="ar1", time="t", method=method)
    halved = fit.update(data=study.assign(t=study["t"] / 2))
    assert_same_fit(halved, fit, 1e-6)
    assert (halved.alpha, halved.alpha_se) == pytest.approx(
        (fit.alpha**2, 2 * fit.alpha * fit.alpha_se), 1e-6
    )


def test_gaussian_estimation_of_a_normal_model_is_maximum_likelihood(counts):
    fit = mm.gee(
        "y ~ x + arm | id", counts, corstr="ar1", time="visit", method="gaussian", cov_type="naive"
    )
    assert_same_fit(fit, mm.mmrm("y ~ x + arm + ar1(visit | id)", counts, reml=False), 1e-6)


def test_refusals(study):
    for options, message in [
        ({"corstr": "unstructured", "time": "visit"}, "is for corstr="),
        ({"df_correction": True}, "df_correction is for"),
    ]:
        with pytest.raises(mm.DataError, match=message):
            mm.gee("y ~ x | id", study, method="qls", **options)
    with pytest.raises(mm.DataError, match="end of its range"):
        mm.gee("age ~ 1 | id", study, corstr="exchangeable", method="gaussian")
    with pytest.raises(mm.DataError, match="has a standard error"):
        _ = mm.gee("y ~ x | id", study, corstr="exchangeable").alpha_se
    assert_same_fit(mm.gee("y ~ x | id", study, method="qls"), mm.gee("y ~ x | id", study))


def test_table_12_2_of_chaganty_and_mav():
    data = unbundled("guide_urinary_incontinence", "the data of Preisser and Qaqish (1999)")
    formula = "bothered ~ female + age + dayacc + severe + toilet | practice"
    options = {"family": "binomial", "corstr": "exchangeable"}
    assert published.holding(published.incontinence)({})
    for own, limit in [
        ({"df_correction": True}, 0.0175),
        ({"method": "gaussian", "scale": 1}, 0.0196),
        ({"method": "qls", "scale": 1}, 0.0184),
    ]:
        fit = mm.gee(formula, data, **options, **own)
        assert fit.feasible_range.loc["alpha", "upper"] == pytest.approx(limit, abs=1e-4)
        assert "no binary responses" in str(fit.summary())
    assert mm.gee(formula, data, method="gaussian", **options).alpha == pytest.approx(
        0.1424, abs=1e-4
    )
    assert mm.mvprobit(formula, data).llf == pytest.approx(-62.71051, abs=1e-3)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_range_is_that_of_coupled_quantiles(family):
    u, rng = (np.arange(200_000) + 0.5) / 200_000, np.random.default_rng(0)
    means = (
        rng.uniform(0.05, 0.95, (6, 2))
        if family == "binomial"
        else np.exp(rng.normal(1, 2, (6, 2)))
    )
    for pair, want in zip(means, mm.correlation_range(*means.T, family).to_numpy(), strict=True):
        law = stats.bernoulli if family == "binomial" else stats.poisson
        a, b = (law.cdf(np.arange(2000), mean).searchsorted(u) for mean in pair)
        np.testing.assert_allclose(np.corrcoef([a, b[::-1], b])[0, 1:], want, atol=3e-4)


def test_poisson_range_at_known_and_extreme_means():
    table = mm.correlation_range([1, 1, 0.3, 0.5, 1e7, 1e-9], [1, 4, 0.5, 10, 2e7, 1e-9], "poisson")
    want = [[-0.7358, 1], [-0.8712, 0.9277], [-0.3873, 0.8262], [-0.7932, 0.8617], [-1, 1], [0, 1]]
    np.testing.assert_allclose(table, want, atol=5e-5)


@pytest.mark.parametrize("corstr", [*STRUCTURES, "toeplitz", "unstructured"])
def test_a_fits_range_is_the_narrowest_over_its_pairs(counts, corstr):
    fit = mm.gee("ill ~ x | id", counts, family="binomial", corstr=corstr, time="visit")
    rows, found = counts.assign(mu=fit.fittedvalues), {}
    for _, own in rows.groupby("id"):
        for (s, a), (t, b) in combinations(own[["visit", "mu"]].to_numpy(), 2):
            (low, high), lag = mm.correlation_range(a, b).to_numpy()[0], int(t - s)
            if corstr == "ar1":
                low, high = -((-low if lag % 2 else high) ** (1 / lag)), high ** (1 / lag)
            name = {"toeplitz": f"lag {lag}", "unstructured": f"{s:g}:{t:g}"}.get(corstr, "alpha")
            if corstr != "ma1" or lag == 1:
                found.setdefault(name, []).append((low, -high))
    for name, limits in fit.feasible_range.iterrows():
        assert_close(limits, np.max(found[name], axis=0) * [1, -1], 1e-9)


@pytest.mark.parametrize(("ratio", "is_passed"), [(3000, True), (1, False)])
def test_the_summary_cautions_where_a_poisson_limit_is_passed(ratio, is_passed):
    means = np.vstack([np.full((2000, 2), 3.0), [[3 / ratio, 3]]])
    y = np.vstack([mm.correlated_poisson([3, 3], 0.6, 2000, seed=1), [[0, 3]]])
    data = {"y": y.ravel(), "time": means.ravel(), "id": np.arange(y.size) // 2}
    fit = mm.gee("y ~ offset(log(time)) | id", data, family="poisson", corstr="exchangeable")
    assert (fit.alpha > fit.feasible_range["upper"].item()) == is_passed
    assert ("Caution" in str(fit.summary())) == is_passed


@pytest.mark.parametrize("corstr", STRUCTURES)
@pytest.mark.parametrize("draw", [mm.correlated_binary, mm.correlated_poisson])
def test_draws_have_the_means_and_correlations(draw, corstr):
    means = np.array([[0.3, 0.4, 0.5, 0.35], [0.6, 0.5, 0.5, 0.7]]) * (
        1 if draw is mm.correlated_binary else 5
    )
    y = draw(np.tile(means, (60_000, 1)), 0.3, corstr=corstr, seed=1)
    for own, mean in zip((y[::2], y[1::2]), means, strict=True):
        law = stats.bernoulli(mean) if draw is mm.correlated_binary else stats.poisson(mean)
        np.testing.assert_allclose((own == 1).mean(axis=0), law.pmf(1), atol=0.008)
        np.testing.assert_allclose(
            np.corrcoef(own.T), matrix(corstr, np.arange(4), 0.3), atol=0.016
        )
    assert np.array_equal(
        draw(means[0], 0.3, 9, seed=2),
        draw(means[0], matrix("exchangeable", np.arange(4), 0.3), 9, seed=2),
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mm.correlated_binary([0.1, 0.9], 0.5, 10), "from -1.000 to 0.111, not 0.500"),
        (lambda: mm.correlated_poisson([3, 3], -0.2, 10), "cannot give"),
        (lambda: mm.correlated_binary([0.5] * 3, -0.6, 10), "positive definite"),
        (lambda: mm.correlated_binary([0.5, 1], 0, 10), "strictly between"),
        (lambda: mm.correlated_poisson([1, 2], 0.1), "n must be"),
        (lambda: mm.correlation_range([0.1, 0.2], [0.1, 0.2, 0.3]), "one length"),
    ],
)
def test_impossible_requests(call, message):
    with pytest.raises(mm.DataError, match=message):
        call()


def at_times(times, alpha, seed, n=600):
    """An AR(1) series for each subject, of whom the first comes back after one unit of time."""
    rng, times = np.random.default_rng(seed), np.array(times, dtype=float)
    errors = rng.multivariate_normal(0 * times, alpha ** abs(times[:, None] - times), n).ravel()
    data = pd.DataFrame({"id": np.repeat(range(n), 4), "t": np.tile(times, n), "y": errors})
    data.loc[1, "t"] = 1
    return data


@pytest.mark.parametrize(("step", "alpha"), [(2, 0.7), (30, 0.98), (180, 0.996)])
def test_one_early_visit_does_not_set_the_step_of_ar1(step, alpha):
    data, options = at_times(step * np.arange(4), alpha, step), {"corstr": "ar1", "time": "t"}
    fits = [mm.gee("y ~ 1 | id", data, method=m, **options) for m in ("moment", "qls", "gaussian")]
    fits.append(mm.mvprobit("y > 0 ~ 1 | id", data, points=64, **options))
    assert [fit.alpha**step for fit in fits] == pytest.approx(4 * [alpha**step], abs=0.12)
    assert all(fit.alpha > 0 for fit in fits)


@pytest.mark.parametrize("method", ["qls", "gaussian"])
def test_at_uneven_times_ar1_stops_at_zero(method):
    data = at_times([0, 1, 2.5, 4], 0.0, 1)
    data["y"] -= 0.5 * data.groupby("id")["y"].transform("mean")
    fit = mm.gee("y ~ 1 | id", data, method=method, corstr="ar1", time="t")
    assert fit.alpha == 0
    assert "alpha = 0 (its lower limit)," in str(fit.summary())


def test_rates_with_weights_have_no_feasible_range(study):
    fit = mm.gee("time ~ x | id", study, family="poisson", corstr="exchangeable", weights="w")
    with pytest.raises(mm.DataError, match="without weights"):
        _ = fit.feasible_range


def test_ar1_counts_reach_any_positive_correlation():
    counts = mm.correlated_poisson([2, 2, 2], 0.9, 50_000, corstr="ar1", seed=0)
    assert np.corrcoef(counts.T)[0] == pytest.approx([1, 0.9, 0.81], abs=0.01)
    assert counts.var(axis=0) == pytest.approx([2, 2, 2], abs=0.05)
