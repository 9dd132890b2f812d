"""Mixed models against dense formulas, direct integration and finite differences."""

import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit
from matplotlib import pyplot
from scipy import integrate, special, stats
from scipy.linalg import block_diag

import medmodels as mm

STRUCTURES = [
    "(x | a)",
    "(x + z || a)",
    "(x | a) + (0 + z | a)",
    "(x | a/b)",
    "(1 | site/a/b)",
    "(x | a) + (z | c)",
    "(1 | a/b) + (x | c) + (1 | visit)",
]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(8)
    n = 400
    a, b, c = rng.integers(0, 24, n), rng.integers(0, 3, n), rng.integers(0, 9, n)
    x, z = rng.normal(size=(2, n))

    def effect(codes):
        return rng.normal(0, 0.6, codes.max() + 1)[codes]

    eta = 0.4 * x + effect(a) + effect(3 * a + b) + effect(c) + effect(a // 3)
    eta += x * (effect(a) + effect(3 * a + b) / 2 + effect(c) / 2) + z * (effect(a) + effect(c)) / 2
    return pd.DataFrame(
        {
            "a": a, "b": b, "c": c, "site": a // 3, "visit": np.arange(n) % 5, "x": x, "z": z,
            "w": rng.uniform(1, 9, n),
            "y": eta + rng.normal(size=n),
            "binomial": (rng.random(n) < special.expit(eta)).astype(int),
            "count": rng.poisson(rng.gamma(3, np.exp(eta / 2))),
            "size": rng.gamma(8, np.exp(eta / 4)),
        }
    )  # fmt: skip


def random_design(fit, data):
    """Z and the covariance of all effects, in the order of `random_effects`."""
    columns, covs = [], []
    for name, effects in fit.random_effects.items():
        labels = data[name.split(":")].astype(str).agg(":".join, axis=1).to_numpy()
        values = data.assign(Intercept=1)[effects.columns].to_numpy()
        for level in effects.index.astype(str):
            columns.append(values * (labels == level)[:, None])
            covs.append(fit.cov_re.loc[name, name].to_numpy())
    return np.hstack(columns), block_diag(*covs)


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("terms", STRUCTURES)
def test_linear_model_equals_dense_least_squares(data, terms, reml):
    fit = mm.lmer(f"y ~ x + z + {terms}", data, reml=reml, weights="w")
    x, y = mm.model_matrix("~ x + z", data).to_numpy(), data["y"].to_numpy()
    z, g = random_design(fit, data)
    noise = fit.scale / data["w"].to_numpy()
    precision = np.linalg.inv(z @ g @ z.T + np.diag(noise))
    cov = np.linalg.inv(x.T @ precision @ x)
    solver = cov @ x.T @ precision
    errors = y - x @ solver @ y
    deviance = errors @ precision @ errors - np.linalg.slogdet(precision / (2 * np.pi))[1]
    deviance -= reml * np.linalg.slogdet(2 * np.pi * cov)[1]
    assert fit.llf == pytest.approx(-deviance / 2, abs=1e-8)
    assert_close(fit.params, solver @ y, 1e-8)
    assert_close(fit.cov_params(), cov, 1e-8)

    shrink = g @ z.T @ precision
    assert_close(
        np.concatenate([e.to_numpy().ravel() for e in fit.random_effects.values()]),
        shrink @ errors,
        1e-6,
    )
    variances = [c.diagonal(axis1=1, axis2=2).ravel() for c in fit.random_effects_cov.values()]
    assert_close(np.concatenate(variances), np.diag(g - shrink @ z @ g), 1e-6)
    hat = x @ solver + z @ shrink @ (np.eye(len(y)) - x @ solver)
    assert_close(fit.predict(data), hat @ y, 1e-6)
    conditional = stats.norm.logpdf(y, hat @ y, np.sqrt(noise)).sum()
    assert fit.caic() == pytest.approx(2 * (np.trace(hat) + 1 - conditional))

    if "| c" in terms:
        with pytest.raises(mm.DataError, match="crossed"):
            fit.press()
        return
    subjects, press = data["site" if "site" in terms else "a"].to_numpy(), 0
    for subject in set(subjects):
        rest = subjects != subject
        weighted = x[rest].T @ precision[np.ix_(rest, rest)]
        beta = np.linalg.solve(weighted @ x[rest], weighted @ y[rest])
        press += (data["w"] * (y - x @ beta) ** 2)[~rest].sum()
    assert fit.press() == pytest.approx(press)


def assert_gradient(objective, point):
    def value(point):
        objective.evaluate(point)
        return objective.value

    want = [(value(point + h) - value(point - h)) / 2e-5 for h in 1e-5 * np.eye(len(point))]
    objective.evaluate(point)
    np.testing.assert_allclose(objective.gradient, want, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("terms", STRUCTURES)
def test_linear_gradient(data, terms):
    problem = mm.lmer(f"y ~ x + {terms}", data, weights="w")._problem
    point = np.random.default_rng(0).normal(size=len(problem.structure.places) + 1)
    point[0] = 0  # the gradient must not need the root's inverse
    assert_gradient(problem.likelihood(reml=True), point[:-1])
    assert_gradient(problem.likelihood(reml=False, with_scale=True), point)


@pytest.mark.parametrize("raters", [94, 95, 142, 150])  # around the edges of the inverse's strips
def test_linear_gradient_with_many_crossed_effects(raters):
    rng = np.random.default_rng(raters)
    x, y = rng.normal(size=(2, 3000))
    rows = {"x": x, "y": y, "a": rng.integers(400, size=3000), "c": np.arange(3000) % raters}
    problem = mm.lmer("y ~ x + I(x^2) + (1 | a) + (x | c)", rows)._problem
    assert_gradient(problem.likelihood(reml=True), rng.normal(size=4))


@pytest.mark.parametrize(
    ("terms", "nagq"), [("(x | a)", 1), ("(x + z | a)", 3), ("(x | a/b) + (z | c)", 1)]
)
@pytest.mark.parametrize(
    ("response", "family", "link"),
    [
        ("binomial", "binomial", "logit"),
        ("binomial", "binomial", "probit"),
        ("count", "poisson", "log"),
        ("count", "negative_binomial", "log"),
        ("size", "gamma", "log"),
        ("size", "gamma", "inverse"),
    ],
)
def test_generalised_gradient(data, terms, nagq, response, family, link):
    fit = mm.glmer(f"{response} ~ x + {terms}", data, family=family, link=link, nagq=nagq)
    assert fit.converged
    best = fit._fit.peak.solution.coef
    assert_gradient(
        fit._problem.likelihood(), best + np.random.default_rng(0).normal(0, 0.02, len(best))
    )


DENSITIES = {
    "binomial": lambda fit, y, eta: stats.bernoulli.logpmf(y, special.expit(eta)),
    "poisson": lambda fit, y, eta: stats.poisson.logpmf(y, np.exp(eta)),
    "negative_binomial": lambda fit, y, eta: stats.nbinom.logpmf(
        y, fit.theta, fit.theta / (fit.theta + np.exp(eta))
    ),
    "gamma": lambda fit, y, eta: stats.gamma.logpdf(
        y, 1 / fit.scale, scale=fit.scale * np.exp(eta)
    ),
}


@pytest.mark.parametrize("family", DENSITIES)
@pytest.mark.parametrize("terms", ["(1 | a)", "(x | a)"])
def test_quadrature_equals_direct_integration(data, family, terms):
    data = data[:150]
    response = {"binomial": "binomial", "gamma": "size"}.get(family, "count")
    link = "logit" if family == "binomial" else "log"
    fit = mm.glmer(f"{response} ~ x + {terms}", data, family=family, link=link, nagq=25)
    values, axes = np.linalg.eigh(fit.cov_re)
    line = np.linspace(-7, 7, 181)
    grid = np.array(np.meshgrid(*[line] * len(values))).reshape(len(values), -1)
    effects = axes * np.sqrt(np.abs(values)) @ grid
    prior = (stats.norm.logpdf(grid) + np.log(line[1] - line[0])).sum(axis=0)
    total = 0
    for _, rows in data.groupby("a"):
        x = np.column_stack([np.ones(len(rows)), rows["x"]])
        eta = (x @ fit.params.to_numpy())[:, None] + x[:, : len(values)] @ effects
        density = DENSITIES[family](fit, rows[[response]].to_numpy(), eta)
        total += special.logsumexp(density.sum(axis=0) + prior)
    assert fit.llf == pytest.approx(total, abs=1e-6)


@pytest.mark.parametrize("nagq", [1, 7])
def test_without_variance_the_likelihood_is_that_of_glm(nagq):
    data = pd.DataFrame({"g": np.repeat(range(8), 3), "x": [0, 1, 2] * 8, "k": [1, 3, 4] * 8})
    fit = mm.glmer("cbind(k, 6 - k) ~ x | g", data, nagq=nagq)
    plain = mm.glm("cbind(k, 6 - k) ~ x", data, family="binomial")
    assert fit.singular
    assert fit.llf == pytest.approx(plain.llf)
    assert_same_fit(fit, plain, 1e-5)


def test_underdispersed_counts_give_the_poisson_fit(data):
    with pytest.warns(mm.ModelWarning, match="not overdispersed"):
        fit = mm.glmer("I(binomial + 2 * site) ~ x | a", data, family="negative_binomial")
    assert fit.theta == np.inf
    assert fit.llf == pytest.approx(fit.update(options={"family": "poisson"}).llf)


def test_satterthwaite_is_exact_in_a_balanced_split_plot():
    cake = mm.datasets.load("cake")
    fit = mm.lmer("angle ~ recipe + factor(temp) + (1 | recipe:replicate)", cake)
    between = mm.lm(
        "angle ~ recipe",
        cake.groupby(["recipe", "replicate"], observed=True)["angle"].mean().reset_index(),
    )
    test = fit.wald_test("recipe")
    assert (test.statistic, test.df_denom) == pytest.approx(
        (between.f_test.statistic, 42), rel=1e-3
    )
    assert fit.wald_test("factor(temp)").df_denom == pytest.approx(220, rel=1e-3)
    assert fit.update(options={"ddf": "asymptotic"}).wald_test("recipe").df_denom is None


def test_a_weak_effect_has_a_lower_limit_of_exactly_zero():
    rng, subject = np.random.default_rng(3), np.repeat(np.arange(300), 10)
    x = rng.normal(size=3000)
    y = x + 0.05 * rng.normal(size=300)[subject] + rng.normal(size=3000)
    fit = mm.lmer("y ~ x + (x | id)", {"id": subject, "x": x, "y": y})
    assert fit.variance_components(profile=True)["lower"].tolist()[:2] == [0, 0]


def test_a_vast_upper_limit_leaves_the_lower_one_above_zero():
    group, x = np.divmod(np.arange(30), 5)
    data = {"group": group, "x": x, "ill": list(map(int, "000001111100000111110111100000"))}
    fit = mm.glmer("ill ~ x | group", data, family="binomial")
    assert 2 * (fit.llf - mm.glm("ill ~ x", data, family="binomial").llf) > 20
    estimate, lower, upper = fit.variance_components(profile=True).iloc[0]
    assert 1 < lower < estimate < upper


def test_profile_limits_of_a_balanced_design_by_hand():
    dyestuff = mm.datasets.load("dyestuff")
    limits = mm.lmer("Yield ~ 1 | Batch", dyestuff).variance_components(profile=True)
    means = dyestuff.groupby("Batch", observed=True)["Yield"].transform("mean")
    within, between = ((dyestuff["Yield"] - means) ** 2).sum(), ((means - means.mean()) ** 2).sum()

    def deviance(group, residual):
        total = residual**2 + 5 * group**2
        return 24 * np.log(residual**2) + within / residual**2 + 6 * np.log(total) + between / total

    grid = np.linspace(20, 120, 20_001)
    least = deviance(((between / 6 - within / 24) / 5) ** 0.5, (within / 24) ** 0.5)
    for limit in limits.iloc[0, 1:]:
        assert deviance(limit, grid).min() - least == pytest.approx(3.841459, abs=1e-4)


def test_population_mean_is_the_integral(data):
    fit = mm.glmer("binomial ~ x + (x | a)", data)
    row = np.array([1, 2.5])
    eta, spread = row @ fit.params, np.sqrt(row @ fit.cov_re.to_numpy() @ row)
    want = integrate.quad(lambda u: special.expit(eta + spread * u) * stats.norm.pdf(u), -9, 9)[0]
    assert fit.predict({"x": [2.5]}, effects="population").item() == pytest.approx(want, rel=1e-8)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + (x | a) + (1 | c)", {}),
        ("binomial ~ x | a", {"family": "binomial"}),
        ("count ~ x | a", {"family": "negative_binomial"}),
        ("size ~ x | a", {"family": "gamma", "link": "log"}),
    ],
)
def test_simulated_responses_have_the_models_moments(data, formula, options):
    fit = (mm.glmer if options else mm.lmer)(formula, data, **options)
    draws = fit.simulate(4000, seed=1)[:5]
    assert draws.equals(fit.simulate(4000, seed=1)[:5])
    gaps = draws.mean(axis=1) - fit.predict(effects="population")[:5]
    assert (gaps.abs() < 4 * draws.sem(axis=1)).all()
    scaled = (fit.simulate(200, effects="conditional", seed=2).sub(fit.fittedvalues, axis=0)).mul(
        fit.residuals("pearson") / fit.resid, axis=0
    )
    assert (scaled**2).mean(axis=None) == pytest.approx(fit.scale, rel=0.03)


