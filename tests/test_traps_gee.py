"""Clustered data that other packages misread."""

import numpy as np
import pytest
from checks import assert_close, assert_same_fit

import medmodels as mm


@pytest.fixture
def ohio():
    return mm.datasets.load("ohio")


def wheeze(data, corstr, **options):
    return mm.gee("resp ~ age + smoke | id", data, family="binomial", corstr=corstr, **options)


def test_g1_clusters_are_found_by_value(ohio):
    fit = wheeze(
        ohio.sort_values("age").assign(id=lambda d: d["id"].map("P{}".format)), "exchangeable"
    )
    assert fit.n_clusters == 537
    assert (fit.params["smoke"], fit.bse["smoke"]) == pytest.approx((0.26508, 0.17775), abs=5e-6)


def test_g2_lags_come_from_time(ohio):
    data = ohio.assign(t=ohio["age"].map({-2: 0, -1: 1, 0: 5, 1: 9})).drop(index=range(1, 2148, 7))
    fit = wheeze(data, "ar1", time="t")
    assert_same_fit(wheeze(data.sample(frac=1, random_state=1), "ar1", time="t"), fit)
    assert_close(fit.working_correlation.loc[0], fit.alpha ** np.array([0, 1, 5, 9]), 1e-12)
    with pytest.raises(mm.DataError, match="time="):
        wheeze(data, "ar1")


def test_g3_visits_are_labels_not_positions(ohio):
    fit = wheeze(ohio, "unstructured", time="age")
    assert fit.working_correlation.index.tolist() == [-2, -1, 0, 1]
    for codes in (2 * ohio["age"] + 6, (ohio["age"] + 3).map("visit {}".format)):
        other = wheeze(ohio.assign(visit=codes), "unstructured", time="visit")
        assert_same_fit(other, fit)
        assert other.working_correlation.columns.tolist() == sorted(set(codes))
    ohio.loc[69, "age"] = 0
    with pytest.raises(mm.DataError, match="id 17 has age 0 more than once"):
        wheeze(ohio, "unstructured", time="age")


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("corstr", [None, "independence", "exchangeable", "ar1"])
def test_g4_separation(ohio, family, corstr):
    ohio["spared"] = (ohio.groupby("id")["resp"].transform("sum") == 0) & (ohio["id"] % 9 == 0)

    def fit_to(terms, data):
        if corstr is None:
            return mm.glm(f"resp ~ {terms}", data, family=family)
        return mm.gee(f"resp ~ {terms} | id", data, family=family, corstr=corstr, time="age")

    with pytest.warns(mm.SeparationWarning, match=r"'spared\[T.True\]'"):
        fit = fit_to("age + smoke + spared", ohio)
    assert not fit.converged
    assert fit.params.iloc[-1] == -np.inf
    assert np.isnan([fit.pvalues.iloc[-1], *fit.conf_int().iloc[-1]]).all()
    assert "separated" in str(fit.summary())
    rest = fit_to("age + smoke", ohio[~ohio["spared"]])
    assert_close(fit.tidy().iloc[:3, 1:], rest.tidy().iloc[:, 1:], 1e-7)
    assert fit.fittedvalues[ohio["spared"]].max() < 1e-100


def test_g5_qic_has_one_scale(ohio):
    criteria = wheeze(ohio, "independence").qic()
    assert criteria["QICu"] == pytest.approx(1825.89, abs=0.005)
    assert criteria["CIC"] == pytest.approx(4.8, abs=0.01)

    days = mm.gee("Reaction ~ Days | Subject", mm.datasets.load("sleepstudy"))
    seizures = mm.gee(
        "seizures ~ log(baseline) | id", mm.datasets.load("epilepsy"), family="poisson"
    )
    for full in (days, seizures):
        table = mm.qic(full.update(". ~ 1"), full)
        assert table["scale"].tolist() == [full.scale] * 2
        assert table["QIC"].iloc[1] < table["QIC"].iloc[0] - 50
