"""Against survival, cmprsk and mstate, with ties, weights, strata and start-stop rows crossed."""

import re

import numpy as np
import pandas as pd
import pytest
from checks import assert_close, cases
from survival_data import load

import medmodels as mm

CASES = cases("survival")
PROFILE = {"z1": [25], "z10": [0]}


def of_kind(kind):
    return pytest.mark.parametrize("case", [c for c in CASES if c.values[0]["kind"] == kind])


def run(fitter, case, **more):
    return fitter(case["formula"], load(case["data"]), **case["options"], **more)


def assert_columns(table, want):
    for name, values in want.items():
        assert_close(table[name], values, 1e-6, name)


def assert_fit(fit, want):
    assert fit.converged
    for name in want.keys() & {"params", "bse", "llf"}:
        assert_close(getattr(fit, name), want[name], 1e-6, name)


@of_kind("survfit")
def test_kaplan_meier(case):
    curves, want = run(mm.survfit, case), case["want"]
    table = curves.table.reset_index("time")
    assert len(table) == want["size"]
    assert_columns(table.iloc[want["rows"]], want["table"])
    if "quantiles" in want:
        assert_columns(curves.quantile().rename(columns={"time": "quantile"}), want["quantiles"])
    if "rmst" in want:
        assert_columns(curves.rmst(400), want["rmst"])


@of_kind("states")
def test_aalen_johansen(case):
    curves, want = run(mm.survfit, case), case["want"]
    for i, (curve, time) in enumerate(zip(want["curves"], want["times"], strict=True)):
        rows = curves.at(time).iloc[3 * curve :][:3]
        assert rows.index.get_level_values("state").tolist() == want["states"]
        assert_columns(rows, {name: values[i] for name, values in want["table"].items()})


@of_kind("survdiff")
def test_log_rank(case):
    test, want = run(mm.survdiff, case), case["want"]
    for name in ("statistic", "pvalue", "cov"):
        assert_close(getattr(test, name), want[name], 1e-6, name)
    assert_columns(test.table, {name: want[name] for name in ("observed", "expected")})


@of_kind("gray")
def test_grays_test(case):
    assert_close(run(mm.survdiff, case).statistic, case["want"]["statistic"], 1e-6)


@of_kind("cox")
def test_cox_diagnostics_and_curves(case):
    fit, want = run(mm.coxph, case), case["want"]
    for transform, statistics in want.get("zph", {}).items():
        assert_close(fit.zph(transform).table["statistic"], statistics, 1e-6, transform)
    if "by_column" in want:
        assert_close(fit.zph(terms=False).table["statistic"], want["by_column"], 1e-6)
    for kind, squares in want.get("squares", {}).items():  # R orders tied events otherwise
        assert_close((fit.residuals(kind) ** 2).sum(), squares, 1e-6, kind)
    table = fit.survfit(load(case["data"]).iloc[[1, 4]], robust=False).table
    for row, curve in zip((1, 4), want["curves"], strict=True):
        assert_columns(table.loc[row].reset_index().iloc[curve["rows"]], curve["table"])


@of_kind("path")
def test_a_curve_along_a_path(case):
    table = run(mm.coxph, case).survfit(load("heart").query("id == 25"), id="id").table
    assert_columns(table.reset_index().iloc[case["want"]["rows"]], case["want"]["table"])


@of_kind("tt")
def test_terms_that_change_with_time(case):
    assert_fit(run(mm.coxph, case, tt=lambda x, t: x * np.log(t + 20)), case["want"])
    written = re.sub(r"tt\((.*?)\)", r"tt(\1, log(t + 20))", case["formula"])
    assert_fit(run(mm.coxph, case | {"formula": written}), case["want"])


@of_kind("clogit")
def test_clogit(case):
    assert_fit(run(mm.clogit, case), case["want"])


@of_kind("survreg")
def test_survreg(case):
    fit, want = run(mm.survreg, case), case["want"]
    assert_fit(fit, want)
    assert_close([*fit.bse, *fit.ancillary["std_error"]], want["errors"], 1e-6)
    assert_close(fit.scale, want["scale"], 1e-6)
    assert_close([fit.llnull, fit.llf, fit.aic], [*want["loglik"], want["aic"]], 1e-8)
    if rows := want.get("rows"):
        at = rows["at"]
        band = fit.predict(interval="confidence").iloc[at]
        assert_columns(band, {name: rows[name] for name in ("fit", "se")})
        band = fit.predict(type="quantile", p=0.3, interval="confidence").iloc[at]
        assert_columns(band, {"fit": rows["quantile"], "se": rows["quantile_se"]})
        for kind, values in want["residuals"].items():
            assert_close(fit.residuals(kind).iloc[rows["points"]], values, 1e-6, kind)
        assert_close(fit.residuals("dfbeta").iloc[rows["points"]], want["dfbeta"], 1e-6, "dfbeta")


@of_kind("finegray")
def test_finegray(case):
    fit, want = run(mm.finegray, case), case["want"]
    assert_fit(fit, want)
    if "curve" in want:
        times, incidence = np.transpose(want["curve"])
        curve = fit.survfit({"age": [50], "bili": [2]})
        assert_close(curve.at(times)["incidence"], incidence, 1e-6)


@of_kind("multistate")
def test_multistate(case):
    fit, want = run(mm.multistate, case), case["want"]
    assert_fit(fit, want)
    if curve := want.get("curve"):
        found = fit.transition_probabilities(PROFILE).at(curve["times"])["probability"]
        assert_close(found, np.transpose(curve["probability"]), 1e-6)


@of_kind("mstate")
@pytest.mark.parametrize(
    ("direction", "window"), [("forward", {"start": 10}), ("horizon", {"horizon": 100})]
)
def test_transition_probabilities(case, direction, window):
    times, *columns = np.transpose(case["want"][direction])
    fit = run(mm.multistate, case)
    found = fit.transition_probabilities(PROFILE, **window, variance="aalen").at(times)
    assert_close(found["probability"], columns[:3], 1e-6)
    if fit.params.empty:  # mstate takes the coefficients' errors as independent over time
        assert_close(found["se"], columns[3:], 1e-6)


@of_kind("split")
def test_surv_split(case):
    pieces = run(mm.surv_split, case, cut=[5, 36, 300], episode="period")
    pd.testing.assert_frame_equal(pieces, pd.DataFrame(case["want"]), check_dtype=False)


@of_kind("tmerge")
def test_tmerge(case):
    cgd = load("cgd")
    patients = cgd.groupby("id", as_index=False).agg(end=("tstop", "max"))
    day, infections = "tstop - 3 * enum", (cgd, "tstop", "status")
    merged = mm.tmerge(
        patients,
        id="id",
        tstop="end",
        event={"infection": infections},
        cumevent={"count": infections},
        tdc={"level": (cgd, day, "ifelse(id %% 5 == 0, NA, height + enum)"), "seen": (cgd, day)},
        cumtdc={"total": (cgd, day, "enum")},
    )
    pd.testing.assert_frame_equal(merged, pd.DataFrame(case["want"]), check_dtype=False)
