"""Formulas and frames that other packages misread, for every model."""

import builtins
import inspect
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from checks import assert_close, assert_same_fit

import medmodels as mm


@pytest.mark.parametrize("fitter", [mm.glm, mm.gee])
def test_d1_binary_codings(fitter):
    ohio = mm.datasets.load("ohio")
    wheeze = ohio["resp"]

    def fit(coded):
        return fitter("resp ~ age + smoke | id", ohio.assign(resp=coded), family="binomial")

    for coded, event in [
        (wheeze, "resp = 1"),
        (wheeze == 1, "resp is true"),
        (wheeze.map({0: "no", 1: "yes"}), "resp = yes"),
        (pd.Categorical(wheeze.map({0: "well", 1: "ill"}), ["well", "ill"]), "resp = ill"),
        (pd.Categorical(wheeze + 1), "resp = 2"),
    ]:
        assert fit(coded).params["smoke"] == pytest.approx(0.27214, abs=5e-6)
        assert event in str(fit(coded).summary())
    with pytest.raises(mm.DataError, match="resp lies outside 0 to 1.*resp == 2"):
        fit(wheeze + 1)


def test_d2_r_notation(model, study):
    study["dose.sq"] = study["dose"] * study["dose"]
    assert_same_fit(model("dose + I(dose^2)", study), model("dose + dose.sq", study))
    if model.fitter in (mm.lmer, mm.glmer):
        assert list(model("x + (1 | age)", study).n_groups) == ["age", "id"]
    else:
        with pytest.raises(
            mm.FormulaError, match=r"random effect \(1 \| age\)|one random inter|one factor"
        ):
            model("x + (1 | age)", study)


def test_d2_dot_leaves_out_columns_with_a_role(study):
    base = ["x", "dose"]
    for fit in [
        mm.lm("y ~ . | id", study[[*base, "y", "id", "w"]], weights="w"),
        mm.glm("ill ~ . + offset(log(w))", study[[*base, "ill", "w"]], family="poisson"),
        mm.gee("y ~ . | id", study[[*base, "y", "id", "visit"]], corstr="ar1", time="visit"),
        mm.coxph(
            "Surv(time, status) ~ . + strata(arm)",
            study[[*base, "time", "status", "arm", "id"]],
            id="id",
        ),
    ]:
        assert fit.params.index.drop("Intercept", errors="ignore").tolist() == base


@pytest.mark.parametrize("column", ["x", "arm", "age"])
def test_d3_one_mask(model, study, column):
    study["unused"] = np.nan
    holed = study.assign(**{column: study[column].mask(study.index % 17 == 0)})
    fit = model("x + arm", holed, **{model.weights: "age"})
    assert_same_fit(fit, model("x + arm", study[study.index % 17 != 0], **{model.weights: "age"}))
    assert f"15 dropped for missing values in {column}" in str(fit.summary())
    with pytest.raises(mm.DataError, match=f"{column} is missing in rows 0, 17"):
        model("x + arm", holed, **{model.weights: "age"}, missing="raise")


@pytest.mark.parametrize("column", ["id", "visit", "arm", "time", "status"])
def test_d3_missing_in_a_column_with_a_role(study, column):
    def fit(data):
        if column == "visit":
            return mm.gee("y ~ x | id", data, corstr="ar1", time="visit")
        return mm.coxph("Surv(time, status) ~ x + strata(arm) | id", data)

    holed = study.assign(**{column: study[column].mask(study.index < 5)})
    assert_same_fit(fit(holed), fit(study[5:]))


@pytest.mark.parametrize("term", ["log(dose - 1)", "sqrt(dose - 2)", "cut(dose, c(1, 4, 8))"])
def test_d3_transform_that_fails(model, study, term):
    first = study.index[study["dose"] == 1][0]
    with pytest.raises(mm.DataError, match=f"undefined in rows {first},") as error:
        model(term, study)
    assert term in str(error.value)
    assert model(term, study, subset="dose > 2").converged


