"""Censored linear mixed models, against published values and dense likelihoods."""

import dense_censored
import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit, unbundled
from scipy import integrate, stats

import medmodels as mm
from medmodels.numerics._truncated import truncated_moments

BOTH = "Censored(y, below=2, above=5)"


def decline(n=40, sd=0.5, seed=0):
    rng, subject, t = (
        np.random.default_rng(seed),
        np.arange(n).repeat(6),
        np.tile(np.arange(6.0), n),
    )
    level, slope = rng.normal(size=(2, n))[:, subject]
    y = 4 + level + (0.2 * slope - 0.4 - 0.1 * (subject % 2)) * t + sd * rng.normal(size=6 * n)
    return pd.DataFrame({"id": subject, "t": t, "arm": subject % 2, "y": y})


@pytest.mark.parametrize(
    ("flags", "beta", "variances", "llf"),
    [
        (
            "left=rna_cens == 1",
            [3.6188, 4.1815, 4.2565, 4.3755, 4.5816, 4.5847, 4.6928, 4.8092],
            [0.3413, 0.7653],
            -412.040,
        ),
        (
            "left=rna_cens == 1, right=rna_cens == 2",
            [3.6170, 4.1844, 4.2619, 4.3821, 4.6068, 4.5962, 4.6967, 4.8114],
            [0.3533, 0.7835],
            -417.556,
        ),
    ],
)
def test_the_treatment_interruption_study(flags, beta, variances, llf):
    formula = f"Censored(log10(rna), {flags}) ~ 0 + factor(fup_month) | patid"
    fit = mm.lmec(formula, unbundled("uti_viral_load", "the data of Saitoh et al. (2008)"))
    assert [*fit.params, fit.scale, fit.cov_re.iloc[0, 0]] == pytest.approx(
        beta + variances, abs=6e-5
    )
    assert fit.llf == pytest.approx(llf, abs=6e-4)
    if "right" not in flags:  # R's lmec, which leaves out the variances' part of the information
        want = [0.1253, 0.1285, 0.1304, 0.1307, 0.1398, 0.1485, 0.1646, 0.2017]
        assert fit.bse.tolist() == pytest.approx(want, abs=4e-4)


@pytest.mark.parametrize("effects", ["| id", "+ (t | id)", "+ (t || id)"])
def test_without_censoring_it_is_lmer(effects):
    data = decline().assign(w=lambda d: 1 + d["t"])
    fit = mm.lmec(f"Censored(y, below=-99) ~ arm * t {effects}", data, weights="w")
    want = mm.lmer(f"y ~ arm * t {effects}", data, reml=False, weights="w")
    assert_same_fit(fit, want)
    for name in ("llf", "aic", "df", "cov_re", "scale", "resid"):
        assert_close(getattr(fit, name), getattr(want, name), 1e-8, name)
    assert_close([fit.caic(), fit.icc()], [want.caic(), want.icc()], 1e-8)
    assert_close(fit.variance_components(True), want.variance_components(True), 1e-4)


def test_a_tiny_range_is_nearly_a_measurement():
    data = decline().assign(w=lambda d: 1 + d["t"])
    fit = mm.lmec("Censored(y - 1e-3, y + 1e-3) ~ arm * t + (t | id)", data, weights="w")
    want = mm.lmer("y ~ arm * t + (t | id)", data, reml=False, weights="w")
    assert fit.llf - len(data) * np.log(2e-3) == pytest.approx(want.llf, abs=1e-3)
    for name in ("params", "df", "cov_re", "scale", "effective_df"):
        assert_close(getattr(fit, name), getattr(want, name), 2e-3, name)
    assert_close(fit.random_effects_cov["id"], want.random_effects_cov["id"], 1e-3)


@pytest.mark.parametrize("size", [1, 2])
def test_it_is_the_maximum_of_a_dense_likelihood(size):
    data = decline()
    fit = mm.lmec(f"{BOTH} ~ arm + t + ({['1', 't'][size - 1]} | id)", data)
    x, side = (
        np.column_stack([np.ones(240), data["arm"], data["t"]]),
        1 * (data["y"] >= 5) - (data["y"] <= 2),
    )
    rows = data["id"].to_numpy(), data["y"].clip(2, 5).to_numpy(), side.to_numpy()
    point, cov, llf = dense_censored.fit(x, x[:, [0, 2][:size]], *rows, points=[150, 45][size - 1])
    assert fit.llf == pytest.approx(llf, abs=1e-4)
    assert_close([*fit.params, fit.scale**0.5], [*point[:3], np.exp(point[-1])], 1e-4)
    assert_close(fit.bse, cov.diagonal()[:3] ** 0.5, 1e-3)


