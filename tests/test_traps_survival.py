"""Survival data that other packages misread."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit

import medmodels as mm


@pytest.fixture
def lung():
    return mm.datasets.load("lung").assign(id=range(228), start=0, died=lambda d: d["status"] - 1)


def split(data, cuts):
    """Cut each row's follow-up at the times that `cuts(row)` gives."""
    rows = []
    for row in data.to_dict("records"):
        edges = [
            row["start"],
            *(t for t in cuts(row) if row["start"] < t < row["time"]),
            row["time"],
        ]
        rows += [
            {**row, "start": a, "time": b, "died": row["died"] * (b == row["time"])}
            for a, b in pairwise(edges)
        ]
    return pd.DataFrame(rows)


def test_s1_status_codes(lung):
    fit = mm.coxph("Surv(time, status) ~ age + sex", lung)
    assert fit.params["sex"] == pytest.approx(-0.51322, abs=5e-6)
    assert "165, where status = 2" in str(fit.summary())
    pbc = mm.datasets.load("pbc")
    with pytest.raises(mm.DataError, match="codes 0, 1, 2.*status == 2.*competing risks"):
        mm.coxph("Surv(time, status) ~ age", pbc)
    assert mm.coxph("Surv(time, status == 2) ~ age", pbc).nobs == 418
    with pytest.raises(mm.DataError, match="Say which is the event"):
        mm.coxph("Surv(time, s) ~ age", lung.assign(s=lung["died"].map({1: "dead", 0: "living"})))


@pytest.mark.parametrize("ties", ["efron", "exact"])
def test_s2_rounding_does_not_break_ties(lung, ties):
    entry = lung["age"] + lung["id"] / 229
    lung["years"] = (entry + lung["time"] / 365.25) - entry
    assert lung["years"].nunique() > lung["time"].nunique()
    fit, days = (
        mm.coxph(f"Surv({t}, status) ~ age + sex", lung, ties=ties) for t in ("years", "time")
    )
    assert_same_fit(fit, days, 1e-12)
    assert fit.concordance == days.concordance
    assert_close(fit.basehaz()["hazard"], days.basehaz()["hazard"], 1e-12)
    assert_close(fit.predict(lung, "expected"), days.predict(lung, "expected"), 1e-12)
    assert_same_fit(days.update("Surv(time / 7 + 1.7e9, status) ~ ."), days, 1e-12)
    assert_same_fit(days.update("Surv(time * 1e-12, status) ~ ."), days, 1e-12)


@pytest.mark.parametrize("options", [{}, {"ties": "exact"}, {"robust": True}])
def test_s3_monotone_likelihood(lung, options):
    lung["spared"] = ((lung["died"] == 0) & (lung["id"] % 3 == 0)).astype(int)
    with pytest.warns(mm.SeparationWarning, match="'spared'.*penalised"):
        fit = mm.coxph("Surv(time, status) ~ age + spared + sex", lung, **options)
    assert fit.params["spared"] == -np.inf
    assert fit.conf_int().loc["spared"].isna().all()
    rest = mm.coxph("Surv(time, status) ~ age + sex", lung, subset="spared == 0", **options)
    assert_close(fit.tidy().iloc[[0, 2], 1:], rest.tidy().iloc[:, 1:], 1e-6)
    with pytest.raises(mm.DataError, match="no events"):
        mm.coxph("Surv(time, status) ~ age", lung, subset="status == 1")


def test_s3_covariate_that_orders_the_deaths(lung):
    order = lung["time"].rank(method="first")
    with pytest.warns(mm.SeparationWarning, match="'leak'"):
        fit = mm.coxph(
            "Surv(time, status) ~ leak + w", lung.assign(leak=order, time=order, w=lung["age"])
        )
    np.testing.assert_equal(fit.params.to_numpy(), [-np.inf, np.nan])


@pytest.mark.parametrize("weight", [1e-2, 1e-5, 1e-8])
def test_s3_group_of_little_weight(lung, weight):
    lung["spared"] = (lung.index == 2).astype(int)
    with pytest.warns(mm.SeparationWarning, match="'spared'"):
        mm.coxph("Surv(time, status) ~ spared + age", lung, weights=weight ** lung["spared"])


