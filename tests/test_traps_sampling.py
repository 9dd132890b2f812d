"""Designs and calls that `ods` and `twophase` must refuse, or caution against."""

import numpy as np
import pytest
from sampling_study import BY_SEX, METHODS, draw

import medmodels as mm

every_method = pytest.mark.parametrize("method", METHODS)


@pytest.mark.parametrize(
    ("family", "changes", "options", "message"),
    [
        ("gaussian", {}, {"cutpoints": [0.2, 99]}, "cut point 99.0 lies outside the data"),
        ("gaussian", {}, {"cutpoints": [2.8, 0.2]}, "must rise"),
        ("gaussian", {}, {"cutpoints": "tails"}, "must be numbers"),
        ("gaussian", {}, {"family": "gamma"}, "family must be one of"),
        ("gaussian", {}, {"link": "log"}, "takes the link 'identity'"),
        ("gaussian", {}, {"family": "ordinal", "cutpoints": None}, "past the limit of 50"),
        ("binomial", {}, {"cutpoints": [0.5]}, "takes no cutpoints"),
        ("poisson", {"y": lambda d: d["y"] / 2}, {}, "not a whole number"),
        ("gaussian", {"y": lambda d: 2 * d["z"]}, {"cutpoints": [0]}, "exactly|beyond the strata"),
    ],
)
def test_shared_refusals(family, changes, options, message):
    _, study, design = draw(family)
    study = study.assign(**changes)
    for fitter, own in [(mm.ods, {"srs": "srs"}), (mm.twophase, {"phase2": "x"})]:
        with pytest.raises(mm.DataError, match=message):
            fitter("y ~ x + z", study, **own, **design | options)
        with pytest.raises(mm.FormulaError, match="trailing bar"):
            fitter("y ~ x | sex", study, **own, **design)


@pytest.mark.parametrize(
    ("formula", "changes", "options", "message"),
    [
        ("y ~ x", {"srs": False}, {}, "does not identify the intercept"),
        (
            "y ~ x",
            {"srs": lambda d: d["srs"] & (d["y"] == 0)},
            {},
            "random sample has y = 1, so.*intercept",
        ),
        (
            "y ~ x + sex",
            {"srs": lambda d: d["srs"] & (d["sex"] == 0)},
            {"auxiliary": "sex"},
            "Where sex = 1.*own intercept",
        ),
        (
            "y ~ x",
            {"srs": lambda d: d["srs"].map({True: "srs", False: "extra"})},
            {},
            "srs == 'srs'|srs == 'extra'",
        ),
        ("y ~ x", {}, {"auxiliary": "w"}, "'w' has 140 levels"),
        ("z ~ x", {}, {"family": "gaussian"}, "50 rows are not in the random sample.*cutpoints"),
    ],
)
def test_designs_that_ods_refuses(formula, changes, options, message):
    _, study, design = draw("binomial")
    with pytest.raises(mm.DataError, match=message):
        mm.ods(formula, study.assign(**changes), srs="srs", **design | options)


def without(condition):
    return {"x": lambda d: d["x"].mask(d.eval(condition))}


@every_method
@pytest.mark.parametrize(
    ("formula", "changes", "options", "message"),
    [
        ("y ~ x", without("0.2 < y <= 2.8"), {}, r"Nobody is validated.* y in \(0.2, 2.8\]"),
        (
            "y ~ x",
            without("high and y > 2.8"),
            {"auxiliary": "high"},
            r"\(2.8, Inf\) and high = True",
        ),
        ("y ~ x + sex", without("sex == 1"), {}, "Nobody is validated who is like rows.*'sex'"),
        ("y ~ x", without("y == y"), {}, "every row lacks one of 'x'"),
        (
            "y ~ x + z",
            {"z": lambda d: d["z"].where(d["sampled"])},
            {},
            "z is missing in 1690.*add it to phase2",
        ),
        ("y ~ x + z", without("z > 0"), {}, r"depends on z.*cut\(z, breaks\)"),
        ("y ~ x + z", {}, {"cutpoints": None}, "depends on y.*cutpoints"),
        ("y ~ x", {}, {"phase2": "X"}, "no column 'X'"),
        ("y ~ x", {}, {"phase2": ["x", "y"]}, "y must be known for everyone"),
        ("y ~ x", {}, {"phase2": 3}, "name of a column"),
        ("y ~ x", {}, {"auxiliary": "x"}, "cannot have another role"),
        ("y ~ x", {}, {"bandwidth": 5}, "1 at most"),
    ],
)
def test_designs_that_twophase_refuses(method, formula, changes, options, message):
    _, study, design = draw("gaussian", cohort=2000, n_srs=150, n_supplement=(80, 0, 80))
    with pytest.raises(ValueError, match=message):
        mm.twophase(
            formula, study.assign(**changes), method=method, **{"phase2": "x"} | design | options
        )