@pytest.mark.parametrize("sd", [0.5, 0.05])
def test_the_likelihood_is_a_density_times_a_normal_probability(sd):
    """The chapter's form. A small residual makes the posteriors of censored subjects sharp."""
    data = decline(24, sd, seed=3).query("t in (0, 3, 5)")
    fit = mm.lmec("Censored(y, below=3) ~ t + (t | id)", data)
    z = np.array([[1.0, 0], [1, 3], [1, 5]])
    mean, cov, total = z @ fit.params, z @ fit.cov_re.to_numpy() @ z.T + fit.scale * np.eye(3), 0
    assert (data["y"].to_numpy().reshape(-1, 3) <= 3).all(axis=1).any()
    for y in data["y"].to_numpy().reshape(-1, 3):
        o, c = y > 3, y <= 3
        weights = np.linalg.solve(cov[o][:, o], cov[o][:, c]).T
        if o.any():
            total += stats.multivariate_normal(mean[o], cov[o][:, o]).logpdf(y[o])
        if c.any():
            given = mean[c] + weights @ (y - mean)[o], cov[c][:, c] - weights @ cov[o][:, c]
            total += np.log(stats.multivariate_normal(*given, seed=0).cdf(np.full(c.sum(), 3)))
    assert fit.llf == pytest.approx(total, abs=1e-3)


def test_expected_values_and_effects_are_posterior_means():
    data = decline().assign(
        low=lambda d: np.floor(d["y"]).where(d["y"] > 2), high=lambda d: np.ceil(d["y"]).clip(2)
    )
    fit = mm.lmec("Censored(low, high) ~ t | id", data)
    assert set(fit.censoring) == {"left", "interval"}
    b, sd = np.linspace(-6, 6, 4001)[:, None], fit.scale**0.5
    for subject, own in data[:30].groupby("id"):
        means = fit.predict(own, effects="zero").to_numpy() + b
        ends = (np.array([own["low"].fillna(-np.inf), own["high"]])[:, None] - means) / sd
        chances = np.diff(stats.norm.cdf(ends), axis=0)[0].clip(1e-300)
        shares = chances.prod(axis=1) * stats.norm.pdf(b[:, 0], 0, fit.cov_re.iloc[0, 0] ** 0.5)
        shares /= shares.sum()
        expected = shares @ (means - sd * np.diff(stats.norm.pdf(ends), axis=0)[0] / chances)
        assert_close(fit.imputed[own.index], expected, 1e-4)
        assert fit.random_effects["id"].iloc[subject, 0] == pytest.approx(
            shares @ b[:, 0], abs=1e-4
        )
        variance = shares @ b[:, 0] ** 2 - (shares @ b[:, 0]) ** 2
        assert fit.random_effects_cov["id"][subject].item() == pytest.approx(variance, 2e-3)
    assert_close(fit.resid, fit.imputed - fit.fittedvalues, 1e-12)


@pytest.mark.parametrize(
    ("low", "high"), [(-np.inf, 0.3), (-1, 2), (4, np.inf), (-45, -44), (38, np.inf)]
)
def test_truncated_moments(low, high):
    log_chance, mean, variance = truncated_moments(np.array([low], float), np.array([high], float))[
        :, 0
    ]
    edge = np.clip(0, low, high)
    moments = [
        integrate.quad(
            lambda z, k=k: (z - edge) ** k * np.exp((edge**2 - z * z) / 2),
            max(low, edge - 9),
            min(high, edge + 9),
        )[0]
        for k in range(3)
    ]
    assert log_chance == pytest.approx(np.log(moments[0]) + stats.norm.logpdf(edge), 1e-9)
    assert mean == pytest.approx(edge + moments[1] / moments[0], 1e-9)
    assert variance == pytest.approx(moments[2] / moments[0] - (mean - edge) ** 2, 1e-5)


def test_every_way_to_write_the_limits_agrees():
    data = decline().assign(limit=lambda d: 1.5 + d["id"] % 2)
    data["flag"], data["seen"] = data["y"] <= data["limit"], data[["y", "limit"]].max(axis=1)
    data["low"], data["rna"] = data["y"].mask(data["flag"]), (10 ** data["y"]).mask(data["flag"], 0)
    want = mm.lmec("Censored(seen, left=flag) ~ t | id", data)
    for text in ("y, below=limit", "low, seen", "log10(rna), below=limit", "seen, left=1 * flag"):
        assert_same_fit(mm.lmec(f"Censored({text}) ~ t | id", data), want, 1e-5)
    mirrored = mm.lmec("Censored(-1000 * seen, right=flag) ~ t | id", data)
    assert_close([*mirrored.params, *-mirrored.bse], -1000 * np.r_[want.params, want.bse], 1e-5)
    assert mirrored.llf == pytest.approx(want.llf - (~data["flag"]).sum() * np.log(1000), abs=1e-6)