def test_s4_known_values():
    heart = mm.coxph("Surv(start, stop, event) ~ age + transplant", mm.datasets.load("heart"))
    assert heart.params.iloc[1] == pytest.approx(-0.00418, abs=5e-6)
    cgd = mm.coxph("Surv(tstart, tstop, status) ~ treat", mm.datasets.load("cgd"), id="id")
    assert cgd.bse.item() == pytest.approx(0.31194, abs=5e-6)


def test_s4_splitting_rows_changes_nothing(lung):
    lung["start"] = np.where(lung["id"] % 2, lung["time"] // 3, 0)
    pieces = split(lung, lambda row: [11, 53 + row["id"], 310, 444])
    whole, fit = (mm.coxph("Surv(start, time, died) ~ age + sex | id", d) for d in (lung, pieces))
    assert_close(fit.tidy().iloc[:, 1:], whole.tidy().iloc[:, 1:], 1e-9)
    assert_close(fit.tests, whole.tests, 1e-9)
    assert (fit.concordance, fit.concordance_se) == pytest.approx(
        (whole.concordance, whole.concordance_se)
    )
    assert_close(fit.resid.groupby(pieces["id"]).sum(), whole.resid, 1e-9)
    ours, theirs = (f.basehaz(centered=False).set_index("time")["hazard"] for f in (fit, whole))
    assert_close(ours[theirs.index], theirs, 1e-9)


@pytest.mark.parametrize("drift", ["2 * start", "1000 * start", "2000"])
def test_s5_drifting_covariate(lung, drift):
    pieces = split(lung, lambda row: range(0, 1100, 50))
    fit = mm.coxph(f"Surv(start, time, died) ~ I(sex + {drift})", pieces)
    assert (fit.params.item(), fit.bse.item()) == pytest.approx((-0.53102, 0.16718), abs=5e-6)
    plain = mm.coxph("Surv(start, time, died) ~ sex", pieces)
    assert_close(fit.resid, plain.resid, 1e-8)
    assert_close(fit.predict(pieces, "expected"), plain.predict(pieces, "expected"), 1e-6)
    assert fit.basehaz()["hazard"].notna().all()


def test_s6_impossible_intervals(lung):
    pieces = split(lung, lambda row: [100])
    formula = "Surv(start, time, died) ~ age"
    with pytest.raises(mm.DataError, match=r"not after the start time in row 3 \(id '1'\)"):
        mm.coxph(formula, pieces.assign(time=pieces["time"].mask(pieces.index == 3, 100)), id="id")
    overlapping = pieces.assign(start=pieces["start"].mask(pieces.index == 3, 90))
    with pytest.raises(mm.DataError, match=r"overlap in rows 2, 3 \(id '1'\)"):
        mm.coxph(formula, overlapping, id="id")
    assert mm.coxph(f"{formula} + cluster(id)", overlapping).converged
    assert mm.coxph(f"{formula} + strata(start > 0)", overlapping, id="id").converged
    with pytest.raises(mm.DataError, match="negative in row 5"):
        mm.coxph(
            "Surv(time, died) ~ age", lung.assign(time=lung["time"].mask(lung.index == 5, -99))
        )
    fit = mm.coxph("Surv(time, died) ~ age", lung)
    assert_same_fit(fit.update("Surv(time - 5, died) ~ ."), fit)
    assert_same_fit(fit.update("Surv(start - 500, time - 500, died) ~ ."), fit)


def test_s7_the_argument_says_what_weights_are():
    nwtco = mm.datasets.load("nwtco")
    sample = nwtco[(nwtco["rel"] == 1) | nwtco["in.subcohort"]].assign(w=lambda d: 6 - 5 * d["rel"])
    formula = "Surv(edrel, rel) ~ histol + stage + age"
    fit = mm.coxph(formula, sample, weights="w")
    assert fit.bse["histol"] == pytest.approx(0.145, abs=5e-4)
    assert mm.coxph(formula, sample, freq_weights="w").bse["histol"] == pytest.approx(
        0.089, abs=5e-4
    )
    for factor in (10, 10.01, 1e-6):
        assert_same_fit(mm.coxph(formula, sample, weights=sample["w"] * factor), fit)
