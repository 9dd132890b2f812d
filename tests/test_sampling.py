"""`ods` and `twophase` beside the dense textbook versions, and their properties."""

from dataclasses import replace

import dense_sampling as dense
import joblib
import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit
from sampling_study import BY_SEX, DESIGNS, METHODS, SMALL, draw

import medmodels as mm
from medmodels.sampling._masses import ProfiledMixture
from medmodels.sampling._mixture import Mixture
from medmodels.sampling._selection import Selection
from medmodels.sampling.censoring import Outcomes
from medmodels.sampling.law import Law, sampling_family
from medmodels.sampling.subjects import Subjects

every_family = pytest.mark.parametrize("family", SMALL)
every_method = pytest.mark.parametrize("method", METHODS)


def arrays(family, study, columns):
    x = study[columns].to_numpy()
    x = x if family == "ordinal" else np.column_stack([np.ones(len(x)), x])
    y, cuts = study["y"].to_numpy(float), SMALL[family].cutpoints
    return x, y, np.searchsorted(cuts, y) if cuts else y.astype(int)


def assert_equals_dense(fit, want, rtol=1e-6):
    """To the `rtol` that the dense version's difference quotients allow."""
    p = len(fit.params)
    assert_close(fit.params, want.theta[:p], rtol, "params")
    units = np.outer(fit.bse, fit.bse)
    np.testing.assert_allclose(fit.cov_params() / units, want.cov[:p, :p] / units, atol=10 * rtol)
    if fit.family.name == "gaussian":
        assert fit.scale == pytest.approx(np.exp(2 * want.theta[p]), rel=rtol)
    if fit.family.name == "ordinal":
        assert_close(fit.thresholds["estimate"], want.theta[p : p + 3], rtol)
        assert_close(fit.thresholds["std_error"], want.cov.diagonal()[p : p + 3] ** 0.5, 10 * rtol)


@every_family
@pytest.mark.parametrize("auxiliary", [None, "high"])
def test_ods_equals_the_dense_version(family, auxiliary):
    _, study, options = draw(family, auxiliary=auxiliary, cohort=4000)
    sample = study[study["sampled"]]
    fit = mm.ods("y ~ x + z + sex", study, srs="srs", auxiliary=auxiliary, **options)
    x, y, intervals = arrays(family, sample, ["x", "z", "sex"])
    levels = sample["high"].to_numpy(int) if auxiliary else None
    srs = sample["srs"].to_numpy(bool)
    assert_equals_dense(
        fit, dense.empirical(family, x, y, srs, intervals, options["cutpoints"], levels)
    )
    assert fit.masses.sum() == pytest.approx(1 + bool(auxiliary))
    assert fit.intervals["probability"].sum() == pytest.approx(1 + bool(auxiliary))
    assert fit.intervals[["n_srs", "n_supplement"]].to_numpy().sum() == len(sample)


def test_ods_with_many_intervals_and_no_random_sample():
    """The likelihood is maximised directly, over the parameters and a mass for each value of x."""
    rng = np.random.default_rng(3)
    x = rng.integers(0, 4, 4000)
    cohort, cuts = pd.DataFrame({"x": x, "y": 0.8 * x + rng.normal(size=4000)}), [0, 0.8, 1.6, 2.5]
    sizes = [60, 10, 0, 20, 60]
    sample = mm.ods_sample(cohort, "y", n_srs=0, n_supplement=sizes, cutpoints=cuts, seed=rng)
    sample = sample[sample["sampled"]]
    fit, support = mm.ods("y ~ x", sample, srs="srs", cutpoints=cuts), np.arange(4)

    def shares(theta):
        masses, eta = (
            np.exp([0, *theta[3:]]) / np.exp([0, *theta[3:]]).sum(),
            theta[0] + theta[1] * support,
        )
        return masses, np.array(
            [dense.probability("gaussian", cuts, k, eta, theta[2:])[0] @ masses for k in range(5)]
        )

    def value(theta):
        f = dense.density("gaussian", sample["y"], theta[0] + theta[1] * sample["x"], theta[2:])[0]
        masses, intervals = shares(theta)
        return np.log(f * masses[sample["x"]]).sum() - sizes @ np.log(intervals)

    theta = dense.maximise(lambda t: (value(t), dense.jacobian(value, t, 1e-4)), np.zeros(6), 150)[
        0
    ]
    assert_close(fit.params, theta[:2], 1e-5)
    assert_close(fit.intervals["probability"], shares(theta)[1], 1e-5)
    assert_close(fit.masses.groupby(sample["x"]).sum(), shares(theta)[0], 1e-5)