def test_tests_between_fits_and_means():
    data = decline().assign(rna=lambda d: 10 ** d["y"])
    fit = mm.lmec("Censored(log10(rna), below=2) ~ arm + t + (t | id)", data)
    fewer = fit.update(". ~ arm + t | id")
    assert mm.anova(fewer, fit)["statistic"].iloc[1] == pytest.approx(2 * (fit.llf - fewer.llf))
    with pytest.raises(mm.DataError, match="differ in their response"):
        mm.anova(fewer, fit.update("Censored(log10(rna), below=2.5) ~ ."))
    with pytest.raises(mm.DataError, match="different kinds"):
        mm.anova(mm.lmer("pmax(y, 2) ~ t | id", data), fit)
    means = mm.emmeans(fit, "arm", at={"t": 2}, type="response").table["estimate"]
    assert_close(means, 10 ** fit.predict({"arm": [0, 1], "t": 2}, effects="zero"), 1e-10)


def test_g4_a_group_that_is_all_under_the_limit():
    data = decline().assign(y=lambda d: d["y"].mask(d["t"] == 5, 0))
    with pytest.warns(mm.SeparationWarning, match=r"factor\(t\)\[T.5\].*censored on one side"):
        fit = mm.lmec("Censored(y, below=2) ~ factor(t) | id", data)
    want = fit.update(data=data[data["t"] < 5])
    assert (fit.params.iloc[-1], fit.converged) == (-np.inf, False)
    assert_close(
        [*fit.params[:-1], *fit.bse[:-1], fit.llf], [*want.params, *want.bse, want.llf], 1e-5
    )
    assert fit.caic() == pytest.approx(want.caic(), 1e-5)
    assert "-inf" in str(fit.summary())
    with pytest.raises(mm.DataError, match="needs a likelihood"):
        mm.drop1(fit, test="lr")


def test_heavy_censoring():
    sleep = mm.datasets.load("sleepstudy").assign(c=np.random.default_rng(0).normal(300, 70, 180))
    fit = mm.lmec("Censored(Reaction, below=350) ~ Days + (Days | Subject)", sleep)
    table = fit.variance_components(profile=True)
    assert table["estimate"].between(table["lower"], table["upper"]).all()
    sides = mm.lmec("Censored(c, left=Reaction < c, right=Reaction >= c) ~ Days | Subject", sleep)
    assert (abs(sides.params - [251.4, 10.47]) < 3 * sides.bse).all()


def test_m2_a_zero_variance_is_a_tobit_fit():
    data = decline().assign(id=lambda d: (d["y"] + 0.45 * d["t"]).rank().astype(int) % 8)
    fit = mm.lmec("Censored(y, below=2) ~ t | id", data)
    want = mm.survreg("Surv(pmax(y, 2), y > 2, type='left') ~ t", data, dist="gaussian")
    assert fit.singular
    assert fit.converged
    assert_same_fit(fit, want, 1e-4)


def test_the_variogram_and_the_plots():
    data = decline(400)
    fit = mm.lmec(f"{BOTH} ~ arm * t | id", data)
    table, whole = fit.variogram("t"), fit.update("y ~ .").variogram("t")
    assert table["pairs"].tolist() == [2000, 1600, 1200, 800, 400]
    assert (np.diff(table["variogram"]) > 0).all()  # the slopes vary, and the model lacks that
    errors = fit.update("y ~ .").resid.to_numpy().reshape(-1, 6)
    assert whole["variogram"][1] == pytest.approx(
        ((errors[:, 2:] - errors[:, :-2]) ** 2).mean() / 2
    )
    right = mm.lmec(f"{BOTH} ~ arm * t + (t | id)", data)
    gaps = right.variogram("t")["variogram"] / right.scale - 1
    assert (abs(gaps) < 2 * np.sqrt(2 / table["pairs"])).all()  # the errors of a mean of squares
    (ax,) = fit.plot_subjects("t", [lowest := data["y"].idxmin() // 6])
    marked = {line.get_marker(): len(line.get_xdata()) for line in ax.lines}
    assert marked["v"] == (data["y"][data["id"] == lowest] <= 2).sum() > 0
    with pytest.raises(mm.DataError, match="The fit has no '999'"):
        fit.plot_subjects("t", [999])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("Censored(y, left=t) ~ 1 | id", "left = t == 1"),
        ("Censored(y, arm) ~ 1 | id", "name a flag"),
        ("Censored(y, y - 1) ~ 1 | id", "wrong way round"),
        ("Censored(y, left=t < 9) ~ 1 | id", "censored in every row"),
        ("Censored(y, left=t > 3, right=t > 4) ~ 1 | id", "both sides"),
        ("Censored(y, left=t > 3, below=2) ~ 1 | id", "not both"),
        ("Surv(y, arm) ~ 1 | id", "one column of numbers"),
        (f"{BOTH} ~ (1 | id) + (1 | t)", "one factor"),
        (f"{BOTH} ~ t", "needs a random effect"),
    ],
)
def test_bad_input_is_named(formula, message):
    with pytest.raises((mm.DataError, mm.FormulaError), match=message):
        mm.lmec(formula, decline())