def test_icc_and_r_squared(data):
    fit = mm.glmer("binomial ~ x + (1 | a) + (1 | c)", data)
    a, c = np.diag(fit.cov_re)
    fixed, rest = (data["x"] * fit.params["x"]).var(), np.pi**2 / 3
    assert fit.icc(by_group=True).to_dict() == pytest.approx(
        {"a": a / (a + c + rest), "c": c / (a + c + rest)}
    )
    assert_close(fit.rsquared(), np.array([fixed, fixed + a + c]) / (fixed + a + c + rest), 1e-10)


def test_frequency_weights_repeat_the_outermost_groups(data):
    data = data.assign(copies=1 + data["a"] % 3)
    repeated = data.loc[data.index.repeat(data["copies"])]
    repeated["a"] = repeated["a"] * 10 + repeated.groupby(level=0).cumcount()
    fit, want = (
        mm.lmer("y ~ x + (x | a/b)", data, freq_weights="copies"),
        mm.lmer("y ~ x + (x | a/b)", repeated),
    )
    assert_same_fit(fit, want, 1e-6)
    assert_close(fit.resid, want.resid.groupby(level=0).first(), 1e-5)
    with pytest.raises(mm.DataError, match="freq_weights"):
        mm.lmer("y ~ x + (1 | a) + (1 | c)", data, freq_weights="copies")