@every_family
@pytest.mark.parametrize("method", METHODS[:2])
def test_cells_equal_the_dense_version(family, method):
    _, study, options = draw(family)
    fit = mm.twophase("y ~ x * sex", study, phase2="x", method=method, safeguards=False, **options)
    study["product"] = study["x"] * study["sex"]
    model = dense.Study(
        family, *arrays(family, study, ["x", "sex", "product"]), study["sex"].to_numpy()
    )
    want = model.fit(profiled=method == "ml")
    assert_equals_dense(fit, want)
    if method == "ml":
        assert fit.llf == pytest.approx(want.value, abs=1e-7)


@every_family
@pytest.mark.parametrize("method", METHODS[:2])
def test_kernel_equals_the_dense_version(family, method):
    _, study, options = draw(family)
    options |= {"auxiliary": "w", "bandwidth": 1 / 3, "method": method, "safeguards": False}
    fit = mm.twophase("y ~ x + z + sex", study, phase2="x", **options)
    assert "6 nodes, over w, z" in str(fit.summary())
    model = dense.Study(family, *arrays(family, study, ["x", "z", "sex"]), study["sex"].to_numpy())
    model.smooth_over(study[["z", "w"]].to_numpy(), 1 / 3)
    want = model.fit(profiled=method == "ml")
    assert_equals_dense(fit, want)


@pytest.mark.parametrize(
    ("family", "cohort"), [("gaussian", 700), ("gaussian", 2000), ("ordinal", 700)]
)
@pytest.mark.parametrize("method", METHODS[:2])
def test_safeguards_equal_the_dense_version(family, cohort, method):
    _, study, options = draw(family, cohort=cohort)
    fit = mm.twophase("y ~ x + z", study, phase2="x", bandwidth=1 / 4, method=method, **options)
    assert len(fit.safeguards) == (family == "gaussian") + (method == "estimated")
    model = dense.Study(family, *arrays(family, study, ["x", "z"]), np.zeros(len(study)))
    model.smooth_over(study[["z"]].to_numpy(), 1 / 4)
    if family == "gaussian":
        model.censor()
    want = model.fit(profiled=method == "ml")
    if method == "estimated":
        want = model.fit(tilt=model.tilt(want.theta))
    # The correction is a third derivative, by differences in both versions.
    assert_equals_dense(fit, want, 1e-5)


@pytest.mark.parametrize(
    ("family", "link"),
    [("gaussian", None), ("poisson", None)]
    + [
        (f, link)
        for f in ("binomial", "ordinal")
        for link in ("logit", "probit", "cloglog", "cauchit")
    ],
)
@pytest.mark.parametrize("kernel", ["mixture", "profile", "selection"])
def test_derivatives(family, link, kernel):
    rng, n = np.random.default_rng(0), 150
    own = {"gaussian": [-0.2], "ordinal": [-1, 0.2, 1.1]}.get(family, [])
    size, cuts = {"binomial": (2, []), "ordinal": (4, [])}.get(family, (3, [0.0, 1.0]))
    law = Law(sampling_family(family, link), np.array(cuts, dtype=float), list("abcd"[:size]))
    y = np.sort(rng.normal(size=n) if family == "gaussian" else rng.integers(0, size, n) * 1.0)
    counts = rng.uniform(0.5, 2, n)
    subjects = Subjects(
        law, rng.normal(size=(n, 2)), y, law.intervals(y), rng.normal(0, 0.2, n), counts
    )
    theta = np.array([*own, 0.5, -0.3])
    donors = np.hstack([np.zeros((90, len(own))), rng.normal(size=(90, 2))])
    outcomes = None if law.is_categorical else Outcomes(y, rng.choice([-1, 0, 0, 1], n))
    arguments = subjects, np.arange(n), counts, donors, rng.dirichlet(np.full(90, 9)), outcomes
    if kernel == "selection":
        sizes, places = rng.uniform(5, 20, (2, size)), np.full((2, size), -1)
        sizes[0, 1], places[:, 0] = 0, (len(theta), len(theta) + 1)
        objective = Selection(subjects, rng.integers(0, 2, n), np.array([30.0, 0]), sizes, places)
        theta = np.append(theta, [0.4, 1.0])
    else:
        objective = (
            Mixture(*arguments) if kernel == "mixture" else ProfiledMixture(np.ones(90), *arguments)
        )

    def both(at):
        objective.evaluate(at)
        return np.append(objective.value, objective.gradient)

    slopes = dense.jacobian(both, theta, 1e-4)
    objective.evaluate(theta)
    assert_close(objective.gradient, slopes[0], 1e-5)
    assert_close(objective.information, -slopes[1:], 1e-4)