def test_d4_repeated_index_labels(model, study):
    study.loc[[3, 130], "x"] = np.nan
    shuffled = study.sample(frac=1, random_state=0)
    stacked = shuffled.set_axis(np.arange(240) % 120)
    fit, fresh = model("x + arm", stacked), model("x + arm", study)
    assert_same_fit(fit, fresh, model.rtol)
    kept = shuffled["x"].notna().to_numpy()
    assert fit.resid.index.equals(stacked.index[kept])
    assert_close(fit.resid, fresh.resid[shuffled.index[kept]], 1e-7)
    assert_close(fit.predict(stacked)[kept], fit.fittedvalues, 1e-12)


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow", "object", "decimal"])
def test_d5_dtypes(model, study, backend):
    study["old"] = (study["age"] > 55).astype(object)
    for row, column in enumerate(["x", "dose", "arm", "old"]):
        study[column] = study[column].mask(study.index == row)
    if backend in ("object", "decimal"):
        other = study.astype(object).where(study.notna(), None if backend == "object" else pd.NA)
        if backend == "decimal":
            other["x"] = other["x"].map(Decimal, na_action="ignore")
    else:
        other = study.convert_dtypes(dtype_backend=backend)
    fit, plain = (model("x + dose + arm + old", data) for data in (other, study))
    assert_same_fit(fit, plain)
    assert fit.params.index.equals(plain.params.index)
    assert fit.nobs == 236


@pytest.mark.parametrize("entry", [".", "<5"])
def test_d6_numbers_read_as_text(model, study, entry):
    study["dose"] = study["dose"].astype(str).mask(study.index % 9 == 0, entry)
    for term in ("dose", "log(dose)", "I(dose > 3)"):
        with pytest.raises(mm.DataError, match=rf"'dose'.*not numbers: '{entry}'.*C\(dose\)"):
            model(term, study)
    assert sum(name.startswith("C(dose)") for name in model("C(dose)", study).params.index) == 8


def test_d7_empty_levels(model, study):
    study["arm"] = pd.Categorical(study["arm"], ["none", "drug", "placebo", "surgery"])
    study["x"] = study["x"].mask(study["arm"] == "drug")
    assert model("x + arm", study).params.index[-2:].tolist() == ["x", "arm[T.surgery]"]
    with pytest.raises(mm.DataError, match="arm has only one level"):
        model("x + arm", study, subset="arm != 'surgery'")


@pytest.mark.parametrize("unit", [12, 1e-9, 1e9])
def test_d8_collinear_columns(model, study, unit):
    study["months"] = study["age"] * unit
    with pytest.warns(mm.AliasWarning, match="'months' is collinear with 'age'"):
        fit = model("age + months + x", study)
    reduced = model("age + x", study)
    assert np.isnan(fit.params["months"])
    assert "aliased" in str(fit.summary())
    assert_close(fit.tidy().dropna().iloc[:, 1:], reduced.tidy().iloc[:, 1:], 1e-7)
    assert_close(
        fit.glance().drop(columns="converged"), reduced.glance().drop(columns="converged"), 1e-7
    )
    assert_close(fit.predict(study), reduced.predict(study), 1e-7)
    assert_close(model("months + x", study).tvalues, reduced.tvalues, 1e-7)


def test_d9_prediction(model, study):
    fit = model(
        "arm + poly(x, 2) + ns(age, 3) + scale(w) + cut(dose, 3) + I(visit - mean(visit))", study
    )
    assert fit.predict(study.iloc[[7]]).item() == pytest.approx(fit.fittedvalues[7])
    with pytest.raises(mm.DataError, match="'Drug'.*known levels are 'drug', 'placebo', 'surgery'"):
        fit.predict(study.assign(arm="Drug"))
    linear = "lp" if model.fitter in (mm.coxph, mm.coxme, mm.survreg) else "link"
    far = fit.predict(study.iloc[[0, 0, 0]].assign(age=[90, 100, 110]), linear)
    assert np.diff(far, 2) == pytest.approx(0, abs=1e-10)
    with pytest.warns(mm.ExtrapolationWarning, match=r"bs\(age, df=4\)"):
        assert np.isfinite(model("bs(age, df=4)", study).predict(study[:1].assign(age=85))).all()


def test_d10_unknown_options(model, study):
    with pytest.raises(TypeError, match=f"Did you mean '{model.weights}'"):
        model("x", study, weight="w")
    with pytest.raises(TypeError, match="no option 'strata'"):
        model("x", study, strata="arm")
    with pytest.raises(TypeError, match="Did you mean 'newdata'"):
        model("x", study).predict(new_data=study)
    kinds = [parameter.kind for parameter in inspect.signature(model.fitter).parameters.values()]
    assert inspect.Parameter.VAR_KEYWORD not in kinds