def test_an_auxiliary_that_belongs_in_the_model():
    _, study, options = draw("gaussian", cohort=2000, n_srs=300)
    study["stratum"] = np.searchsorted(options["cutpoints"], study["y"])
    for auxiliary in ("stratum", "z"):
        with pytest.raises(mm.DataError, match=f"{auxiliary} predicts y beyond.*in the formula"):
            mm.twophase("y ~ x + sex", study, phase2="x", auxiliary=auxiliary, **options)
    with pytest.raises(mm.DataError, match="z > 0 predicts y"):
        mm.ods("y ~ x", study, srs="srs", auxiliary="z > 0", **options)
    fit = mm.twophase("y ~ x + z", study, phase2="x", auxiliary="sex", **options)
    assert "Caution: sex seemingly predicts y" in str(fit.summary())
    assert not fit.update(options={"method": "weighted"}).summary().notes


def test_supplements_drawn_with_the_cut_point_on_the_other_side():
    cohort = draw("gaussian", cohort=3000)[0].assign(y=lambda d: d["y"].round())
    design = {"n_srs": 300, "n_supplement": [100, 0, 100], "phase2": "x", "seed": 0}
    study = mm.ods_sample(cohort, "y", cutpoints=[-1, 3], **design)
    for fitter, own in [(mm.ods, {"srs": "srs"}), (mm.twophase, {"phase2": "x"})]:
        with pytest.raises(mm.DataError, match="depends on y.*includes its upper end"):
            fitter("y ~ x", study, cutpoints=[0, 3], **own)


@every_method
def test_sites_coded_as_numbers(method):
    cohort = draw("binomial", cohort=6000)[0].assign(site=np.arange(6000) % 30)
    chosen = np.random.default_rng(0).random(6000) < np.where(cohort["site"] % 2, 0.3, 0.1)
    study = cohort.assign(x=cohort["x"].where(chosen))
    with pytest.raises(mm.DataError, match=r"depends on site.*factor\(site\)"):
        mm.twophase("y ~ x", study, phase2="x", auxiliary="site", family="binomial", method=method)


def test_an_outcome_that_all_but_gives_the_exposure_away():
    cohort, study, _ = draw("gaussian")
    study = study.assign(y=40 * cohort["x"] + cohort["y"], x=cohort["x"][:120])
    with pytest.raises(mm.DataError, match="only a few validated rows.*'weighted'"):
        mm.twophase("y ~ x + z", study, phase2="x")


def test_only_the_validated_rows():
    _, study, options = draw("gaussian")
    with pytest.raises(mm.DataError, match="subset leaves only validated rows"):
        mm.twophase("y ~ x", study, phase2="x", subset="x > 0.5", **options)
    fit = mm.twophase("y ~ x", study.dropna(), phase2="x", **options)
    assert "Everyone is validated" in str(fit.summary())


@pytest.mark.parametrize("seed", range(8))
def test_sound_studies_are_neither_refused_nor_doubted(seed):
    cohort = draw("binomial", seed, cohort=12_000, intercept=-4)[0]
    cohort["site"] = np.arange(12_000) % 12
    design = {"n_srs": 60, "n_supplement": [0, np.inf], "auxiliary": "site", "phase2": "x"}
    study = mm.ods_sample(cohort, "y", **design, seed=seed)
    options = {"auxiliary": "factor(site)", "family": "binomial"}
    fits = [
        mm.ods("y ~ x + z + sex", study, srs="srs", **options),
        mm.twophase("y ~ x + z + sex", study, phase2="x", **options),
    ]
    _, study, options = draw(
        "gaussian", seed, cohort=3000, n_srs=0, n_supplement=(200, 0, 200), effects=BY_SEX
    )
    fits.append(mm.ods("y ~ x + sex", study, srs="srs", **options))
    fits.append(mm.twophase("y ~ x + sex", study, phase2="x", method="ml"))
    assert [fit.summary().notes for fit in fits] == [[]] * 4