@pytest.mark.parametrize(
    ("family", "slope", "outlier"),
    [
        ("gaussian", 0.01, 0),
        ("gaussian", 6, 0),
        ("gaussian", 1, 25),
        ("poisson", 1.5, 0),
        ("binomial", 8, 0),
        ("ordinal", 4, 0),
    ],
)
def test_the_grid_loses_no_accuracy(family, slope, outlier):
    rng = np.random.default_rng(5)
    cohort = replace(
        SMALL[family], exposure="normal", effects={"x": slope}, cohort=1200
    ).population(rng)
    cohort.loc[1199, "y"] += outlier
    study = cohort.assign(x=cohort["x"][:700])
    fit = mm.twophase("y ~ x", study, phase2="x", family=family, safeguards=False)
    x, y, intervals = arrays(family, study, ["x"])
    intervals *= SMALL[family].cutpoints is None
    want = dense.Study(family, x, y, intervals, np.zeros(1200)).fit()
    assert_close((fit.params - want.theta[: len(fit.params)]) / fit.bse + 1, 1 + 0 * fit.bse, 1e-7)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_with_nothing_oversampled_or_missing_each_is_ordinary_ml(family):
    cohort, _, options = draw(family)
    formula = "y ~ x * sex + z + offset(w / 10)"
    plain, robust = (mm.glm(formula, cohort, family=family, cov_type=c) for c in (None, "HC0"))
    ml_errors = plain.bse * np.sqrt(plain.df_resid / plain.nobs if family == "gaussian" else 1)
    fits = [mm.twophase(formula, cohort, phase2="x", method=m, **options) for m in METHODS]
    fits.append(mm.ods(formula, cohort.assign(srs=True), srs="srs", **options))
    for fit, errors in zip(fits, [ml_errors, ml_errors, robust.bse, robust.bse], strict=True):
        assert_close(fit.params, plain.params, 1e-8)
        assert_close(fit.bse, errors, 1e-6)
        assert_close(fit.residuals("deviance"), plain.residuals("deviance"), 1e-6)
    for fit in fits[1::2]:
        assert_close([fit.llf, fit.aic, fit.bic], [plain.llf, plain.aic, plain.bic], 1e-9)
        if family != "gaussian":
            assert_close(fit.conf_int(method="profile"), plain.conf_int(method="profile"), 1e-6)


@every_family
@every_method
def test_safeguarded_fits_are_invariant(family, method):
    """To 1e-5, since the correction for noise is a forward difference."""
    _, study, options = draw(family)
    options |= {"phase2": "x", "method": method}
    study["copies"] = 1 + study.index % 2
    fit = mm.twophase("y ~ x + z + sex", study, freq_weights="copies", **options)
    other = study.loc[study.index.repeat(study["copies"])].sample(frac=1, random_state=0)
    other = other.assign(
        x=2000 - 1e-3 * other["x"], z=1e6 * other["z"], sex=other["sex"].map({0: "m", 1: "f"})
    )
    if family == "gaussian":
        other["y"] = 500 + 1e4 * other["y"]
        options["cutpoints"] = 500 + 1e4 * np.array(options["cutpoints"])
    moved = mm.twophase("y ~ x + z + sex", other, **options)
    assert_close(moved.tvalues[-3:] * [-1, 1, -1], fit.tvalues[-3:], 1e-5)
    assert moved.safeguards == fit.safeguards