def test_plots(data):
    fit = mm.lmer("y ~ x + (x | a)", data)
    intercepts, _ = fit.plot_effects()
    assert_close(
        intercepts.lines[-1].get_xdata(), np.sort(fit.random_effects["a"]["Intercept"]), 1e-12
    )
    assert_close(fit.plot_residuals()[0].lines[-1].get_ydata(), fit.resid / fit.scale**0.5, 1e-10)
    pyplot.close("all")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {}, "needs a random effect"),
        ("y ~ x + (1 | a) + (x | a)", {}, "'Intercept' twice"),
        ("y ~ (x + I(2 * x) | a)", {}, "collinear"),
        ("y ~ (1 | a) + (1 | I(a + 1))", {}, "same groups"),
        ("y ~ (1 | I(a > 99))", {}, "same I"),
        ("I(a^2) ~ x | a", {}, "exactly"),
        ("y ~ factor(c) | c", {}, "cannot also be random"),
        ("I(a > 9) ~ x | a", {"family": "binomial"}, "constant within each a"),
        ("y ~ x | a", {"ddf": "kr"}, "ddf must be"),
        ("y ~ x | a", {"family": "gaussian"}, "use lmer"),
        ("size ~ x | a", {"family": "poisson"}, "whole counts"),
        ("binomial ~ x | z", {"family": "binomial"}, "one row"),
        ("binomial ~ (1 | a) + (1 | c)", {"family": "binomial", "nagq": 5}, "single grouping"),
        ("binomial ~ (x + z | a)", {"family": "binomial", "nagq": 50}, "past the limit"),
    ],
)
def test_bad_input(data, formula, options, message):
    with pytest.raises((mm.DataError, mm.FormulaError), match=message):
        (mm.glmer if "family" in options else mm.lmer)(formula, data, **options)