def test_d11_blanks_and_empty_rows_are_missing(model, study):
    typed = study.astype({"x": object})
    typed.loc[0, "arm"], typed.loc[1, "arm"], typed.loc[2, "x"] = "", "  ", ""
    assert_same_fit(model("x + arm", typed.reindex(range(245))), model("x + arm", study[3:]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d["arm"].mask(d.index == 0, "Drug"), "differ only by case.*'Drug'.*str.lower"),
        (lambda d: d["arm"].mask(d.index == 0, "drug "), "outer spaces.*'drug '.*str.strip"),
        (lambda d: d["x"].map("{:.1f}".format).str.replace(".", ","), "commas.*decimal=','"),
        (lambda d: d["arm"].mask(d.index == 0, "."), "often mean missing"),
        (lambda d: d["x"].map("{:.1f} kg".format), "not numbers: '.*kg'"),
        (lambda d: d["dose"].astype(str), "numbers as text.*to_numeric"),
        (lambda d: pd.to_datetime(d["age"], unit="D"), "dates.*dt.days"),
        (lambda d: pd.to_datetime(d["age"], unit="D").dt.date, "dates"),
        (lambda d: pd.to_datetime(d["age"], unit="D").dt.strftime("%d/%m/%Y"), "dates"),
        (lambda d: pd.to_timedelta(d["age"], unit="D"), "durations"),
    ],
)
def test_d11_ambiguous_columns(model, study, change, message):
    with pytest.raises(mm.DataError, match=f"'typed'.*{message}"):
        model("typed", study.assign(typed=change(study)))


def test_d11_labels_taken_as_typed(model, study):
    study["gene"] = study["arm"].map({"drug": "AA", "placebo": "Aa", "surgery": "aa"})
    assert model("factor(gene)", study).params.index[-2:].tolist() == [
        "factor(gene)[T.Aa]",
        "factor(gene)[T.AA]",
    ]
    assert_same_fit(model("gene", study.astype({"gene": "category"})), model("arm", study))


@pytest.mark.parametrize("template", ["y ~ x | id", "Surv(time, status) ~ x | id"])
def test_d11_ids(study, template):
    fitter = mm.coxph if "Surv" in template else mm.gee
    fit = fitter(template, study)
    for ids in (study["id"].map("{:03}".format), study["id"] + 2**60):
        assert_same_fit(fitter(template, study.assign(id=ids)), fit)
    ids = study["id"].map("P{}".format).mask(study.index == 68, "P17 ")
    with pytest.raises(mm.DataError, match="'id'.*'P17 '"):
        fitter(template, study.assign(id=ids))


@pytest.mark.parametrize(
    "term",
    [
        "__import__('os')",
        "eval('1')",
        "x.__class__",
        "np.load('x')",
        "(lambda: 1)()",
        "x[0]",
        "{x}",
    ],
)
def test_d12_no_code_runs(model, study, term):
    with pytest.raises(mm.FormulaError):
        model(term, study)


def test_d12_formula_never_reaches_eval(model, study, monkeypatch):
    model("x + arm + poly(w, 2) + bs(age)", study)  # imports use exec
    with monkeypatch.context() as patch:
        for name in ("eval", "exec", "compile"):
            patch.delattr(builtins, name)
        fit = model("log(dose + 1.5) * arm + poly(x, 2) + bs(age, 4)", study, subset="age > 31")
    assert fit.converged


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("x + " * 30_000 + "x", "100,000 characters"),
        ("log(" * 100 + "x" + ")" * 100, "nested"),
        ("*".join(f"I(x + {k})" for k in range(20)), "5,000 terms"),
        ("(" + "+".join(f"I(x + {k})" for k in range(40)) + ")^20", "5,000 terms"),
        (
            "factor(id):factor(age):factor(dose)",
            r"factor\(id\):factor\(age\):factor\(dose\).*limit",
        ),
        ("factor(x)", r"factor\(x\).*continuous"),
        ("poly(x, 1e9)", r"poly\(x, 1e9\)"),
        ("I(dose %in% 1:1e12)", "1:1e12"),
    ],
    ids=range(8),
)
def test_d12_limits(model, study, terms, message):
    with pytest.raises(mm.FormulaError, match=message):
        model(terms, study)


def test_d12_labels_stay_text(model, study):
    study["arm"] = study["arm"].replace({"placebo": "p<script>&", "surgery": r"s\input{x}_%"})
    summary = model("arm", study).summary()
    assert "<script>" not in summary._repr_html_()
    assert "p&lt;script&gt;&amp;" in summary.as_html()
    assert r"s\textbackslash{}input\{x\}\_\%" in summary.as_latex()