def test_threads_change_nothing(monkeypatch):
    _, study, options = draw("gaussian", cohort=8000, n_srs=300)
    tables = []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        tables.append(mm.twophase("y ~ x + z", study, phase2="x", **options).tidy())
    assert tables[0].equals(tables[1])


def test_an_exposure_beyond_all_the_donors_drags_the_fit_less():
    cohort, study, options = draw("gaussian", effects=BY_SEX, exposure="skewed by sex", cohort=1500)
    before = mm.twophase("y ~ x + sex", study, phase2="x", **options)
    study.loc[study.index[~study["sampled"]][:6], "y"] = 1 + 0.5 * 2.5 * cohort["x"].max()
    guarded, plain = (
        mm.twophase("y ~ x + sex", study, phase2="x", safeguards=on, **options)
        for on in (True, False)
    )
    drags = [(fit.params["x"] - before.params["x"]) / before.bse["x"] for fit in (guarded, plain)]
    assert drags[1] > 4
    assert abs(drags[0]) < drags[1] / 3
    assert "count as censored" in str(guarded.summary())


def test_the_donors_noise_does_not_shrink_the_effect():
    """Each donor stands for 40 subjects, in 8 cells."""
    rng, gaps = np.random.default_rng(8), []
    for _ in range(30):
        x, site = rng.normal(size=16_000), rng.integers(0, 8, 16_000)
        data = {"x": np.where(np.arange(16_000) < 400, x, np.nan), "site": site}
        data["y"] = np.searchsorted([-1, 1], x + rng.logistic(size=16_000))
        fit = mm.twophase("y ~ x", data, phase2="x", auxiliary="factor(site)", family="ordinal")
        plain = fit.update(options={"safeguards": False})
        gaps.append([(f.params["x"] - 1) / fit.bse["x"] for f in (fit, plain)])
    guarded, plain = np.mean(gaps, axis=0)
    assert plain < -1
    assert abs(guarded) < abs(plain) / 3


@pytest.mark.parametrize(
    "name",
    [
        "Gaussian, skewed, kernel",
        "Binary, skewed, discrete auxiliary",
        "Ordinal, normal, cells",
        "Cox, gamma",
    ],
)
def test_a_short_simulation(name):
    """With 200 replicates a bias has an error of 0.07 SD, and a coverage one of 1.5 points."""
    with joblib.parallel_config(n_jobs=1):  # the other tests have the other cores
        table = DESIGNS[name].summarise(200)
    assert table["bias"].abs().max() < 0.2 + 2 * 0.07
    assert table["coverage"].min() > 92 - 2 * 1.5
    assert 93 < table["coverage"].mean() < 97
    assert (
        table["mse"].drop("random")
        < 1.25 * table["mse"]["random"].reindex(table.drop("random").index, level="term")
    ).all()


def test_ordinal_predictions_and_labels():
    _, study, _ = draw("ordinal")
    names = ["none", "mild", "moderate", "severe"]
    fit = mm.twophase("y ~ x + z", study, phase2="x", family="ordinal")
    worded = study.assign(y=pd.Categorical.from_codes(study["y"], names))
    assert_same_fit(named := fit.update(data=worded), fit)
    assert named.thresholds.index[0] == "none|mild"
    below = fit.predict({"x": [1.5], "z": [-1]}).cumsum(axis=1).iloc[0, :3]
    assert_close(
        np.log(below / (1 - below)), fit.thresholds["estimate"] - fit.params @ [1.5, -1], 1e-9
    )
    assert fit.resid.isna().equals(study["x"].isna())
    with pytest.raises(mm.DataError, match="only that of the alphabet.*ordered"):
        fit.update(data=worded.astype({"y": str}))


def test_anova():
    _, study, options = draw("gaussian")
    fit = mm.ods("y ~ x + z", study, srs="srs", **options)
    limit = fit.conf_int(method="profile").loc["z", 1]
    test = mm.anova(fit.update(f". ~ x + offset({limit} * z)"), fit)
    assert test["p_value"].iloc[1] == pytest.approx(0.05, rel=1e-5)
    fit = mm.twophase("y ~ x + z", study, phase2="x", **options)
    assert mm.anova(fit.update(". ~ z"), fit)["p_value"].iloc[1] == pytest.approx(fit.pvalues["x"])
    with pytest.raises(mm.DataError, match="different kinds"):
        mm.anova(fit.update(". ~ z", options={"method": "ml"}), fit)


