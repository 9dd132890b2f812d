"""statsmodels' summary_col on our fits, and patsy's matrices in place of a formula."""

import pickle

import numpy as np
import patsy
import pytest
from checks import assert_close, assert_same_fit
from statsmodels.iolib.summary2 import summary_col

import medmodels as mm


def test_summary_col(model, study):
    fits = model("x", study), model("x + arm", study)
    table = summary_col(list(fits), stars=True, info_dict={"N": lambda fit: str(fit.nobs)})
    for text in (
        f"{fits[1].params['x']:.4f}",
        f"({fits[0].bse['x']:.4f})",
        "arm[T.surgery]",
        "240",
    ):
        assert text in table.as_text()


@pytest.mark.parametrize("return_type", ["matrix", "dataframe"])
def test_a_design_matrix_gives_the_formulas_fit(model, study, return_type):
    if model.fitter is mm.twophase:
        pytest.skip("a design matrix has no missing values, which mark the second phase")
    x = patsy.dmatrix("arm * x + np.log(age)", study, return_type=return_type)
    response, more = model.template.replace(" ~ ", "").split("{}")
    fit = model.fitter((response, x, more), study, subset="arm != 'drug' | x < 1", **model.options)
    fit, want = (
        pickle.loads(pickle.dumps(fit)),
        model("arm * x + np.log(age)", study, subset="arm != 'drug' | x < 1"),
    )
    assert_close(
        fit.tidy().set_index("term").loc[want.params.index], want.tidy().iloc[:, 1:], model.rtol
    )
    assert fit.wald_test("arm:x").pvalue == pytest.approx(want.wald_test("arm:x").pvalue, 1e-5)
    assert_close(*(mm.drop1(own)["statistic"].sort_index() for own in (fit, want)), 1e-5)
    (new,) = patsy.build_design_matrices([x.design_info], study[:5])
    assert_close(fit.predict((new, study[:5])), want.predict(study[:5]), 10 * model.rtol)


def test_both_matrices_with_or_without_data(study):
    study.loc[5, "x"] = np.nan
    want = mm.lm("y ~ arm * x", study, weights="w")
    labelled = patsy.dmatrices("y ~ arm * x", study, return_type="dataframe")
    fit = mm.lm(labelled, study, weights="w")
    assert_same_fit(fit, want)
    assert fit.resid.index.equals(want.resid.index)
    assert_close(mm.anova(fit), mm.anova(want), 1e-9)
    y, x = patsy.dmatrices("y ~ 0 + arm + x", study)
    assert_same_fit(mm.lm(y, x), mm.lm("y ~ 0 + arm + x", study))
    assert_close(mm.lm((y, x), None).predict(x), mm.lm(y, x).fittedvalues, 1e-12)
    with pytest.raises(mm.DataError, match="239 rows and the data 240"):
        mm.lm((y, x), study)


def test_d1_the_second_level_is_the_event(study):
    study["sick"], study["well"] = study["ill"] == 1, 1 - study["ill"]
    for response in ("sick", "ill", "ill + well"):
        fit = mm.glm(*patsy.dmatrices(f"{response} ~ x", study), family="binomial")
        assert_same_fit(fit, mm.glm("ill ~ x", study, family="binomial"))


def test_what_a_matrix_cannot_give(study):
    fit = mm.lm(*patsy.dmatrices("y ~ arm * x", study))
    for call, message in [
        (lambda: fit.predict(study), "build_design_matrices"),
        (lambda: fit.predict(patsy.dmatrix("arm * x", study.query("arm != 'drug'"))), "not those"),
        (lambda: mm.emmeans(fit, "arm"), "is a matrix"),
        (lambda: mm.anova(fit, type=3), "came as a matrix"),
    ]:
        with pytest.raises(mm.DataError, match=message):
            call()


def test_rows_without_labels_go_by_position_and_edits_are_refused(study):
    study = study.sort_values("x")
    x = patsy.dmatrix("x + standardize(age)", study, return_type="dataframe")
    want = mm.lm(study["y"], x)
    assert_same_fit(mm.lm(("y", x), study.to_dict("list")), want)
    other = patsy.dmatrix("x + standardize(age)", study.assign(age=study["w"]))
    with pytest.raises(mm.DataError, match=r"standardize\(age\) learns"):
        mm.pool([want, mm.lm(study["y"], other)])
    x.insert(1, "dose", study["dose"])
    with pytest.raises(mm.DataError, match="changed after patsy"):
        mm.lm(study["y"], x)
