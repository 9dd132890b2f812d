"""Drawing outcome-dependent samples, and planning them."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import assert_close
from sampling_study import ALL, BY_SEX, Design
from scipy.special import ndtr

import medmodels as mm

TAILS = {"n_srs": 100, "n_supplement": [30, 0, 40], "cutpoints": [0.2, 2.8]}


@pytest.fixture
def cohort():
    frame = Design("gaussian", "skewed", ALL, 2000, 0, ()).population(np.random.default_rng(0))
    return frame.set_axis(np.arange(2000) % 700)


def test_the_draw_has_the_sizes_asked_for(cohort):
    cohort["y"] = cohort["y"].mask(np.arange(2000) < 50)
    before = cohort.copy()
    study = mm.ods_sample(cohort, "y", **TAILS, auxiliary="sex", phase2=["x", "w"], seed=1)
    pd.testing.assert_frame_equal(cohort, before)
    counts = mm.ods("y ~ x", study, srs="srs", cutpoints=[0.2, 2.8], auxiliary="sex").intervals
    assert counts["n_supplement"].tolist() == [30, 0, 40] * 2
    assert counts["n_srs"].groupby("level").sum().tolist() == [100, 100]
    for name in ("x", "w", "srs"):
        assert study[name].notna().equals(study["sampled"])
    assert not study["sampled"].iloc[:50].any()


def test_the_draw_is_fair_and_seeded(cohort):
    small = pl.from_pandas(cohort[:40].assign(y=np.arange(40) % 2 == 1))
    draws = [mm.ods_sample(small, "y", n_srs=10, n_supplement=[5, 0], seed=s) for s in range(300)]
    assert draws[0].equals(mm.ods_sample(small, "y", n_srs=10, n_supplement=[5, 0], seed=0))
    chances = np.mean([draw["sampled"] for draw in draws], axis=0)
    assert np.abs(chances - np.tile([0.5, 0.25], 20)).max() < 3.5 * (0.25 / 300) ** 0.5
    cases = mm.ods_sample(small, "y", n_srs=10, n_supplement=[0, math.inf], seed=0)
    assert cases["sampled"][cases["y"]].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_srs": 5000}, "5000 cannot be drawn from the 2000 subjects"),
        ({"n_supplement": [900, 0, 0]}, r"900 cannot be drawn.*y at \(-Inf, 0.2\]"),
        ({"n_supplement": [30, 40]}, "must be 3 numbers"),
        ({"n_supplement": [30, -1, 0.5]}, "whole numbers"),
        ({"n_srs": 0.1}, "whole number"),
        ({"cutpoints": None}, "Group them at cut points"),
        ({"cutpoints": [0, 50]}, "outside the data"),
        ({"phase2": "lead"}, "no column 'lead'"),
    ],
)
def test_draws_that_are_refused(cohort, options, message):
    with pytest.raises(mm.DataError, match=message):
        mm.ods_sample(cohort, "y", **TAILS | options)


def test_a_random_sample_has_the_textbook_error_and_power(cohort):
    design = {"n_srs": 200, "n_supplement": [0]}
    plan = mm.ods_plan("y ~ x + z", cohort, term="x", designs=[design], effect=0.2).iloc[0]
    pilot = mm.lm("y ~ x + z", cohort)
    error = pilot.bse["x"] * np.sqrt(pilot.df_resid / 200)
    power = ndtr(0.2 / error - 1.96) + ndtr(-0.2 / error - 1.96)
    assert_close(plan, [200, error, power, error, power, 1], 0.01)


@pytest.mark.parametrize(
    ("design", "method"),
    [
        (
            Design("gaussian", "normal", BY_SEX, 2000, 200, (60, 0, 60), cutpoints=(-0.3, 1.9)),
            "ods",
        ),
        (
            Design("gaussian", "normal", BY_SEX, 2000, 200, (60, 0, 60), cutpoints=(-0.3, 1.9)),
            "weighted",
        ),
        (Design("binomial", "normal", BY_SEX, 2000, 200, (0, 100), intercept=-2), "ml"),
        (
            Design(
                "poisson", "normal", BY_SEX, 2000, 200, (40, 0, 60), intercept=0.5, cutpoints=(0, 3)
            ),
            "ods",
        ),
        (Design("ordinal", "normal", BY_SEX, 2000, 200, (60, 0, 0, 60)), "estimated"),
    ],
)
def test_the_plan_foresees_the_studies(design, method):
    """Within 5%: the plan is for large samples, and 25 studies' mean error is itself uncertain."""
    rng = np.random.default_rng(2)
    pilot = pd.concat([design.population(rng) for _ in range(10)])
    allocation = {name: getattr(design, name) for name in ("n_srs", "n_supplement", "cutpoints")}
    options = {"family": design.family, "method": method, "cohort_size": 2000, "phase2": "x"}
    plan = mm.ods_plan(design.formula, pilot, term="x", designs={"a": allocation}, **options)
    errors = [design.fit(method, design.draw(rng)[1]).bse["x"] for _ in range(25)]
    assert plan.loc["a", "std_error"] == pytest.approx(np.mean(errors), rel=0.05)
    assert plan.loc["a", "efficiency"] > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"term": "X"}, "Did you mean 'x'"),
        ({"method": "ml"}, "needs cohort_size= and phase2="),
        ({"cohort_size": 200}, "A supplement of 30 cannot be drawn"),
        ({"designs": [{"n_srs": 100}]}, "must be a dict of"),
        ({"designs": [TAILS | {"cutpoints": [0, 99]}]}, "outside the data"),
        ({"designs": None}, "must be a list"),
        ({"term": "Intercept", "effect": 1}, "is for a covariate"),
        ({"cohort_size": 50}, "more subjects than cohort_size"),
        ({"effect": "large"}, "effect must be a number"),
    ],
)
def test_plans_that_are_refused(cohort, options, message):
    with pytest.raises(mm.DataError, match=message):
        mm.ods_plan("y ~ x", cohort, **{"term": "x", "designs": [TAILS]} | options)
