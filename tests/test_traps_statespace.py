"""The traps of formulas and frames, for the state-space models."""

from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from checks import assert_close
from scipy import stats

import medmodels as mm

pytestmark = pytest.mark.filterwarnings("ignore:The chains have not mixed")

FITTERS = {
    "trend": partial(mm.local_trend, time="t", order=1),
    "aids": partial(
        mm.aids_epidemic, time="t", incubation=stats.gamma(3, scale=4), chains=2, draws=20, seed=1
    ),
    "stages": partial(mm.carcinogenesis, age=("start", "start + 5"), exposure="years"),
}


@pytest.fixture(params=FITTERS)
def fit(request):
    return lambda terms, data, **options: FITTERS[request.param](f"n ~ {terms}", data, **options)


@pytest.fixture
def counts():
    rng, t = np.random.default_rng(3), np.arange(24)
    frame = pd.DataFrame(
        {"t": t, "start": 30 + 2 * t, "years": 1e4, "dose": rng.integers(1, 9, 24)}
    )
    return frame.assign(n=rng.poisson(5 * np.exp(0.1 * t)), arm=["a", "b", "c"] * 8)


def assert_same(fit, other):
    assert_close([fit.params, fit.bse], [other.params, other.bse], 1e-10)


def test_d2_r_notation(fit, counts):
    counts["dose.sq"] = counts["dose"] ** 2
    assert_same(fit("I(dose^2)", counts), fit("dose.sq", counts))
    roles = ["start", "years"] if isinstance(fit("1", counts), mm.StageResults) else ["t"]
    names = fit(".", counts[["n", "dose", *roles]]).params.index
    assert [name for name in names if "Intercept" not in name] == ["dose"]
    with pytest.raises(mm.FormulaError, match="random effect"):
        fit("(1 | arm)", counts)


def test_d3_d4_missing_values_and_repeated_labels(fit, counts):
    holed = counts.assign(dose=counts["dose"].mask(counts.index == 7), unused=np.nan)
    found = fit("dose", holed.set_axis(np.arange(24) % 12))
    assert_same(found, fit("dose", counts.drop(7)))
    assert found.resid.index.tolist() == [i % 12 for i in range(24) if i != 7]
    assert "1 dropped for missing values in dose" in str(found.summary())
    with pytest.raises(mm.DataError, match="undefined in row"):
        fit("log(dose - 1)", counts)


def test_d5_dtypes(fit, counts):
    plain = fit("dose + arm", counts)
    assert_same(fit("dose + arm", counts.convert_dtypes(dtype_backend="pyarrow")), plain)
    assert_same(fit("dose + arm", counts.assign(dose=counts["dose"].map(Decimal))), plain)


def test_d7_d8_empty_levels_and_aliases(fit, counts):
    counts["arm"] = pd.Categorical(counts["arm"], ["none", "a", "b", "c"])
    with pytest.warns(mm.AliasWarning, match="collinear with 'dose'"):
        found = fit("arm + dose + I(1e6 * dose)", counts)
    assert [name for name in found.params.index if "arm" in name] == ["arm[T.b]", "arm[T.c]"]
    assert found.params.isna().sum() == 1


def test_d9_d10_prediction_and_options(fit, counts):
    found = fit("arm + poly(dose, 2)", counts)
    assert found.predict(counts[7:8]).item() == pytest.approx(found.fittedvalues[7])
    with pytest.raises(mm.DataError, match="known levels"):
        found.predict(counts.assign(arm="A"))
    with pytest.raises(TypeError, match="no option 'weights'"):
        fit("1", counts, weights="dose")


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [("dose", "<5", "not numbers"), ("n", ".", "not numbers"), ("arm", "A ", "'A '")],
)
def test_d6_d11_slips(fit, counts, column, value, message):
    counts[column] = counts[column].astype(str).mask(counts.index == 3, value)
    with pytest.raises(mm.DataError, match=message):
        fit("dose + arm", counts)


def test_d12_text_stays_text(fit, counts):
    counts["arm"] = counts["arm"].replace("b", "b<script>")
    assert "<script>" not in fit("arm", counts).summary().as_html()
    with pytest.raises(mm.FormulaError):
        fit("__import__('os')", counts)
