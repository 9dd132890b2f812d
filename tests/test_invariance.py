"""What must not change a fit: row order, units, containers, labels and threads."""

import inspect
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from checks import assert_close, assert_same_fit

import medmodels as mm

TERMS = "x + arm + age"


def test_row_order_and_subject_labels(model, study):
    other = study.sample(frac=1, random_state=4).assign(
        id=lambda d: d["id"].map(lambda i: f"s{-i}")
    )
    fit, moved = model(TERMS, study), model(TERMS, other)
    assert_same_fit(moved, fit, model.rtol)
    assert_close(moved.resid.sort_index(), fit.resid, 1e-8)


@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e6), (-3, 2000)])
def test_units_of_a_covariate(model, study, factor, shift):
    fit, other = model(TERMS, study), model(TERMS, study.assign(age=study["age"] * factor + shift))
    assert other.params["age"] * factor == pytest.approx(fit.params["age"], rel=1e-8)
    assert_close(other.pvalues[-4:], fit.pvalues[-4:], model.rtol)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
@pytest.mark.parametrize("family", ["gaussian", "gamma", "inverse_gaussian", "quasipoisson"])
def test_units_of_the_response(study, family, factor):
    def fit(y):
        return mm.gee("y ~ x + arm | id", study.assign(y=y), family=family, corstr="exchangeable")

    y = 8 + study["y"]
    assert_close(fit(y * factor).tvalues[1:], fit(y).tvalues[1:], 1e-6)


def test_narrow_dtypes_do_not_overflow(model, study):
    narrow = study.astype({"age": "int8", "dose": "uint8", "time": "float32"})
    assert_same_fit(
        model("age:dose + I(age * age)", narrow), model("age:dose + I(age * age)", study)
    )


@pytest.mark.parametrize(
    "convert",
    [
        lambda d: {name: d[name].to_numpy() for name in d},
        lambda d: d.to_dict("list"),
        pl.from_pandas,
        lambda d: pl.from_pandas(d).with_columns(pl.col("arm").cast(pl.Categorical)),
        lambda d: pl.from_pandas(d).with_columns(
            pl.col("arm").cast(pl.Enum(["drug", "placebo", "surgery"]))
        ),
        lambda d: pl.from_pandas(d.convert_dtypes()),
        pa.Table.from_pandas,
        lambda d: pa.table(d.astype({"arm": "category"})).to_pandas(types_mapper=pd.ArrowDtype),
        lambda d: pa.Table.from_pandas(d.astype({"arm": "category"})),
    ],
)
def test_other_containers(model, study, convert):
    study = study.assign(old=study["age"] > 50, arm=study["arm"].mask(study.index == 1))
    study["dose"] = study["dose"].mask(study.index == 2)
    fit, want = (model("x + arm + dose + old", data) for data in (convert(study), study))
    assert_same_fit(fit, want)
    assert fit.params.index.equals(want.params.index)
    assert_close(fit.predict(convert(study)), want.predict(study), 1e-10)


def test_frequency_weights_equal_repeated_subjects(model, study):
    study["copies"] = study["id"] % 4
    repeated = study.loc[study.index.repeat(study["copies"])]
    repeated["id"] = repeated["id"] * 10 + repeated.groupby(level=0).cumcount()
    terms = "ns(age, 3) + scale(x) + poly(w, 2)"
    fit, want = model(terms, study, freq_weights="copies"), model(terms, repeated)
    assert_same_fit(fit, want, model.rtol)
    assert_close(fit.glance().astype(float), want.glance().astype(float), 1e-8)


def test_data_are_neither_changed_nor_relied_on(model, study):
    arrays = {name: study[name].to_numpy(copy=True) for name in study}
    fit = model(TERMS, arrays, **{model.weights: "age"}, offset="w")
    pd.testing.assert_frame_equal(pd.DataFrame(arrays), study)
    for name in ("x", "y", "w", "time"):
        arrays[name][:] = 1
    want = model(TERMS, study, **{model.weights: "age"}, offset="w")
    assert str(fit.summary()) == str(want.summary())
    assert fit.resid.equals(want.resid)


def test_chunked_fits_equal_whole_ones_on_any_number_of_threads(model, study, monkeypatch):
    study["copies"] = 250
    large = pd.concat([study.assign(id=study["id"] + 60 * k) for k in range(250)])
    terms = TERMS + " + strata(visit)" * (model.fitter is mm.coxph)
    fits = []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        fits.append(model(terms, large))
    assert fits[0].tidy().equals(fits[1].tidy())
    small = model(terms, study, freq_weights="copies")
    assert_same_fit(fits[0], small, model.rtol)
    assert_close(fits[0].glance().astype(float), small.glance().astype(float), 1e-8)


def test_fits_from_several_threads(model, study):
    with ThreadPoolExecutor(4) as pool:
        texts = set(pool.map(lambda _: str(model(TERMS, study).summary()), range(16)))
    assert texts == {str(model(TERMS, study).summary())}


def test_wide_design(model):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(3000, 60))).add_prefix("v")
    terms = " + ".join(data)
    data = data.assign(
        y=rng.normal(size=3000), ill=rng.integers(0, 2, 3000), time=rng.random(3000), status=1,
        id=np.arange(3000) // 3, visit=np.arange(3000) % 3, srs=np.arange(3000) > 300,
        assay=np.where(rng.random(3000) < 0.5, rng.normal(size=3000), np.nan),
    )  # fmt: skip
    fit, backwards = model(terms, data), model(" + ".join(terms.split(" + ")[::-1]), data)
    assert_close(backwards.tvalues[fit.params.index], fit.tvalues, model.rtol)


def test_public_signatures_can_be_read():
    """Editors and help() evaluate annotations, which fails on a name that only mypy knows."""
    things = [getattr(mm, name) for name in mm.__all__]
    classes = filter(inspect.isclass, things)
    methods = [method for cls in classes for _, method in inspect.getmembers(cls)]
    for call in filter(inspect.isfunction, things + methods):
        assert "kwargs" not in inspect.signature(call).parameters or call.__name__.startswith("_")


def test_first_fits_import_nothing_heavy():
    script = """
import sys
import medmodels as mm
assert "pandas" not in sys.modules
lung, ohio = mm.datasets.load("lung"), mm.datasets.load("ohio")
str(mm.coxph("Surv(time, status) ~ ns(age, 2) + factor(sex)", lung).summary())
str(mm.glm("resp ~ age", ohio, family="binomial").summary())
fit = mm.gee("resp ~ age | id", ohio, family="binomial", corstr="ar1", time="age")
str(fit.summary()), fit.qic(), fit.t_test("age")
print([name for name in ("statsmodels", "scipy.stats", "matplotlib") if name in sys.modules])
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "[]"