@pytest.mark.parametrize("terms", ["(1 | a)", "(1 | a) + (1 | c)"])
@pytest.mark.parametrize("size", [1e6, 1e8])
def test_huge_counts_tend_to_a_linear_model_of_the_logits(data, terms, size):
    rng = np.random.default_rng(1)
    eta = (
        data["x"] / 3
        + rng.normal(size=24)[data["a"]]
        + rng.normal(size=9)[data["c"]] * ("c" in terms)
    )
    data = data.assign(k=rng.binomial(int(size), special.expit(eta)), n=size)
    fit = mm.glmer(f"cbind(k, n - k) ~ x + {terms}", data)
    linear = mm.lmer(f"qlogis(k / n) ~ x + {terms}", data, reml=False)
    assert_close(fit.cov_re, linear.cov_re, 2e-3)
    assert fit.bse["Intercept"] == pytest.approx(linear.bse["Intercept"], rel=2e-3)


@pytest.mark.parametrize("ratio", [1e3, 1e5])
@pytest.mark.parametrize("terms", ["(1 | a)", "(x | a)", "(1 | a) + (1 | c)"])
def test_degrees_of_freedom_at_a_huge_ratio_of_variances(data, terms, ratio):
    shifts = np.random.default_rng(2).normal(size=24)[data["a"]]
    fit = mm.lmer(f"y ~ x + {terms}", data.assign(y=data["y"] + ratio * shifts))
    assert fit.df["Intercept"] == pytest.approx(23, rel=0.03)


def test_residual_sd_is_that_of_a_row_of_weight_one(data):
    fit = mm.lmer("y ~ x | a", data, weights="w")
    estimate, lower, upper = fit.variance_components(profile=True).iloc[-1]
    assert lower < estimate == pytest.approx(fit.scale**0.5)
    assert estimate < upper