@pytest.mark.parametrize("method", ["ods", *METHODS])
@pytest.mark.parametrize("family", ["binomial", "poisson", "ordinal"])
def test_separation(method, family):
    _, study, options = draw(family)
    study["rare"] = (study["y"] == 0) & (study.index % 3 == 0)
    with pytest.warns(mm.SeparationWarning, match=r"for 'rare\[T.True\]':"):
        fit = (
            mm.ods("y ~ x + rare", study, srs="srs", **options)
            if method == "ods"
            else mm.twophase("y ~ x + rare", study, phase2="x", method=method, **options)
        )
    assert (fit.params.iloc[-1], fit.converged) == (-np.inf, False)
    assert fit.bse.isna().tolist()[-2:] == [False, True]
    assert "-inf" in str(fit.summary())


@pytest.mark.parametrize(
    ("family", "change", "words"),
    [
        ("gaussian", lambda y, rng: y + 0.8 * rng.standard_t(2, len(y)), "tails are not normal"),
        ("gaussian", lambda y, rng: np.exp(y / 1.5), "skewed"),
        ("poisson", lambda y, rng: y * rng.integers(0, 3, len(y)), "Poisson's variance"),
    ],
)
def test_the_summary_cautions_against_a_wrong_law(family, change, words):
    cohort, study, options = draw(family)
    assert "Caution" not in str(
        mm.twophase("y ~ x + z + sex", study, phase2="x", **options).summary()
    )
    study = cohort.assign(y=change(cohort["y"], np.random.default_rng(0)), x=cohort["x"][:400])
    fit = mm.twophase("y ~ x + z + sex", study, phase2="x", family=family)
    assert words in " ".join(fit.summary().notes)
    assert not fit.update(options={"method": "weighted"}).summary().notes


def test_several_costly_columns():
    _, study, options = draw("gaussian")
    study["grade"] = pd.cut(study["w"], [-9, 1, 2, 99], labels=list("abc")).where(study["sampled"])
    partly = study.assign(w=study["w"].mask(study.index < 60))
    fit = mm.twophase(
        "y ~ log(x) + grade + I(w / (2 + sex))", partly, phase2=["x", "grade", "w"], **options
    )
    whole = partly.assign(
        x=partly["x"].where(partly["w"].notna()), grade=partly["grade"].where(partly["w"].notna())
    )
    assert_same_fit(fit, fit.update(data=whole))
    assert (fit.nobs, fit.n_validated) == (700, study["sampled"][60:].sum())
    assert "only some of them" in str(fit.summary())


@pytest.mark.parametrize("method", METHODS[:2])
def test_the_trend_is_not_extrapolated(method):
    _, study, options = draw("binomial")
    options |= {"phase2": "x", "method": method}
    fit = mm.twophase("y ~ x + z + sex", study, auxiliary="w", **options)
    curved = fit.update(". ~ x + pspline(z) + sex")
    assert abs(curved.params["x"] - fit.params["x"]) < 0.1 * fit.bse["x"]
    is_other = study.index == study.index[~study["sampled"]][0]
    wild, highest = (
        fit.update(data=study.assign(w=study["w"].mask(is_other, value)))
        for value in (999, study["w"][study["sampled"]].max())
    )
    assert_same_fit(wild, highest)


def test_a_node_has_ten_donors_whatever_the_bandwidth():
    _, study, options = draw("binomial")
    fit = mm.twophase("y ~ x + z", study, phase2="x", bandwidth=1e-3, **options)
    assert "14 nodes" in str(fit.summary())


@every_method
def test_separation_beside_a_spline(method):
    _, study, options = draw("binomial")
    study["rare"] = (study["y"] == 0) & (study.index % 3 == 0)
    with pytest.warns(mm.SeparationWarning, match="rare"):
        fit = mm.twophase("y ~ pspline(x) + rare", study, phase2="x", method=method, **options)
    assert fit.params.iloc[-1] == -np.inf
    assert np.isfinite(fit.curve()).all(axis=None)
