"""The multivariate probit against direct integrals, finite differences and a mixed model."""

import numpy as np
import pytest
from checks import assert_close, assert_same_fit
from scipy import stats

import medmodels as mm
from medmodels.marginal.latent import ProbitLikelihood


@pytest.mark.parametrize("corstr", ["exchangeable", "ar1", "ma1", "toeplitz", "unstructured"])
def test_likelihood_and_gradient(study, corstr):
    data = study.query("dose > 1")
    fit = mm.mvprobit("ill ~ x + offset(w / 5) | id", data, corstr=corstr, time="visit")
    total = 0
    for _, own in data.assign(eta=fit.predict(type="link")).groupby("id"):
        signs, visits = 2 * own["ill"].to_numpy() - 1, own["visit"]
        cov = fit.correlation.loc[visits, visits].to_numpy() * np.outer(signs, signs)
        total += np.log(stats.multivariate_normal(cov=cov, seed=0).cdf(signs * own["eta"]))
    assert fit.llf == pytest.approx(total, abs=5e-3)

    point = fit._estimate.working + 0.03
    likelihood = ProbitLikelihood(fit._latent, len(point))

    def at(point):
        likelihood.evaluate(point)
        return likelihood.value

    slopes = [(at(point + h) - at(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(point))]
    at(point)
    assert_close(likelihood.gradient, slopes, 1e-5)


def test_exchangeable_is_a_random_intercept():
    ohio = mm.datasets.load("ohio")
    fit = mm.mvprobit("resp ~ age + smoke | id", ohio)
    mixed = mm.glmer("resp ~ age + smoke | id", ohio, link="probit", nagq=40)
    v = mixed.cov_re.iloc[0, 0]
    np.testing.assert_allclose(
        [*fit.params, fit.alpha], [*mixed.params / np.sqrt(1 + v), v / (1 + v)], atol=3e-4
    )
    assert fit.llf == pytest.approx(mixed.llf, abs=0.05)
    assert_close(fit.predict(), mixed.predict(effects="population"), 1e-3)


def test_independence_is_a_probit_regression_and_structures_nest(study):
    fits = [
        mm.mvprobit("ill ~ x | id", study, corstr=k, time="visit")
        for k in ("independence", "ar1", "toeplitz", "ma1")
    ]
    plain = mm.glm("ill ~ x", study, family="binomial", link="probit")
    assert_close([*fits[0].params, fits[0].aic], [*plain.params, plain.aic], 1e-6)
    assert mm.anova(plain, *fits[1:3])["df"].tolist()[1:] == [1, 2]
    with pytest.raises(mm.DataError, match="not nested"):
        mm.anova(fits[1], fits[3].update(". ~ . + age"))


def test_exchangeable_rows_have_no_order(study):
    fit = mm.mvprobit("ill ~ x + arm | id", study)
    assert_same_fit(fit.update(data=study.sample(frac=1, random_state=0)), fit, 1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("ill ~ x", {}, "needs the clusters"),
        ("ill ~ x | id", {"corstr": "ar1"}, "Name the column"),
        ("cbind(dose, visit) ~ x | id", {}, "one yes or no"),
        ("ill ~ x | arm", {}, "takes 2 to 30"),
        ("I(age > 50) ~ x | id", {}, "no estimate inside its range"),
        ("ill ~ x | id", {"points": 100}, "power of two"),
    ],
)
def test_refusals(study, formula, options, message):
    with pytest.raises((mm.DataError, mm.FormulaError), match=message):
        mm.mvprobit(formula, study, **options)


def test_a_correlation_of_one_is_refused(study):
    with pytest.raises(mm.DataError, match="hardly differ"):
        mm.mvprobit("age > 55 ~ x | id", study)


def test_other_clusters_or_times_are_not_nested(study):
    study = study.assign(site=study["id"] // 2, other=study["visit"].map({1: 2, 2: 4, 3: 1, 4: 3}))
    small = mm.mvprobit("ill ~ x | id", study, corstr="ar1", time="visit", points=64)
    for large in (
        small.update(". ~ . + age", options={"time": "other"}),
        small.update(". ~ . + age | site", options={"corstr": "exchangeable"}),
    ):
        with pytest.raises(mm.DataError, match="nested"):
            mm.anova(small, large)
