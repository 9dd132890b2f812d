"""Paths, subsets and steps against glmnet, lars, leaps, MASS and geepack."""

import numpy as np
import pytest
from checks import assert_close, cases, load

import medmodels as mm


def of_kind(kind):
    return [case for case in cases("selection") if case.values[0]["kind"] == kind]


def fitted(case):
    return getattr(mm, case["model"])(case["formula"], load(case["data"]), **case["options"])


@pytest.mark.parametrize("case", of_kind("path"))
def test_paths_equal_glmnet(case):
    fit, want = fitted(case), case["want"]
    path = mm.penalized(fit, lambdas=want["lambdas"], **case["call"]).path
    assert np.abs((path - np.array(want["path"])) / fit.bse).max(axis=None) < 1e-5
    assert ((path == 0) == (np.array(want["path"]) == 0)).all(axis=None)
    if "penalty" not in case["call"]:
        assert_close(mm.penalized(fit, **case["call"]).path.index[0], want["top"], 1e-6)
    if "cv" in want:
        table = mm.penalized(
            fit, lambdas=want["lambdas"], criterion="cv", folds=want["folds"]
        ).table
        assert_close(table["CV"], want["cv"], 1e-6)
        assert_close(table["CV_se"], want["cv_se"], 1e-5)


@pytest.mark.parametrize("case", of_kind("subsets"))
def test_subsets_equal_leaps(case):
    fit, want = fitted(case), case["want"]
    labels = np.array([block.label for block in fit._frame.design.blocks])
    table = mm.best_subset(fit, criterion="cp", n_best=3).table.set_index("terms").drop("1")
    names = [" + ".join(labels[terms]) for terms in want["terms"]]
    assert sorted(table.index) == sorted(names)
    assert_close(table.loc[names, "Cp"], want["cp"], 1e-7)


@pytest.mark.parametrize("case", of_kind("lars"))
def test_knots_equal_lars(case):
    path, want = mm.lars(fitted(case), **case["call"]), case["want"]
    assert_close(path.table["lambda"], want["lambdas"], 1e-8)
    assert_close(path.table["deviance"], want["rss"], 1e-9)
    assert_close(path.path.iloc[:, 1:], want["path"], 1e-7)
    assert path.table["action"].str.contains("-").any() == (case["call"]["method"] == "lasso")


@pytest.mark.parametrize("case", of_kind("step"))
def test_steps_equal_r(case):
    table, want = mm.step(fitted(case), **case["call"]).table, case["want"]
    assert table["step"].tolist()[1:] == want["moves"]
    np.testing.assert_allclose(np.diff(table.iloc[:, 2]), want["gains"], atol=1e-6)


@pytest.mark.parametrize("case", of_kind("score"))
def test_score_tests_equal_rao(case):
    trials = mm.step(fitted(case), criterion="score", **case["call"]).trials.loc[1]
    assert_close(trials.loc[case["want"]["moves"], "statistic"], case["want"]["statistic"], 1e-6)


@pytest.mark.parametrize("case", of_kind("qic"))
def test_qic_equals_geepack(case):
    table = mm.best_subset(fitted(case)).table.set_index("terms")
    assert_close(table.loc[case["want"]["terms"], "QIC"], case["want"]["qic"], 1e-7)
